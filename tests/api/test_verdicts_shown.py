"""Every way of showing a verdict gives the same caveats, and plots each kind of claim rightly."""

import re
from contextlib import closing
from html import unescape

import pytest

import ledger
from ledger.audit.analysis import forests
from ledger.audit.axes import Axis
from ledger.audit.figures import Forest, ForestRow, as_text, in_words
from ledger.audit.report import latex
from ledger.audit.report.document import Document
from ledger.audit.report.drawing import as_svg
from ledger.audit.tables import Table, interval
from tests.browser import Site, crawl, links, words
from tests.study import DESIGN, Study

START = DESIGN.partition("[[hypotheses]]")[0]
ARMS = 'treatment = { arm = "example" }\ncontrol = { arm = "control" }\n'
KINDS = f"""{START}
[metrics]
score = {{ range = [0, 10], undefined = "drop" }}
time.scale = "log"
[analysis]
by = ["base"]
exclude = [{{ reason = "Odd", where = {{ id = "q0" }} }}]
[[hypotheses]]
id = "constant"
metric = "score"
treatment = {{ arm = "example" }}
against = 1
direction = "greater"
[[hypotheses]]
id = "alike"
metric = "score"
{ARMS}direction = "equivalent"
margin = 8
[[hypotheses]]
id = "ratio"
family = "speed"
metric = "time"
{ARMS}direction = "not_less"
margin = 0.25
"""
TRIAL = """\
def run(item, condition, trial):
    score = int(item["base"]) + int(item["gain"]) * (condition["arm"] == "example")
    lacks = (item["id"], condition["arm"]) == ("q1", "control")
    return {"score": None if lacks else score, "time": 1 + score}
"""


def run(study, design, stage="pilot"):
    study.ledger("freeze", study.write("design.toml", design))
    study.ledger("run", stage)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    study = Study.create(folder / "study")
    study.write("trial.py", TRIAL)
    run(study, KINDS)
    study.ledger("deviate", "pilot", "--reason", "Another laptop")
    with closing(Site(study.folder, folder / "site")) as site:
        yield study, site


def test_the_same_caveats_stand_beside_the_verdict_everywhere(kinds):
    study, site = kinds
    analysis = study.analysis()
    each = {h["id"]: h["caveat_details"] for h in analysis["hypotheses"]}
    assert {name: [c["code"] for c in some[:-2]] for name, some in each.items()} == {
        "constant": ["no_model_calls"],
        "alike": ["undefined_dropped", "no_model_calls"],
        "ratio": ["approximate_test", "no_model_calls"],
    }
    messages = {name: [c["message"] for c in some] for name, some in each.items()}
    every, of_stage = set(analysis["caveats"]), messages["alike"][-2:]
    assert every == {message for some in messages.values() for message in some}

    def found_in(text):
        return {message for message in every if message in " ".join(text.split())}

    with ledger.Study(study.folder) as opened:
        result = opened.analyze("pilot")
        texts = [study.ledger("analyze", "pilot").out, repr(result), words(result._repr_html_())]
        texts += [opened.report("pilot", format=format).text for format in ("md", "tex")]
        texts.append(words(opened.report("pilot", format="html").text))
    for text in texts:
        assert found_in(text) == every
        assert text.count(" 4 caveats)") == 2
        assert text.count(" 3 caveats)") == 1

    for name, own in messages.items():
        aside = site.page(f"/stages/pilot/hypotheses/{name}").partition('id="caveats"')[2]
        assert found_in(words(aside.partition("</aside>")[0])) == set(own)
    for page in map(site.page, ["/", "/stages/pilot"]):
        lines = set(map(words, re.findall("<li>(.*?)</li>", page)))
        assert lines >= {*of_stage, messages["alike"][0], messages["ratio"][0]}
        assert "constant, alike, " + messages["ratio"][1] in lines
        tags = re.findall(r'hypotheses/(\w+)#caveats" title="(.*?)"', page)
        assert {k: unescape(v) for k, v in tags} == {k: " ".join(v) for k, v in messages.items()}

    rows = site.get("/study/hypotheses.json?_shape=array").json()
    assert {row["id"]: row["caveats"].split("\n") for row in rows} == messages
    routes = [site.get(f"/api/stages/pilot{end}").json() for end in ("", "/analysis")]
    for stage in [*routes, *site.get("/api/stages").json()["stages"]]:
        assert stage["caveat_details"] == analysis["caveat_details"]
        assert {h["id"]: h["caveat_details"] for h in stage["hypotheses"]} == each


