"""Studies whose items come from several files, from compressed ones, or from a sample."""

import gzip

import pytest

from tests.tables import parquet, workbook

ROWS = [f"{n % 3},{1 + n % 4}\n" for n in range(12)]
SECRET = "sk-" + "a1" * 12


@pytest.fixture
def globbed(study):
    """`study`, with 12 items in two gzipped files that have neither a header nor ids."""
    table = 'file = "data/*.csv.gz"\ncolumns = ["base", "gain"]\n'
    study.edit("design.toml", 'file = "items.csv"\nid = "id"\ncluster = "topic"\n', table)
    for name, rows in ("a", ROWS[:6]), ("b", ROWS[6:]):
        study.write(f"data/{name}.csv.gz", gzip.compress("".join(rows).encode()))
    return study


def run(study, stage="pilot"):
    study.ledger("freeze", "design.toml")
    study.ledger("run", stage)


def is_chosen(study, stage):
    reasons = study.analysis(stage)["hypotheses"][0]["not_confirmatory_because"]
    return any("a part of those whose results were known" in reason for reason in reasons)


def test_the_original_bytes_are_frozen_and_diff_shows_what_changed_inside_them(globbed):
    run(globbed)
    with globbed.database() as db:
        assert (globbed / "data/a.csv.gz").read_bytes() in db.serialize()
    assert globbed.ledger("verify", "--json").json["ok"]
    globbed.write("data/b.csv.gz", gzip.compress("".join([*ROWS[6:], "9,9\n"]).encode()))
    (globbed / "data/a.csv.gz").rename(globbed / "data/c.csv.gz")
    shown = globbed.ledger("diff", status=None).out
    assert "+9,9" in shown
    assert all(f"data/{name}.csv.gz" in shown for name in "abc")


def test_withholding_one_of_the_files_seals_the_items(globbed):
    globbed.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["data/b.csv.gz"]')
    run(globbed)
    globbed.ledger("export", "study.ledger")
    asked = "-C", "study.ledger", "trials", "pilot", "--items", "--json"
    assert "sealed" in globbed.ledger(*asked, status=None).err
    globbed.ledger("reveal", "pilot")
    assert globbed.ledger(*asked[2:]).json["trials"][-1]["gain"] == "4"


@pytest.mark.parametrize(("renamed", "withheld"), [(False, "[]"), (True, '["data"]')])
def test_a_sample_of_items_whose_results_were_seen_is_a_chosen_subset(globbed, renamed, withheld):
    globbed.edit("design.toml", "seed = 7", f"seed = 7\nwithheld = {withheld}")
    run(globbed)
    globbed.edit("design.toml", 'stage = "pilot"', 'stage = "main"')
    globbed.edit("design.toml", "columns =", "sample = 7\ncolumns =")
    globbed.edit("trial.py", "return", "return  ")
    for path in list((globbed / "data").iterdir()) if renamed else ():
        path.rename(path.with_name(f"new-{path.name}"))
    run(globbed, "main")
    assert is_chosen(globbed, "main")


def test_a_larger_sample_keeps_the_finished_trials_and_is_no_chosen_subset(globbed):
    globbed.edit("design.toml", "columns =", "sample = 6\ncolumns =")
    run(globbed)
    globbed.edit("design.toml", "sample = 6", "sample = 8")
    globbed.ledger("amend", "design.toml", "--reason", "more power")
    statuses = [t["status"] for t in globbed.ledger("trials", "pilot", "--json").json["trials"]]
    assert (statuses.count("completed"), len(statuses)) == (12, 16)
    globbed.ledger("run", "pilot")
    assert not is_chosen(globbed, "pilot")


def test_imports_name_items_by_file_and_row(globbed, external):
    globbed.ledger("freeze", "design.toml")
    globbed.write("numbers.csv", "id,arm,score\n3,control,1\n")
    refusal = globbed.ledger("import", "pilot", "numbers.csv", status=2).err
    assert "its items are named by file and row, as in" in refusal
    globbed.write("named.parquet", parquet([{"id": "b.csv.gz:3", "arm": "control", "score": 1}]))
    globbed.ledger("import", "pilot", "named.parquet", status=None)
    trials = globbed.ledger("trials", "pilot", "--json").json["trials"]
    assert [t["item"] for t in trials if t["status"] == "completed"] == ["b.csv.gz:3"]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(f"id,topic,note\na,t,{SECRET}\n".encode()),
        parquet([{"id": "a", "topic": "t", "note": SECRET}], compression="gzip"),
        workbook(Items=[["id", "topic", "note"], ["a", "t", SECRET]]),
    ],
    ids=["gzip", "parquet", "xlsx"],
)
def test_a_secret_is_found_and_redacted_inside_the_original_file(study, content):
    study.write("items.csv", content)
    study.ledger("freeze", "design.toml")
    exported = study.ledger("export", "study.ledger")
    assert "file:items.csv (unpacked)" in " ".join((exported.out + exported.err).split())
    study.write("secret.txt", SECRET)
    asked = "redact", "--containing", "secret.txt", "--reason", "a leaked key", "--json"
    assert "event 1's file:items.csv" in study.ledger(*asked).json["places"]
    assert study.ledger("verify", "--json").json["ok"]
