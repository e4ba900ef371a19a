"""Results from another harness are recorded whole, or refused with the place and the cause."""

import io
import json
import struct
from datetime import datetime, timedelta, timezone

import pytest

import ledger
from ledger.events import Draft
from ledger.stages.inputs.inspect_logs import zipfile
from tests.study import public_data

HEADER = "id,arm,score\n"
# The example gains 0.25 on each of the sixteen items.
ROWS = [
    (f"q{n}", a, n / 2 + 0.25 * (a == "example")) for n in range(16) for a in ("control", "example")
]
CLEAN = HEADER + "".join(f"{item},{arm},{score}\n" for item, arm, score in ROWS)
OBJECTS = [{"id": item, "arm": arm, "score": score} for item, arm, score in ROWS]
FIRST = {"id": "q0", "epoch": 1, "metadata": {"arm": "control"}}


def load(study, content, *options, name="r.csv", status=0):
    if not (study / "frozen" / "pilot").exists():
        study.ledger("freeze", "design.toml")
    study.write(name, content)
    return study.ledger("import", "pilot", name, *options, status=status)


def refused(study, content, *options, name="r.csv"):
    study.ledger("freeze", "design.toml")
    before = len(study.events())
    message = load(study, content, *options, name=name, status=2).err
    assert len(study.events()) == before
    return message


def recorded(study, field, type="finished"):
    return [event.data.get(field) for event in study.events(f"ledger.trial.{type}")]


def blob(study, type, name):
    with ledger.open(study.folder) as log:
        return [log.verify().blob(e.blobs[name]) for e in study.events(type) if name in e.blobs]


def inspect_log(samples, **spec):
    spec = {"task": "t", "model": "openai/small", "created": "2020-01-01T00:00:00+01:00"} | spec
    return {"version": 2, "status": "success", "eval": spec, "samples": samples}


def zipped(log, method=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for sample in log["samples"]:
            archive.writestr(
                f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample)
            )
        archive.writestr("header.json", json.dumps(log | {"samples": None}))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", CLEAN),
        ("r.tsv", CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("r.csv", "Results\n\n" + CLEAN.replace(HEADER, " ID, Arm, SCORE\n\n")),
        ("r.csv", CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig")),
        ("r.tsv", CLEAN.replace(",", "\t").replace(".", ",")),
        ("r.json", json.dumps({"results": OBJECTS})),
        ("r.jsonl", "\n".join(map(json.dumps, OBJECTS))),
    ],
    ids=["csv", "utf-16", "title", "decimal-commas", "decimal-commas-and-tabs", "json", "lines"],
)
def test_each_format_gives_the_same_decision_labelled_as_imported(external, name, content):
    load(external, content, name=name)
    (result,) = external.analysis()["hypotheses"]
    assert (result["estimate"], result["p"], result["evidence"]) == (0.25, 2 / 2**8, "imported")
    assert blob(external, "ledger.imported", "file") == [(external / name).read_bytes()]


def test_a_growing_file_adds_only_what_is_new(external):
    assert "30 missing" in load(external, "".join(CLEAN.splitlines(True)[:3])).out
    second = load(external, CLEAN, "--json").json
    assert (second["imported"], second["skipped"], second["trials"]["missing"]) == (30, 2, 0)
    assert recorded(external, "source") == [f"r.csv, line {n}" for n in range(2, 34)]
    size = len(external.events())
    assert load(external, json.dumps(OBJECTS), "--json", name="r.json").json["imported"] == 0
    assert len(external.events()) == size


def test_a_finished_trial_is_never_replaced(external):
    load(external, "id,arm,score,error\nq0,control,1,\nq1,control,,boom\nq2,control,1,\n")
    rows = "q3,control,1,\nq0,control,2,\nq1,control,1,\nq2,control,1,boom\n"
    lines = refused(external, "id,arm,score,error\n" + rows).splitlines()
    causes = "with score = 1, not 2", "as failed", "as completed"
    for number, (line, cause) in enumerate(zip(lines[:-1], causes, strict=True), 3):
        assert f"line {number}: this conflicts with event" in line
        assert cause in line


