"""The scorers that run a program: `math` and `code`.

Each turns an answer into a job, whose execution is recorded, and reads the score from what was
observed. So verification checks both ends and runs nothing, and a replay runs the job again.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ledger.stages.components import Components
from ledger.stages.events.effects import Job, Observation
from ledger.stages.prompt.code_blocks import code_in
from ledger.stages.prompt.scorers import CODE, MATH
from ledger.strictjson import Json

RUNTIME = "python"  # this machine's, whose version and packages each run records
_FAILED = "failed: "  # and then the type of the error, a colon and its message


@dataclass(frozen=True)
class Expected:
    """What an item holds for a scorer that runs a program."""

    targets: list[str]
    stub: str = ""
    entry_point: str = ""


@dataclass(frozen=True)
class ScoringJob:
    job: Job
    receipt: str  # printed after the last test, so that a program that merely exits does not pass

    def mark(self, observed: Observation) -> bool | None:
        """Return whether the answer was right, or None if the program found no answer."""
        if observed.stdout == "no answer\n":
            return None
        return observed.exit == 0 and observed.stdout == f"passed {self.receipt}\n"


def math(answer: str, expected: Expected, seconds: float) -> ScoringJob | None:
    return _job("math.py.txt", seconds, answer=answer, targets=expected.targets)


def code(answer: str, expected: Expected, seconds: float) -> ScoringJob | None:
    if (found := code_in(answer)) is None:
        return None
    stub, tests = expected.stub, "\n".join(expected.targets)
    entry = expected.entry_point or ["", *re.findall(r"(?m)^(?:async )?def (\w++)", stub)][-1]
    return _job("code.py.txt", seconds, code=found, stub=stub, tests=tests, entry_point=entry)


# None means that the reply holds nothing to run.
PROGRAMS = Components[Callable[[str, Expected, float], ScoringJob | None]](
    {MATH: [math], CODE: [code]}
)


def error_in(observed: Observation) -> str:
    """Return the error with which a reply's code failed, which `code` reports with status 0."""
    return observed.stdout.removeprefix(_FAILED) if observed.stdout.startswith(_FAILED) else ""


def _job(program: str, seconds: float, **values: Json) -> ScoringJob:
    receipt = sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
    # All of the item is in the input, which is the part of a job that a withheld stage seals.
    input = json.dumps(values | {"receipt": receipt}, sort_keys=True).encode()
    source = Path(__file__).with_name(program).read_text("utf-8")
    return ScoringJob(Job(RUNTIME, source, input, timeout=seconds), receipt)
