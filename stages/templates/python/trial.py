import math
from typing import Any


def run(item: dict[str, Any], condition: dict[str, Any], trial: Any) -> dict[str, float]:
    """One trial. The numbers that it returns are its metrics.

    Cells of a CSV file arrive as text. Draw randomness from `trial.random` or `trial.seed`, so
    that `ledger replay` gets the same result.
    """
    ripples, random = int(item["ripples"]), trial.random

    def height(x: float) -> float:
        return math.cos(ripples * x) - x * x / 4

    def climb(steps: int) -> float:
        x = random.uniform(-3, 3)
        for _ in range(steps):
            x = max(x, x + random.gauss(0, 0.05), key=height)
        return height(x)

    climbs = 8 if condition["search"] == "restarts" else 1
    return {"height": max(climb(400 // climbs) for _ in range(climbs))}
