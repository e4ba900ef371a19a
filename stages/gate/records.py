"""Turning a gate's programs, inputs and observations into its event."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from ledger.blobs import Blob
from ledger.events import Draft
from ledger.stages.events.gate import Gated
from ledger.stages.gate.comparison import EdgeInputs, Input, Runs


class Program(Struct, frozen=True):
    source: str
    beside: dict[str, str] = {}  # the local modules, by their paths from the program's folder


def draft(
    record: Gated,
    programs: tuple[Program, Program],
    files: Mapping[str, str],
    inputs: Sequence[Input],
    runs: Sequence[Runs],
    edges: EdgeInputs | None,
) -> Draft:
    """Return the event, with all that is needed to work out its decision again."""
    contents = {"before": programs[0], "after": programs[1], "inputs": inputs, "observations": runs}
    if files:
        contents["files"] = files
    if edges:
        contents["edge_inputs"] = edges
    encoded = {name: msgspec.json.encode(part, order="sorted") for name, part in contents.items()}
    return Draft.of(record, {name: Blob.of(content) for name, content in encoded.items()})
