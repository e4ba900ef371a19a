"""The manual's commands work, and its reference is current."""

import re
import shlex

import pytest

from docs import generate
from tests.study import ROOT, Study, run_cli

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tutorial_leads_from_an_empty_folder_to_a_verified_report(tmp_path, server):
    server.script = lambda seen: "9"
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)
    folder = tmp_path
    for program, *arguments in map(shlex.split, "".join(blocks).splitlines()):
        if program == "cd":
            folder /= arguments[0]
            Study(folder).edit("design.toml", "http://127.0.0.1:8080/v1", server.url)
        else:
            assert program == "ledger"
            last = run_cli(*arguments, cwd=folder)
    assert "Replayed 48 trials: no divergence" in last.out
    assert "Does a worked example help?" in (folder / "report.html").read_text()
    means = run_cli("-C", "study.ledger", "analyze", "pilot", "--json", cwd=folder).json["means"]
    assert means[0]["mean"] == pytest.approx(4 / 24)  # four of the answers are 9


@pytest.mark.parametrize("template", ["python", "external", "repair", "agent"])
def test_each_other_template_runs_as_it_comes(tmp_path, template, request):
    if template == "repair":
        request.getfixturevalue("runtimes")
    study = Study(tmp_path)
    study.ledger("init", "--template", template)
    assert study.ledger("check", "design.toml", "--json").json["warnings"] == []
    study.ledger("freeze", "design.toml")
    study.ledger(
        *(["import", "pilot", "results.csv"] if template == "external" else ["run", "pilot"])
    )
    trials = study.analysis()["trials"]
    assert trials["completed"] == trials["planned"] > 0


def test_a_template_never_replaces_a_users_file(tmp_path):
    (tmp_path / "plan.md").write_text("mine")
    assert "plan.md exists" in run_cli("init", "--template", "python", cwd=tmp_path, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["plan.md"]


def test_the_reference_is_current():
    for name, text in generate.pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
