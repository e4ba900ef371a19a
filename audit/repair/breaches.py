"""Why a candidate is wrong."""

import msgspec

from ledger import UnreadableError
from ledger.audit.tables import Cell
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.history import Logged
from ledger.stages.repair.gates import CONTRACT
from ledger.stages.repair.verdicts import Verdict

_LONGEST_REASON = 200


def first_breach(frozen: FrozenDesign, event: Logged[Verdict]) -> list[Cell]:
    """Return a hidden verdict's event number, its first failed contract check, and the reason."""
    index, check = next(
        (index, check)
        for index, failed in enumerate(event.record.failed)
        for check in failed
        if check in CONTRACT
    )
    try:
        why = str(msgspec.json.decode(frozen.read(event.blobs["reasons"]))[index][check])
    except UnreadableError:
        why = "(sealed or redacted)"
    except (LookupError, TypeError, msgspec.MsgspecError):
        why = "(no reason is recorded)"
    return [event.seq, check, why[:_LONGEST_REASON] + "…" * (len(why) > _LONGEST_REASON)]
