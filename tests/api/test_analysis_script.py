"""An analysis script of the author's own is frozen, runs once, and is shown as recorded."""

import json
import time
from base64 import b64encode
from contextlib import closing
from unittest import mock
from xml.etree import ElementTree

import pytest
from fastapi.testclient import TestClient

import ledger
from ledger.api.web.app import create_app
from ledger.api.web.http.access import Access
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.runners.python.process import FunctionProcess
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.runners.sandboxes.sandbox import SandboxError
from ledger.stages.events import environment
from ledger.stages.events.script import ScriptFinished
from tests.api.test_docs import DOCS, code_blocks
from tests.api.test_http import RESULTS, ROWS, RUNNER, TOKENS
from tests.browser import ORIGIN, Site, links, words
from tests.study import missing, run_cli

SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 4 3"><script>alert(1)</script></svg>'
SCRIPT = f"""\
from pathlib import Path
from sums import total

def run(trials):
    Path("plot.svg").write_text({SVG!r})
    Path("table.csv").write_text("a,b")
    return {{"rows": len(trials), "by": {{"total": total(trials)}}}}
"""
SUMS = "def total(trials): return sum(t['score'] for t in trials if t['score'])\n"
RESULT = {"rows": 32, "by": {"total": 70}}


def add_script(study, source=SCRIPT, keys=""):
    study.write("analysis.py", source)
    study.write("sums.py", SUMS)
    table = f'[analysis]\nscript = "analysis.py:run"\n{keys}\n[[hypotheses]]'
    study.edit("design.toml", "[[hypotheses]]", table)


def freeze(study, source=SCRIPT, keys=""):
    add_script(study, source, keys)
    study.ledger("freeze", "design.toml")


def amend(study):
    return study.ledger("amend", "design.toml", "--reason", "Second thoughts", "--json").json


def runs(study):
    return study.events(ScriptFinished.TYPE)


def shown(study):
    return " ".join(study.ledger("analyze", "pilot").out.split())


@pytest.mark.parametrize("method", [1, 2])
def test_it_runs_once_from_frozen_bytes_on_the_rows_of_trials(study, method):
    study.edit("design.toml", "seed = 7", f'seed = 7\ncomponents = ["statistics@{method}"]')
    freeze(study, "import sums\ndef run(trials): return {'rows': trials}")
    assert study.analysis()["script"]["status"] == "not run"
    study.write("analysis.py", "raise SystemExit")
    (study / "sums.py").unlink()
    assert "Analysis script: completed." in study.ledger("run", "pilot").out
    size = len(study.events())
    assert study.ledger("run", "pilot", "--json").json["script"] == "completed"
    assert len(study.events()) == size
    script = study.analysis()["script"]
    assert script["result"]["rows"] == study.ledger("trials", "pilot", "--json").json["trials"]
    assert (script["evidence"], script["recomputed"]) == ("recorded", False)
    assert (script["origin"], script["timing"]) == ("frozen", "before any trial")
    assert study.ledger("replay", "pilot", "--json").json["script"] == "reproduced"


def test_a_stage_with_no_script_shows_none(finished):
    assert finished.analysis()["script"] is None
    assert "script" not in shown(finished)


def test_every_view_shows_it_as_recorded_and_none_runs_it(study, tmp_path):
    freeze(study)
    study.ledger("run", "pilot")
    study.ledger("export", "study.ledger")
    with (
        mock.patch.object(FunctionProcess, "__init__", side_effect=AssertionError),
        closing(Site(study / "study.ledger", tmp_path / "site")) as site,
    ):
        assert "1 recorded run of an analysis script" in site.study.verify().summary[1]
        assert study.analysis()["script"]["result"] == RESULT
        page, notebook = site.page("/stages/pilot"), site.study.analyze("pilot")._repr_html_()
        formats = "markdown", "html", "latex"
        reports = [study.ledger("report", "pilot", "--format", name).out for name in formats]
        for text in shown(study), words(notebook), words(page), *reports:
            assert "analysis.py:run (recorded, not recomputed)" in text
            assert "frozen before any trial of this stage started" in text
            assert "result.by.total = 70" in text
            assert "<script>alert" not in text
        assert f'src="data:image/svg+xml;base64,{b64encode(SVG.encode()).decode()}"' in reports[1]
        plot, table = map(site.get, links(page, "/script/"))
        assert (plot.text, plot.headers["content-type"]) == (SVG, "image/svg+xml")
        assert plot.headers["content-disposition"] == 'attachment; filename="plot.svg"'
        assert (table.text, table.headers["content-type"]) == ("a,b", "application/octet-stream")
        site.page(f"/events/{runs(study)[0].seq}")
        site.page("/stages/pilot/script/1/1", 404)
        study.ledger("report", "pilot", "--output", "out/report.md")
    (file,) = (study / "out").glob("pilot-script-*.svg")
    assert f"]({file.name})" in (study / "out/report.md").read_text()
    assert [part.tag.partition("}")[2] for part in ElementTree.parse(file).iter()] == [
        "svg",
        "image",
    ]


