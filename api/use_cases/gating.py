"""Gating a user's own migration. It needs no study, and inside one it records an event."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from ledger import InputError, LedgerError
from ledger.api.use_cases.base import Result, StrPath, StudyBase
from ledger.events import Draft
from ledger.machine import cores
from ledger.stages.events.gate import Counts, Decision
from ledger.stages.gate.comparison import Comparison, EdgeInputs, decide, warnings
from ledger.stages.inputs.text import decode, read_bytes


class GateResult(Result, frozen=True, kw_only=True):
    ok: bool
    decision: Decision
    old: str
    new: str
    sandbox: str
    event: int | None  # if a study recorded it
    counts: Counts
    unrepaired_passes: bool | None
    warnings: list[str]
    inputs: list[Comparison]
    edge_inputs: EdgeInputs | None


class Gating(StudyBase):
    def gate(
        self,
        *,
        old: str,
        new: str,
        before: StrPath,
        inputs: StrPath,
        after: StrPath | None = None,
        files: Sequence[StrPath] = (),
        timeout: int = 10,
        workers: int | None = None,
        sandbox: str | None = None,
        image: str | None = None,
        notes: StrPath | None = None,
        writer: str | None = None,
        writer_url: str | None = None,
        writer_api: Literal["openai", "anthropic"] | None = None,
        writer_key_env: str | None = None,
        edge_inputs: int | None = None,
        save_inputs: StrPath | None = None,
    ) -> GateResult:
        """Check that a program migrated to a new runtime behaves as it did on the old one."""
        from ledger.runners.gate.inputs import append_inputs, check_appendable, read_inputs
        from ledger.runners.gate.interpreters import locate
        from ledger.runners.gate.migration import Migration, Side
        from ledger.runners.gate.programs import read_files, read_program
        from ledger.runners.gate.writer import EdgeWriter, connect
        from ledger.runners.sandboxes.choose import choose

        if self.path is not None and not self.path.exists():
            raise InputError(
                f"{self.path} does not exist; leave -C out to use gate without a study"
            )
        progress, edge_writer, edges = self.progress, None, None
        for_writer = notes, writer, writer_url, writer_api, writer_key_env, edge_inputs, save_inputs
        with ExitStack() as opened:
            if notes and writer is not None:
                if not (text := decode(str(notes), read_bytes(Path(notes)))).strip():
                    raise InputError(f"--notes {notes} is empty; copy the release note into it")
                client = connect(writer, writer_url, writer_api or "openai", writer_key_env)
                opened.callback(client.close)
                edge_writer = EdgeWriter(client, text, edge_inputs or 3, self._record, progress)
            elif set(for_writer) != {None}:
                raise InputError("edge inputs need both --notes FILE and --writer NAME")
            if save_inputs:
                check_appendable(Path(save_inputs))
            programs = Path(before), Path(after or before)
            for path in programs:
                read_bytes(path)  # a mistyped name should not wait for a download
            cases = read_inputs(Path(inputs), progress)
            data = read_files(list(map(Path, files)), self.path)
            box = choose(sandbox, image)
            old_runtime, old_place = locate("--old", old, progress)
            new_runtime, new_place = locate("--new", new, progress)
            first = Side(old_runtime, old_place, read_program(programs[0], old_runtime.name))
            second = Side(new_runtime, new_place, read_program(programs[1], new_runtime.name))
            migration = Migration(first, second, data, box, timeout, workers or cores())
            runs = migration.execute(cases, progress)
            outcome = decide(runs)
            if edge_writer and outcome.decision != "undecided":
                edges, kept = edge_writer.write(migration, outcome.cases)
                runs |= kept
                outcome = decide(runs)
        if (event := self._record(migration.draft(runs, outcome, edges))) is not None:
            progress.note(f"Recorded in the study as event {event}.")
        if save_inputs and edges:
            added = append_inputs(Path(save_inputs), edges.kept)
            progress.note(f"New inputs saved in {save_inputs}: {added}.")
        return GateResult(
            ok=outcome.decision == "release",
            decision=outcome.decision,
            old=old_runtime.name,
            new=new_runtime.name,
            sandbox=box.name,
            event=event,
            counts=outcome.counts,
            unrepaired_passes=outcome.unrepaired_passes,
            warnings=warnings(outcome, edges, repaired=after is not None),
            inputs=outcome.cases,
            edge_inputs=edges,
        )

    def _record(self, draft: Draft) -> int | None:
        """Append an event if there is a study. The gate's decision stands even if that fails."""
        try:
            return self.log.writer.append(draft).seq if self.path else None
        except LedgerError as error:
            self.progress.note(f"Nothing was recorded for {draft.type}: {error}")
            return None
