"""What this machine keeps about a study outside it: its secrets and its latest checkpoint."""

import secrets
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger import files
from ledger.blobs import Seal
from ledger.errors import InputError
from ledger.notes import Checkpoint, Signer


class Secrets(msgspec.Struct, frozen=True):
    origin: str
    signing: list[bytes]  # Ed25519 seeds, oldest first
    sealing: bytes  # every seal derives from it, so rotating the signing key leaves them alone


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
        vault._save(Secrets(vault.origin, [secrets.token_bytes(32)], secrets.token_bytes(32)))
        return vault

    def exists(self) -> bool:
        return self._secrets.is_file()

    def signers(self) -> list[Signer]:
        return [Signer(self.origin, seed) for seed in self._load().signing]

    def add_signer(self) -> Signer:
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
        except InputError as error:
            raise InputError(f"{self._checkpoint}: {error}") from None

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
        except (msgspec.MsgspecError, ValueError):
            raise InputError(f"{path} is not a file made by `ledger key backup`") from None
        if backup.secrets.origin != self.origin:
            raise InputError(f"{path} holds the keys of {backup.secrets.origin}, not {self.origin}")
        if any(len(seed) != 32 for seed in (*backup.secrets.signing, backup.secrets.sealing)):
            raise InputError(f"{path} is damaged: a key in it does not have 32 bytes")
        held = self._load() if self.exists() else backup.secrets
        seeds = list(dict.fromkeys([*held.signing, *backup.secrets.signing]))
        self._save(Secrets(self.origin, seeds, held.sealing))
        if backup.checkpoint:
            theirs, ours = Checkpoint.parse(backup.checkpoint), self.last_signed()
            if ours is None or theirs.size > ours.size:
                self.remember(theirs)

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
        except (msgspec.MsgspecError, ValueError):
            raise InputError(
                f"{self._secrets} is damaged; move it away and run `ledger key restore FILE`"
            ) from None

    def _save(self, held: Secrets) -> None:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        with files.replacing(self._secrets, 0o600) as file:
            file.write(msgspec.json.encode(held))
        files.sync_folder(self.folder.parent)
