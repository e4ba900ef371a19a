"""Run a study through every kind of passing trouble, and check that it ends complete.

    python -m benchmarks.soak [--trials 2000] [--seconds 12]

The server is scripted. Each trial calls it twice, writes a temporary file and leaves a process in a
session of its own. The temporary folder is a small tmpfs in a private mount namespace, so this
needs Linux, `unshare` and user namespaces. It prints its figures as JSON.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import ledger
from tests.model_server import ModelServer, Raw, Seen
from tests.outages import refusing, signal_all

DESIGN = """\
stage = "soak"
title = "A scripted model through passing trouble"
seed = 7
[items]
file = "items.csv"
[conditions]
arm = ["a", "b"]
[protocol]
kind = "python"
function = "trial.py:run"
timeout = {timeout}
[models.scripted]
api = "openai"
name = "scripted"
base_url = "{url}"
timeout = {timeout}
"""
TRIAL = """\
import os, subprocess, tempfile

def run(item, condition, trial):
    first = trial.ask(f"{item['id']} {condition['arm']} first").text
    with tempfile.TemporaryFile(dir=os.environ["TMPDIR"]) as file:
        file.write(bytes(100_000))
    if trial.random.random() < 0.1:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    second = trial.ask(f"{item['id']} {condition['arm']} second").text
    return {"score": first.endswith("first") and second.endswith("second")}