def test_each_kind_of_estimate_has_its_own_plot_and_marks(kinds):
    study, site = kinds
    with ledger.Study(study.folder) as opened:
        plots = forests.of_results(opened.analyze("pilot").hypotheses, "forest")
    assert [(p.title, p.origin, p.log, p.effects[0].thresholds) for p in plots] == [
        ("Mean of score", None, False, (1,)),
        ("Difference in score", 0, False, (-8, 8)),
        ("Ratio of time", 1, True, (0.8,)),
    ]
    tex = study.ledger("report", "pilot", "--format", "tex").out
    assert tex.count(r"\multiput") == 4
    for name, plot in zip(("constant", "alike", "ratio"), plots, strict=True):
        page, axis = site.page(f"/stages/pilot/hypotheses/{name}"), plot.scale()
        marks = re.findall(r'class="(zero|margin)" style="left: ([\d.]+)%', page)
        expected = [] if plot.origin is None else [("zero", axis.at(plot.origin))]
        expected += [("margin", axis.at(end)) for end in plot.effects[0].thresholds]
        assert [(mark, float(place)) for mark, place in marks] == expected
    page = words(site.page("/stages/pilot/hypotheses/constant"))
    assert "bounded test, which is valid when clusters are independent, and score is from" in page
    assert "Control" not in page
    assert crawl(site, 1)


def test_each_arm_counts_its_excluded_and_undefined_trials(kinds):
    study, site = kinds
    table = "Missing Excluded Undefined score .*arm=control 16 16 0 0 1 1 arm=example 16 16 0 0 1 0"
    assert re.search(table, " ".join(study.ledger("analyze", "pilot").out.split()))
    page = site.page("/stages/pilot")
    assert "Undefined score" in page
    assert "Plot of score by arm and base" in page


def test_an_open_end_is_drawn_and_written_as_one():
    rows = ForestRow("a", 2, 1, None), ForestRow("b", 2, None, 3), ForestRow("c", 4, None, None)
    forest = Forest("f", "Gain", "gain", rows)
    a, b, c, _ = as_text(forest).split("\n")
    assert a.endswith("-> 2 [at least 1]")
    assert b.startswith("b <|-")
    assert "-" not in c
    assert "b: 2 [at most 3]; c: 4." in in_words(forest)
    assert as_svg(forest)
    table = Table(
        "t", "", ["Id", "95% interval"], [[r.label, interval(r.low, r.high)] for r in rows]
    )
    tex = latex.render(Document("s", "", [forest, table]))
    assert tex.count(r"\vector") == 2
    assert r"\newcommand{\ledgerSTBHigh}{\ensuremath{3}}" in tex
    assert r"[at most \ledgerSTBHigh]" in tex


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("origin", [None, 1.0])
@pytest.mark.parametrize(
    "values", [[1.0], [0.9, 1.1], [0.01, 30], [1e-200, 1e200], [0.0, 1e304], [1e15, 1e15 + 1]]
)
def test_an_axis_holds_every_value_on_either_scale(values, origin, log):
    axis = Axis.over(values, origin, log=log)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.at(value) <= 100 for value in [*values, *filter(None, [origin])])


def test_a_ratio_and_its_inverse_lie_equally_far_from_one():
    axis = Axis.over([0.25, 4], 1.0, log=True)
    assert axis.at(4) - axis.at(1) == pytest.approx(axis.at(1) - axis.at(0.25), abs=0.02)


def test_sixty_hypotheses_take_a_line_each_and_say_the_rest_once(study):
    rows = "".join(f"q{n},t{n},{n % 3},1,k{n % 60}\n" for n in range(120))
    study.write("items.csv", "id,topic,base,gain,kind\n" + rows)
    run(study, DESIGN + 'for_each = "kind"\n')
    text = study.ledger("analyze", "pilot").out
    assert len(text.splitlines()) < 100
    assert text.count("The log has no model call") == text.count("All 60: The log has no") == 1
    assert study.ledger("analyze", "pilot", "--all").out.count("The log has no model call") == 60


def test_an_early_stop_and_a_replication_show_on_the_site(study, tmp_path):
    rows = "".join(f"q{n},t{n},{n % 3},{1 + n % 4}\n" for n in range(48))
    study.write("items.csv", "id,topic,base,gain\n" + rows)
    run(study, design := DESIGN + "[analysis]\nstop_early = true\n")
    look = "Look 1 of 4, at 12 clusters and 5% of alpha, supported H1. The stage stopped there."
    for command in "analyze", "report":
        assert look in study.ledger(command, "pilot").out
    assert "Not needed" in study.ledger("status").out
    with closing(Site(study.folder, tmp_path / "site")) as site:
        assert "24 completed; 72 not needed after an early stop" in words(site.page("/"))
        page = site.page("/stages/pilot")
        assert look in page
        spared = site.page(links(page, "status=not_needed")[0])
        trials = links(spared, "/trials/")
        assert len(trials) == 72
        assert "not needed" in words(site.page(trials[0]))
        run(study, design.replace('"pilot"', '"again"\nreplication_of = "pilot"'), "again")
        page = words(site.page("/stages/pilot/hypotheses/H1"))
        assert "Stage pilot: supported (this one)Stage again: supported" in page
        assert "decided at look 1, whose share of alpha is 0.0025" in page
        stages = site.get("/study/stages.json?_shape=array").json()
        assert [(row["missing"], row["not_needed"]) for row in stages] == [(0, 72)] * 2
