"""`ledger trials`: a flat row for every planned trial."""

import csv
import json

import pandas
import pytest

import ledger
from tests.study import ROOT

FIRST = ["trial", "item", "cluster", "repeat", "status", "excluded"]
AWKWARD = """
def run(item, condition, trial):
    if item["id"] == "q1":
        raise ValueError("its own failure")
    return {"score": int(item["base"]), "status": True, "rare": 0.5 if item["id"] == "q2" else None}
"""


def rows_of(study, *options):
    return study.ledger("trials", "pilot", "--json", *options).json["trials"]


def test_every_planned_trial_has_a_row_with_the_same_keys(study):
    study.write("trial.py", AWKWARD)
    rules = """
[[analysis.exclude]]
reason = "a topic"
where = { topic = "t7" }
[[analysis.exclude]]
reason = "a result"
unless = { metric = "rare", at_most = 0.1 }
"""
    study.write("design.toml", (study / "design.toml").read_text() + rules)
    study.ledger("freeze", "design.toml")
    assert {(row["status"], row["score"]) for row in rows_of(study)} == {("missing", None)}
    study.ledger("run", "pilot")
    rows = rows_of(study)
    assert rows == ledger.Study(study.folder).trials("pilot")
    assert {tuple(row) for row in rows} == {(*FIRST, "arm", "score", "rare", "metric.status")}
    assert {row["item"] for row in rows if row["excluded"]} == {"q2", "q14", "q15"}
    assert [list(row.values())[1:] for row in rows[2:6:2]] == [
        ["q1", "t0", 0, "failed", False, "control", None, None, None],
        ["q2", "t1", 0, "completed", True, "control", 2, 0.5, True],
    ]


def test_the_rows_give_the_means_of_the_analysis(finished):
    frame = pandas.DataFrame(ledger.Study(finished.folder).trials("pilot"))
    means = frame.groupby(["arm", "cluster"]).score.mean().groupby("arm").mean()
    assert list(means) == [mean["mean"] for mean in finished.analysis()["means"]]


@pytest.mark.parametrize("ending", ["csv", "TSV", "jsonl", "parquet"])
def test_each_format_gives_pandas_the_same_table(prompted, ending):
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    options = "--items", "--replies"
    prompted.ledger("trials", "pilot", *options, "--output", f"out/trials.{ending}")
    path, expected = (
        prompted / f"out/trials.{ending}",
        pandas.DataFrame(rows_of(prompted, *options)),
    )
    texts = dict.fromkeys(["n", "target", "reply"], str)
    read = {
        "csv": lambda: pandas.read_csv(path, dtype=texts),
        "TSV": lambda: pandas.read_csv(path, dtype=texts, sep="\t"),
        "jsonl": lambda: pandas.DataFrame(map(json.loads, path.read_text().splitlines())),
        "parquet": lambda: pandas.read_parquet(path),
    }
    pandas.testing.assert_frame_equal(read[ending](), expected)
    assert list(expected.loc[7, ["n", "prompt", "reply"]]) == ["3", "Twice 21 is 42. Double 3", "6"]


def test_a_reply_is_never_a_formula_in_a_spreadsheet_and_is_exact_elsewhere(prompted, server):
    replies = ["=1+1", "-3", "@x", "- a list", 'a\r"b"\n', "\ud800"]
    server.script = lambda seen: replies[int(seen.prompt.split()[-1]) % 6]
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    assert "apostrophe" in prompted.ledger("trials", "pilot", "--replies", "-o", "t.csv").err
    with (prompted / "t.csv").open(newline="") as file:
        saved = [row["reply"] for row in csv.DictReader(file)][:12:2]
    assert saved == ["'=1+1", "-3", "'@x", "'- a list", 'a\r"b"\n', "\\ud800"]
    prompted.ledger("trials", "pilot", "--replies", "-o", "t.parquet")
    exact = list(pandas.read_parquet(prompted / "t.parquet").reply[:12:2])
    assert exact == [row["reply"] for row in rows_of(prompted, "--replies")[:12:2]]
    assert exact[:5] == replies[:5]


@pytest.mark.parametrize("name", ["agent", "repair-models", "dialects", "imports", "amended"])
def test_the_stages_of_every_protocol_can_be_saved(name, tmp_path):
    study = ledger.Study(ROOT / "tests/fixtures/golden/format-1" / f"{name}.ledger")
    verified = study._verified()
    study._verified = lambda: verified
    for stage in study.status().stages:
        study.save_trials(stage.stage, tmp_path / "t.parquet", items=True, replies=True)
        frame = pandas.read_parquet(tmp_path / "t.parquet")
        assert len(frame) == stage.trials.planned
        assert (frame.status == "completed").sum() == stage.trials.completed


@pytest.mark.parametrize(
    ("output", "words"), [("items.csv", "a file of a frozen design"), ("t.xlsx", "names no format")]
)
def test_a_bad_output_is_refused(finished, output, words):
    assert words in finished.ledger("trials", "pilot", "-o", output, status=2).err


@pytest.mark.parametrize(
    ("name", "command"), [("trials.csv", "trials"), ("T.PARQUET", "trials"), ("r.html", "report")]
)
def test_a_bundle_named_like_something_else_is_written_with_a_pointer(finished, name, command):
    assert f"`ledger {command} STAGE" in finished.ledger("export", name).err
    assert ledger.Study(finished / name).verify().ok
    assert "whatever its name" not in finished.ledger("export", "study.ledger").err