def test_every_bad_row_is_named_by_line_and_value(external):
    external.write("items.csv", (external / "items.csv").read_text() + "007,t0,0,0\n")
    bad = {
        "q11x,control,1": "no item 'q11x'; did you mean 'q11'?",
        "7,control,1": "dropped the leading zeros of '007'",
        "q1,Control,1": "no level 'Control'; did you mean 'control'?",
        "q0,control,1": "already has a row, at r.csv, line 2",
        "q2,control,NaN": "found 'NaN'",
        "q3,control,-inf": "found '-inf'",
        "q4,control,85%": "found '85%'; write a percentage",
        "q5,control,1_0": "found '1_0'",
        "q6,control,1e151": "'1e151' is beyond the limit",
        'q7,control,"0,5"': "--decimal",
        "q8,control,good": "More rows are refused",
    }
    lines = refused(external, HEADER + "q0,control,1\n" + "\n".join(bad)).splitlines()
    for number, (line, cause) in enumerate(zip(lines[:-1], bad.values(), strict=True), 3):
        assert cause in line
        assert f"line {number}:" in line or number == 13


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("id,arm,scores\nq0,control,1", [], "no column 'score'; did you mean 'scores'?"),
        ("id,score\nq0,1", [], "--set arm=LEVEL"),
        ("id,score\nq0,1", ["--set", "arm=exampel"], "did you mean 'example'?"),
        ("id,score\nq0,1", ["--set", "arms=example"], "did you mean 'arm'?"),
        (HEADER + "q0,control,1", ["--set", "arm=example"], "line 2: arm is 'control' here"),
        ("id;arm;score\nq0;control;1,234", [], "with --decimal"),
        ("id\tarm\tscore\tpair\nq0\tcontrol\t1.414\t1,1", [], "line 2: '1.414' is grouped"),
        ("id\tarm\tscore\nq0\tcontrol\t1,1\nq1\tcontrol\t1.414", [], "line 3: '1.414' is"),
        ("id\tarm\tscore\tpair\nq0\tcontrol\t1\t1,1", [], "or separate two numbers"),
        (b"id,arm,score,note\nq0,control,1,\xe9", [], "with --encoding"),
        ("id,arm,score,error\nq0,control,1,0.13", [], "looks like a measurement"),
        ("id,arm,score,date\nq0,control,1,01/02/2020", [], "is not ISO 8601"),
        ("id,arm,score,timestamp\nq0,control,1,45000.5", [], "is not ISO 8601"),
        ("id,arm,score,date\nq0,control,1,45323", [], "is not ISO 8601"),
        (CLEAN, ["--timezone", "Mars/Olympus"], "--timezone: expected"),
        (CLEAN, ["--time-column", "when"], "no column 'when'"),
        (zipped(inspect_log([])), [], "no samples"),
        (zipped(inspect_log([FIRST]))[:-30], [], "cannot be unzipped"),
    ],
    ids=range(18),
)
def test_what_is_in_doubt_is_refused_with_its_remedy(external, content, options, cause):
    assert cause in refused(external, content, *options)


def test_a_pair_beside_a_score_changes_nothing_once_the_decimal_mark_is_given(external):
    load(external, "id\tarm\tscore\tpair\nq0\tcontrol\t1.414\t1,1", "--decimal", ".")
    assert recorded(external, "metrics") == [{"score": 1.414}]


def test_a_failed_rows_nan_does_not_change_how_the_other_scores_are_read(external):
    rows = "q0;control;1.414;\nq1;control;NaN;boom"
    load(external, "id;arm;score;error\n" + rows, "--decimal", ",")
    assert recorded(external, "metrics") == [{"score": 1414}, None]


def test_a_carriage_return_in_an_error_is_recorded_as_it_is(external):
    load(external, 'id,arm,score,error\r\nq0,control,,"10%\r20%"\r\n')
    assert blob(external, "ledger.trial.finished", "error") == [b"10%\r20%"]


def test_a_level_of_two_lines_matches_in_a_file_saved_on_windows(external):
    external.edit("design.toml", "[conditions]", '[conditions]\nhint = ["a\\nb"]')
    load(external, 'id,arm,hint,score\r\nq0,control,"a\r\nb",1\r\n')
    assert recorded(external, "condition", "started") == [{"arm": "control", "hint": "a\nb"}]


def test_only_an_external_stage_takes_imports(study):
    assert "ledger run pilot" in refused(study, CLEAN)


def test_other_columns_of_numbers_or_booleans_are_metrics(external):
    rows = "q0;control;0,5;True;1,5;hi;1\nq1;control;NA;FALSE;null;ho;many\n"
    assert "line 3: tokens" in load(external, "id;arm;score;ok;time;reply;tokens\n" + rows).err
    assert recorded(external, "metrics") == [
        {"score": 0.5, "ok": True, "time": 1.5},
        {"score": None, "ok": False, "time": None},
    ]