"""
_ERROR_RATE = 0.02  # of 502s, between the outages
_LONGEST_RUN = 1800


class Soak:
    def __init__(self, folder: Path, trials: int, seconds: float) -> None:
        self.trials, self.seconds = trials, seconds
        self.timeout = max(seconds / 2, 1.5)
        self.temporary, self.output = folder / "tmp", folder / "output"
        self.temporary.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "x", self.temporary], check=True)
        self.server, self.fault, self.answered = ModelServer(), None, set()
        self.server.script, self.random = self.answer, random.Random(7)
        self.study, self.runs = folder / "study", 0
        ledger.init(self.study).close()
        design = DESIGN.format(url=self.server.url, timeout=self.timeout)
        (self.study / "design.toml").write_text(design)
        (self.study / "trial.py").write_text(TRIAL)
        (self.study / "items.csv").write_text("\n".join(["id", *map(str, range(trials // 2))]))
        with ledger.Study(self.study) as study:
            study.freeze(self.study / "design.toml")

    def answer(self, seen: Seen) -> Raw | str:
        time.sleep(0.01)
        if fault := self.fault or (self.random.random() < _ERROR_RATE and Raw(502)):
            return fault
        self.answered.add(seen.prompt)
        return seen.prompt

    def start(self) -> None:
        self.runs += 1
        with self.output.open("a") as output:
            self.run = subprocess.Popen(
                [Path(sys.executable).with_name("ledger"), "run", "soak"],
                cwd=self.study,
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdout=output,
                stderr=output,
            )

    def through(self) -> None:
        """Run the study, with the troubles spread evenly over its calls."""
        limit = Raw(429, b"slow down", {"Retry-After": self.seconds})
        troubles: list[Callable[[], None]] = [
            lambda: self.endure(self.answering(Raw(502))),
            lambda: self.endure(self.answering(limit)),
            lambda: self.endure(refusing(self.server)),
            lambda: self.endure(self.full_folder()),
            self.suspend,
            lambda: signal_all(self.run.pid, signal.SIGTERM, itself=False),
            lambda: signal_all(self.run.pid, signal.SIGKILL, itself=False),
            self.terminate,
            self.kill,
        ]
        self.start()
        for number, trouble in enumerate(troubles, 1):
            while len(self.answered) < 2 * self.trials * number / (len(troubles) + 2):
                if self.run.poll() is not None:
                    sys.exit(f"the run ended early:\n{self.output.read_text()}")
                time.sleep(0.005)
            trouble()
        self.run.wait(_LONGEST_RUN)

    def endure(self, trouble) -> None:
        with trouble:
            time.sleep(self.seconds)

    @contextmanager
    def answering(self, fault: Raw) -> Iterator[None]:
        self.fault = fault
        yield
        self.fault = None

    @contextmanager
    def full_folder(self) -> Iterator[None]:
        over = threading.Event()

        def fill() -> None:
            with (self.temporary / "filler").open("wb", buffering=0) as filler:
                while not over.is_set():
                    try:
                        filler.write(bytes(1 << 16))
                    except OSError:
                        time.sleep(0.01)

        (filling := threading.Thread(target=fill)).start()
        yield
        over.set()
        filling.join()
        (self.temporary / "filler").unlink()

    def suspend(self) -> None:
        signal_all(self.run.pid, signal.SIGSTOP)
        time.sleep(max(self.seconds, self.timeout + 0.2))
        signal_all(self.run.pid, signal.SIGCONT)

    def terminate(self) -> None:
        """As a scheduler does, which may reach the workers first."""
        signal_all(self.run.pid, signal.SIGTERM, itself=False)
        time.sleep(0.2)
        self.run.terminate()
        self.run.wait()
        self.start()

    def kill(self) -> None:
        self.run.kill()
        self.run.wait()
        self.start()

    def figures(self) -> dict[str, object]:
        with ledger.open(self.study) as log:
            events = list(log.verify().events())
        replied, again, kinds = set(), 0, Counter(event.type for event in events)
        for event in events:
            if event.type == "ledger.model.replied":
                replied.add(event.data["effect"])
            again += event.type == "ledger.model.requested" and event.data["effect"] in replied
        with ledger.Study(self.study) as study:
            verified, rows = study.verify().ok, study.trials("soak")
            account = study.run_so_far("soak").trials
        failures = (event.data["cause"] for event in events if event.type == "ledger.model.failed")
        return {
            "exit_status": self.run.returncode,
            "verified": verified,
            "completed": account.completed,
            "failed": account.failed,
            "right_scores": sum(bool(row.get("score")) for row in rows),
            "restarted": account.restarted,
            "runs": self.runs,
            "requests": kinds["ledger.model.requested"],
            "requests_received": len(self.server.seen),
            "replies": kinds["ledger.model.replied"],
            "failed_attempts": dict(Counter(failures)),
            "sent_again_after_a_reply": again,
            "processes_left": len(self.survivors()),
        }

    def survivors(self) -> list[psutil.Process]:
        """Return the processes, other than this one, that are still in our mount namespace."""
        ours, found = os.readlink("/proc/self/ns/mnt"), []
        for process in psutil.process_iter():
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/mnt") == ours:
                    found.append(process)
        return psutil.wait_procs([p for p in found if p.pid != os.getpid()], timeout=3)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="an even number")
    parser.add_argument("--seconds", type=float, default=12, help="how long each trouble lasts")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        again = [sys.executable, "-m", "benchmarks.soak", "--inside", *sys.argv[1:]]
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *again])
    with tempfile.TemporaryDirectory() as name:
        os.environ["LEDGER_HOME"] = f"{name}/home"
        soak, began = Soak(Path(name), options.trials, options.seconds), time.monotonic()
        try:
            soak.through()
            figures = {"seconds": round(time.monotonic() - began)} | soak.figures()
        finally:
            soak.run.kill()
            subprocess.run(["umount", "--lazy", soak.temporary], check=True)
        print(json.dumps(figures, indent=2))
        wanted = {"exit_status": 0, "verified": True, "right_scores": options.trials}
        wanted |= {"failed": 0, "sent_again_after_a_reply": 0, "processes_left": 0}
        unrecorded = len(soak.server.seen) > figures["requests"]
        if unrecorded or not wanted.items() <= figures.items():
            sys.exit(f"expected {wanted}. The runs said:\n{soak.output.read_text()[-3000:]}")


if __name__ == "__main__":
    main()
