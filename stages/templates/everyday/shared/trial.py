"""Made-up trials. No model is called, and no result says anything of a real one.

A design names one of these functions. Replace it with your own: the numbers that it returns are
the trial's metrics, and `trial.ask(prompt).text` calls a model that the design describes.
"""

from random import Random
from typing import Any

Row = dict[str, Any]

SKILL = {"small": 0.45, "medium": 0.65, "large": 0.85, "distilled": 0.85}
GAIN_FROM_EXAMPLE = {"small": 0.3, "large": 0.02}
SECONDS = {"small": 0.5, "medium": 1.0, "large": 2.0, "distilled": 1.2}


def answer(item: Row, condition: Row, trial: Any) -> dict[str, float]:
    """Answer a question, rightly if the model's skill exceeds the question's difficulty."""
    model = condition["model"]
    skill = SKILL[model] + trial.random.gauss(0, 0.04)
    if condition.get("prompt") == "example":
        skill += GAIN_FROM_EXAMPLE.get(model, 0.1)
    if "seed" in condition:  # a training run is lucky or unlucky on every item alike
        skill += Random(f"{model} {condition['seed']}").gauss(0, 0.04)
    return {"correct": skill > float(item["difficulty"])}  # cells of a CSV file arrive as text


def duel(item: Row, condition: Row, trial: Any) -> dict[str, float]:
    """Judge the model's answer against a rival's: 1 is a win, 0.5 a tie and 0 a loss."""
    lead = SKILL[condition["model"]] - SKILL["medium"] + trial.random.gauss(0, 0.3)
    return {"win": 0.5 if abs(lead) < 0.05 else float(lead > 0)}


def timed(item: Row, condition: Row, trial: Any) -> dict[str, float]:
    """Answer a question, and report how long that took."""
    seconds = SECONDS[condition["model"]] * trial.random.lognormvariate(0, 0.4)
    return answer(item, condition, trial) | {"seconds": round(seconds, 3)}


def detect(item: Row, condition: Row, trial: Any) -> dict[str, float]:
    """Say whether an item is a trick question, and how confidently."""
    label = int(item["trick"])
    confidence = trial.random.gauss(label - 0.5, 1.1 - SKILL[condition["model"]])
    return {"label": label, "predicted": confidence > 0, "confidence": round(confidence, 3)}
