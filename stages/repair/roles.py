"""What the roles that call a model share: their prompts, their keys, and admission."""

from collections import defaultdict

import msgspec

from ledger.strictjson import Json
from stages.frozen import Frozen, Trial
from stages.identity import address
from stages.repair.bench import Bench, settings_of

NOT_ADMITTED = "not admitted"  # the cause of a trial's failure, when its model did not qualify


def model_of(trial: Trial) -> str:
    return str(trial.condition["model"])


def render(bench: Bench, prompt: str, view: dict[str, Json]) -> str:
    from stages.prompt.templates import Templates  # the audit never gets here: it renders nothing

    return Templates(bench.frozen.file).render(prompt, f"task {bench.item.id!r}", **view)


def role_key(bench: Bench, trial: Trial, *about: Json) -> str:
    """Names one call by all that its request depends on, so that it needs no rendering."""
    frozen, model = bench.frozen, model_of(trial)
    files = {path: file.ref for path, file in frozen.manifest.files.items() if file.shared}
    return address([bench.basis, files, model, frozen.design.models[model].identity, *about])


def may_be_called(frozen: Frozen, model: str) -> bool:
    """A design can be checked before its earlier stages have results. Any model may then."""
    admission = settings_of(frozen).admission
    if admission is None or not _results(frozen, admission):
        return True
    return why_not_admitted(frozen, model) is None


def why_not_admitted(frozen: Frozen, model: str) -> str | None:
    """Judged on the results of the admission stage, to which the freeze committed."""
    settings = settings_of(frozen)
    if settings.admission is None:
        return None
    values: defaultdict[str, list[float]] = defaultdict(list)
    for row in _results(frozen, settings.admission):
        if row["condition"].get("model") == model:
            for metric in "score", "output_tokens", "seconds":
                values[metric].append(row["metrics"].get(metric) or 0)
    scores = values["score"]
    if not scores or min(scores) < 1:
        return f"it echoed {sum(score >= 1 for score in scores)} of {len(scores)} outputs exactly"
    speed = sum(values["output_tokens"]) / max(sum(values["seconds"]), 0.001)
    if speed < settings.tokens_per_second:
        return f"it wrote {speed:.1f} tokens a second; the floor is {settings.tokens_per_second:g}"
    return None


def _results(frozen: Frozen, stage: str) -> list[dict[str, Json]]:
    content = frozen.read(frozen.manifest.builds_on[stage])
    return msgspec.json.decode(content, type=list[dict[str, Json]])
