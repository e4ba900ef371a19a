"""Task files: their repair space, their programs, and what is refused in them."""

import tomllib

import pytest

from ledger import InputError
from ledger.stages.events.effects import Observation
from ledger.stages.inputs.toml import validate
from ledger.stages.repair.task import RepairTask
from ledger.stages.repair.verdicts import judge
from tests.repair_study import TASK


def task(text=TASK, **changes):
    return validate(RepairTask, "size.toml", tomllib.loads(text) | changes)


def test_the_space_crosses_the_menus_and_fragments_keep_their_indentation():
    fields = {
        "b": {"stale": "y", "menu": ["x", "y", "{{a}}\\1"]},
        "a": {"stale": "p", "menu": ["p", "q\nr\n"]},
    }
    crossed = task(template="if 1:\n    {{a}}\n{{b}} {{c}}", fields=fields)
    assert (crossed.size, len(set(crossed.space())), crossed.stale) == (6, 6, (0, 1))
    assert crossed.program((1, 2)) == "if 1:\n    q\n    r\n{{a}}\\1 {{c}}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('stale = "0', 'stale = "1', "not on the menu"),
        ('"-n"', '"n"', "on the menu twice"),
        ("{{size}}", "n", "the template has no {{size}}"),
        ("n = 20", "n = 2.0", "appears twice"),
        ("python=3.14.8", "node=24.16.0", "different languages"),
        ("python=3.14.8", "python=3.14", "a full version"),
        ('"integer"', '"int"', "a shape is"),
        ("abs(input.n)", "abs(", "not JMESPath"),
        ("[{ n = -5 }, { n = 20 }]", "[]", "inputs.hidden"),
        ("shape =", 'files = { "../up" = "" }\nshape =', "files"),
    ],
)
def test_a_malformed_task_is_refused_with_its_file_and_cause(old, new, words):
    with pytest.raises(InputError, match=r"size\.toml") as refusal:
        task(TASK.replace(old, new))
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("observed", "failed"),
    [
        (Observation(0, '{"size": 1}'), ""),
        (Observation(0, '{"size": 1.0}'), "shape"),
        (Observation(0, '{"size": 2}'), "assertions legacy"),
        (Observation(0, '{"size": true}'), "shape assertions legacy"),
        (Observation(0, '{"size": NaN}'), "shape assertions legacy"),
        (Observation(0, '{"size": 1, "more": 1}'), "shape legacy"),
        (Observation("timeout", '{"size": 1}'), "exit"),
        (Observation(0, '{"size": 1}', files={"a": ""}), "files"),
        (Observation(0, '{"size": 1}', effects=["network"]), "effects"),
    ],
)
def test_each_check_fails_for_its_own_reason(observed, failed):
    reasons = judge(task(), {"n": -1}, observed, Observation(0, '{"size": 1}'))
    assert set(reasons) == set(failed.split())
