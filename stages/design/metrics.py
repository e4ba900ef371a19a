"""What a design says of a metric: its range, its scale, and what a trial without it counts as."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from ledger.stages.inputs.toml import Text, TomlTable
from ledger.strictjson import Json

Range = tuple[float, float]
PROPORTION: Range = (0, 1)
# What a built-in protocol declares of its metrics: the keys of a `[metrics.NAME]` table for each.
Declared = dict[str, dict[str, Json]]


class Metric(TomlTable):
    NAME = "metrics"

    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """The lowest and the highest possible value, such as `[0, 1]`. A value outside them leaves a
    hypothesis incomplete. Built-in scorers and protocols declare their own."""
    undefined: Literal["incomplete", "drop"] | float = "incomplete"
    """How a completed trial without a value counts: it leaves hypotheses "incomplete", it is left
    out ("drop"), or it takes this number."""
    scale: Literal["linear", "log"] = "linear"
    """With "log", means are geometric and a difference is reported as a ratio."""
    corpus: Literal["ratio", "f1", "auroc", "pass@k"] | None = None
    """Makes this a metric of many trials together, computed from the metrics in `of`."""
    of: list[Text] = []
    """For "ratio" the numerator and the denominator, for "f1" the prediction and the label, for
    "auroc" the score and the label, and for "pass@k" whether the trial passed."""
    k: int | None = None
    """The k of "pass@k"."""

    @property
    def jackknifed(self) -> bool:
        """Whether it is no mean over items, so that its spread takes the jackknife."""
        return self.corpus not in (None, "pass@k")

    @property
    def limits(self) -> Range | None:
        """The range of an item's value on the scale of the analysis, if that is known."""
        if self.corpus in ("f1", "auroc", "pass@k"):
            return PROPORTION
        if self.range is None or (self.scale == "log" and self.range[0] <= 0):
            return None
        return self.scaled(self.range[0]), self.scaled(self.range[1])

    def scaled(self, value: float) -> float:
        """Return a value on the scale of the analysis."""
        return math.log(value) if self.scale == "log" else value

    def fault(self) -> str | None:
        """Return why these keys do not go together, or None if they do."""
        inputs = {None: 0, "pass@k": 1}.get(self.corpus, 2)
        if self.range is not None and not (len(self.range) == 2 and self.range[0] < self.range[1]):
            return "range: give the lowest value and then a higher one, as in [0, 1]"
        if len(self.of) != inputs:
            takes = f'corpus = "{self.corpus}" takes {inputs}' if inputs else "it needs `corpus`"
            return f"of: {takes}, and this names {len(self.of)}"
        if (self.k or 0) < 1 if self.corpus == "pass@k" else self.k is not None:
            return 'k: corpus = "pass@k" needs a k of 1 or more, and nothing else takes one'
        if self.corpus and self.settings(without={"corpus", "of", "k"}):
            return f"a corpus metric has no range, scale or undefined; give those for {self.of[0]}"
        if not isinstance(self.undefined, str) and not self.allows(self.undefined):
            return f"undefined: {self.undefined:g} is no possible value of this metric"
        return None

    def allows(self, value: float) -> bool:
        low, high = self.range or (-math.inf, math.inf)
        return low <= value <= high and (value > 0 or self.scale != "log")


def signed_range(signs: Iterable[int], limits: Range) -> Range:
    """Return the range of a sum of values with these signs, each of which lies within `limits`."""
    lows, highs = zip(*(sorted(sign * end for end in limits) for sign in signs), strict=True)
    return sum(lows), sum(highs)


def proportions(*names: str, undefined: Literal["drop"] | None = None) -> Declared:
    """Declare metrics that lie between 0 and 1."""
    rule = {"undefined": undefined} if undefined else {}
    return {name: {"range": list(PROPORTION), **rule} for name in names}
