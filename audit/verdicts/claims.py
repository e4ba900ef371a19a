"""What a hypothesis claims of its estimate, and what its test assumes."""

import math
from collections.abc import Iterable

from ledger.audit.statistics.exact import finite, tidy
from ledger.audit.statistics.inference import Claim
from ledger.stages.design.contrasts import ContrastCell
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.metrics import Metric, Range, signed_range


def claim_of(hypothesis: Hypothesis, metric: Metric) -> Claim:
    """Return the claim on the scale of the analysis."""
    centre = 0.0 if hypothesis.against is None else metric.scaled(hypothesis.against)
    margin = hypothesis.margin or 0.0
    margin = math.log1p(margin) if metric.scale == "log" else margin
    low, high = (
        tidy(finite(centre + m)) if centre and m else centre + m for m in (-margin, margin)
    )
    if hypothesis.direction in ("greater", "not_less"):
        return Claim(low=low)
    return Claim(high=high) if hypothesis.direction in ("less", "not_greater") else Claim(low, high)


def contrast_range(cells: Iterable[ContrastCell], limits: Range | None) -> Range | None:
    """Return the range of the cells' signed sum, if each cell's mean lies within `limits`."""
    return None if limits is None else signed_range((cell.sign for cell in cells), limits)


def reported(value: float, metric: Metric) -> float:
    """Return a value of the analysis in the metric's own terms."""
    return tidy(math.exp(min(value, 700.0))) if metric.scale == "log" else value


def thresholds(claim: Claim, metric: Metric) -> list[float]:
    """Return the claim's finite ends, in the metric's own terms."""
    return [reported(end, metric) for end in sorted(filter(math.isfinite, {claim.low, claim.high}))]


def claim_text(hypothesis: Hypothesis, metric: Metric) -> str:
    claim = claim_of(hypothesis, metric)
    ends = " and ".join(f"{end:g}" for end in thresholds(claim, metric))
    if math.isinf(claim.low) or math.isinf(claim.high):
        relation = "<" if math.isinf(claim.low) else ">"
    else:
        relation = "≠" if claim.low == claim.high else "between"
    return f"{estimand(hypothesis, metric)} {relation} {ends}"


def estimand(hypothesis: Hypothesis, metric: Metric) -> str:
    if hypothesis.against is not None:
        return "geometric mean" if metric.scale == "log" else "mean"
    return "ratio" if metric.scale == "log" else "difference"


def unit_name(frozen: FrozenDesign) -> str:
    return frozen.design.analysis.unit or "cluster"


def assumption(frozen: FrozenDesign, hypothesis: Hypothesis) -> str:
    """Return the condition under which the hypothesis's test is valid."""
    unit, metric = frozen.design.analysis.unit, frozen.metric(hypothesis.metric)
    units = f"the levels of {unit}" if unit else "clusters"
    match frozen.test(hypothesis):
        case "sign-flip":
            return f"{units} are independent, and the arms are exchangeable if there is no effect"
        case "bounded":
            low, high = metric.range or (0, 1)
            return f"{units} are independent, and {hypothesis.metric} is from {low:g} to {high:g}"
    return f"{units} are independent and their mean is nearly normal, so it is only approximate"
