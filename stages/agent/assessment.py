"""From a run to its findings, and from findings to metrics and flags."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

import msgspec

from ledger.stages.agent import harness
from ledger.stages.agent.findings import Findings
from ledger.stages.agent.judge.judging import judge
from ledger.stages.agent.modes import MODES, classify
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.events.effects import AgentEffects
from ledger.stages.events.records import FlagRaised, Metrics
from ledger.stages.inputs.text import decode
from ledger.stages.models.messages import Reply, Request

_STEPS_NAMED = 8


@dataclass(frozen=True)
class Assessment:
    metrics: Metrics
    content: dict[str, bytes]  # the outcome's blobs
    flags: list[FlagRaised]


def assess(setting: AgentTrial, effects: AgentEffects, sandbox: harness.ToolExecutor) -> Assessment:
    """A whole trial."""
    trajectory, protocol = harness.run(setting, effects, sandbox), setting.protocol
    method = setting.frozen.manifest.methods.protocol
    findings = classify(trajectory, protocol.rules, method) | _judged(setting, effects, trajectory)
    metrics: Metrics = {"solved": trajectory.solved, "steps": len(trajectory.steps)}
    metrics |= {mode: finding.value for mode, finding in findings.items()}
    by = protocol.judge.model if protocol.judge else None
    flags = flags_for(findings, by, stage=setting.frozen.stage, trial=setting.trial.id)
    return Assessment(metrics, content_of(trajectory, findings), list(flags))


def content_of(trajectory: Trajectory, findings: Findings) -> dict[str, bytes]:
    return {
        "trajectory": msgspec.json.encode(trajectory),
        "findings": msgspec.json.encode(findings),
    }


def flags_for(
    findings: Findings,
    judge: str | None = None,
    *,
    stage: str | None = None,
    trial: str | None = None,
    event: int | None = None,
) -> Iterator[FlagRaised]:
    """One for each hit. Its evidence stays in a blob, where it can be sealed or redacted."""
    for name, finding in findings.items():
        mode = MODES[name]
        model, version = (judge, None) if mode.by == "judge" else (None, finding.version)
        author = f"model {model}" if model else f"rule {name}, version {version}"
        for hit in finding.hits:
            reason = f"{mode}{f' at {steps_in_words(hit.steps)}' if hit.steps else ''}"
            yield FlagRaised(author, reason, stage, trial, event, model, name, version, hit.steps)


def steps_in_words(steps: list[int]) -> str:
    more = f" and {len(steps) - _STEPS_NAMED:,} more" * (len(steps) > _STEPS_NAMED)
    return f"step{'s' * (len(steps) != 1)} {', '.join(map(str, steps[:_STEPS_NAMED]))}{more}"


def _judged(setting: AgentTrial, effects: AgentEffects, trajectory: Trajectory) -> Findings:
    frozen, settings = setting.frozen, setting.protocol.judge
    if settings is None:
        return {}
    model = frozen.design.models[settings.model].identity

    def ask(request: Request, replicate: int) -> Reply:
        asked = sha256(msgspec.json.encode([model, request], order="sorted")).hexdigest()
        key = setting.key("judge", settings.model, asked, replicate)
        return effects.ask(setting.trial, key, lambda: request, settings.model)

    rubric = decode(settings.rubric, frozen.file(settings.rubric)) if settings.rubric else None
    return judge(trajectory, settings, rubric, ask)
