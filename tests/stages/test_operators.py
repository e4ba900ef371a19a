from ledger.stages.repair.operators import candidates
from tests.stages.test_repair_task import task

NODE = {"old": "node=18.20.5", "new": "node=24.16.0"}
SQLITE = {"old": "sqlite=3.40.0", "new": "sqlite=3.53.4"}


def grown(fragment, seed=0, **changes):
    fields = {"size": {"stale": fragment, "menu": [fragment]}}
    return list(candidates(task(fields=fields, **changes), "size", seed))


def test_an_integer_is_edited_once_and_then_twice():
    found = grown("5")
    assert set(found[:4]) == {"4", "6", "10", "0"}
    assert set(found[4:]) == {"3", "8", "7", "12", "9", "11", "20", "1"}


def test_words_are_swapped_within_their_group():
    assert set(grown("s.strip()")) == {"s.lstrip()", "s.rstrip()"}
    assert set(grown("any(x)")) == {"all(x)", "bool(x)"}
    assert set(grown("a && b", **NODE)) == {"a || b", "a ?? b"}
    assert set(grown("TRIM(x)", **SQLITE)) == {"ltrim(x)", "rtrim(x)", "trim(x)"}


def test_an_attribute_becomes_another_that_the_task_uses_on_the_same_owner():
    assert set(grown("json.loads")) == {"json.load", "json.dumps"}


def test_strings_and_comments_are_left_alone():
    assert grown("""'1 + max' "s.strip()"  # 2 or 3""") == []


def test_the_order_follows_the_seed():
    first, again, other = (grown("min(1 + 2, 3)", seed) for seed in (1, 1, 2))
    assert first == again != other