def test_a_change_keeps_the_trials_and_the_verdict_and_hides_no_result(study):
    freeze(study)
    study.ledger("run", "pilot")
    (before,) = study.analysis()["hypotheses"]
    study.edit("sums.py", "return sum", "return 1 + sum")
    amended = amend(study)
    assert (amended["amendment"]["kept"], amended["not_confirmatory"]) == (32, {})
    assert "It is due" in " ".join(study.ledger("verify", "--json").json["not_established"])
    study.ledger("run", "pilot")
    assert len(study.events("ledger.trial.started")) == 32
    analysis = study.analysis()
    script, (after,) = analysis["script"], analysis["hypotheses"]
    assert (after["confirmatory"], after["decision"]) == (True, before["decision"])
    assert script["result"]["by"] == {"total": 71}
    assert [(run["origin"], run["result"]) for run in script["earlier"]] == [("frozen", RESULT)]
    assert "changed by amendment after the results" in shown(study)

    study.write("sums.py", SUMS)  # going back is a choice made after the results too
    amend(study)
    assert study.analysis()["script"]["timing"] == "after the results"
    study.edit("design.toml", 'script = "analysis.py:run"', "")
    amend(study)
    script = study.analysis()["script"]
    assert (script["status"], script["result"]) == ("removed", None)
    assert [run["status"] for run in script["earlier"]] == ["completed", "completed", "not run"]
    assert "total = 70" in shown(study)
    assert "total = 71" in study.ledger("report", "pilot").out


def test_a_script_that_is_amended_in_says_so(finished):
    add_script(finished)
    assert amend(finished)["amendment"]["superseded"] == 0
    finished.ledger("run", "pilot")
    assert "added by amendment after the results" in shown(finished)


def test_an_amendment_of_the_trials_runs_the_same_script_again(study):
    freeze(study)
    study.ledger("run", "pilot")
    study.edit("trial.py", '"score": ', '"score": 1 + ')
    amend(study)
    study.ledger("run", "pilot")
    script = study.analysis()["script"]
    assert (script["result"]["by"], script["earlier"][0]["result"]) == ({"total": 102}, RESULT)
    assert (script["timing"], script["changed_files"]) == ("before any trial", ["trial.py"])


def test_check_imports_it_and_names_what_it_shares_with_trials(study):
    add_script(study, "raise ValueError('at import')\ndef run(trials): ...")
    assert (
        "at import" in study.ledger("check", "design.toml", "--json", status=1).json["problems"][0]
    )
    study.write("analysis.py", "def run(): ...")
    assert "must take (trials)" in study.ledger("check", "design.toml", "--json", status=1).out
    study.write("analysis.py", "import trial\ndef run(trials): raise ValueError")
    assert "shares trial.py" in study.ledger("check", "design.toml", "--json").out
    study.edit("design.toml", "analysis.py:run", "analysis.py")
    assert "analysis.script: expected FILE" in study.ledger("freeze", "design.toml", status=2).err


