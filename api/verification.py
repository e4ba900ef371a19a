"""The result of a verification, as both doors give it."""

from collections.abc import Sequence

from msgspec import Struct

from ledger import Problem, VerificationError
from ledger.audit.verify.study import VerifiedStudy


class Verification(Struct, frozen=True):
    ok: bool
    size: int
    problems: Sequence[Problem] = ()
    established: Sequence[str] = ()
    not_established: Sequence[str] = ()
    checkpoint: str | None = None

    @classmethod
    def passed(cls, study: VerifiedStudy) -> "Verification":
        log = study.history.log
        return cls(
            True, log.size, (), study.established, study.not_established, log.checkpoint.note
        )

    @classmethod
    def failed(cls, error: VerificationError) -> "Verification":
        return cls(False, error.size, error.problems)
