"""A study of several stages, each described by how it differs from a plain one.

Item number n is answered rightly by the second arm unless n % 8 is 7, and by the first arm only if
n % 4 is 0. That holds under each protocol, so the plain hypothesis is supported.
"""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ALL = range(16)
NEW = range(100, 116)
LUCKY = [n for n in ALL if n % 4 in (1, 2)]  # where only the second arm is right
RENAMED = ("plain", "shown")

TRIAL = """\
def run(item, condition, trial):
    n, treated = int(item["target"]), condition["arm"] == {treated!r}
    score = n % 8 != 7 if treated else n % 4 == 0
    {code}
    return {{"score": score}}
"""
PROMPT = '{{% if condition.arm == "{treated}" %}}Think. {code}{{% endif %}}{{{{ item.question }}}}'
PROTOCOLS = {
    "external": "",
    "python": 'function = "{name}.py:run"',
    "prompt": 'template = "{name}.j2"',
}


def is_right(n, treated):
    return n % 8 != 7 if treated else n % 4 == 0


def other_results(n, treated):
    return {"score": int(n % 8 != 3 if treated else n % 8 == 7)}


def reply(seen):
    """Answer as the module says, but for the model `new`, which is always right."""
    n = int(seen.prompt.split()[-1])
    return str(n) if seen.body["model"] == "new" or is_right(n, "Think." in seen.prompt) else "?"


@dataclass(frozen=True)
class Plan:
    """A stage. `top`, `table`, `claim` and `tail` are TOML, for those four places in its design."""

    kind: str = "external"
    items: Sequence[int] = ALL
    id: str = "q{n}"  # may use `row`, the item's place in the file
    question: str = "Please say the number {n}"
    columns: Callable[[int], dict] = lambda n: {}
    arms: Sequence[str] = ("control", "example")
    factor: tuple = ()  # a second one, as its name and then its levels
    models: Sequence[str] = ()
    top: str = ""
    table: str = ""  # in [items]
    metric: str = "score"
    contrast: str | None = None
    claim: str = 'direction = "greater"'
    tail: str = ""
    code: str = ""  # a line of the python trial, or words for the second arm's prompt
    results: Callable[[int, bool], dict | None] | None = None  # to import; None leaves a row out


class StagedStudy:
    def __init__(self, study, server):
        self.study, self.url, self.plans = study, server.url, {}
        server.script = reply

    def write(self, name, plan):
        self.plans[name], treated = plan, plan.arms[-1]
        rows = [
            {"id": id, "topic": f"t{n // 2}", "question": plan.question.format(n=n), "target": n}
            | plan.columns(n)
            for id, n in self._items(plan)
        ]
        self._write_csv(f"{name}.csv", rows)
        self.study.write(f"{name}.py", TRIAL.format(treated=treated, code=plan.code))
        self.study.write(f"{name}.j2", PROMPT.format(treated=treated, code=plan.code))
        both = f'treatment = {{ arm = "{treated}" }}\ncontrol = {{ arm = "{plan.arms[0]}" }}'
        lines = [
            f'stage = "{name}"\n{plan.top}\n[items]\nfile = "{name}.csv"\n{plan.table}',
            f"[conditions]\narm = {json.dumps(plan.arms)}",
            f"{plan.factor[0]} = {json.dumps(plan.factor[1:])}" if plan.factor else "",
            f'[protocol]\nkind = "{plan.kind}"\n{PROTOCOLS[plan.kind].format(name=name)}',
            *(
                f'[models.{model}]\napi = "openai"\nname = "{model}"\nbase_url = "{self.url}"'
                for model in plan.models or ["old"] * (plan.kind == "prompt")
            ),
            f'[[hypotheses]]\nid = "H1"\nmetric = "{plan.metric}"\n{plan.contrast or both}',
            plan.claim,
            plan.tail,
        ]
        self.study.write(f"{name}.toml", "\n".join(lines) + "\n")

    def freeze(self, name, plan):
        """Return the reasons that the freeze gives at once."""
        self.write(name, plan)
        return self.study.ledger("freeze", f"{name}.toml", "--json").json["not_confirmatory"]

    def amend(self, name, plan):
        self.write(name, plan)
        self.study.ledger("amend", f"{name}.toml", "--reason", "Second thoughts")

    def run(self, name):
        if (plan := self.plans[name]).kind != "external":
            self.study.ledger("run", name, "--keep-going", status=None)
            return
        results = plan.results or (lambda n, treated: {plan.metric: int(is_right(n, treated))})
        levels = [{plan.factor[0]: level} for level in plan.factor[1:]] or [{}]
        rows = [
            {"id": id, "arm": arm} | level | result
            for id, n in self._items(plan)
            for arm in plan.arms
            for level in levels
            if (result := results(n, arm == plan.arms[-1])) is not None
        ]
        self._write_csv("results.csv", rows)
        self.study.ledger("import", name, "results.csv")

    def play(self, *plans):
        """Freeze and run stages s1, s2 and so on, and return the last one's first verdict."""
        for plan in plans:
            self.freeze(name := f"s{len(self.plans) + 1}", plan)
            self.run(name)
        return self.verdict(name)

    def verdict(self, name, place=0):
        """Return a hypothesis's JSON, with `why` as one text and `caveats` by their codes."""
        analysis = self.study.analysis(name)
        found = analysis["hypotheses"][place]
        caveats = {caveat["code"]: caveat["message"] for caveat in found["caveat_details"]}
        assert set(caveats.values()) <= set(analysis["caveats"])
        assert found["confirmatory"] == (not found["not_confirmatory_because"])
        return found | {"caveats": caveats, "why": "; ".join(found["not_confirmatory_because"])}

    def _items(self, plan):
        return [(plan.id.format(n=n, row=row), n) for row, n in enumerate(plan.items)]

    def _write_csv(self, name, rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, list({key: 0 for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
        self.study.write(name, text.getvalue().encode())


def against(stage, arm="control", treated="example"):
    """Return the contrast of an arm here with an earlier stage's."""
    return f'treatment = {{ arm = "{treated}" }}\ncontrol = {{ stage = "{stage}", arm = "{arm}" }}'


def exclusion(rule):
    return f'[[analysis.exclude]]\nreason = "Odd"\n{rule}'


def scores(**more):
    """Return the plain results, with some columns replaced by functions of n, arm and score."""

    def results(n, treated):
        score = int(is_right(n, treated))
        return {"score": score} | {name: f(n, treated, score) for name, f in more.items()}

    return results


def cases(table):
    """Return the arguments of `parametrize` for a table whose keys name its rows."""
    return {"argvalues": list(table.values()), "ids": list(table)}