@pytest.mark.parametrize(
    ("body", "cause", "error"),
    [
        ("1 / 0", "raised", "ZeroDivisionError"),
        ("time.sleep(60)", "timeout", "within 3 seconds"),
        ("os._exit(3)", "crashed", "status 3"),
        ("return [1]", "invalid", "expected a dict"),
        ("return {'a': {1}}", "invalid", "type set"),
        ("return {'a': '\\ud800'}", "invalid", "result.a holds the lone surrogate"),
        ("return {'a': 'x' * 2**20}", "invalid", "save a large table"),
    ],
)
def test_a_failure_is_recorded_once_and_loses_no_trial(finished, body, cause, error):
    add_script(finished, f"import os, time\ndef run(trials): {body}", "script_timeout = 3")
    amend(finished)
    assert error in finished.ledger("run", "pilot").err
    assert finished.ledger("run", "pilot", "--json").json["script"] == "failed"
    analysis = finished.analysis()
    assert (analysis["script"]["cause"], analysis["script"]["result"]) == (cause, None)
    assert (analysis["trials"]["completed"], len(runs(finished))) == (32, 1)
    assert error in shown(finished)


def test_what_cannot_be_kept_as_given_is_named(finished):
    source = """\
    import os, numpy as np
    def run(trials):
        os.symlink("analysis.py", "link.png")
        for n in range(101):
            open(f"n{n:03}", "w").close()
        return {"n": np.int64(2), "ok": np.bool_(1), "ci": np.array([np.nan, 1.5]), "t": -np.inf}
    """
    add_script(finished, source)
    amend(finished)
    finished.ledger("run", "pilot")
    script = finished.analysis()["script"]
    assert script["result"] == {"n": 2, "ok": True, "ci": [None, 1.5], "t": None}
    starts = "result.ci[0] was NaN", "result.t was -inf", "link.png is left", "n100 is left"
    assert all(note.startswith(s) for note, s in zip(script["notes"], starts, strict=True))
    assert len(script["figures"]) == 100


def test_a_missing_package_leaves_it_due(study):
    freeze(study, "def run(trials): import no_such_package")
    assert "no_such_package" in study.ledger("run", "pilot", status=1).err
    assert (runs(study), study.analysis()["trials"]["completed"]) == ([], 32)


def test_a_run_that_is_killed_after_the_last_trial_resumes_with_the_script(study, tmp_path):
    source = f"""\
    import pathlib, time
    def run(trials):
        if not (mark := pathlib.Path({str(tmp_path / "mark")!r})).exists():
            mark.touch()
            time.sleep(60)
        return {{"rows": len(trials)}}
    """
    freeze(study, source)
    with study.start("run", "pilot") as process:
        while not (tmp_path / "mark").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert runs(study) == []
    study.ledger("run", "pilot")
    assert study.analysis()["script"]["result"] == {"rows": 32}


def test_it_runs_after_an_early_stop(study):
    study.write(
        "items.csv",
        "id,topic,base,gain\n" + "".join(f"q{n},t{n},0,{9 + n % 2}\n" for n in range(60)),
    )
    freeze(study, "def run(trials): return {t['status']: 1 for t in trials}", "stop_early = true")
    study.ledger("run", "pilot")
    analysis = study.analysis()
    assert analysis["looks"][-1]["stop"]
    assert len(analysis["script"]["result"]) == 2
    assert study.events()[-1].type == ScriptFinished.TYPE


def test_replay_reports_the_value_that_differs(study):
    source = "import random, time\ndef run(trials): return {'r': random.random(), 't': time.time()}"
    freeze(study, source)
    study.ledger("run", "pilot")
    replayed = study.ledger("replay", "pilot", "--json", status=1).json
    assert (replayed["ok"], replayed["script"]) == (False, "differs")
    assert [found["what"] for found in replayed["divergences"]] == ["the script's result.t"]


def test_a_sealed_stage_shows_nothing_of_it_until_the_reveal(study):
    study.write("answers.txt", "swordfish")
    study.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["answers.txt"]')
    source = """\
    def run(trials):
        print(secret := open("answers.txt").read())
        print(secret, file=open(f"{secret}.svg", "w"), flush=True)
        return {secret: secret}
    """
    freeze(study, source)
    said = study.ledger("run", "pilot")
    assert "swordfish" not in said.out + said.err + study.ledger("report", "pilot").out
    assert "sealed" in study.analysis()["script"]["unreadable"]
    assert not any(b"swordfish" in file.read_bytes() for file in study.folder.glob("ledger.db*"))
    study.ledger("replay", "pilot")
    study.ledger("reveal", "pilot")
    script = study.analysis()["script"]
    assert (script["result"], script["figures"][0]["name"]) == (
        {"swordfish": "swordfish"},
        "swordfish.svg",
    )


