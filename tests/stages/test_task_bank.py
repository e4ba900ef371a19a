"""The shipped tasks are as many, and as different, as the study says."""

import difflib
import json
import tomllib
from collections import Counter
from itertools import combinations

import pytest

from tests.study import MIGRATION


@pytest.fixture(scope="module")
def tasks():
    return {path.stem: tomllib.loads(path.read_text()) for path in MIGRATION.glob("tasks/*.toml")}


def test_the_bank_covers_each_runtime_and_class(tasks):
    found = Counter(label for t in tasks.values() for label in (t["old"].split("=")[0], t["class"]))
    assert found >= Counter(python=45, node=15, sqlite=10, S=30, E=25, B=6, C=7)
    assert len(tasks) >= 80
    assert len({task["cluster"] for task in tasks.values()}) >= 66
    assert all(len(task["inputs"]["hidden"]) >= 3 for task in tasks.values())
    assert {task["written_by"] for task in tasks.values()} == {"model"}
    assert any(len(task["fields"]) > 1 for task in tasks.values())


def test_no_task_is_a_near_copy_of_another(tasks):
    words = {name: (task["requirement"] + task["template"]).split() for name, task in tasks.items()}
    for left, right in combinations(words, 2):
        assert difflib.SequenceMatcher(None, words[left], words[right]).ratio() < 0.6, (left, right)


def test_the_grown_menus_reach_their_size(tasks):
    grown = json.loads((MIGRATION / "menus.json").read_text())["tasks"].values()
    base = sum(len(field["menu"]) for task in tasks.values() for field in task["fields"].values())
    assert base + sum(len(found) for task in grown for found in task["large"].values()) >= 1500
    assert sum(len(found) for task in grown for found in task["hard"].values()) >= 230
