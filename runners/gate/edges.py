"""Edge inputs from a release note: having them written, and keeping the valid ones."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ledger.runners.gate import writer
from ledger.runners.gate.migration import Migration
from ledger.runners.models.client import Client
from ledger.runners.progress import Progress
from ledger.stages.events.effects import Observation
from ledger.stages.gate.comparison import Comparison, EdgeInputs, Input, ProposedInput, Runs, judge
from ledger.stages.repair.contract import parse_output
from ledger.stages.repair.written import reply_schema, screen
from ledger.strictjson import Json

_SHORT_INPUT = 4000  # characters; a longer one is the example only if all are


@dataclass(frozen=True)
class EdgeWriter:
    """A model that reads release notes and writes up to `most` inputs."""

    client: Client
    notes: str
    most: int

    def write(
        self,
        migration: Migration,
        cases: Sequence[Comparison],
        record: writer.Recorder,
        progress: Progress,
    ) -> tuple[EdgeInputs, list[tuple[Input, Runs]]]:
        """Return what the model wrote, and the inputs kept. One of `cases` must be usable."""
        name = self.client.model.name
        usable = (case for case in cases if case.status in ("same", "differs"))
        example = min(usable, key=lambda case: max(len(case.input), _SHORT_INPUT))
        text = writer.prompt(
            notes=self.notes,
            old=migration.old.name,
            new=migration.new.name,
            input=example.input,
            output=example.old.stdout,
            most=self.most,
        )
        schema = reply_schema(next(iter(_values([example])), None), marked=False)
        progress.note(f"Asking {name} for edge inputs.")
        reply = writer.ask(self.client, text, schema, record, progress)
        # Only their form is screened here. The gate's own rule for a usable input follows, which
        # tries more hash seeds, and takes output that is not JSON.
        written = screen(reply, _values(cases), lambda *_: Observation(0, "null"), marked=False)
        inputs = [
            Input(f"model-written input {number}", json.dumps(value), name)
            for number, value in enumerate(written.inputs, 1)
        ]
        dropped = {
            input: found.dropped if index < self.most else "more than were asked for"
            for index, (input, found) in enumerate(zip(inputs, written.screened, strict=True))
        }
        tried = [input for input in inputs if dropped[input] is None]
        pairs = list(zip(tried, migration.execute(tried, progress) if tried else [], strict=True))
        dropped |= {input: _why_unusable(judge(input, runs)) for input, runs in pairs}
        proposed = [ProposedInput(input.text, why) for input, why in dropped.items()]
        edges = EdgeInputs(name, written.rejected, proposed)
        return edges, [(input, runs) for input, runs in pairs if dropped[input] is None]


def _values(cases: Sequence[Comparison]) -> list[Json]:
    values = []
    for case in cases:
        with suppress(ValueError):  # a number with more digits than Python reads
            values.append(parse_output(case.input))
    return values


def _why_unusable(case: Comparison) -> str | None:
    if case.status == "old_fails":
        return f"the old program fails ({case.old.failure()})"
    return "the old program is not deterministic" if case.status == "not_deterministic" else None
