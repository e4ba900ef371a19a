"""A repair study with a task small enough to work out in full."""

import json
import shutil

from tests.study import MIGRATION

DESIGN = """\
stage = "pilot"
title = "Gates"
[conditions]
gate = ["T", "E"]
[protocol]
kind = "repair"
tasks = ["tasks/*.toml"]
"""
# The right answer is abs(n). On the new runtime each fragment passes (+) or fails (-):
#                                     typical  edge  hidden
#   0 if NEW and n < 0 else abs(n)       +      -      -
#   abs(n)                               +      +      +
#   0 if n == -1 else abs(n)             +      -      +
#   n                                    +      -      -
#   min(abs(n), 10)                      +      +      -
#   -n                                   -      +      -
TASK = """\
title = "Size of a number"
cluster = "size"
class = "S"
written_by = "model"
old = "python=3.9.23"
new = "python=3.14.8"
requirement = "Print the size of n."
template = '''
import json, sys
NEW = sys.version_info >= (3, 10)
n = json.load(sys.stdin)["n"]
print(json.dumps({"size": {{size}}}))
'''
shape = { size = "integer" }
note = { text = "Negative numbers change.", source = "Made up" }
assertions = [{ says = "It is the size", holds = "output.size == abs(input.n)" }]

[fields.size]
stale = "0 if NEW and n < 0 else abs(n)"
menu = [
    "abs(n)",
    "0 if NEW and n < 0 else abs(n)",
    "0 if n == -1 else abs(n)",
    "n",
    "min(abs(n), 10)",
    "-n",
]

[inputs]
typical = [{ n = 2 }]
edge = { n = -1 }
hidden = [{ n = -5 }, { n = 20 }]
"""


def prepare(study, tasks):
    study.write("design.toml", DESIGN)
    shutil.copy(MIGRATION / "runtimes.lock", study.folder)
    for name, text in tasks.items():
        study.write(f"tasks/{name}.toml", text)
    return study


def opinion(*denied, disputed=()):
    return json.dumps({f"R{n}": n not in denied for n in range(1, 6)} | {"disputed": disputed})
