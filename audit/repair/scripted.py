"""Tables of the scripted repairers."""

from itertools import product

from ledger.audit.repair.results import Results, rate, rate_selections, selections, total
from ledger.audit.tables import Row, Table, count
from ledger.stages.repair.scripted import FAULTY, MOST_PROBES


def tables(results: Results) -> list[Table]:
    repairers = [str(level) for level in results.frozen.design.factors["repairer"]]
    found = [_repairers(results, [name for name in repairers if name != FAULTY])]
    return found + ([_qualification(results)] if FAULTY in repairers else [])


def _repairers(results: Results, repairers: list[str]) -> Table:
    tasks = results.counted
    rows: list[Row] = []
    for name, gate in product(repairers, results.gates):
        counted = ("cc", "fa", "silent", "fr", "abstained")
        counts = (total(tasks, gate, metric, repairer=name) for metric in counted)
        means = (rate(tasks, gate, metric, repairer=name) for metric in ("probes", "edits"))
        trials = rate_selections(tasks, gate, repairer=name)
        rows.append(([name, gate.label, *counts, *means], trials))
    return Table.of(
        "repairers",
        "Scripted repairers",
        ["Repairer", "Gate", "CC", "FA", "Silent", "FR", "Abstained", "Probes", "Edits"],
        rows,
        f"Attempts on {count(len(tasks), 'affected test task')}, by scripts and no model. CC: "
        "released and correct, the joint success. FA: released and wrong. Silent: FA with no error "
        f"on any hidden input. Probes, at most {MOST_PROBES}, and edits are means.",
    )


def _qualification(results: Results) -> Table:
    rows: list[Row] = []
    for gate in results.gates:
        injected = [
            (task, outcome)
            for task in results.tasks
            for outcome in task.outcomes(gate, repairer=FAULTY)
            if outcome.metrics["caught"] is not None
        ]
        caught = [outcome.metrics["caught"] for _, outcome in injected]
        verdict = ("yes" if all(caught) else "NO") if caught else None
        sizes = len(caught), sum(map(bool, caught)) if caught else None
        rows.append(([gate.label, *sizes, verdict], selections(injected)))
    return Table.of(
        "qualification",
        "The evaluator's qualification",
        ["Gate", "Faults injected", "Caught", "Qualified"],
        rows,
        "On all tasks, the scripted local repairer's choice is made to damage a file or leave one "
        "behind, with its output unchanged. The hidden contract must catch every one.",
    )
