"""The factors and metrics that each role of the repair protocol has."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from ledger.stages.design.protocol import Factors
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import choices
from ledger.stages.inputs.toml import Scalar, text_of
from ledger.stages.repair.answers import FORMS, FREE
from ledger.stages.repair.gates import ATTEMPT_METRICS, CHECKS, INPUT_SETS, METRICS, WrittenPart
from ledger.stages.repair.scripted import REPAIRERS
from ledger.stages.repair.views import QUESTIONS
from ledger.stages.repair.written import Author

Role = Literal["gates", "repair", "probe", "audit"]

_PRESENTATION: dict[str, Sequence[Scalar]] = {"answer": FORMS[:2], "order": ("listed", "reversed")}
_LEVELS: dict[Role, dict[str, Sequence[Scalar]]] = {
    "gates": {"gate": list(INPUT_SETS), "check": list(CHECKS), "repairer": list(REPAIRERS)},
    "repair": {
        **_PRESENTATION,
        "gate": ("T", "S", "E", "ES"),
        "check": list(CHECKS),
        "answer": FORMS,
        "diff": (False, True),
        "budget": ("unlimited", *range(10)),
        "feedback": (True, False),
    },
    "probe": _PRESENTATION,
    "audit": {},
}


def metrics_of(role: Role, factors: Factors) -> Sequence[str]:
    if role == "gates":
        return (*ATTEMPT_METRICS, "probes", "caught") if "repairer" in factors else METRICS
    return {
        "repair": (*ATTEMPT_METRICS, "rejected", "revised", "cc_ungated", "fa_ungated"),
        "probe": ("correct", "chance", "rejected"),
        "audit": (*QUESTIONS, "flagged", "agreement", "rejected"),
    }[role]


def written_parts(factors: Factors) -> dict[Author, list[WrittenPart]]:
    """Return the model-written inputs that a design's gates need, by kind of author."""
    found = defaultdict(list)
    for level in factors.get("gate", ()):
        if part := INPUT_SETS[str(level)].written:
            found[part.author].append(part)
    return dict(found)


def check_factors(source: DesignFolder, role: Role, factors: Factors) -> None:
    known = _LEVELS[role]
    if "gate" in known and "gate" not in factors:
        raise source.error("conditions.gate", 'this key is required, such as ["T", "E"]')
    for factor in factors.keys() - {"model"}:
        if factor not in known:
            raise source.error("conditions", f"no factor {factor!r}{choices(factor, known)}")
        for level in factors[factor]:
            if not any(level == one and type(level) is type(one) for one in known[factor]):
                hint = choices(str(level), map(text_of, known[factor]))
                raise source.error(f"conditions.{factor}", f"no level {level!r}{hint}")
    if FREE in factors.get("answer", ()) and set(factors.get("budget", ())) - {"unlimited"}:
        raise source.error("conditions.budget", "a free-form answer has no edits to count")
    if "repairer" in factors and written_parts(factors):
        raise source.error("conditions.gate", "scripted repairers have only T and E")
    if (role != "gates" or bool(written_parts(factors))) != ("model" in factors):
        cause = "nothing in this design calls one" if "model" in factors else "name at least one"
        raise source.error("models", cause)
