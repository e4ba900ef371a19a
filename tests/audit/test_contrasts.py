"""Statistics method 2 from a design to its verdict, against independent references."""

import csv
import math
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

ARMS = 'treatment = { arm = "b" }\ncontrol = { arm = "a" }\n'
ONE_ARM = 'treatment = { arm = "b" }\n'
UNIT_RANGE = "[metrics.score]\nrange = [0, 1]\n"
SLEEP = (
    [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
    [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
)


def write_design(study, count, claim, tables="", *, keys="", factors="", metric="score", size=None):
    """`size` gives each item's cluster."""
    items = "".join(f"q{n},c{size(n) if size else n}\n" for n in range(count))
    study.write("items.csv", f"id,topic\n{items}")
    study.write(
        "design.toml",
        f'stage = "pilot"\n{keys}\n[items]\nfile = "items.csv"\ncluster = "topic"\n'
        f'[conditions]\narm = ["a", "b"]\n{factors}\n[protocol]\nkind = "external"\n'
        f'[[hypotheses]]\nid = "H1"\nmetric = "{metric}"\n{claim}\n{tables}',
    )


def import_results(study, result, only=lambda row: True):
    """Import `result(n, row)` for each planned trial, where n is its item's number."""
    rows = []
    for row in filter(only, study.ledger("trials", "pilot", "--json").json["trials"]):
        found = result(int(row["item"][1:]), row)
        place = {key: row[key] for key in ("arm", "size", "seed", "repeat") if key in row}
        rows.append(
            {"id": row["item"], **place} | (found if type(found) is dict else {"score": found})
        )
    with (study / "results.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return study.ledger("import", "pilot", "results.csv", status=None)


def verdict(study, count, result, claim, tables="", **options):
    write_design(study, count, claim, tables, **options)
    study.ledger("freeze", "design.toml")
    assert not import_results(study, result).status
    return study.analysis()["hypotheses"][0]


def by_arm(a, b):
    return lambda n, row: (b if row["arm"] == "b" else a)[n]


def noise(count, seed):
    generator = random.Random(seed)
    half = [round(generator.gauss(0, 1), 3) for _ in range(count // 2)]
    return np.array([*half, *(-value for value in half)])  # with no skew to guard against


@pytest.mark.parametrize(
    ("a", "b", "claim", "tables", "test", "p"),
    [
        (None, [0] * 36, 'against = 0.1\ndirection = "less"', UNIT_RANGE, "bounded", 0.0450568),
        (
            None,
            [1] * 97 + [0] * 3,
            'against = 0.9\ndirection = "greater"',
            UNIT_RANGE,
            "bounded",
            0.015673,
        ),
        (
            None,
            [0.2, 0.5, 0.6, 0.7, 0.9, 1],
            'against = 0.3\ndirection = "greater"',
            UNIT_RANGE,
            "bounded",
            643 / 16800,
        ),
        ([1] * 6, [1] * 6, 'margin = 0.1\ndirection = "not_less"', UNIT_RANGE, "bounded", 1),
        (
            [1] * 36,
            [1] * 36,
            'margin = 0.1\ndirection = "not_less"',
            UNIT_RANGE,
            "bounded",
            0.0450568,
        ),
        (*SLEEP, 'test = "t"\ndirection = "different"', "", "t", 0.00390625),
        (*SLEEP, 'paired = false\ndirection = "different"', "", "t", 0.0793941),
        (
            [1] * 36,
            [1] * 36,
            'margin = 0.1\ndirection = "equivalent"',
            UNIT_RANGE,
            "bounded",
            0.0450568,
        ),
        ([1] * 36, [1] * 36, 'margin = 0.1\ndirection = "not_less"', "", "t", 1),
    ],
)
def test_reference_values(study, a, b, claim, tables, test, p):
    found = verdict(study, len(b), by_arm(a or b, b), (ARMS if a else ONE_ARM) + claim, tables)
    assert (found["test"], found["p"]) == (test, pytest.approx(p, rel=1e-5))
    assert (found["decision"] == "supported", found["confirmatory"]) == (p < 0.05, True)
    low, high = found["ci"]
    outside = [low is not None and not low <= end <= high for end in found["thresholds"]]
    assert all(outside) == (p < 0.05)


@pytest.mark.parametrize("top", [1, 100])
def test_leaving_out_the_range_of_a_rate_buys_nothing(study, top):
    values = [top] + [0] * 49
    claim = f'{ONE_ARM}against = {top / 10}\ndirection = "less"'
    found = verdict(study, 50, by_arm(values, values), claim)
    assert stats.ttest_1samp(values, top / 10).pvalue < 0.001
    assert found["p"] >= 2 * stats.binom.cdf(1, 50, 0.1) * (1 - 1e-9) > 0.05


def test_an_interaction_is_a_difference_of_differences(study):
    gain = 0.6 + noise(30, 1)

    def result(n, row):
        return n + (row["arm"] == "b") * (2 + gain[n] * (row["size"] == "large"))

    claim = ARMS + 'interaction = { size = ["large", "small"] }\ndirection = "greater"'
    found = verdict(study, 30, result, claim, factors='size = ["small", "large"]')
    expected = stats.ttest_1samp(gain, 0)
    assert (found["estimate"], found["p"]) == pytest.approx((0.6, expected.pvalue))
    assert found["ci"] == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize(
    ("unit", "decision"), [("", "supported"), ('unit = "seed"', "not_supported")]
)
def test_seeds_are_the_units_if_the_design_says_so(study, unit, decision):
    luck = {"a": [0.1, 0.5, 0.3, 0.3], "b": [0.2, 0.6, 0.4, 0.4]}
    claim = ARMS + 'direction = "greater"\n' + "paired = false" * bool(unit)
    found = verdict(
        study, 40, lambda n, row: n % 5 + luck[row["arm"]][row["seed"]], claim,
        f"[analysis]\n{unit}", factors="seed = [0, 1, 2, 3]",
    )  # fmt: skip
    assert (found["estimate"], found["decision"]) == (pytest.approx(0.1), decision)
    if unit:
        welch = stats.ttest_ind(luck["b"], luck["a"], equal_var=False)
        assert (found["clusters"], found["p"]) == (8, pytest.approx(welch.pvalue))


def test_assigned_arms_share_no_cluster_and_are_tested_as_independent(study):
    write_design(
        study, 40, ARMS + 'direction = "different"', keys='assign = "arm"', size=lambda n: n // 2
    )
    assert study.ledger("freeze", "design.toml", "--json").json["trials"] == 40
    arms = {
        (row["cluster"], row["arm"])
        for row in study.ledger("trials", "pilot", "--json").json["trials"]
    }
    assert Counter(arm for _, arm in arms) == {"a": 10, "b": 10}
    assert len({cluster for cluster, _ in arms}) == 20
    wrong = import_results(study, lambda n, row: {"arm": "a", "score": 1})
    assert (wrong.status, "did not assign" in wrong.err) == (2, True)
    values = {"a": noise(10, 2), "b": 1 + 2 * noise(10, 3)}
    order = {arm: sorted(c for c, other in arms if other == arm) for arm in "ab"}
    import_results(
        study, lambda n, row: values[row["arm"]][order[row["arm"]].index(row["cluster"])]
    )
    (found,) = study.analysis()["hypotheses"]
    welch = stats.ttest_ind(values["b"], values["a"], equal_var=False)
    assert (found["paired"], found["p"]) == (False, pytest.approx(welch.pvalue))


def test_a_log_scale_reports_a_ratio(study):
    logs = math.log(0.8) + noise(20, 4) / 10
    result = by_arm([n + 1 for n in range(20)], [(n + 1) * math.exp(x) for n, x in enumerate(logs)])
    claim = ARMS + 'direction = "not_greater"\nmargin = 0.1'
    found = verdict(study, 20, result, claim, '[metrics.score]\nscale = "log"')
    expected = stats.ttest_1samp(logs, math.log(1.1))
    assert (found["estimate"], found["thresholds"]) == (pytest.approx(0.8), [1.1])
    assert found["ci"] == pytest.approx(np.exp(expected.confidence_interval()))
    assert found["p"] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(("weight", "estimate"), [("equal", 0.5), ("size", 0.9)])
def test_clusters_count_alike_or_by_size(study, weight, estimate):
    result = by_arm([0] * 10, [1] * 9 + [0])
    tables = f'[analysis]\nweight = "{weight}"'
    found = verdict(
        study, 10, result, ARMS + 'direction = "greater"', tables, size=lambda n: n // 9
    )
    assert found["estimate"] == found["treatment_mean"] == estimate


CORPUS = {
    "ratio": lambda x, y: x.sum() / y.sum(),
    "f1": lambda x, y: 2 * (x * y).sum() / (x.sum() + y.sum()),
    "auroc": lambda x, y: (
        stats.mannwhitneyu(x[y == 1], x[y == 0]).statistic / y.sum() / (1 - y).sum()
    ),
}


@pytest.mark.parametrize("kind", CORPUS)
def test_a_corpus_metric_is_computed_over_all_trials(study, kind):
    generator = np.random.default_rng(5)
    y = generator.integers(0, 2, 60)
    x = {
        arm: np.where(generator.random(60) < right, y, 1 - y)
        for arm, right in (("a", 0.6), ("b", 0.9))
    }
    tables = f'[metrics.whole]\ncorpus = "{kind}"\nof = ["x", "y"]'
    found = verdict(
        study, 60, lambda n, row: {"x": x[row["arm"]][n], "y": y[n]},
        ARMS + 'direction = "different"', tables, metric="whole",
    )  # fmt: skip
    means = [CORPUS[kind](x[arm], y) for arm in "ab"]
    assert [found["control_mean"], found["treatment_mean"]] == pytest.approx(means)
    assert (found["test"], found["estimate"]) == ("t", pytest.approx(means[1] - means[0]))
    shown = [mean["mean"] for mean in study.analysis()["means"] if mean["metric"] == "whole"]
    assert shown == pytest.approx(means)


def test_pass_at_k_is_the_chance_that_k_repeats_hold_a_pass(study):
    tables = '[metrics.p2]\ncorpus = "pass@k"\nof = ["score"]\nk = 2'
    claim = ONE_ARM + 'against = 0.5\ndirection = "greater"'
    found = verdict(
        study,
        3,
        lambda n, row: int(row["repeat"] < n),
        claim,
        tables,
        keys="repeats = 4",
        metric="p2",
    )
    assert found["estimate"] == pytest.approx((0 + 1 / 2 + 5 / 6) / 3)


@pytest.mark.parametrize("table", ["range = [0, 1]", 'scale = "log"'])
@pytest.mark.parametrize("failed", ['"incomplete"', '"drop"', "{ score = 1 }"])
def test_an_impossible_value_leaves_a_hypothesis_incomplete(study, table, failed):
    tables = f"[metrics.score]\n{table}\n[analysis]\nfailed = {failed}"
    found = verdict(
        study, 9, by_arm([0.5] * 8 + [-1], [1] * 9), ARMS + 'direction = "greater"', tables
    )
    assert found["decision"] == "incomplete"
    assert found["incomplete_because"] == [
        "'score' has a value outside its range, such as -1, in 1 control trial"
    ]


@pytest.mark.parametrize(
    ("claim", "ids"),
    [
        ('pairs = "size"', ["H1/m vs s", "H1/l vs s", "H1/l vs m"]),
        ('pairs = "size"\ncontrol = { size = "m" }', ["H1/s vs m", "H1/l vs m"]),
        (ARMS + 'for_each = "topic"', ["H1/c0", "H1/c1"]),
    ],
)
def test_one_table_can_state_several_hypotheses(study, claim, ids):
    def result(n, row):
        return "sml".index(row["size"]) + (row["arm"] == "b") * (n % 2)

    verdict(
        study,
        4,
        result,
        f'{claim}\ndirection = "different"',
        factors='size = ["s", "m", "l"]',
        size=lambda n: n % 2,
    )
    found = study.analysis()["hypotheses"]
    assert [one["id"] for one in found] == ids
    assert [one["estimate"] for one in found] == {
        3: [1, 2, 1],
        2: [-1, 1] if "pairs" in claim else [0, 1],
    }[len(ids)]
    assert len({one["family"] for one in found}) == (1 if "pairs" in claim else 2)


def test_the_freeze_prints_each_test_and_says_when_it_cannot_pass(study):
    write_design(study, 6, ARMS + 'direction = "not_less"\nmargin = 0.1', UNIT_RANGE)
    said = " ".join(study.ledger("freeze", "design.toml").out.split())
    assert "H1: bounded, valid when clusters are independent, and score is from 0 to 1." in said
    assert "Its smallest possible p is 0.0166." in said  # 2 * (0.9 / 2) ** 6
    write_design(study, 3, ARMS + 'direction = "greater"')
    said = study.ledger("amend", "design.toml", "--reason", "fewer").out
    assert "H1 has too few clusters to reach alpha = 0.05" in said


@pytest.mark.parametrize(
    ("claim", "tables", "keys", "words"),
    [
        (ONE_ARM, "", "", "control: this key is required"),
        (ARMS + "against = 1", "", "", "`against` is for one arm"),
        (ARMS + 'test = "bounded"', "", "", '"bounded" needs a range'),
        (ARMS + 'test = "sign-flip"\npaired = false', "", "", "needs paired arms"),
        (ARMS + "paired = true", "", 'assign = "arm"', "gives its arms different items"),
        (ARMS, "", 'assign = "arms"', "assign: no factor 'arms'"),
        (ARMS, '[analysis]\nunit = "seed"', "", "analysis.unit: no factor 'seed'"),
        (ARMS + 'for_each = "topik"', "", "", "no such column of the items; did you mean 'topic'"),
        (ARMS + 'interaction = { arm = ["a"] }', "", "", "a factor and two of its levels"),
        ('pairs = "size"', "", "", "pairs: no factor 'size'"),
        (ARMS, "[metrics.score]\nrange = [1, 0]", "", "the lowest value and then a higher"),
        (ARMS, UNIT_RANGE + "undefined = 2", "", "2 is no possible value"),
        (ARMS, '[metrics.score]\ncorpus = "f1"\nof = ["x"]', "", "takes 2, and this names 1"),
        (ARMS, '[metrics.score]\ncorpus = "pass@k"\nof = ["x"]\nk = 2', "", "needs 2 trials"),
        (ONE_ARM + "against = 0", '[metrics.score]\nscale = "log"', "", "a number above 0"),
        (ARMS, "", 'replication_of = "first"', "no stage 'first' is frozen"),
    ],
)
def test_keys_that_make_no_test_are_refused_with_their_cause(study, claim, tables, keys, words):
    write_design(study, 8, f'{claim}\ndirection = "greater"', tables, keys=keys)
    assert words in study.ledger("freeze", "design.toml", status=2).err


@pytest.mark.parametrize("assigned", ["arm", "size"])
def test_seeds_as_units_cannot_tell_an_effect_from_the_luck_of_the_deal(study, assigned):
    found = verdict(
        study,
        20,
        lambda n, row: n * n + (row["seed"] * n) % 3 / 100,  # whatever the arm
        ARMS + 'direction = "different"',
        '[analysis]\nunit = "seed"',
        keys=f'assign = ["{assigned}"]',
        factors='seed = [1, 2, 3, 4, 5]\nsize = ["s", "l"]',
    )
    assert found["confirmatory"] == (assigned == "size")
    assert (found["decision"], found["confirmatory"]) != ("supported", True)


def test_a_seed_cannot_deal_an_arm_the_items_on_which_its_baseline_did_badly(study):
    one_arm = ONE_ARM + 'against = 0.1\ndirection = "greater"'
    found = verdict(study, 20, lambda n, row: n % 2, one_arm, keys='assign = ["arm"]')
    assert "assigned" in [caveat["code"] for caveat in found["caveat_details"]]
    study.edit("design.toml", '"pilot"', '"next"\nseed = 99')
    study.edit("design.toml", "against = 0.1", 'control = { stage = "pilot", arm = "a" }')
    reasons = study.ledger("freeze", "design.toml", "--json").json["not_confirmatory"]
    assert "are a part of those whose results were known" in reasons["H1"]


@pytest.mark.parametrize("corpus", ["f1", "auroc", "ratio"])
def test_five_differing_items_cannot_show_a_corpus_metric_to_differ(study, corpus):
    def result(n, row):
        is_right = n >= 20 or (row["arm"] == "b" and n < 10 and n % 2)
        return {"said": n % 2 if is_right else 1 - n % 2, "label": n % 2}

    table = f'[metrics.whole]\ncorpus = "{corpus}"\nof = ["said", "label"]'
    found = verdict(study, 200, result, ARMS + 'direction = "greater"', table, metric="whole")
    assert (found["discordant"], found["p"], found["decision"]) == (5, 1 / 16, "not_supported")


@pytest.mark.parametrize(("repeats", "estimate"), [(2, 0.5), (1, 1)])
def test_pass_at_k_averages_over_a_factor_that_the_arm_leaves_out(study, repeats, estimate):
    found = verdict(
        study,
        30,
        lambda n, row: int(row["size"] == "l"),
        ONE_ARM + 'against = 0.6\ndirection = "greater"',
        '[metrics.two]\ncorpus = "pass@k"\nk = 2\nof = ["score"]',
        keys=f"repeats = {repeats}",
        factors='size = ["s", "l"]',
        metric="two",
    )
    assert found["estimate"] == estimate
    assert ("pooled_draws" in [c["code"] for c in found["caveat_details"]]) == (repeats == 1)


def test_naming_t_for_pass_at_k_buys_nothing(study):
    found = verdict(
        study,
        8,
        lambda n, row: int(row["repeat"] <= n % 3),
        ONE_ARM + 'against = 0.5\ndirection = "greater"\ntest = "t"',
        '[metrics.two]\ncorpus = "pass@k"\nk = 2\nof = ["score"]',
        keys="repeats = 4",
        metric="two",
    )
    assert found["decision"] == "not_supported"


@pytest.mark.parametrize(("blank", "decision"), [(0, "supported"), (3, "incomplete")])
def test_a_side_condition_may_bound_a_metric_that_only_its_arm_has(study, blank, decision):
    def result(n, row):
        treated = row["arm"] == "b"
        return {"score": int(treated), "flaw": 0 if treated and n >= blank else None}

    side = 'side_conditions = [{ metric = "flaw", of = "treatment", at_most = 0.3 }]'
    claim = f'{ARMS}direction = "greater"\n{side}'
    assert (
        verdict(study, 40, result, claim, "[metrics.flaw]\nrange = [0, 1]")["decision"] == decision
    )
