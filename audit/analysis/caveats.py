"""What a reader must know beside a verdict. Every way of showing a verdict takes them from here."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from math import inf

from ledger.audit.analysis import reruns
from ledger.audit.analysis.doubts import Reason
from ledger.audit.analysis.selection import ItemHistory, items_of
from ledger.audit.tables import count
from ledger.audit.verdicts.arms import ArmSample
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.audit.verdicts.results import Caveat, HypothesisCaveat, HypothesisResult
from ledger.audit.verify.auditor import auditor_of
from ledger.events import Redacted, Restored
from ledger.stages.design.contrasts import is_balanced
from ledger.stages.design.looks import LAST_LOOK
from ledger.stages.events.environment import differences
from ledger.stages.events.history import History, Stage

_SEED_LIKE = re.compile(r"(^|[\W_])(seeds?|runs?|folds?|inits?|replicates?)$", re.IGNORECASE)


def stage_caveats(history: History, stage: Stage) -> list[Caveat]:
    """Return the caveats that concern every number of a stage."""
    found = [
        *(("protocol", message) for message in stage.frozen.design.protocol.caveats()),
        *(("results", message) for message in auditor_of(stage).caveats(history, stage)),
        *_of_the_design(stage),
        *_of_the_log(history, stage),
    ]
    return [Caveat(*caveat) for caveat in dict.fromkeys(found)]


def hypothesis_caveats(
    seen: ItemHistory, claim: FrozenHypothesis, result: HypothesisResult, disclosed: list[Reason]
) -> list[Caveat]:
    """Return the caveats of one hypothesis. `disclosed` has the doubts that cost it nothing."""
    found = [
        *(
            (code, f"Under method 2 it would not be confirmatory, since {why}.")
            for code, why in disclosed
        ),
        *_of_left_out_trials(claim, result),
        *_of_the_test(claim, result),
        *_of_earlier_results(seen, claim),
    ]
    caveats: list[Caveat] = [HypothesisCaveat(code, f"{result.id}: {text}") for code, text in found]
    if result.margin and claim.frozen.method == 1:
        text = (
            f"{claim.hypothesis.id} has a margin. With few clusters, or mostly tied ones, that "
            'test says "no worse" more often than alpha allows.'
        )
        caveats.insert(0, HypothesisCaveat("unsafe_margin", text))
    return list(dict.fromkeys(caveats))


def _of_left_out_trials(claim: FrozenHypothesis, result: HypothesisResult) -> Iterator[Reason]:
    """Yield each drop or imputation that depends on a result, with the counts per arm."""

    def per_arm(amount: Callable[[ArmSample], int]) -> str | None:
        totals = Counter[str]()
        for cell, arm in claim.arms:
            totals[cell.role] += amount(arm)
        counts = (count(trials, f"{role} trial") for role, trials in totals.items())
        return " and ".join(counts) if totals.total() else None

    rule = claim.frozen.design.analysis.failed
    if rule != "incomplete" and (trials := per_arm(lambda arm: arm.failed)):
        fate = "are left out" if rule == "drop" else "take the frozen values"
        yield "failed_trials", f"{trials} failed, and {fate}."
    if trials := per_arm(lambda arm: arm.excluded_on_result):
        yield "excluded_trials", f"{trials} are excluded for their results."
    for name in dict.fromkeys(claim.hypothesis.metrics):
        values = {id(arm): arm.values(name) for _, arm in claim.arms}
        lacking = {key: found.dropped + len(found.undefined) for key, found in values.items()}
        if trials := per_arm(lambda arm: lacking[id(arm)]):  # noqa: B023 (it is called at once)
            yield "undefined_dropped", f"{trials} lack {name!r}, and are left out."
        if trials := per_arm(lambda arm: values[id(arm)].imputed):  # noqa: B023
            yield "undefined_imputed", f"{trials} lack {name!r}, and take the frozen value."
    restarts = Counter[str]()
    for cell, arm in claim.cells.items():
        restarts[cell.role] += sum(len(arm.stage.starts.get(t.id, ())) > 1 for t in arm.trials)
    if restarts.total():
        trials = " and ".join(count(amount, f"{role} trial") for role, amount in restarts.items())
        yield "restarted_trials", f"{trials} were started more than once. A kill can be a reroll."


def _of_the_test(claim: FrozenHypothesis, result: HypothesisResult) -> Iterator[Reason]:
    design, hypothesis = claim.frozen.design, claim.hypothesis
    if result.test == "t":
        yield "approximate_test", "The t test is approximate, and errs on few or skewed values."
    if any(side.on == "estimate" for side in hypothesis.side_conditions):
        yield (
            "side_condition_on_estimate",
            ("A side condition is judged on its estimate alone, so chance may have met it."),
        )
    baselines = {arm.stage.name: arm.version.frozen.design for arm in claim.cells.values()}
    if result.test == "sign-flip" and not is_balanced(design, hypothesis, baselines):
        yield (
            "unequal_arms",
            (
                "Its arms average different numbers of trials, so they are not exchangeable, "
                "as the sign-flip test assumes."
            ),
        )
    if design.analysis.unit:
        yield (
            "fixed_items",
            (
                f"The levels of {design.analysis.unit} are its units, so it speaks of these "
                "items alone."
            ),
        )
    averaged = design.factors.keys() - {f for cell in claim.cells for f in cell.arm}
    for factor in sorted(averaged - {design.analysis.unit}):
        if _SEED_LIKE.search(factor) and len(design.factors[factor]) > 1:
            yield (
                "factor_as_noise",
                (
                    f"It averages over {factor}, so it speaks of these levels alone. To speak of "
                    f'others, freeze `[analysis] unit = "{factor}"`.'
                ),
            )
    if not result.paired and hypothesis.against is None:
        if design.assigned:
            yield (
                "assigned",
                "The frozen seed dealt the items to the arms, and the author chose it.",
            )
        else:
            yield "unpaired", "Its arms have the same items, and are tested as if independent."
    if claim.look and claim.look < LAST_LOOK:
        yield (
            "early_stop",
            (
                f"The stage stopped at look {claim.look} of {LAST_LOOK}. An estimate at an early stop "
                "leans high, and its interval does not allow for that."
            ),
        )


def _of_earlier_results(seen: ItemHistory, claim: FrozenHypothesis) -> Iterator[Reason]:
    frozen, design = claim.frozen, claim.frozen.design
    items = items_of(frozen, claim.hypothesis)
    if used := seen.used_before(frozen, items, claim.since.seq):
        shares = ", ".join(f"{amount:,} from stage {name}" for name, amount in used.items())
        yield (
            "reused_items",
            f"Of its {count(len(items), 'item')}, these had earlier results: {shares}.",
        )
    if (name := design.replication_of) and reruns.has_same_results(seen, claim, name):
        yield "same_results", f"It made no model call, and has the very results of stage {name}."
    if copies := seen.index(frozen).duplicates(items):
        yield (
            "duplicate_items",
            (
                f"{count(copies, 'item')} differ from one in another cluster only by their id, and "
                "count as independent of it."
            ),
        )
    protocol, ran = design.protocol, any(t.id in claim.stage.outcomes for t in claim.trials)
    own_code = protocol.EVIDENCE == "recorded" and not protocol.caveats()
    if own_code and (not design.models or (ran and not reruns.made_calls(claim))):
        yield (
            "no_model_calls",
            (
                "The log has no model call for it, so its results may have been computable "
                "before the freeze."
            ),
        )


def _of_the_design(stage: Stage) -> Iterator[Reason]:
    design = stage.frozen.design
    families = {h.family for h in design.hypotheses if design.family(h.family).confirmatory}
    if len(families) > 1:
        yield (
            "several_families",
            (
                f"Each of {len(families):,} families is tested at its full alpha, so the chance "
                "that some family gives false support is larger than that."
            ),
        )
    if stage.is_out_of_budget:
        yield "budget_stop", "The frozen budget stopped the run before its last items."
    first_start = next(iter(stage.starts.values()), [inf])[0]
    for old, new in pairwise(stage.versions):
        if new.seq > first_start and old.frozen.design.budget != new.frozen.design.budget:
            yield "budget_changed", "The budget was amended after trials had started."
    for event in stage.deviations:
        yield (
            "deviation",
            f"Deviation at event {event.seq}: {event.record.reason}",
        )


def _of_the_log(history: History, stage: Stage) -> Iterator[Reason]:
    if history.unknown:
        yield (
            "unknown_events",
            (
                f"The log has {count(len(history.unknown), 'event')} of a type that this "
                "release does not know, and cannot take into account."
            ),
        )
    for run in stage.runs:
        version = stage.version_at(run.seq)
        if changed := differences(version.event.record.environment, run.record.environment):
            more = f", and {len(changed) - 5} more" if len(changed) > 5 else ""
            yield (
                "software_changed",
                f"Software changed after the freeze: {'; '.join(changed[:5])}{more}.",
            )
    for event in history.upkeep:
        if isinstance(record := event.record, Restored):
            yield (
                "restored",
                f"The log was restored from an older copy at event {event.seq}: {record.reason}",
            )
        elif isinstance(record, Redacted) and event.seq > stage.versions[0].seq:
            yield (
                "redacted",
                (
                    f"Content was redacted at event {event.seq}, and cannot be checked: "
                    f"{record.reason}"
                ),
            )
    for flag in history.flags_on(stage.name):
        raised = flag.raised.record
        if flag.resolved is None and not raised.mode:  # hits are the results
            yield "open_flag", f"Open flag {flag.raised.seq}, by {raised.author}: {raised.reason}"
