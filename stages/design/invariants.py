"""What every frozen design satisfies, and what analyses may therefore assume.

The log's author can sign a design that no freeze accepted, so these are checked when one is read
back. They belong to the stored format and are never tightened. A new rule for designs goes in the
schema's validators, which run only at a freeze.
"""

import re
from collections.abc import Collection, Iterator

from ledger.stages.design.contrasts import contrast_faults, design_faults
from ledger.stages.design.hypotheses import STAGE, WITH_MARGIN, Hypothesis
from ledger.stages.design.schema import MODEL, Design
from ledger.stages.inputs.toml import text_of


def broken_invariants(design: Design) -> Iterator[str]:
    """Yield each way in which no release could have frozen this design."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", design.stage):
        yield "its stage's name cannot name a folder"
    levels = {factor: list(map(text_of, some)) for factor, some in design.factors.items()}
    has_levels = all(some and _distinct(some) for some in levels.values())
    if design.repeats < 1 or STAGE in levels or not has_levels:
        yield "its conditions and repeats do not make a plan"
        return
    protocol = design.protocol
    called = {*design.helpers, *design.factors.get(MODEL, ())} - {*protocol.SCRIPTED}
    uses_models = design.models or protocol.SCRIPTED or design.helpers
    if uses_models and not called <= design.models.keys():
        yield "it calls a model that it does not describe"
    if protocol.CALLS_MODELS == "always" and not (design.models and MODEL in levels):
        yield "it has no model to call"
    earlier = {*design.builds_on, *design.baselines}
    if design.stage in earlier or not {*protocol.earlier_stages()} <= {*design.builds_on}:
        yield "it does not name the earlier stages that it reads"
    if not all(0 < family.alpha < 1 for family in design.families.values()):
        yield "a family's alpha is not between 0 and 1"
    if not _distinct([hypothesis.id for hypothesis in design.hypotheses]):
        yield "two hypotheses have one id"
    yield from design_faults(design)
    for hypothesis in design.hypotheses:
        yield from (f"hypothesis {hypothesis.id}: {f}" for f in contrast_faults(design, hypothesis))
        if not _is_testable(design, hypothesis, levels):
            yield f"its hypothesis {hypothesis.id!r:.80} cannot be tested as it stands"


def keys_of_method_2(design: Design) -> list[str]:
    """Return the keys in a design that statistics method 1 does not have."""
    used = [key for key in ("assign", "metrics", "replication_of") if getattr(design, key)]
    used += sorted(design.analysis.settings().keys() & {"unit", "weight", "stop_early"})
    for hypothesis in design.hypotheses:
        used += sorted(hypothesis.settings().keys() & {"against", "interaction", "paired"})
        used += ["equivalent"] * (hypothesis.direction == "equivalent")
        used += ["test"] * (hypothesis.test not in (None, "sign-flip"))
    return list(dict.fromkeys(used))


def _is_testable(design: Design, hypothesis: Hypothesis, levels: dict[str, list[str]]) -> bool:
    own_arms = [arm for arm in hypothesis.arms.values() if STAGE not in arm]
    margin, failed = hypothesis.margin, design.analysis.failed
    return (
        hypothesis.for_each in (None, *hypothesis.where)
        and hypothesis.pairs is None
        and "@" not in hypothesis.id.partition("/")[0]
        and ((margin or 0) > 0 if hypothesis.direction in WITH_MARGIN else margin is None)
        and all(text_of(v) in levels.get(f, ()) for arm in own_arms for f, v in arm.items())
        and (len(own_arms) == 1 or (len(own_arms) == 2 and not design.overlap(*own_arms)))
        and (isinstance(failed, str) or {*design.inputs_of(*hypothesis.metrics)} <= failed.keys())
    )


def _distinct(names: Collection[str]) -> bool:
    return len(set(names)) == len(names)
