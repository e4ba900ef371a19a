"""Contrasts that a reader asks for after the fact. They are in no family and confirm nothing."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass

from msgspec import structs

from ledger import InputError, UnreadableError
from ledger.audit.analysis.accounting import status_of
from ledger.audit.tables import count
from ledger.audit.verdicts.decisions import conclude, measure
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.audit.verdicts.results import HypothesisResult
from ledger.stages.design.contrasts import contrast_faults, default_test, is_balanced
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import STAGE, Arm, Family, Hypothesis
from ledger.stages.design.items import Item, Where, texts_of
from ledger.stages.events.history import History
from ledger.stages.events.stage import Stage
from ledger.stages.inputs.rows import fold
from ledger.stages.inputs.text import choices

_WHY = "this contrast was not frozen, and its p is not corrected for other looks at the results"


@dataclass(frozen=True)
class ContrastQuery:
    metric: str
    treatment: Arm
    control: Arm
    where: dict[str, list[str]]  # an item needs one of the values in each column

    @classmethod
    def of(
        cls, metric: str | None, treatment: Arm | None, control: Arm | None, where: Where | None
    ) -> "ContrastQuery | None":
        """Check a reader's request for a contrast. Return None if there is no request."""
        if metric is None and not (treatment or control or where):
            return None
        if not (metric and treatment and control):
            given = {"--metric": metric, "--treatment": treatment, "--control": control}
            absent = " and ".join(option for option, value in given.items() if not value)
            raise InputError(f"an exploratory contrast also needs {absent}")
        for option, arm in ("--treatment", treatment), ("--control", control):
            if STAGE in arm:
                raise InputError(
                    f"{option}: only a frozen hypothesis can compare with another stage"
                )
        return cls(metric, treatment, control, {c: texts_of(v) for c, v in (where or {}).items()})

    def hypothesis(self) -> Hypothesis:
        return Hypothesis(
            id="exploratory",
            family="(none)",
            metric=self.metric,
            treatment=self.treatment,
            control=self.control,
            direction="different",
        )

    def options(self) -> str:
        """Return the command-line options that ask for this contrast, quoted for a shell."""
        pairs = [
            *(("--treatment", factor, level) for factor, level in self.treatment.items()),
            *(("--control", factor, level) for factor, level in self.control.items()),
            *(("--where", column, v) for column, values in self.where.items() for v in values),
        ]
        words = (word for option, name, value in pairs for word in (option, f"{name}={value}"))
        return shlex.join(["--metric", self.metric, *words])


class Contrast(HypothesisResult, frozen=True, kw_only=True):
    where: dict[str, list[str]]


def explore(history: History, stage: Stage, question: ContrastQuery) -> Contrast:
    """Run a two-sided test under the stage's frozen rules for failures and exclusions."""
    _check_metric(stage, question.metric)
    _check_arms(stage.frozen, question)
    frozen = stage.frozen
    hypothesis = question.hypothesis()
    for fault in contrast_faults(frozen.design, hypothesis):
        raise InputError(f"--treatment and --control: {fault}")
    if frozen.method > 1:
        balanced = is_balanced(frozen.design, hypothesis, {})
        test = default_test(frozen.design, hypothesis, frozen.metric(question.metric), balanced)
        hypothesis = hypothesis.model_copy(update={"test": test})
    # A claim selects by the roster's labels, which hold only the columns that the design named.
    claim = FrozenHypothesis.of(history, stage, stage.versions[-1], hypothesis)
    claim = claim.at_end().on(selected_items(frozen, question.where))
    result = structs.replace(measure(claim), alpha=Family().alpha, not_confirmatory_because=[_WHY])
    if gap := _unruled_failures(claim):
        gaps = [*result.incomplete_because, gap]
        result = structs.replace(result, decision="incomplete", incomplete_because=gaps)
    return Contrast(**structs.asdict(conclude([result])[0]), where=question.where)


def _check_metric(stage: Stage, metric: str) -> None:
    design = stage.frozen.design
    known = stage.reported_metrics()
    known.update(
        design.protocol.metrics(design.factors) or (),
        *(h.metrics for h in design.hypotheses),
        design.metrics,
    )
    if metric not in known:
        hint = choices(metric, sorted(known))
        raise InputError(f"--metric: stage {stage.name} has no metric {metric!r}{hint}")


def _check_arms(frozen: FrozenDesign, question: ContrastQuery) -> None:
    try:
        frozen.design.check_arm(question.treatment, "--treatment")
        frozen.design.check_arm(question.control, "--control")
    except ValueError as error:
        raise InputError(str(error)) from None
    if frozen.design.overlap(question.treatment, question.control):
        raise InputError("--treatment and --control overlap; give one factor two levels")


def selected_items(frozen: FrozenDesign, where: dict[str, list[str]]) -> set[str]:
    items = {item.id for item in frozen.roster}
    for column, wanted in where.items():
        values = item_column(frozen, column, "--where")
        known = sorted(set(values.values()))
        for value in (value for value in wanted if value not in known):
            raise InputError(f"--where: no item has {column}={value!r}{choices(value, known)}")
        items &= {item for item, value in values.items() if value in wanted}
    if not items:
        raise InputError("--where: no item has all of these values at once; leave one out")
    return items


def item_column(
    frozen: FrozenDesign, column: str, option: str, factors: Collection[str] = ()
) -> dict[str, str]:
    """Return each item's value, from the roster if possible, since that is never sealed.

    `option` is what asked for the column, and `factors` are the other names that it takes.
    """
    table, roster = frozen.design.items, frozen.roster
    if column in frozen.design.label_columns:
        return {item.id: item.labels[column] for item in roster}
    if column in (table.id, table.cluster):
        return {item.id: item.id if column == table.id else item.cluster for item in roster}
    try:
        items = [Item(item.id, item.cluster, frozen.fields(item)) for item in roster]
    except UnreadableError as error:
        raise UnreadableError(f"{option} {column}: {error}") from None
    columns = sorted({name for item in items for name in item.fields})
    if fold(column) not in map(fold, columns):
        absent = f"there is no factor {column!r}, and " * bool(factors)
        hint = choices(column, [*factors, *columns])
        raise InputError(f"{option}: {absent}the items have no column {column!r}{hint}")
    return {item.id: item.labels([column])[column] for item in items}


def _unruled_failures(claim: FrozenHypothesis) -> str | None:
    """Say so if trials failed, and the frozen values for failures leave this metric out."""
    rule, metric = claim.version.frozen.design.analysis.failed, claim.hypothesis.metric
    failed = sum(status_of(claim.stage, trial.id) == "failed" for trial in claim.trials)
    if failed and isinstance(rule, dict) and metric not in rule:
        return f"{count(failed, 'trial')} failed, and the frozen rule gives {metric!r} no value"
    return None
