"""What the isolating sandboxes have in common, so that a worker cannot tell them apart."""

from collections.abc import Iterable
from pathlib import Path

SCRATCH = Path("/tmp")  # the only place that can be written to
SCRATCH_BYTES = 256 << 20
HOSTNAME = "sandbox"
NOBODY = 65534
# Tells a worker that every other process, and all of SCRATCH, is its own to clear.
CONTAINED = {"LEDGER_CONTAINED": "1"}


def folders_to_protect(mounted: Iterable[Path]) -> list[Path]:
    """Return the folders of SCRATCH that lead to these mounts, which must be read-only mounts too.

    Otherwise a program could rename one, and put its own runtime in the place of the real one.
    """
    inside = {path.relative_to(SCRATCH).parts for path in mounted if SCRATCH in path.parents}
    return sorted({SCRATCH / parts[0] for parts in inside if parts[:1] not in inside})
