"""Tables of the scripted repairers."""

from itertools import product

from ledger.audit.repair.results import Results, gated
from ledger.audit.repair.tables import captioned, rate, row, totals
from ledger.audit.tables import Table
from ledger.stages.repair.scripted import FAULTY, MOST_PROBES


def tables(results: Results) -> list[Table]:
    repairers = [str(level) for level in results.frozen.design.factors["repairer"]]
    found = [_repairers(results, [name for name in repairers if name != FAULTY])]
    return found + ([_qualification(results)] if FAULTY in repairers else [])


def _repairers(results: Results, repairers: list[str]) -> Table:
    rows = []
    for name, gate in product(repairers, results.gates):
        own = gated(results.counted, gate, repairer=name)
        counts = totals(own, "cc", "fa", "silent", "fr", "abstained")
        rows.append(row(own, name, gate.label, *counts, rate(own, "probes"), rate(own, "edits")))
    columns = ["Repairer", "Gate", "CC", "FA", "Silent", "FR", "Abstained", "Probes", "Edits"]
    return captioned("repairers", columns, rows, tasks=results.scope, probes=MOST_PROBES)


def _qualification(results: Results) -> Table:
    rows = []
    for gate in results.gates:
        faulty = gated(results.tasks, gate, repairer=FAULTY)
        injected = [trial for trial in faulty if trial.metrics["caught"] is not None]
        [caught] = totals(injected, "caught")
        verdict = ("yes" if caught == len(injected) else "NO") if injected else None
        rows.append(row(injected, gate.label, len(injected), caught, verdict))
    return captioned("qualification", ["Gate", "Faults injected", "Caught", "Qualified"], rows)
