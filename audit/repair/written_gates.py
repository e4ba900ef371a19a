"""Tables and figures of the gates whose inputs a model wrote."""

from collections import Counter, defaultdict

from ledger.audit.figures import Point, Series
from ledger.audit.repair.results import Results, rate, rate_selections, selections
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.intervals import mean
from ledger.audit.tables import Row, Table, count
from ledger.stages.repair.written import InputsWritten

_AUTHORS = {"writer": "blind writer", "repairer": "self-tests"}


def tables(results: Results) -> list[Table]:
    return [_gates(results), _inputs(results)] if results.written_gates else []


def series(results: Results) -> list[Series]:
    found = []
    for model in results.models:
        points = []
        for gate in (gate for gate in results.written_gates if gate.check == "assertions"):
            added = rate(results.counted, gate, "inputs_added", model=model)
            fa = rate(results.counted, gate, "fa", model=model)
            points += [Point(gate.label, added, fa)] if added is not None and fa is not None else []
        found += [Series(f"written by {model}", tuple(points))] if points else []
    return found


def _gates(results: Results) -> Table:
    rows: list[Row] = []
    for model in results.models:
        for gate in results.written_gates:
            tasks = [task for task in results.counted if task.metrics(gate, model=model)]
            blocked = sum(bool(t.metrics(gate, model=model)[0]["stale_blocked"]) for t in tasks)
            metrics = "fa", "fr", "inputs_added"
            fa, fr, added = (rate(tasks, gate, metric, model=model) for metric in metrics)
            cells = len(tasks), fa, fr, blocked if tasks else None, added
            rows.append(([model, gate.label, *cells], rate_selections(tasks, gate, model=model)))
    return Table.of(
        "written_gates",
        "Gates on model-written inputs",
        ["Model", "Gate", "Tasks", "FA", "FR", "Stale blocked", "Inputs added"],
        rows,
        "Wk: the first k valid inputs of a writer that never saw the code. Gk: those that it "
        "marked binding. S and Sraw: the binding, or all, self-tests of a model that saw the code.",
    )


def _inputs(results: Results) -> Table:
    groups: defaultdict[tuple[str, str], dict[int, InputsWritten]] = defaultdict(dict)
    users = defaultdict(list)  # several trials may share one event, which counts once
    for task in results.counted:
        for _, outcome in task.finished:
            for event in task.used_by(outcome, InputsWritten):
                key = event.record.model, _AUTHORS[event.record.author]
                groups[key][event.seq] = event.record
                users[key].append((task, outcome))
    rows: list[Row] = []
    notes = [f"On {count(len(results.counted), 'affected test task')}."]
    for (model, author), events in sorted(groups.items()):
        records = events.values()
        screened = [found for record in records for found in record.screened]
        valid = [found for found in screened if found.dropped is None]
        covered = {r.item for r in records if any(found.dropped is None for found in r.screened)}
        similar = [record.similarity for record in records if record.similarity is not None]
        counts = len(covered), len(screened), len(valid), sum(found.binding for found in valid)
        equal = sum(record.equal_to_hidden for record in records)
        similarity = tidy(mean(similar)) if similar else None
        rows.append(([model, author, *counts, equal, similarity], selections(users[model, author])))
        losses = Counter(f"replies rejected as {r.rejected}" for r in records if r.rejected)
        losses.update(f"inputs dropped ({found.dropped})" for found in screened if found.dropped)
        if listed := ", ".join(f"{what} {amount:,}" for what, amount in sorted(losses.items())):
            notes.append(f"{model}, {author}: {listed}.")
    columns = ["Model", "As", "Tasks covered", "Written", "Valid", "Binding"]
    columns += ["Equal to hidden", "Similarity"]
    return Table.of("written", "Model-written inputs", columns, rows, " ".join(notes))
