"""What is added to a study once it is under way: flags, reveals and restores."""

from dataclasses import replace

from ledger import CheckError, Event, InputError
from ledger.events import Draft, checked_key
from ledger.stages.events import records
from ledger.stages.events.history import History
from ledger.stages.events.log import StudyLog
from ledger.stages.events.stage import Stage
from ledger.stages.freeze import commitments
from ledger.stages.freeze.authoring import locked_history, required_text
from ledger.stages.freeze.proposal import seal_label


def flag(
    log: StudyLog,
    author: str,
    reason: str,
    stage: str | None,
    trial: str | None,
    event: int | None,
    *,
    key: str | None = None,
    by: str | None = None,
) -> Event:
    """Raise a flag. `trial` may be the start of an id, and a missing `stage` is looked up."""
    author, reason = required_text(author, "--author"), required_text(reason, "--reason")
    if stage is None and trial is None and event is None:
        raise InputError("say what to flag, with --event, --trial or --stage")
    with locked_history(log) as (history, transaction):
        if trial is not None:
            stage, trial = _find_trial(history, stage, trial)
        if event is not None:
            about = history.log.event(event)
            owner = about.data.get("stage") if isinstance(about.data, dict) else None
            if isinstance(owner, str) and owner in history.stages:
                if stage not in (None, owner):  # the flag would be missing from its analysis
                    raise InputError(f"event {event} belongs to stage {owner}, not to {stage}")
                stage = owner
        record = records.FlagRaised(author, reason, stage, trial, event)
        history.require_target(record, history.log.size)
        return transaction.add(replace(Draft.of(record), key=checked_key(key), by=by))


def resolve(log: StudyLog, seq: int, author: str, reason: str) -> Event:
    author, reason = required_text(author, "--author"), required_text(reason, "--reason")
    with locked_history(log) as (history, transaction):
        if seq not in history.flags:
            still_open = [str(seq) for seq, found in history.flags.items() if not found.resolved]
            raise InputError(
                f"event {seq} is no flag; open flags: {', '.join(still_open[:20]) or 'none'}"
                + ", and more" * (len(still_open) > 20)
            )
        if earlier := history.flags[seq].resolved:
            raise InputError(f"flag {seq} was resolved by event {earlier.seq}")
        return transaction.add(Draft.of(records.FlagResolved(seq, author, reason)))


def reveal(log: StudyLog, name: str) -> tuple[int, list[str]]:
    """Publish a stage's key. Return the event that did, and the files that it opens."""
    with locked_history(log) as (history, transaction):
        stage = history.stage(name)
        withheld = [p for p, file in stage.frozen.manifest.files.items() if file.fingerprint]
        names = [stage.frozen.name(path) for path in withheld]
        if stage.revealed is not None:
            return stage.revealed, names
        if not stage.sealed:
            raise InputError(f"stage {name} withholds nothing")
        for other in unfinished_sharing(history, stage):
            raise CheckError(
                f"stage {other.name} has these withheld files, and {len(other.remaining()):,} of "
                f"its trials have not run; finish it with `ledger run {other.name}` first"
            )
        seal = log.vault.seal(seal_label(name))
        if {v.frozen.manifest.seal for v in stage.versions} - {None} != {seal.commitment}:
            raise CheckError(f"the key on this machine is not the one to which {name} committed")
        return transaction.add(Draft.of(records.StageRevealed(name, seal.key))).seq, names


def unfinished_sharing(history: History, stage: Stage) -> list[Stage]:
    """Return the stages, this one included, that have trials left and any of its withheld files."""
    withheld = _withheld(stage)
    return [s for s in history.stages.values() if _withheld(s) & withheld and s.remaining()]


def restore(log: StudyLog, reason: str) -> Event:
    """Go on from an older copy. Commitments that it cannot honour move to frozen/.abandoned-SEQ."""
    reason, verified = required_text(reason, "--reason"), log.verify()
    writer = log.writer
    assert log.folder is not None
    root = log.folder / commitments.FOLDER
    lost = {
        path.parent: found
        for path in commitments.checkpoints(root)
        if (found := commitments.read_checkpoint(path)).origin == verified.checkpoint.origin
        if verified.why_not_extending(found)
    }
    event = writer.record_restore(reason, max(lost.values(), key=lambda c: c.size, default=None))
    for folder in sorted(lost):  # a stage's folder takes its amendments with it
        if folder.exists():
            aside = root / f".abandoned-{event.seq}" / folder.relative_to(root)
            aside.parent.mkdir(parents=True, exist_ok=True)
            folder.rename(aside)
    return event


def _find_trial(history: History, stage: str | None, prefix: str) -> tuple[str, str]:
    stages = [history.stage(stage)] if stage else history.stages.values()
    found = {
        (candidate.name, name)
        for candidate in stages
        for version in candidate.versions
        for name in version.frozen.trials
        if name.startswith(prefix)
    }
    if len(found) != 1:
        advice = "give more of its id, or --stage" if found else "`ledger log` shows their ids"
        raise InputError(f"{len(found) or 'no'} trials have an id that starts {prefix!r}; {advice}")
    return found.pop()


def _withheld(stage: Stage) -> set[str]:
    files = (file for version in stage.versions for file in version.frozen.manifest.files.values())
    return {file.fingerprint for file in files if file.fingerprint}