def test_a_column_that_is_nearly_numbers_is_left_out_with_its_remedy(external):
    assert "--decimal" in load(external, 'id,arm,score,tokens\nq0,control,1,"1,200"').err
    assert recorded(external, "metrics") == [{"score": 1}]


def test_declared_columns_are_the_only_metrics_even_one_called_error(external):
    external.edit("design.toml", '"external"', '"external"\ncolumns = ["score", "error"]')
    load(external, 'id,arm,score,error,other\nq0,control,"1,234",0.5,3', "--decimal", ".")
    assert recorded(external, "metrics") == [{"score": 1234, "error": 0.5}]


def test_levels_that_are_numbers_or_booleans_match_by_value(external):
    external.edit("design.toml", "[conditions]", "[conditions]\nt = [0.7, 1]\ncot = [true, false]")
    load(external, "id,t,cot,score\nq0,0.70,True,1\nq0,1.0,FALSE,1", "--set", "arm=example")
    assert recorded(external, "condition", "started") == [
        {"arm": "example", "t": 0.7, "cot": True},
        {"arm": "example", "t": 1, "cot": False},
    ]


def test_an_error_or_a_failed_status_fails_the_trial(external):
    rows = "q0,control,NaN,timed out,\nq1,control,0,,FAILED\nq2,control,1,false,ok\nq3,control,1,0,"
    load(external, "id,arm,score,error,status\n" + rows)
    assert recorded(external, "cause") == ["imported", "imported", None, None]
    assert blob(external, "ledger.trial.finished", "error") == [b"timed out", b"status: FAILED"]


@pytest.mark.parametrize(
    ("column", "values", "options", "expected"),
    [
        ("repeat", [0, 1], [], [0, 1]),
        ("repeat", [1, 3], [], [0, 2]),
        ("epoch", [1, 2], [], [0, 1]),
        ("repeat", [1, 2], ["--first-repeat", "0"], [1, 2]),
        ("repeat", [1, 2], [], "--first-repeat"),
        ("repeat", [0, 3], [], "line 3: repeat: expected 0 to 2"),
        ("run", [0, 1], [], "no column 'repeat'"),
    ],
)
def test_repeats_count_from_where_the_values_show(external, column, values, options, expected):
    external.edit("design.toml", "repeats = 1", "repeats = 3")
    content = f"id,arm,score,{column}\n" + "".join(f"q0,control,1,{value}\n" for value in values)
    if isinstance(expected, str):
        assert expected in refused(external, content, *options)
    else:
        load(external, content, *options)
        assert recorded(external, "repeat", "started") == expected


@pytest.mark.parametrize(
    ("columns", "cells", "options", "expected"),
    [
        ("timestamp", "1577836800", [], "2020-01-01T00:00:00+00:00"),
        ("Created At", "1577836800000", [], "2020-01-01T00:00:00+00:00"),
        ("time", "2020-01-01 09:00:00 +0900", [], "2020-01-01T09:00:00+09:00"),
        ("date,time", "2020-01-01,09:30", ["--timezone", "+02:00"], "2020-01-01T07:30:00+00:00"),
        ("when", "2020-01-01", ["--time-column", "when"], "2020-01-01T00:00:00+00:00"),
        ("completed_at,started_at", "2999-01-01,2020-01-01", [], "2020-01-01T00:00:00+00:00"),
    ],
)
def test_a_result_from_before_the_freeze_is_not_confirmatory(
    external, columns, cells, options, expected
):
    load(external, f"id,arm,score,{columns}\nq0,control,1,{cells}", *options)
    assert recorded(external, "source_time") == [expected]
    assert recorded(external, "metrics") == [{"score": 1}]
    assert external.analysis()["hypotheses"][0]["confirmatory"] is False


@pytest.mark.parametrize(("zone", "confirmatory"), [("UTC", True), ("+09:00", False)])
def test_a_time_near_the_freeze_needs_its_zone(external, zone, confirmatory):
    external.ledger("freeze", "design.toml")
    frozen = datetime.fromisoformat(external.events("ledger.stage.frozen")[0].time)
    start = "id,arm,score,timestamp\nq0,control,1,"
    content = f"{start}{frozen + timedelta(hours=1):%Y-%m-%d %H:%M:%S}"
    assert "--timezone" in refused(external, content)
    noon = timezone(timedelta(hours=12 - frozen.hour))
    day = frozen.astimezone(noon).isoformat()
    assert "to the second" in refused(external, start + day[:10], "--timezone", day[-6:])
    load(external, content, "--timezone", zone)
    assert external.analysis()["hypotheses"][0]["confirmatory"] is confirmatory


