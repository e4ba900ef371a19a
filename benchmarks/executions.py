"""Warm workers against a new process for each execution, on a stage's distinct jobs.

    python benchmarks/executions.py [STAGE] [--sample N] [--workers N]

Both sides get the same jobs and cores, task by task in turn, and every observation is compared.
The pool's time includes starting its workers. conda-forge's libsqlite has no program, so a new
SQLite process is a bare Python that loads the library, which starts slower than `sqlite3` would.
"""

import argparse
import base64
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import cast

import psutil

import ledger
from ledger.runners.progress import Progress
from ledger.runners.runtimes.inside.workspace import SUFFIXES
from ledger.runners.runtimes.install import install
from ledger.runners.runtimes.normalize import normalize
from ledger.runners.runtimes.pool import ENVIRONMENT, Pool, interpreter_in
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.runtimes import Lock, language_of
from ledger.stages.events.effects import EffectHandler, Job, Observation
from ledger.stages.events.history import History
from ledger.stages.repair.evaluator import TaskEvaluator, settings_of

RECORDED = Path(__file__).parent.parent / "frozen/migration/migration.ledger"
NAMES = {"python": "CPython", "node": "Node.js", "sqlite": "SQLite", "all": "All"}


def fresh(prefixes: Mapping[str, Path], job: Job) -> Observation:
    """The reference. It shares with the workers only what an observation leaves out."""
    language, prefix = language_of(job.runtime), prefixes[job.runtime]
    argv = [interpreter_in(language, prefix)]
    if language == "sqlite":
        argv = [Path(sys.executable), Path("-S"), Path(__file__).with_name("run_sql.py"), *argv]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve() / "run"  # as deep as a worker's: relpath() can tell
        root.mkdir()
        work, home, program = root / "work", root / "tmp", root / f"program.{SUFFIXES[language]}"
        work.mkdir()
        home.mkdir()
        program.write_bytes(job.program.encode())
        for file, content in job.files.items():
            (work / file).parent.mkdir(parents=True, exist_ok=True)
            (work / file).write_bytes(content.encode())

        def text(content: bytes) -> str:
            try:
                decoded = content.decode()
            except UnicodeDecodeError:
                return "base64:" + base64.b64encode(content).decode()
            return decoded.replace(f"{root}/", "/sandbox/").replace(f"{prefix}/", "/runtime/")

        try:
            done = subprocess.run(
                [*argv, program],
                input=job.input,
                capture_output=True,
                cwd=work,
                env={**ENVIRONMENT, "HOME": str(home), "TMPDIR": str(home)},
                timeout=job.timeout,
            )
        except subprocess.TimeoutExpired:
            return Observation("timeout")
        left = [path for path in work.rglob("*") if path.is_file()]
        files = {str(path.relative_to(work)): text(path.read_bytes()) for path in left}
    observed = Observation(done.returncode, text(done.stdout), text(done.stderr), files)
    return normalize(language, observed)


def jobs_by_task(frozen: FrozenDesign) -> dict[str, list[Job]]:
    """Each distinct job once, in the order in which a run would ask for it."""
    found, seen = defaultdict(list), set()
    for item in frozen.roster:
        evaluator = TaskEvaluator(frozen, item, cast(EffectHandler, None))
        task = evaluator.task
        inputs = [i for group in ("typical", "edge", "hidden") for i in evaluator.inputs(group)]
        for runtime, procedure in [(task.old, task.stale), *((task.new, p) for p in task.space())]:
            for input in inputs:
                job = evaluator.job(runtime, task.program(procedure), input)
                if (key := repr(job)) not in seen:
                    seen.add(key)
                    found[item.id].append(job)
    return found


def cpu_seconds() -> float:
    """Of this process and all below it, living or not."""
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in [me, *me.children(recursive=True)])


def compare(tasks: dict[str, list[Job]], prefixes: dict[str, Path], workers: int) -> int:
    """Prints the table, and returns the number of observations that differ."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with closing(Pool(prefixes)) as pool, ThreadPoolExecutor(workers) as threads:
        sides: dict[str, Callable[[Job], Observation]]
        sides = {"fresh": partial(fresh, prefixes), "warm": pool.execute}
        for turn, (task, jobs) in enumerate(tasks.items()):
            row, seen = {"jobs": float(len(jobs)), "differ": 0.0}, {}
            for side in sorted(sides, reverse=bool(turn % 2)):
                cpu, start = cpu_seconds(), time.perf_counter()
                seen[side] = list(threads.map(sides[side], jobs))
                row[side] = time.perf_counter() - start
                row[f"{side} cpu"] = cpu_seconds() - cpu
            for job, expected, found in zip(jobs, seen["fresh"], seen["warm"], strict=True):
                if expected != found:
                    row["differ"] += 1
                    print(f"{task}: {job}\n  fresh {expected}\n  warm  {found}", file=sys.stderr)
            ratio = row["fresh"] / row["warm"]
            print(f"{task}: {len(jobs)} jobs, {ratio:.1f}x", file=sys.stderr)
            for name in language_of(jobs[0].runtime), "all":
                totals[name].update(row)
    print(f"Milliseconds an execution, with {workers} at once on {os.cpu_count()} cores\n")
    print("| | Jobs | Fresh | Warm | Ratio | Fresh CPU | Warm CPU | CPU ratio | Differ |")
    print("|---" * 9 + "|")
    for name in (name for name in NAMES if name in totals):
        total = totals[name]
        cells = [NAMES[name], f"{total['jobs']:,.0f}"]
        for slow, quick in ("fresh", "warm"), ("fresh cpu", "warm cpu"):
            cells += [f"{1000 * total[side] / total['jobs']:.1f}" for side in (slow, quick)]
            cells.append(f"{total[slow] / total[quick]:.1f}x" if total[quick] else "-")
        print("|", " | ".join(cells), f"| {total['differ']:.0f} |")
    return int(totals["all"]["differ"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stage", nargs="?", default="hard", help="of the migration study")
    parser.add_argument("--sample", type=int, metavar="N", help="only N tasks, with all their jobs")
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1, metavar="N")
    options = parser.parse_args()
    frozen = History.read(ledger.open(RECORDED).verify()).stage(options.stage).frozen
    tasks = jobs_by_task(frozen)
    if options.sample:
        chosen = random.Random(0).sample(sorted(tasks), min(options.sample, len(tasks)))
        tasks = {task: tasks[task] for task in sorted(chosen)}
    name = settings_of(frozen).lock
    lock = Lock.parse(name, frozen.file(name))
    needed = {job.runtime for jobs in tasks.values() for job in jobs}
    prefixes = {runtime: install(runtime, lock, Progress()) for runtime in sorted(needed)}
    sys.exit(1 if compare(tasks, prefixes, options.workers) else 0)


if __name__ == "__main__":
    main()
