"""What this machine keeps about a study outside it: its secrets and its latest checkpoint."""

import os
import secrets
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger import files
from ledger.blobs import Seal
from ledger.errors import InputError, StorageError
from ledger.notes import Checkpoint, Signer


class Secrets(msgspec.Struct, frozen=True):
    origin: str
    signing: list[bytes]  # Ed25519 seeds, oldest first
    sealing: bytes  # every seal derives from it, so rotating the signing key leaves them alone

    def __post_init__(self) -> None:
        if not self.signing or any(len(seed) != 32 for seed in (*self.signing, self.sealing)):
            raise ValueError("expected keys of 32 bytes")


class Backup(msgspec.Struct, frozen=True):
    secrets: Secrets
    checkpoint: str | None


class Vault:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        # A stranger's study chooses its origin, so the origin itself must never become a path.
        self.folder = files.home() / "keys" / sha256(origin.encode()).hexdigest()[:32]
        self._secrets = self.folder / "secrets.json"
        self._checkpoint = self.folder / "checkpoint"

    @classmethod
    def create(cls) -> "Vault":
        """The vault of a new study. Its name is random, so that it says nothing of its author."""
        vault = cls(f"prereg-ledger/{secrets.token_hex(12)}")
        files.make_folder(vault.folder, 0o700)
        vault._save(Secrets(vault.origin, [secrets.token_bytes(32)], secrets.token_bytes(32)))
        return vault

    def exists(self) -> bool:
        return os.path.isfile(self._secrets)  # false, not an error, in another user's folder

    def signers(self) -> list[Signer]:
        return [Signer(self.origin, seed) for seed in self._load().signing]

    def add_signer(self) -> Signer:
        # Copies of a study share a vault, so the study's own lock does not cover it.
        with files.locked(self.folder):
            held, seed = self._load(), secrets.token_bytes(32)
            self._save(Secrets(self.origin, [*held.signing, seed], held.sealing))
        return Signer(self.origin, seed)

    def seal(self, label: str) -> Seal:
        return Seal.derive(self._load().sealing, label)

    def last_signed(self) -> Checkpoint | None:
        try:
            return Checkpoint.parse(self._checkpoint.read_text("utf-8", "replace"))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StorageError(f"cannot read {self._checkpoint}: {error.strerror}") from error
        except InputError as error:
            raise InputError(
                f"{self._checkpoint} is damaged ({error}); if this is the newest copy of the "
                "study, move that file away"
            ) from None

    def remember(self, checkpoint: Checkpoint) -> None:
        with files.replacing(self._checkpoint, 0o600) as file:
            file.write(checkpoint.note.encode())

    def back_up(self, path: Path) -> None:
        last = self.last_signed()
        with files.replacing(path, 0o600) as file:
            file.write(msgspec.json.encode(Backup(self._load(), last.note if last else None)))

    def restore(self, path: Path) -> None:
        """Add a backup's keys to those held. Nothing held is lost."""
        try:
            backup = msgspec.json.decode(path.read_bytes(), type=Backup)
            theirs = Checkpoint.parse(backup.checkpoint) if backup.checkpoint else None
        except (msgspec.MsgspecError, ValueError, InputError):
            raise InputError(
                f"{path} is damaged, or is not a file made by `ledger key backup`"
            ) from None
        if backup.secrets.origin != self.origin:
            raise InputError(f"{path} holds the keys of {backup.secrets.origin}, not {self.origin}")
        files.make_folder(self.folder, 0o700)
        with files.locked(self.folder):
            # The checkpoint first: keys without it would let an older copy be written to.
            ours = self.last_signed()
            if theirs and (ours is None or theirs.size > ours.size):
                self.remember(theirs)
            held = self._load() if self.exists() else backup.secrets
            seeds = list(dict.fromkeys([*held.signing, *backup.secrets.signing]))
            self._save(Secrets(self.origin, seeds, held.sealing))

    def missing_key(self) -> InputError:
        return InputError(
            f"this study's private key is not on this machine (looked in {self.folder}), so it "
            "can be read here but not written to. If it is yours, run `ledger key backup FILE` "
            "where the key is and `ledger key restore FILE` here, or set LEDGER_HOME"
        )

    def _load(self) -> Secrets:
        try:
            return msgspec.json.decode(self._secrets.read_bytes(), type=Secrets)
        except FileNotFoundError:
            raise self.missing_key() from None
        except OSError as error:
            raise StorageError(f"cannot read {self._secrets}: {error.strerror}") from error
        except (msgspec.MsgspecError, ValueError):
            raise InputError(
                f"{self._secrets} is damaged; move it away and run `ledger key restore FILE`"
            ) from None

    def _save(self, held: Secrets) -> None:
        with files.replacing(self._secrets, 0o600) as file:
            file.write(msgspec.json.encode(held))
