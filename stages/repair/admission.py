"""Admission: whether a model did well enough in an earlier stage to be called."""

import msgspec

from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.repair.evaluator import settings_of
from ledger.strictjson import Json

NOT_ADMITTED = "not admitted"  # the cause of a trial's failure, when its model did not qualify


def may_be_called(frozen: FrozenDesign, model: str) -> bool:
    """Return whether the model is admitted, as any is while admission has no results yet."""
    admission = settings_of(frozen).admission
    return not (admission and _results(frozen, admission) and why_not_admitted(frozen, model))


def why_not_admitted(frozen: FrozenDesign, model: str) -> str | None:
    """Return why the admission results that the freeze committed to rule the model out, or None."""
    settings = settings_of(frozen)
    if settings.admission is None:
        return None
    results = _results(frozen, settings.admission)
    own = [row["metrics"] for row in results if row["condition"].get("model") == model]

    def values(metric: str) -> list[float]:
        return [metrics.get(metric) or 0 for metrics in own]

    scores = values("score")
    if not scores or min(scores) < 1:
        return f"it echoed {sum(score >= 1 for score in scores)} of {len(scores)} outputs exactly"
    speed = sum(values("output_tokens")) / max(sum(values("seconds")), 0.001)
    if speed < settings.tokens_per_second:
        return f"it wrote {speed:.1f} tokens a second; the floor is {settings.tokens_per_second:g}"
    return None


def _results(frozen: FrozenDesign, stage: str) -> list[dict[str, Json]]:
    content = frozen.read(frozen.manifest.builds_on[stage])
    return msgspec.json.decode(content, type=list[dict[str, Json]])
