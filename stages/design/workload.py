"""How much work a log's designs ask of whoever reads it, counted before any of it is done."""

from collections.abc import Mapping
from dataclasses import dataclass

from ledger import limits
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.looks import LAST_LOOK

# What each event adds to a limit. An event cannot be compressed away, so work that was really done
# needs no flag however large it is, and a small bundle still buys little.
_TRIALS_PER_EVENT = 10
_STEPS_PER_EVENT = 1_000
_EVENTS_PER_FREEZE = 100
_EVENTS_PER_HYPOTHESIS = 10
_STEPS_PER_TEST = 10_000  # for its resampling, however few its trials
_STEPS_PER_LOOK = 25_000  # more, since `verify` computes these again
_BYTES_PER_STEP = 100  # of a design, each time that a condition or a hypothesis copies from it


@dataclass(frozen=True)
class Workload:
    """The sum over every freeze and amendment so far."""

    freezes: int = 0
    trials: int = 0
    hypotheses: int = 0
    steps: int = 0  # a step is about one trial or condition read for one test

    def adding(
        self, frozen: FrozenDesign, earlier: Mapping[str, FrozenDesign], events: int
    ) -> "Workload":
        """Return the sum with one more freeze, in a log of this many events, or raise LimitError.

        `earlier` has the designs with which it is compared: its baselines, and what it replicates.
        """
        design = frozen.design
        tests = sum(len(hypothesis.metrics) for hypothesis in design.hypotheses)
        looks = LAST_LOOK if design.analysis.stop_early else 1
        compared = [frozen, *earlier.values()]
        read = sum(each.planned + _cells(each) for each in compared)
        steps = (1 + tests * looks + len(design.analysis.exclude)) * read
        steps += tests * (looks * _STEPS_PER_LOOK if looks > 1 else _STEPS_PER_TEST)
        copies = design.condition_count + tests
        steps += frozen.design_bytes + copies * frozen.design_bytes // _BYTES_PER_STEP
        steps += design.condition_count * (design.condition_count // _width(frozen))  # `assign`
        total = Workload(
            self.freezes + 1,
            self.trials + frozen.planned,
            self.hypotheses + tests,
            self.steps + steps,
        )
        scope = f"stage {frozen.stage}" + " and the freezes before it" * bool(self.freezes)
        for limit, amount, what, extra in (
            (limits.FREEZES, total.freezes, "freezes", events // _EVENTS_PER_FREEZE),
            (limits.TRIALS, total.trials, "trials are planned", events * _TRIALS_PER_EVENT),
            (limits.HYPOTHESES, total.hypotheses, "tests", events // _EVENTS_PER_HYPOTHESIS),
            (limits.ANALYSIS_STEPS, total.steps, "steps of analysis", events * _STEPS_PER_EVENT),
        ):
            limit.require(amount, f"{scope}: {{}} {what}", extra=extra)
        return total


def _width(frozen: FrozenDesign) -> int:
    """Return in how many conditions each item is."""
    return frozen.planned // (len(frozen.roster) * frozen.design.repeats)


def _cells(frozen: FrozenDesign) -> int:
    """Return the steps that going through its conditions takes. Each costs about ten trials."""
    return frozen.design.condition_count * (10 + len(frozen.design.factors))
