"""What is said of many hypotheses, with each sentence given once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from ledger.audit.verdicts.results import HypothesisResult


def digest(
    results: Sequence[HypothesisResult], said_of: Callable[[HypothesisResult], Iterable[str]]
) -> list[str]:
    """Return each sentence after the ids that it concerns, with the most widely shared first."""
    owners = defaultdict(list)
    for result in results:
        for sentence in dict.fromkeys(said_of(result)):
            owners[sentence].append(result.id)
    every = [result.id for result in results]
    ordered = sorted(owners.items(), key=lambda entry: -len(entry[1]))
    return [f"{_named(ids, every)}: {sentence}" for sentence, ids in ordered]


def _named(ids: list[str], every: list[str]) -> str:
    """Name some hypotheses. All of those that one table of the design made get one name."""
    if len(ids) == len(every) > 3:
        return f"All {len(ids):,}"
    here, made = (Counter(name.partition("/")[0] for name in some) for some in (ids, every))
    whole = {stem for stem, amount in here.items() if amount == made[stem] > 3}
    names = (
        f"{stem} (all {here[stem]:,})" if (stem := name.partition("/")[0]) in whole else name
        for name in ids
    )
    return ", ".join(dict.fromkeys(names))
