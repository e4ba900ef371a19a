"""The events that a gate leaves in a study."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from ledger.blobs import Blob
from ledger.events import Draft, Record
from ledger.stages.gate.comparison import Counts, Decision, EdgeInputs, Input, Runs
from ledger.stages.models.messages import Finish


class Program(Struct, frozen=True):
    source: str
    beside: dict[str, str] = {}  # the local modules, by their paths from the program's folder


class Runtime(Struct, frozen=True):
    name: str  # such as python=3.9.23
    pins: str | None  # the address of its packages' pins; None for the user's own interpreter


class Gated(Record, frozen=True):
    """Blobs: `before`, `after`, `inputs`, `observations`; any `files` and `edge_inputs`."""

    TYPE = "ledger.gate"
    old: Runtime
    new: Runtime
    sandbox: str
    timeout: float
    decision: Decision
    counts: Counts
    unrepaired_passes: bool | None


class WriterRequested(Record, frozen=True):
    """Blob: `request`. Recorded before it is sent, so that no attempt goes unseen."""

    TYPE = "ledger.gate.requested"
    model: str
    api: str
    attempt: int


class WriterReplied(Record, frozen=True):
    """Blob: `reply`."""

    TYPE = "ledger.gate.replied"
    request: int | None  # its event, unless the study did not take that
    answered_by: str | None
    finish: Finish
    input_tokens: int | None
    output_tokens: int | None


class WriterFailed(Record, frozen=True):
    """Blob: `error`."""

    TYPE = "ledger.gate.failed"
    request: int | None
    cause: str
    status: int | None


def draft(
    record: Gated,
    programs: tuple[Program, Program],
    files: Mapping[str, str],
    inputs: Sequence[Input],
    runs: Sequence[Runs],
    edges: EdgeInputs | None,
) -> Draft:
    """The event, with all that is needed to work out its decision again."""
    contents = {"before": programs[0], "after": programs[1], "inputs": inputs, "observations": runs}
    if files:
        contents["files"] = files
    if edges:
        contents["edge_inputs"] = edges
    encoded = {name: msgspec.json.encode(part, order="sorted") for name, part in contents.items()}
    return Draft.of(record, {name: Blob.of(content) for name, content in encoded.items()})
