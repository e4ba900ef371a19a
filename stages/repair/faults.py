"""A file-preservation fault, injected to qualify the evaluator, which must catch every one."""

import json

from ledger.stages.design.runtimes import language_of
from ledger.stages.repair.task import VisibleTask

_FAULTS = {
    "python": "import atexit; atexit.register(lambda: open({name}, 'a').write('fault'))\n",
    "node": "process.on('exit', () => require('fs').appendFileSync({name}, 'fault'));\n",
    "sqlite": "ATTACH 'stray.tmp' AS stray; DETACH stray;\n",
}


def with_fault(task: VisibleTask, program: str) -> str:
    """Make the program also damage one of its files or leave a stray one, with the same output."""
    name = json.dumps(min(task.files, default="stray.tmp"))
    fault = _FAULTS[language_of(task.old)].format(name=name)
    first, newline, rest = program.partition("\n")
    # These two have an effect only on the first line.
    if "use strict" in first or "__future__" in first:
        return first + newline + fault + rest
    return fault + program
