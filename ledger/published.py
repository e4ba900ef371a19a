"""The checkpoints in a study's `frozen/` folder, which its log must extend."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ledger import limits
from ledger.errors import InputError
from ledger.notes import Checkpoint, VerifierKey

FOLDER = "frozen"
CHECKPOINT = "checkpoint"
LOST_WAL = "If ledger.db was copied while it was in use, copy it again with ledger.db-wal"


def checkpoints(root: Path) -> list[Path]:
    """Return every checkpoint below `root`, but for those that a recorded restore set aside."""
    found = (*root.glob(f"*/{CHECKPOINT}"), *root.glob(f"*/amendment-*/{CHECKPOINT}"))
    return sorted(path for path in found if not path.relative_to(root).parts[0].startswith("."))


def signed(study: Path, keys: Sequence[VerifierKey]) -> Iterator[tuple[Path, Checkpoint]]:
    """Yield those that one of `keys` signed. Verification reports the others."""
    for path in filter(Path.is_file, checkpoints(study / FOLDER)):
        with suppress(InputError, OSError), path.open("rb") as file:
            checkpoint = Checkpoint.parse(file.read(limits.NOTE_BYTES).decode("utf-8", "replace"))
            if checkpoint.signed_by(keys):
                yield path.relative_to(study), checkpoint
