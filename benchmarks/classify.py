"""Reading and classifying logs, against parsing them with the standard library's json.

python benchmarks/classify.py FOLDER [--runs 10000]

The folder's logs are read from disk over and over. Both sides take turns on
the same files, and are timed in CPU seconds.
"""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

from ledger.runners.trajectories.read import FoundRun, read_runs
from ledger.stages.agent.modes import classify
from ledger.stages.agent.rules.settings import RuleSettings

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def parse(path: Path) -> None:
    if path.suffix == ".eval":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith(".json"):
                    json.loads(archive.read(name))
    elif path.suffix == ".jsonl":
        with path.open("rb") as lines:
            for line in lines:
                if not line.isspace():
                    json.loads(line)
    else:
        json.loads(path.read_bytes())


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    suffixes = (".json", ".jsonl", ".traj", ".eval")
    files = [path for path in sorted(options.folder.rglob("*")) if path.suffix in suffixes]
    settings = RuleSettings()
    runs, calls, passes, early = 0, 0, 0, None
    baseline = total = rules = 0.0
    while runs < options.runs:
        start = time.process_time()
        for path in files:
            parse(path)
        baseline += time.process_time() - start
        start = time.process_time()
        for run in read_runs([options.folder]):
            if isinstance(run, FoundRun):
                read = time.process_time()
                classify(run.trajectory, settings)
                rules += time.process_time() - read
                runs, calls = runs + 1, calls + len(run.trajectory.steps)
                if runs == 1000:
                    early = peak_megabytes()
        total += time.process_time() - start
        passes += 1
        if not runs:
            parser.error(f"{options.folder} holds no log that can be read")
    size = passes * sum(path.stat().st_size for path in files)
    print(f"{runs:,} runs, {calls:,} tool calls, {size / 1e6:,.0f} MB in {passes} passes")
    print(f"json.loads     {baseline:.2f} s")
    print(f"read and rules {total:.2f} s, of which rules {rules:.2f} s")
    print(f"ratio          {total / baseline:.2f}")
    if early:
        print(f"peak RSS       {early:.0f} MB after 1,000 runs")
    print(f"peak RSS       {peak_megabytes():.0f} MB after {runs:,} runs")


if __name__ == "__main__":
    main()
