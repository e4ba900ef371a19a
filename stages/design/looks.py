"""The schedule of an early stop: the order in which units run, and the looks along the way."""

from hashlib import sha256

from ledger.stages.design.frozen import FrozenDesign

# The share of alpha that each look may spend. Look n comes after n quarters of the units.
ALPHA_SHARES = {1: 0.05, 2: 0.10, 3: 0.15, 4: 0.70}
LAST_LOOK = len(ALPHA_SHARES)


def units_at(frozen: FrozenDesign, first_freeze: bytes, look: int) -> frozenset[str]:
    """Return the units that a look covers. `first_freeze` is the hash of that event."""
    order = sorted(frozen.units, key=lambda unit: sha256(first_freeze + unit.encode()).digest())
    return frozenset(order[: -(-len(order) * look // LAST_LOOK)])
