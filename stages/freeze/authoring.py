"""What an author adds to a study's log, each step checked against all that came before."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ledger import CheckError, Event, InputError, files
from ledger.blobs import Blob, digest_of
from ledger.events import Draft
from ledger.stages.design.changes import as_text, changes
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.schema import read_design
from ledger.stages.events import environment, records
from ledger.stages.events.history import History
from ledger.stages.events.log import StudyLog
from ledger.stages.events.stage import Stage, Version
from ledger.stages.freeze import commitments
from ledger.stages.freeze.proposal import Proposal, propose, seal_label
from ledger.stages.freeze.working_files import place_in_study
from ledger.writer import Transaction


@dataclass(frozen=True)
class Freeze:
    """The version that a design is frozen as. `new` is False if it was frozen before."""

    version: Version
    new: bool
    notes: list[str]


@contextmanager
def locked_history(log: StudyLog) -> Iterator[tuple[History, Transaction]]:
    """Yield the whole history, and a transaction during which nobody else can add to it."""
    writer = log.writer
    log.history()  # so that the lock is held only to read the newest events
    with writer.transaction() as transaction:
        yield log.history(), transaction


@contextmanager
def _locked_proposal(log: StudyLog, path: Path) -> Iterator[tuple[Proposal, History, Transaction]]:
    """As `locked_history`, with the design at `path` read and checked before the lock is taken.

    That can take long. If another freeze lands meanwhile, the design is read again.
    """
    log.writer  # noqa: B018 (a study that cannot be written to is refused first)
    while True:
        freezes = len((history := log.history()).versions())
        proposal = propose(path, history, log.vault.seal)
        with locked_history(log) as (history, transaction):
            if len(history.versions()) == freezes:
                yield proposal, history, transaction
                return


@contextmanager
def stage_lock(log: StudyLog, name: str) -> Iterator[None]:
    """Keep every other run, import and amendment of a stage out."""
    folder = log.writer.folder / ".locks" / name
    folder.mkdir(parents=True, exist_ok=True)
    with closing(files.FolderLock(folder)) as lock:
        if not lock.try_acquire():
            raise CheckError(f"another process is running stage {name}; wait for it, or stop it")
        yield


def unseal(log: StudyLog, stage: Stage) -> None:
    """Let the stage's withheld content be read, if it is not public yet."""
    if not stage.sealed:
        return
    if not log.is_ours():
        raise InputError(
            f"stage {stage.name} cannot run here: its withheld files are sealed, and the key is "
            f"not on this machine. Ask its author to run `ledger reveal {stage.name}`"
        )
    stage.unseal(log.vault.seal(seal_label(stage.name)))


def required_text(text: str, option: str) -> str:
    if not text.strip():
        raise InputError(f"{option} must not be empty")
    return text


def freeze(log: StudyLog, path: Path) -> Freeze:
    """Freeze a design. The same design again changes nothing, and a changed one is refused."""
    with _locked_proposal(log, path) as (proposal, history, transaction):
        name = proposal.frozen.stage
        stage = history.stages.get(name)
        if stage is None:
            for other in history.stages:
                if other.casefold() == name.casefold():
                    raise InputError(f"{path}: stage: {name!r} differs from {other!r} only in case")
            _refuse_foreign_commitment(log, name)
            refuse_redacted(history, path, proposal.blobs)
            fields = proposal.frozen.planned, place_in_study(log, path), environment.current()
            transaction.add(Draft.of(records.StageFrozen(name, *fields), proposal.blobs))
        elif stage.frozen.ref != proposal.frozen.ref:
            raise InputError(
                f"{path}: stage {name!r} is frozen, and this differs from it:\n"
                f"{as_text(changes(stage.frozen, proposal.frozen))}\n"
                f"Record the change with `ledger amend {path} --reason TEXT`."
            )
    return _write_commitments(log, proposal, new=stage is None)


def amend(log: StudyLog, path: Path, reason: str) -> Freeze:
    """Freeze a changed design as its stage's next version. The log shows when that came."""
    reason, name = required_text(reason, "--reason"), read_design(path).stage
    log.history().stage(name)
    with stage_lock(log, name), _locked_proposal(log, path) as (proposal, history, transaction):
        stage = history.stage(name)
        old, new = stage.frozen, proposal.frozen
        if new.ref != old.ref:
            _require_amendable(path, stage, new)
            refuse_redacted(history, path, proposal.blobs)
            fields = new.planned, place_in_study(log, path), environment.current()
            transaction.add(Draft.of(records.StageAmended(name, *fields, reason), proposal.blobs))
    return _write_commitments(log, proposal, new=new.ref != old.ref)


def deviate(log: StudyLog, name: str, reason: str) -> Event:
    reason = required_text(reason, "--reason")
    with locked_history(log) as (history, transaction):
        return transaction.add(Draft.of(records.StageDeviated(history.stage(name).name, reason)))


def _require_amendable(path: Path, stage: Stage, new: FrozenDesign) -> None:
    old = stage.frozen
    if new.stage != old.stage or new.design.protocol.kind != old.design.protocol.kind:
        raise InputError(f"{path}: an amendment keeps its stage's protocol; freeze a new stage")
    before, now = ({f.fingerprint for f in v.manifest.files.values()} - {None} for v in (old, new))
    if stage.revealed is not None and now - before:
        raise InputError(
            f"{path}: stage {stage.name} is revealed, so it can withhold nothing new; "
            "freeze a new stage"
        )


def _write_commitments(log: StudyLog, proposal: Proposal, *, new: bool) -> Freeze:
    """Write frozen/ after the commit. If a crash comes between, freezing again completes it."""
    assert log.folder is not None
    versions = log.history().stage(proposal.frozen.stage).versions
    for version in versions:
        checkpoint = log.writer.sign_again(version.seq + 1)
        commitments.write(log.folder / commitments.FOLDER, version, checkpoint)
    return Freeze(versions[-1], new, proposal.notes)


def _refuse_foreign_commitment(log: StudyLog, name: str) -> None:
    assert log.folder is not None
    folder = log.folder / commitments.FOLDER / name
    if (folder / commitments.CHECKPOINT).exists():
        raise InputError(
            f"{folder} records a freeze that this log does not have. Put that study's ledger.db "
            "back, or choose another name for the stage"
        )


def refuse_redacted(history: History, place: object, blobs: Mapping[str, Blob]) -> None:
    for name, blob in blobs.items():
        if seq := history.log.redacted.get(digest_of(blob.ref)):
            raise InputError(
                f"{place}: {name.removeprefix('file:')}: event {seq} redacted this very content; "
                "take the secret out of it first"
            )
