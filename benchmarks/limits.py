"""Measure commands on small bundles that ask for much work, under caps on memory and time.

Each bundle is either past a limit, and must be refused with status 2, or just inside the limits,
and must be read. Name cases as arguments to run only those.
"""

import lzma
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ledger
from ledger import bundle, limits
from ledger.events import Draft
from ledger.stages.events import environment, records
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze.proposal import propose

MEMORY, SECONDS = 2 << 30, 120
UNLIMITED = dict.fromkeys(limits.LIMITS, 10**15)
HYPOTHESIS = '[[hypotheses]]\nid = "H{}"\nmetric = "score"\ndirection = "greater"\n{}\n'
TWO_ARMS = "treatment = { f0 = 1 }\ncontrol = { f0 = 0 }"


def design(stage="s0", *, repeats=1, levels=(2,), hypotheses=1, claim=TWO_ARMS, top="", end=""):
    factors = "".join(f"f{n} = {list(range(count))}\n" for n, count in enumerate(levels))
    return (
        f'stage = "{stage}"\nrepeats = {repeats}\n{top}\n[items]\nfile = "items.csv"\n'
        f'[protocol]\nkind = "external"\n[conditions]\n{factors}{end}\n'
        + "".join(HYPOTHESIS.format(n, claim) for n in range(hypotheses))
    )


def stages(count, **keys):
    return [design(f"s{n}", **keys) for n in range(count)]


def amendments(count, **keys):
    return [design(top=f"seed = {n}", **keys) for n in range(count)]


def replications(count, **keys):
    later = (design(f"s{n}", top='replication_of = "s0"', **keys) for n in range(1, count))
    return [design(**keys), *later]


def packed(*records):
    return b"ledger bundle 1\n" + b"".join(b"%s %d\n%s\n" % (k, len(c), c) for k, c in records)


PAIRS = 'pairs = "f0"\nfor_each = "f1"'
LOOKS = "[analysis]\nstop_early = true"
# The exit status, and the designs of ten items that are frozen, or else a bundle's content.
CASES = {
    "ten-million-trials": (2, lambda: stages(1, repeats=500_000)),
    "many-stages": (2, lambda: stages(20, repeats=25_000)),
    "many-amendments": (2, lambda: amendments(20, repeats=25_000)),
    "twenty-factors": (2, lambda: stages(1, levels=[2] * 20)),
    "hypotheses-by-trials": (2, lambda: stages(1, repeats=50_000, hypotheses=200)),
    "pairs-for-each": (2, lambda: stages(1, levels=[50, 10], claim=PAIRS)),
    "looks": (2, lambda: stages(1, repeats=25_000, hypotheses=15, end=LOOKS)),
    "replications": (2, lambda: replications(60, repeats=1_000, hypotheses=10)),
    "large-blob": (2, lambda: packed((b"blob", bytes(200 << 20)))),
    "large-events": (2, lambda: packed(*[(b"event", bytes(15 << 20))] * 10)),
    "inside-trials": (0, lambda: stages(1, repeats=100_000)),
    "inside-amendments": (0, lambda: amendments(490, repeats=20, hypotheses=2)),
    "inside-stages": (0, lambda: replications(490, repeats=20, hypotheses=2)),
    "inside-conditions": (0, lambda: stages(1, levels=[2] * 14, hypotheses=20)),
    "inside-hypotheses": (0, lambda: stages(1, levels=[30, 3], claim=PAIRS)),
    "inside-results": (0, lambda: stages(1, hypotheses=1_400)),
    "inside-looks": (0, lambda: stages(1, hypotheses=190, end=LOOKS)),
    "inside-steps": (0, lambda: stages(1, repeats=5_000, hypotheses=175)),
}
WITH_RESULTS = "inside-results", "inside-looks"  # these have 100 items, and made-up scores


def write(content, folder, results):
    """Write a bundle as its key's holder could, whatever the limits. Return its path."""
    path = folder / "study.ledger"
    if isinstance(content, bytes):
        path.write_bytes(lzma.compress(content, preset=0))
        return path
    ledger.init(folder).close()
    items = range(100 if results else 10)
    (folder / "items.csv").write_text("id\n" + "".join(f"q{n}\n" for n in items))
    with ledger.raise_limits(UNLIMITED), StudyLog.open(folder) as log:
        machine = environment.current()
        for text in content:
            (folder / "design.toml").write_text(text)
            history = log.history()
            proposal = propose(folder / "design.toml", history, log.vault.seal)
            fields = proposal.frozen.stage, proposal.frozen.planned, None, machine
            amends = proposal.frozen.stage in history.stages
            record = records.StageAmended(*fields, "") if amends else records.StageFrozen(*fields)
            log.writer.append(Draft.of(record, proposal.blobs))
        if results:
            rows = (f"q{n},{arm},{random.random()}\n" for n in items for arm in (0, 1))
            (folder / "results.csv").write_text("id,f0,score\n" + "".join(rows))
            ledger.Study(folder).import_results("s0", folder / "results.csv")
        bundle.export(log.verify(), path)
    return path


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


def measure(path, *command):
    """Return a command's exit status, what it said on stderr, and what it took."""
    program = Path(sys.executable).with_name("ledger")
    began = time.monotonic()
    with subprocess.Popen(
        [program, "-C", path, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=capped,
        text=True,
    ) as process:
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    took = f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU in {time.monotonic() - began:.1f} s"
    return os.waitstatus_to_exitcode(status), said, f"{took}, {usage.ru_maxrss // 1024} MiB"


def main():
    failures = 0
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(LEDGER_HOME=f"{folder}/home", OPENBLAS_NUM_THREADS="1")
            expected, content = CASES[name]
            if (writer := os.fork()) == 0:  # or its memory would count as each command's
                write(content(), Path(folder), name in WITH_RESULTS)
                os._exit(0)
            os.waitpid(writer, 0)
            path = Path(folder, "study.ledger")
            for command in ["verify"], ["analyze", "s0"]:
                status, said, took = measure(path, *command)
                ok = ("--limit" in said and status == 2) if expected else status in (0, 1)
                failures += not ok or "Traceback" in said
                limit = said.partition("--limit ")[2].partition("=")[0] if ok else said[-300:]
                size = f"{path.stat().st_size / 1000:.1f} kB"
                print(f"{name} ({size}), {command[0]}: exit {status} {limit}; {took}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
