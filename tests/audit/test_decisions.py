"""From trials to decisions, through `ledger analyze --json` on real studies."""

import json

import pytest
from scipy import stats

from ledger.audit.statistics.decision import holm
from tests.study import DESIGN

TRIAL = """\
import json

def run(item, condition, trial):
    value = json.loads(item[condition["arm"]])
    if isinstance(value, list):
        value = value[trial.repeat]
    if value == "fail":
        raise ValueError("no answer")
    return value if isinstance(value, dict) else {"score": value}
"""


def hypothesis(id="H1", direction="greater", metric="score", extra="", family=None):
    return (
        f'[[hypotheses]]\nid = "{id}"\nfamily = "{family or id}"\nmetric = "{metric}"\n'
        'treatment = { arm = "example" }\ncontrol = { arm = "control" }\n'
        f'direction = "{direction}"\n{extra}\n'
    )


METHOD_1 = 'components = ["statistics@1"]'


def freeze(study, rows, *tables, repeats=1, keys=""):
    """A row is an item: its cluster, then what its treatment and control trials return."""
    items = [
        {"id": f"q{n}", "topic": f"t{topic}", "example": json.dumps(a), "control": json.dumps(b)}
        for n, (topic, a, b) in enumerate(rows)
    ]
    head = DESIGN.partition("[[hypotheses]]")[0].replace("items.csv", "items.json")
    head = head.replace("repeats = 1", f"repeats = {repeats}\n{keys}")
    study.write("design.toml", head + "\n".join(tables or [hypothesis()]))
    study.write("items.json", json.dumps(items))
    study.write("trial.py", TRIAL)
    study.ledger("freeze", "design.toml")


def decide(study, rows, *tables, **options):
    freeze(study, rows, *tables, **options)
    study.ledger("run", "pilot")
    return study.analysis()["hypotheses"]


def pick(result, keys):
    return tuple(result[key] for key in keys.split())


def failing(result):
    return [index for index, part in enumerate(result["parts"]) if not part["holds"]]


@pytest.mark.parametrize(
    ("raw", "adjusted"),
    [
        ([0.3, 0.044, 1, 0.001], [0.6, 0.132, 1, 0.004]),
        ([0.011, 0.01, 0.04], [0.03, 0.03, 0.04]),
        ([0.02, 0.02], [0.04, 0.04]),
        ([0.6, 0.7], [1, 1]),
        ([], []),
    ],
)
def test_holm_counts_every_hypothesis_and_never_steps_down(raw, adjusted):
    assert holm(raw) == pytest.approx(adjusted)


def test_a_hypothesis_with_no_discordant_cluster_still_counts_in_its_family(study):
    rows = [
        (
            n,
            {"a": 1, "b": int(n < 36), "c": int(n < 30), "d": 0},
            {"a": 0, "b": int(n >= 36), "c": int(n >= 30), "d": 0},
        )
        for n in range(56)
    ]
    a, b, _, d = decide(study, rows, *(hypothesis(m, metric=m, family="primary") for m in "abcd"))
    assert b["p"] == pytest.approx(stats.binomtest(36, 56).pvalue)
    assert (round(b["p"], 3), round(b["p_adjusted"], 3)) == (0.044, 0.132)
    assert (a["decision"], b["decision"], failing(b)) == ("supported", "not_supported", [0])
    assert pick(d, "p p_adjusted discordant ci_method") == (1, 1, 0, "bootstrap")


@pytest.mark.parametrize(
    ("keys", "rule"), [(METHOD_1, ""), ("", '[metrics.score]\nundefined = "drop"')]
)
def test_trials_are_averaged_within_items_and_items_within_clusters(study, keys, rule):
    rows = [
        (0, [1, 3], [0, 0]),
        (0, [10, None], [1, 3]),
        (0, [None, None], [99, 99]),
        (1, [0, 1], [1, 2]),
        (2, [4, 4], [2, 2]),
        (3, [99, 99], [{"other": 1}, None]),
    ]
    (result,) = decide(study, rows, hypothesis(), rule, repeats=2, keys=keys)
    # The clusters differ by (2 + 8) / 2, -1 and 2. The last has no item left.
    assert pick(result, "estimate p clusters items items_dropped") == (2, 0.5, 3, 4, 2)
    assert result["ci"] == pytest.approx(stats.ttest_1samp([5, -1, 2], 0).confidence_interval())
    assert (result["decision"], study.analysis()["trials"]["failed"]) == ("not_supported", 0)


def test_a_metric_that_is_never_defined_has_no_estimate(study):
    (result,) = decide(study, [(n, 1, None) for n in range(3)])
    assert pick(result, "estimate ci clusters decision") == (None, [None, None], 0, "incomplete")


