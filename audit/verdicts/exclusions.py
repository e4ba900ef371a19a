"""Which trials a design's frozen exclusions leave out."""

from collections.abc import Mapping
from itertools import chain

from ledger.stages.design.hypotheses import AnalysisRules, Exclusion
from ledger.stages.design.items import matches
from ledger.stages.events.records import TrialFinished


def exclusion_of(
    rules: AnalysisRules, labels: Mapping[str, str], outcome: TrialFinished | None
) -> Exclusion | None:
    """Return the frozen rule that leaves a trial out, if any. Rules on items come first."""
    if not rules.exclude:
        return None
    applying = [rule for rule in rules.exclude if matches(labels, rule.where)]
    on_items = (rule for rule in applying if rule.unless is None)
    on_results = (rule for rule in applying if outcome and rule.drops(outcome.metrics))
    return next(chain(on_items, on_results), None)
