"""Normalizing an observation: object addresses go, and an error's report keeps only the error.

Stack frames, source excerpts, spelling hints, process ids and version banners say how a program
was started, or differ between runs, and would make up most of a bundle.
"""

import re
from functools import partial

from ledger.stages.events.effects import Observation

_STDERR_KEPT = 4000  # characters, from the end
_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")
_NOISE = {
    "python": [
        r"Traceback \(most recent call last\):\n(?:  .*\n)*",
        r'^  File ".*", line \d+.*\n(?:    .*\n)*',
        r"^( +(?:[|+] )?)(?:Exception Group )?  File .*\n(?:\1    .*\n)*",
        r"(?:(?<=[')])|(?<=defined))\. (?:Did you mean:? '|Did you forget to import ').*\?$",
    ],
    "node": [
        r"\n +(?:at .*?|\.\.\. \d+ lines matching cause stack trace \.\.\.)(?=(?: \{|,)?$)",
        r"(?:/(?:sandbox|harness)/\S+|node:\S+|undefined|<anonymous_script>):\d+\n"
        r".*\n(?:[ \t]*\^*\n)?\n",
        r"\nNode\.js v[\d.]+\n\Z",
        r"^\(node:\d+\) ",
        r"^\(Use `node --trace-.*\n",
    ],
    "sqlite": [],
}
_PATTERNS = {name: [re.compile(p, re.MULTILINE) for p in noise] for name, noise in _NOISE.items()}


def normalize(language: str, observed: Observation) -> Observation:
    without_addresses = partial(_ADDRESS.sub, " at 0x0")
    # The cut bounds the patterns' work on what a hostile program wrote.
    stderr = observed.stderr[-8 * _STDERR_KEPT :]
    for pattern in _PATTERNS[language] if stderr else ():
        stderr = pattern.sub("", stderr)
    files = {name: without_addresses(text) for name, text in observed.files.items()}
    stdout, stderr = without_addresses(observed.stdout), without_addresses(stderr)[-_STDERR_KEPT:]
    return Observation(observed.exit, stdout, stderr, files, observed.effects)
