"""What a design can hope to find, before any trial."""

from collections import Counter

from audit.statistics.signflip import smallest_p
from audit.tables import count, number
from stages.frozen import Frozen
from stages.items import matches


def too_few_clusters(frozen: Frozen) -> list[str]:
    """A warning for each hypothesis that its clusters alone could never carry past Holm."""
    design, warnings = frozen.design, []
    family_sizes = Counter(hypothesis.family for hypothesis in design.hypotheses)
    excluded = [rule.where for rule in design.analysis.exclude if rule.unless is None]
    for hypothesis in design.hypotheses:
        clusters = {
            item.cluster
            for item in frozen.roster
            if matches(item.labels, hypothesis.where)
            and not any(matches(item.labels, where) for where in excluded)
        }
        size, alpha = family_sizes[hypothesis.family], design.family(hypothesis.family).alpha
        if (best := size * smallest_p(len(clusters))) >= alpha:
            needed = next(n for n in range(1, 2000) if size * smallest_p(n) < alpha)
            warnings.append(
                f"{hypothesis.id} has too few clusters to reach alpha = {alpha:g}: with "
                f"{count(len(clusters), 'cluster')} and a family of {size}, the best adjusted p is "
                f"{number(min(best, 1.0))}. It needs at least {needed}."
            )
    return warnings