def test_one_cluster_has_no_interval_and_supports_nothing(study):
    (result,) = decide(study, [(0, 3, 1)] * 8)
    assert pick(result, "estimate ci p decision") == (2, [None, None], 1, "not_supported")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('"incomplete"', (1, 1, 1, "incomplete")),
        ('"drop"', (1, 1, 2 / 2**7, "supported")),
        ("{ score = 0 }", (0.75, 0, 18 / 2**8, "not_supported")),
    ],
)
def test_failed_trials_count_as_the_frozen_rule_says(study, rule, expected):
    rows = [*((n, 2, 1) for n in range(7)), (7, "fail", 1)]
    (result,) = decide(study, rows, hypothesis(), f"[analysis]\nfailed = {rule}")
    assert pick(result, "estimate items_dropped p_adjusted decision") == expected


def test_missing_trials_are_incomplete_whatever_the_rule_for_failures(study):
    freeze(study, [(n, 2, 1) for n in range(8)], hypothesis(), "[analysis]\nfailed = { score = 0 }")
    (result,) = study.analysis()["hypotheses"]
    assert pick(result, "estimate decision") == (None, "incomplete")
    assert "8 treatment trials missing" in result["incomplete_because"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("keys", "test"), [(METHOD_1, ""), ("", '\ntest = "sign-flip"')])
def test_sign_flips_read_directions_and_margins_on_the_frozen_side(study, sign, keys, test):
    toward, away = ("greater", "less")[::sign]
    cases = [
        (toward, "", 2 / 2**8, "supported"),
        (away, "", 2 / 2**8, "not_supported"),
        ("different", "", 2 / 2**8, "supported"),
        (f"not_{away}", "margin = 0.05", 2 / 2**8, "supported"),
        # The differences are 0.1 six times and 0.3 twice.
        (f"not_{toward}", "margin = 0.4", 2 / 2**8, "supported"),
        (f"not_{toward}", "margin = 0.3", 2 / 2**6, "supported"),
        (f"not_{toward}", "margin = 0.2", 74 / 2**8, "not_supported"),
        (f"not_{toward}", "margin = 0.15", 1, "not_supported"),
        (f"not_{toward}", "margin = 0.01", 1, "not_supported"),
    ]
    rows = [(n, 0.7 + sign * (0.1 if n < 6 else 0.3), 0.7) for n in range(8)]
    tables = [hypothesis(f"H{n}", case[0], extra=case[1] + test) for n, case in enumerate(cases)]
    results = decide(study, rows, *tables, keys=keys)
    assert [pick(result, "p decision") for result in results] == [case[2:] for case in cases]
    assert {result["estimate"] for result in results} == {sign * 0.15}
    assert failing(results[7]) == [0, 1]  # exactly on the margin is not inside it


def test_the_adjusted_p_must_be_below_the_familys_alpha(study):
    alphas = "[families.at]\nalpha = 0.125\n[families.above]\nalpha = 0.126"
    rows = [(n, 1, 0) for n in range(4)]
    at, above = decide(study, rows, hypothesis("at"), hypothesis("above"), alphas)
    assert (at["p"], at["decision"], above["decision"]) == (0.125, "not_supported", "supported")


@pytest.mark.parametrize("method", [1, 2])
def test_side_conditions_are_judged_on_the_bound_unless_frozen_otherwise(study, method):
    # Treatment costs 2 [1.11, 2.89] and control 1, so the difference is 1 [0.11, 1.89].
    cases = {
        'metric = "cost", at_most = 1.9': True,
        'metric = "cost", at_most = 1.8': False,
        'metric = "cost", at_most = 1, on = "estimate"': True,
        'metric = "cost", at_least = 0.2': False,
        'metric = "cost", of = "treatment", at_least = 1.1, at_most = 2.9': True,
        'metric = "cost", of = "treatment", at_most = 2.8': False,
        'metric = "cost", of = "control", at_most = 1': method == 1,  # equal values bound nothing
        'metric = "same", at_most = 0': method == 1,
        'metric = "same", at_most = 0, on = "estimate"': True,
        'metric = "absent", at_most = 9': False,
    }
    control = {"score": 0, "cost": 1, "same": 0.3}
    rows = [(n, {"score": 1, "cost": 1 + n % 2 * 2, "same": 0.1 + 0.2}, control) for n in range(8)]
    tables = [
        hypothesis(f"H{n}", extra=f"side_conditions = [{{ {case} }}]")
        for n, case in enumerate(cases)
    ]
    results = decide(study, rows, *tables, keys=METHOD_1 * (method == 1))
    assert [(result["decision"], failing(result)) for result in results] == [
        ("supported", []) if holds else ("not_supported", [2]) for holds in cases.values()
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(n, value, 0) for n in range(8) for value in (0.1, 0.2, -0.3)], (0, 1)),
        ([*((n, 1, 0) for n in range(7)), (7, 1e18, 1e18)], (0.875, 2 / 2**7)),
    ],
    ids=["items that cancel", "a huge tied cluster"],
)
def test_floating_point_neither_makes_nor_hides_an_effect(study, rows, expected):
    (result,) = decide(study, rows)
    assert pick(result, "estimate p") == expected


def test_a_huge_frozen_value_for_failures_does_not_overflow(study):
    rows = [(n, "fail", 0) for n in range(8)]
    (result,) = decide(study, rows, hypothesis(), "[analysis]\nfailed = { score = 1.5e308 }")
    assert pick(result, "estimate p") == (1.5e308, 2 / 2**8)
