"""Executing both sides of a migration on a list of inputs, wherever those came from."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import msgspec

from ledger.events import Draft
from ledger.runners.gate.interpreters import Interpreter
from ledger.runners.gate.programs import job
from ledger.runners.progress import Progress
from ledger.runners.runtimes.pool import Pool
from ledger.runners.sandboxes.sandbox import Sandbox
from ledger.runners.threads import in_threads
from ledger.stages.design.runtimes import language_of
from ledger.stages.events.effects import Observation
from ledger.stages.events.gate import Gated
from ledger.stages.gate import records
from ledger.stages.gate.comparison import EdgeInputs, GateOutcome, Input, Runs
from ledger.stages.gate.records import Program

DELETED = "(deleted)"


@dataclass(frozen=True)
class Side:
    interpreter: Interpreter
    program: Program

    @property
    def name(self) -> str:
        return self.interpreter.runtime.name


@dataclass(frozen=True)
class Migration:
    old: Side
    new: Side
    files: Mapping[str, str]
    sandbox: Sandbox
    timeout: float
    workers: int

    def execute(self, inputs: Sequence[Input], progress: Progress) -> list[Runs]:
        """Return the runs of each input.

        Each round has its own hash seed: a fixed one would hide output that follows a set's order.
        The old program runs first and last, so that a clock which ticks in between is seen in it,
        and is not blamed on the new one.
        """
        language = language_of(self.old.name)
        seeds = range(4 if language == "python" else 2)  # only Python's order depends on a seed
        unrepaired = Side(self.new.interpreter, self.old.program)
        old = [(self.old, seed) for seed in seeds]
        new = [(self.new, seed) for seed in seeds[:2]]
        stale = [(unrepaired, seed) for seed in seeds[:2] if language_of(self.new.name) == language]
        rounds = [*old[:-1], *new, *(stale if stale != new else []), old[-1]]
        texts = list(dict.fromkeys(input.text for input in inputs))
        seen: list[dict[str, Observation]] = [{} for _ in rounds]
        with progress.task("Executing", len(rounds) * len(texts)) as step:
            for (side, seed), found in zip(rounds, seen, strict=True):
                for text, observation in self._round(side, seed, texts):
                    found[text] = observation
                    step()
        of_old = [*seen[: len(old) - 1], seen[-1]]
        of_new = seen[len(old) - 1 :][: len(new)]
        of_stale = seen[-1 - len(stale) : -1]  # the new program's own, if it is the same one
        return [
            Runs(*([found[input.text] for found in part] for part in (of_old, of_new, of_stale)))
            for input in inputs
        ]

    def draft(
        self,
        inputs: Sequence[Input],
        runs: Sequence[Runs],
        outcome: GateOutcome,
        edges: EdgeInputs | None,
    ) -> Draft:
        record = Gated(
            old=self.old.interpreter.runtime,
            new=self.new.interpreter.runtime,
            sandbox=self.sandbox.name,
            timeout=self.timeout,
            decision=outcome.decision,
            counts=outcome.counts,
            unrepaired_passes=outcome.unrepaired_passes,
        )
        programs = self.old.program, self.new.program
        return records.draft(record, programs, self.files, inputs, runs, edges)

    def _round(
        self, side: Side, seed: int, texts: Sequence[str]
    ) -> Iterator[tuple[str, Observation]]:
        places = {side.name: side.interpreter.place}
        with closing(Pool(places, self.sandbox, guard=False, hash_seed=seed)) as pool:

            def execute(text: str) -> tuple[str, Observation]:
                seen = pool.execute(job(side.name, side.program, self.files, text, self.timeout))
                return text, self._changes_only(seen)

            yield from in_threads(execute, texts, self.workers)

    def _changes_only(self, seen: Observation) -> Observation:
        """Return the observation without the data files that the program left as they were."""
        left = dict.fromkeys(self.files, DELETED) | seen.files
        changed = {name: text for name, text in left.items() if text != self.files.get(name)}
        return msgspec.structs.replace(seen, files=changed)
