"""Tables and figures over whole repair spaces."""

from collections.abc import Sequence

from ledger.audit.figures import Figure, Point, Scatter, Series
from ledger.audit.repair import written_gates
from ledger.audit.repair.results import (
    Results,
    TaskResults,
    first_breach,
    rate,
    rate_selections,
    selections,
    task_mean,
    total,
)
from ledger.audit.tables import Cell, Row, Table, count
from ledger.stages.repair.gates import Gate


def tables(menus: Sequence[Results]) -> list[Table]:
    """Return the tables of a stage, whose own results are the last of `menus`."""
    own = menus[-1]
    return [
        _gates(own),
        *written_gates.tables(own),
        *([_menus(menus)] if len(menus) > 1 else []),
        *([_distractors(own)] if own.menu == "hard" else []),
        _robustness(own),
        _lookalikes(menus),
        _tasks(own),
        _accepted_but_wrong(own),
    ]


def figures(menus: Sequence[Results]) -> list[Figure]:
    series = []
    for results in menus:
        rates = {gate: rate(results.counted, gate, "fa") for gate in results.main_gates}
        points = [Point(g.label, _inputs_added(g), fa) for g, fa in rates.items() if fa is not None]
        series += [Series(f"{results.menu} menu", tuple(points))] if points else []
    series += written_gates.series(menus[-1]) if menus else []
    title = "False acceptance against inputs added"
    axes = "Inputs added to the typical ones", "FA"
    return [Scatter("adequacy", title, *axes, tuple(series))] if series else []


def _inputs_added(gate: Gate) -> int:
    return len(gate.groups) - 1


def _with_trials(tasks: Sequence[TaskResults], gate: Gate) -> list[TaskResults]:
    return [task for task in tasks if task.metrics(gate)]


def _gates(results: Results) -> Table:
    rows: list[Row] = []
    for gate in results.gates:
        tasks = _with_trials(results.counted, gate)
        blocked = sum(bool(task.metrics(gate)[0]["stale_blocked"]) for task in tasks)
        rates = rate(tasks, gate, "fa"), rate(tasks, gate, "fr")
        stale = blocked if tasks else None
        cells = gate.inputs, gate.check, len(tasks), *rates, stale, _inputs_added(gate)
        rows.append(([*cells], rate_selections(tasks, gate)))
    return Table.of(
        "gates",
        "Release gates over the whole repair space",
        ["Gate", "Check", "Tasks", "FA", "FR", "Stale blocked", "Inputs added"],
        rows,
        f"Means over {count(len(results.counted), 'affected test task')}. FA: share of wrong "
        "procedures released. FR: share of correct ones blocked. T: typical inputs. E: those and "
        "the edge input.",
    )


def _rate_columns(gates: Sequence[Gate]) -> list[str]:
    return [f"{metric}({gate.label})" for metric in ("FA", "FR") for gate in gates]


def _rates(tasks: Sequence[TaskResults], gates: Sequence[Gate]) -> list[Cell]:
    return [rate(tasks, gate, metric) for metric in ("fa", "fr") for gate in gates]


def _menus(menus: Sequence[Results]) -> Table:
    gates, rows = menus[-1].main_gates, list[Row]()
    for results in menus:
        tasks = [task.task for task in results.tasks]
        fragments = sum(len(field.menu) for task in tasks for field in task.fields.values())
        sizes = fragments, sum(task.size for task in tasks)
        used = rate_selections(results.counted, *gates)
        rows.append(([results.menu, *sizes, *_rates(results.counted, gates)], used))
    columns = ["Menu", "Fragments", "Procedures", *_rate_columns(gates)]
    return Table.of("menus", "Menus", columns, rows, "Sizes count all tasks.")


