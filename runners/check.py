"""A dry run: all that can be learnt about a design without freezing it or starting a trial."""

import secrets
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ledger import Log
from ledger.blobs import Seal
from runners.protocols import runner_for
from runners.runner import Options
from stages.history import History
from stages.proposal import Proposal, propose


@dataclass(frozen=True)
class DryRun:
    proposal: Proposal
    history: History | None
    problems: list[str]


def check(design: Path, log: Log | None, options: Options) -> DryRun:
    """Needs no study, unless the design names earlier stages."""
    history = History.read(log.verify()) if log else None
    throwaway = partial(Seal.derive, secrets.token_bytes(32))
    proposal = propose(design, history, log.vault.seal if log and log.vault.exists() else throwaway)
    with closing(runner_for(proposal.frozen, options)) as runner:
        return DryRun(proposal, history, runner.check())