def test_a_redacted_result_or_figure_is_said_to_be_gone(study):
    freeze(study)
    study.ledger("run", "pilot")
    study.ledger("redact", f"{runs(study)[0].seq}:figure:1", "--reason", "Private")
    assert "plot.svg is not shown" in study.ledger("report", "pilot").out
    study.ledger("redact", f"{runs(study)[0].seq}:result", "--reason", "Private")
    assert "redacted" in study.analysis()["script"]["unreadable"]
    assert study.ledger("replay", "pilot", "--json").json["script"] == "redacted"


def test_the_import_that_completes_a_stage_runs_it_and_replay_recomputes_it(external):
    freeze(external)
    for rows, status in (ROWS[:5], "not run"), (ROWS, "completed"), (ROWS, "completed"):
        file = external.write("r.json", json.dumps(rows))
        assert external.ledger("import", "pilot", file, "--json").json["script"] == status
    assert len(runs(external)) == 1
    assert "may have been known before that" in shown(external)
    assert "the analysis script: no divergence" in external.ledger("replay", "pilot").out


def test_someone_elses_script_is_not_replayed_without_isolation(external, tmp_path, monkeypatch):
    freeze(external)
    external.ledger("import", "pilot", external.write("r.json", json.dumps(ROWS)))
    external.ledger("export", "study.ledger")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "reviewer"))
    command = "-C", external / "study.ledger", "replay", "pilot", "--sandbox", "process"
    assert "not yours" in run_cli(*command, cwd=tmp_path, status=2).err
    run_cli(*command, "--trust", cwd=tmp_path)


def test_it_runs_and_saves_its_figures_in_bubblewrap(finished):
    try:
        BubblewrapSandbox()
    except SandboxError as error:
        missing(str(error))
    add_script(finished)
    amend(finished)
    finished.ledger("run", "pilot", "--sandbox", "bubblewrap")
    script = finished.analysis()["script"]
    assert (script["result"], len(script["figures"])) == (RESULT, 2)


def test_an_import_over_http_leaves_it_for_run(external, tmp_path_factory):
    freeze(external)
    with ledger.Study(external.folder) as opened:
        app, follower = create_app(opened, tmp_path_factory.mktemp("site"), Access(TOKENS))
        with TestClient(app, base_url=ORIGIN) as client:
            done = client.post(RESULTS, json=ROWS, headers=RUNNER).json()
            assert (done["script"], runs(external)) == ("not run", [])
            assert "`ledger run pilot`" in done["notes"][-1]
            follower.current(analysed=True)
            external.ledger("run", "pilot")
            follower.current(analysed=True)
            assert "result.rows = 32" in client.get("/stages/pilot").text


def forge(study, **blobs):
    record = ScriptFinished("pilot", environment.current())
    with ledger.open(study.folder) as log:
        log.writer.append(Draft.of(record, {role: Blob.of(part) for role, part in blobs.items()}))


def test_verify_refuses_a_run_that_breaks_the_rules(study):
    study.ledger("freeze", "design.toml")
    forge(study, result=b"{}", details=b"{}")
    assert "the frozen design has none" in study.ledger("verify", "--json", status=1).out
    add_script(study)
    amend(study)
    forge(study, result=b"{}", details=b"{}")
    forge(study, result=b"{}")
    problems = study.ledger("verify", "--json", status=1).out
    assert all(p in problems for p in ("while trials remain", "had already run", "do not fit"))


def test_a_malformed_result_is_not_shown_and_does_not_replay(finished):
    add_script(finished)
    amend(finished)
    forge(finished, result=b"[1]", details=b"{}")
    assert "malformed" in finished.analysis()["script"]["unreadable"]
    finished.ledger("replay", "pilot", status=1)


def test_the_manuals_script_gives_what_the_manual_shows(study):
    page = (DOCS / "how-to/own-analysis.md").read_text("utf-8")
    (source,), (output,) = code_blocks(page, "python"), code_blocks(page, "text")
    freeze(study, source)
    study.ledger("run", "pilot")
    assert output in study.ledger("analyze", "pilot").out
    assert "data:image/png" in study.ledger("report", "pilot", "--format", "html").out
