"""Which numbers can be recorded as metrics, whether a trial returns them or a file holds them."""

import math

from ledger.stages.events.records import LARGEST_METRIC


def metric_fault(value: float) -> str | None:
    """Return why a number cannot be a metric, as a phrase that follows it, or None if it can."""
    if isinstance(value, float) and math.isnan(value):
        return "is not a number"
    if abs(value) > LARGEST_METRIC:
        return f"is beyond the limit of ±{LARGEST_METRIC:g}, and too large to be analysed"
    return None


def spelling(value: object) -> str:
    """Return a value for a message. A long one is cut, and the message says so."""
    if isinstance(value, int) and abs(value) >= 10**4000:  # Python may refuse to print it
        return "a number of over 4,000 digits"
    text = "NaN" if isinstance(value, float) and math.isnan(value) else repr(value)
    if len(text) <= 60:
        return text
    return f"{text[:20]}… ({len(str(value)):,} characters)"
