"""The axis of a plot: its round ticks, and where on it a value lies."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_TICKS = 7


@dataclass(frozen=True)
class Axis:
    ticks: list[float]  # the first and the last are its ends
    log: bool = False

    @classmethod
    def over(
        cls, values: Iterable[float | None], origin: float | None = 0.0, *, log: bool = False
    ) -> "Axis":
        """Return an axis with round ends that covers the values, and the origin if there is one."""
        found = [value for value in (origin, *values) if value is not None]
        low, high = min(found, default=0.0), max(found, default=0.0)
        if not log or not 1e-300 < low <= high < 1e300:
            return cls(_even_ticks(low, high))
        ticks = _even_ticks(low, high) if high < 3 * low else _log_ticks(low, high)
        return cls(ticks, log=ticks[0] > 0)

    def at(self, value: float) -> float:
        """Return the position of a value, in percent of the axis's length."""
        ends = self.ticks[0], self.ticks[-1], value
        first, last, place = map(math.log, ends) if self.log else ends
        return round(100 * ((place - first) / (last - first)), 2) if last > first else 50.0

    def span(self, low: float | None, high: float | None) -> tuple[float, float] | None:
        """Return the positions of an interval's ends. An open end lies at the end of the axis."""
        if low is None and high is None:
            return None
        return 0.0 if low is None else self.at(low), 100.0 if high is None else self.at(high)


def _even_ticks(low: float, high: float) -> list[float]:
    if high - low < max(1e-300, 1e-9 * abs(low)):
        room = abs(low) / 4 if abs(low) > 1e-290 else 1.0
        low, high = low - room, high + room
    unit = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(unit * n for n in (1, 2, 2.5, 5, 10, 20) if unit * n * 4 >= high - low)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    """Return ticks at 1, 2 and 5 of each decade or, if those are too many, at powers of ten."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    fine = [n * 10.0**power for power in range(first - 1, last + 1) for n in (1, 2, 5)]
    start, end = max(t for t in fine if t <= low), min(t for t in fine if t >= high)
    if len(ticks := [tick for tick in fine if start <= tick <= end]) <= _MOST_TICKS:
        return ticks
    step = math.ceil((last - first) / (_MOST_TICKS - 2))
    return [10.0 ** min(power, 308) for power in range(first, last + step, step)]