@pytest.mark.parametrize("time", ["2020-01-01T00:00:00", "yesterday"])
def test_a_log_with_a_time_that_cannot_be_compared_does_not_verify(external, time):
    load(external, HEADER + "q0,control,1")
    data = external.events("ledger.trial.finished")[0].data | {"source_time": time}
    with ledger.open(external.folder) as log:
        log.writer.append(Draft("ledger.trial.finished", json.dumps(data).encode()))
    assert time in external.ledger("verify", "--json", status=1).json["problems"][0]["message"]


def test_a_sealed_stage_keeps_the_file_its_errors_and_item_columns_sealed(external):
    external.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["items.csv"]')
    content = "id,arm,score,gain,error\nq0,control,1,424242,\nq1,control,,,wanted 424242\n"
    load(external, content)
    assert recorded(external, "metrics")[0] == {"score": 1}
    assert not any(b"424242" in path.read_bytes() for path in external.folder.glob("ledger.db*"))
    load(external, CLEAN.replace("q0,control,0.0\n", "").replace("q1,control,0.5\n", ""))
    external.ledger("reveal", "pilot")
    external.ledger("verify")


@pytest.mark.parametrize(
    "pack", [json.dumps, zipped, lambda log: zipped(log, zipfile.ZIP_DEFLATED)]
)
def test_an_inspect_log_gives_a_row_for_each_sample_and_epoch(external, pack):
    external.edit("design.toml", "repeats = 1", "repeats = 6")
    external.edit("design.toml", "[conditions]", '[conditions]\nmodel = ["small"]\nshots = [0, 5]')
    grades = enumerate([*"CIPN", float("nan")], 1)
    samples = [FIRST | {"epoch": n, "scores": {"match": {"value": v}}} for n, v in grades]
    samples.append(FIRST | {"epoch": 6, "error": {"message": "boom"}})
    load(external, pack(inspect_log(samples, task_args={"shots": 5, "arm": "example"})), name="log")
    expected = [{"score": value, "match": value} for value in (1, 0, 0.5, 0, None)]
    assert recorded(external, "metrics") == [*expected, None]
    assert recorded(external, "repeat", "started") == list(range(6))
    condition = {"arm": "control", "model": "small", "shots": 5}
    assert recorded(external, "condition", "started") == [condition] * 6
    assert recorded(external, "source_time") == ["2020-01-01T00:00:00+01:00"] * 6


def test_set_names_an_inspect_model_unless_the_log_shows_another_level(external):
    external.edit("design.toml", "[conditions]", '[conditions]\nmodel = ["small", "large"]')
    samples = [FIRST | {"scores": {"a": {"value": {"score": "C"}}, "b": {"value": 0.5}}}]
    assert "--set says" in refused(external, zipped(inspect_log(samples)), "--set", "model=large")
    load(external, zipped(inspect_log(samples, model="x/y")), "--set", "model=large")
    assert recorded(external, "metrics") == [{"score": 1, "a.score": 1, "b": 0.5}]


@pytest.mark.parametrize(("size", "cause"), [(3 << 30, "expands to"), (10, "cannot be unzipped")])
def test_a_zip_expands_no_further_than_it_says_or_the_limit_allows(external, size, cause):
    content = bytearray(zipped(inspect_log([FIRST])))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, size)
    assert cause in refused(external, bytes(content))


@pytest.mark.parametrize(
    ("name", "score", "day"),
    [
        ("browser.json", 1, "2025-05-12"),
        ("generated_bash_zstd.eval", 0, "2026-12-25"),
        ("message_deduplication.eval", 0, "2025-10-06"),
    ],
)
def test_logs_that_inspect_wrote_are_read(external, name, score, day):
    path = public_data("trajectories") / "inspect" / name
    external.write("items.csv", "id,topic\n0,a\n1,b\n")
    load(external, path.read_bytes(), "--set", "arm=control", name=name)
    assert [metrics["score"] for metrics in recorded(external, "metrics")] == [score]
    assert recorded(external, "source_time")[0].startswith(day)
