"""What `ledger check` shows of a prompt stage: sample prompts, their targets, and warnings."""

from collections.abc import Callable, Iterator

from ledger.runners.engine.runner import Preview
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events.effects import Job, Observation
from ledger.stages.models.messages import Request, sent_messages
from ledger.stages.prompt import scoring
from ledger.stages.prompt.protocol import MATCHED, PromptProtocol
from ledger.stages.prompt.scorers import MATH
from ledger.stages.prompt.target_checks import why_unscorable

_ITEMS_EXECUTED = 10  # whose targets are tried, if that takes a program

_BROKEN_TESTS = tuple(
    f"failed: {kind}Error" for kind in ("Syntax", "Indentation", "ModuleNotFound", "Import")
)

Question = Callable[[Trial], Request]
Execute = Callable[[Job], Observation]


def preview(
    frozen: FrozenDesign, protocol: PromptProtocol, question: Question, execute: Execute
) -> Preview:
    trials = list(frozen.trials.values())
    first = [trial for trial in trials if trial.item is trials[0].item and not trial.repeat]
    by_item: dict[str, Trial] = {}
    for trial in trials:
        by_item.setdefault(trial.item.id, trial)
    each = list(by_item.values())
    samples: dict[str, Trial] = {}
    for trial in *first, each[len(each) // 2], each[-1]:
        samples.setdefault(_text(question(trial)), trial)
    warnings = [
        f"The factor {factor!r} changes no prompt of the first item: is it in the template?"
        for factor, levels in frozen.design.factors.items()
        if factor != "model" and len(levels) > 1 and not protocol.own_scorer
        if not _matters(factor, first, question)
    ]
    targets = {}
    if protocol.scorer_name in MATCHED:
        targets = {str(trial): _targets(frozen, protocol, trial) for trial in samples.values()}
        if protocol.runs_a_program:
            faults = _of_programs(frozen, protocol, each[:_ITEMS_EXECUTED], execute)
        else:
            faults = _of_targets(frozen, protocol, each, question)
        warnings += _grouped(faults)
    prompts = {str(trial): text for text, trial in samples.items()}
    return Preview(len(trials) * (2 if protocol.judge else 1), prompts, warnings, targets=targets)


def _text(request: Request) -> str:
    shown = sent_messages({"messages": request.messages})
    return "\n".join(f"[{message['role']}] {message['content']}" for message in shown)


def _last_turn(request: Request) -> str:
    return str(sent_messages({"messages": request.messages})[-1]["content"])


def _targets(frozen: FrozenDesign, protocol: PromptProtocol, trial: Trial) -> list[str]:
    return protocol.targets(frozen.fields(trial.item), frozen.versions)


def _matters(factor: str, trials: list[Trial], question: Question) -> bool:
    seen: dict[str, Request] = {}
    for trial in trials:
        others = repr({**trial.condition, factor: None})
        if seen.setdefault(others, question(trial)) != question(trial):
            return True
    return False


def _of_targets(
    frozen: FrozenDesign, protocol: PromptProtocol, trials: list[Trial], question: Question
) -> Iterator[tuple[str, str]]:
    """Yield each item none of whose targets could score, with the reason."""
    limits = (frozen.design.models[name].max_tokens for name in frozen.design.in_use)
    limit = min(filter(None, limits), default=None)
    for trial in trials:
        prompt = _last_turn(question(trial)) if protocol.scorer_name == "choice" else ""
        targets = _targets(frozen, protocol, trial)
        reasons = [why_unscorable(protocol, target, str(prompt), limit) for target in targets]
        if all(reasons):
            yield trial.item.id, f"may never score, since it {reasons[0]}"


def _of_programs(
    frozen: FrozenDesign, protocol: PromptProtocol, trials: list[Trial], execute: Execute
) -> Iterator[tuple[str, str]]:
    """Score a target as its own answer for `math`, and code that does nothing for `code`."""
    is_math = protocol.scorer_name == MATH
    for trial in trials:
        target = _targets(frozen, protocol, trial)[0]
        own = target if "\\boxed" in target else f"$\\boxed{{{target.strip('$')}}}$"
        answer = own if is_math else "```\npass\n```"
        probe = scoring.job_for(protocol, frozen.versions, frozen.fields(trial.item), answer)
        assert probe
        passed = probe.mark(observed := execute(probe.job))
        if is_math and not passed:
            yield trial.item.id, "may never score, since math-verify finds it unequal to itself"
        elif not is_math and passed:
            yield trial.item.id, "tests nothing, since code that does nothing passes"
        elif observed.stdout.startswith(_BROKEN_TESTS):
            yield trial.item.id, f"may never score, since it {observed.stdout.strip()}"


def _grouped(faults: Iterator[tuple[str, str]]) -> Iterator[str]:
    items: dict[str, list[str]] = {}
    for item, fault in faults:
        items.setdefault(fault, []).append(item)
    for fault, (first, *others) in items.items():
        more = f" (and of {len(others):,} more)" if others else ""
        yield f"The target of item {first!r}{more} {fault}."
