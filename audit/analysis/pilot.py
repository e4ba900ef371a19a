"""The noise that a pilot stage showed, from which to forecast a later stage's power."""

from ledger import InputError
from ledger.audit.tables import count
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.schema import Design
from ledger.stages.events.history import History

LARGEST_DIFFERENCE = 1e100  # squares of it, summed over clusters, are still finite


def pilot_differences(history: History, name: str, hypothesis: Hypothesis) -> list[float]:
    stage = history.stage(name)
    frozen, place = stage.frozen, f"--pilot {name}, for {hypothesis.id}"
    contrast = _as_in_pilot(frozen.design, hypothesis, place)
    claim = FrozenHypothesis.of(history, stage, stage.versions[-1], contrast)
    differences = claim.at_end().sample(hypothesis.metric).groups[0].values
    if len(differences) < 2:
        raise InputError(
            f"{place}: {count(len(differences), 'cluster')} with {hypothesis.metric!r} in both "
            "arms, and a spread takes 2; run the pilot, or give --sd or --rate"
        )
    if len(set(differences)) == 1 or max(map(abs, differences)) > LARGEST_DIFFERENCE:
        raise InputError(f"{place}: its differences show no usable spread; give --sd or --rate")
    return differences


def _as_in_pilot(pilot: Design, hypothesis: Hypothesis, place: str) -> Hypothesis:
    """The same contrast if the pilot has it, or else the pilot's own of that id and metric."""
    try:
        if hypothesis.baselines:
            raise ValueError(f"{place}: it compares two stages")
        for arm in hypothesis.arms.values():
            pilot.check_arm(arm, place)
        for column in sorted(hypothesis.where.keys() - set(pilot.label_columns)):
            raise ValueError(f"{place}: the pilot froze no subset by {column!r}")
    except ValueError as error:
        for own in pilot.hypotheses:
            if (own.id, own.metric) == (hypothesis.id, hypothesis.metric):
                return own
        raise InputError(
            f"{error}. Use the id and metric of one of the pilot's hypotheses, or give --sd"
        ) from None
    return hypothesis