def _distractors(results: Results) -> Table:
    rows: list[Row] = []
    for gate in results.main_gates:
        ran = _with_trials(results.counted, gate)
        tasks = [task for task in ran if any(map(task.has_distractor, task.wrong))]
        released = [
            [float(gate.releases(p, task.verdict)) for p in task.wrong if task.has_distractor(p)]
            for task in tasks
        ]
        sizes = len(tasks), sum(map(len, released))
        rows.append(([gate.label, *sizes, task_mean(released)], rate_selections(tasks, gate)))
    title = "Wrong procedures that hold a hard distractor"
    return Table.of("distractors", title, ["Gate", "Tasks", "Procedures", "FA"], rows)


def _robustness(results: Results) -> Table:
    tested = [task for task in results.tasks if task.labels["split"] == "test"]
    subsets = {
        f"class {kind}": [task for task in tested if task.labels["class"] == kind]
        for kind in "SEBC"
    }
    for runtime in sorted({task.labels["runtime"] for task in results.counted}):
        others = [task for task in results.counted if task.labels["runtime"] != runtime]
        subsets[f"without {runtime}"] = others
    gates = results.main_gates
    return Table.of(
        "robustness",
        "By class, and leaving out one runtime",
        ["Test tasks", "Tasks", *_rate_columns(gates)],
        [
            ([name, len(tasks), *_rates(tasks, gates)], rate_selections(tasks, *gates))
            for name, tasks in subsets.items()
            if tasks
        ],
        "S: the change is silent. E: it raises an error. B: no procedure is correct. C: a control, "
        "which no other rate includes.",
    )


def _lookalikes(menus: Sequence[Results]) -> Table:
    rows: list[Row] = []
    for results in menus:
        for gate in results.main_gates:
            if tasks := _with_trials(results.counted, gate):
                counts = [task.lookalikes(gate.inputs) for task in tasks]
                wrong = sum(len(task.wrong) for task in tasks)
                sizes = wrong, sum(counts), sum(map(bool, counts))
                rows.append(([results.menu, gate.inputs, *sizes], rate_selections(tasks, gate)))
    return Table.of(
        "lookalikes",
        "Wrong procedures that the visible inputs cannot tell from a correct one",
        ["Menu", "Inputs", "Wrong", "Indistinguishable", "In tasks"],
        rows,
        "No check on those inputs could block them and still release that correct procedure.",
        detail=True,
    )


def _tasks(results: Results) -> Table:
    gates, rows = results.main_gates, list[Row]()
    for task in results.tasks:
        stale = [total([task], gate, "stale_blocked") for gate in gates]
        states = [None if n is None else "blocked" if n else "released" for n in stale]
        labels = (task.labels[name] for name in ("runtime", "class", "split"))
        sizes = (task.finished[0][1].metrics[name] for name in ("correct", "procedures"))
        used = rate_selections([task], *gates) or selections([(task, task.finished[0][1])])
        rows.append(([task.item.id, *labels, *sizes, *states], used))
    columns = ["Task", "Runtime", "Class", "Split", "Correct", "Procedures"]
    stale_columns = [f"Stale under {gate.label}" for gate in gates]
    return Table.of("tasks", "The tasks", columns + stale_columns, rows, detail=True)


def _accepted_but_wrong(results: Results) -> Table:
    rows: list[Row] = []
    for task in results.tasks:
        gates = [gate for gate in results.main_gates if task.metrics(gate)]
        for procedure in task.wrong:
            if by := [gate for gate in gates if gate.releases(procedure, task.verdict)]:
                fragments = "; ".join(task.task.fragments(procedure).values())
                breach = first_breach(task.frozen, task.events[procedure, "hidden"])
                labels = " ".join(gate.label for gate in by)
                trials = rate_selections([task], *by)
                rows.append(([task.item.id, fragments, labels, *breach], trials))
    columns = ["Task", "Fragments", "Released by", "Event", "Hidden check", "Why"]
    return Table.of("accepted", "Accepted but wrong", columns, rows, "On all tasks.", detail=True)
