"""Small inputs that ask for much work are refused by name, and a flag lets them through."""

import lzma
import os
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import ledger
from ledger import LimitError, limits
from ledger.stages.inputs.templates import Templates
from ledger.stages.prompt import patterns
from tests.study import DESIGN, ROOT, run_cli

BACKTRACKS = "(a+)+$"
ENDLESS = "a" * 60 + "!"


def refused(study, limit, *command):
    result = study.ledger(*command, status=2)
    assert f"--limit {limit}=" in result.err
    assert "NOT VERIFIED" not in result.out
    return result.err


def with_regex(study, protocol, target):
    study.edit("design.toml", 'scorer = "exact"', protocol)
    study.write("items.csv", f"id,topic,n,target\nq0,t0,0,{target}\nq1,t1,1,{target}\n")


def test_the_docs_list_every_limit_with_its_default():
    page = (ROOT / "docs/reference/limits.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| ([\d,]+) \|", page, re.MULTILINE)
    listed = {name: int(default.replace(",", "")) for name, default in rows}
    assert listed == {name: limit.default for name, limit in limits.LIMITS.items()}


@pytest.mark.parametrize(
    ("setting", "message"),
    [("trails=5", "no limit 'trails'"), ("trials", "whole number"), ("trials=0", "above 0")],
)
def test_a_bad_setting_is_named_and_is_no_fault_of_the_log(finished, monkeypatch, setting, message):
    assert message in finished.ledger("--limit", setting, "verify", status=2).err
    monkeypatch.setenv(limits.VARIABLE, setting)
    assert message in finished.ledger("verify", status=2).err


def test_a_plan_past_the_limit_is_read_once_it_is_raised(study, monkeypatch):
    study.edit("design.toml", "repeats = 1", "repeats = 100")
    monkeypatch.setenv(limits.VARIABLE, "trials=1000")
    assert "3,200 trials" in refused(study, "trials", "freeze", "design.toml")
    study.ledger("--limit", "trials=3200", "freeze", "design.toml")
    study.ledger("--limit", "trials=3200", "export", "study.ledger")
    for command in ["verify"], ["status"], ["analyze", "pilot"], ["serve", "--port", "0"]:
        refused(study, "trials", "-C", "study.ledger", *command)
    with ledger.Study(study / "study.ledger") as opened:
        with pytest.raises(LimitError):
            opened.verify()
        with ledger.raise_limits({"trials": 3200}):
            assert opened.verify().ok
    assert os.environ[limits.VARIABLE] == "trials=1000"


def test_work_that_was_really_done_needs_no_flag(finished):
    finished.ledger("--limit", "trials=1", "--limit", "analysis-steps=100", "verify")


@pytest.mark.parametrize(
    "limit", ["trials=30", "freezes=1", "hypotheses=1", "analysis-steps=11000"]
)
@pytest.mark.parametrize(
    ("change", "command"),
    [(("pilot", "main"), ["freeze"]), (("seed = 7", "seed = 8"), ["amend", "--reason", "Why"])],
)
def test_stages_and_amendments_add_up(study, limit, change, command):
    study.ledger("--limit", limit, "freeze", "design.toml")
    study.edit("design.toml", *change)
    name = limit.partition("=")[0]
    refused(study, name, "--limit", limit, *command, "design.toml")
    assert len(study.events()) == 2
    study.ledger(*command, "design.toml")
    refused(study, name, "--limit", limit, "verify")


def factors(*counts):
    lines = "".join(f"f{n} = {list(range(count))}\n" for n, count in enumerate(counts))
    return DESIGN.replace("[conditions]\n", f"[conditions]\n{lines}")


ALL_PAIRS = """
[[hypotheses]]
id = "H2"
metric = "score"
direction = "greater"
pairs = "f0"
"""
LARGE = {
    "conditions": factors(*[2] * 20),
    "trials": DESIGN.replace("repeats = 1", "repeats = 312500"),
    "hypotheses": factors(50, 10) + ALL_PAIRS + 'for_each = "f1"',
    "analysis-steps": factors(20).replace("repeats = 1", "repeats = 500") + ALL_PAIRS,
    "design-bytes": DESIGN + "#" * (3 << 20),
}


@pytest.mark.parametrize("limit", LARGE)
def test_a_design_that_multiplies_the_work_is_refused(study, limit):
    study.write("design.toml", LARGE[limit])
    for command in "check", "freeze":
        assert refused(study, limit, command, "design.toml").startswith("error: design.toml")


def test_a_bundle_that_expands_says_at_export_what_its_readers_need(study):
    study.edit("design.toml", "seed = 7", 'seed = 7\nfiles = ["zeros"]')
    study.write("zeros", bytes(33 << 20))
    study.ledger("freeze", "design.toml")
    flag = re.search(r"`(--limit [^`]+)`", study.ledger("export", "study.ledger").err)[1]
    refused(study, "loaded-bytes", "-C", "study.ledger", "verify")
    study.ledger(*flag.split(), "-C", "study.ledger", "verify")


def test_a_bundle_cannot_ask_for_a_huge_dictionary(tmp_path):
    packed = bytearray(lzma.compress(b"ledger bundle 1\n", preset=0))
    packed[16] = 40  # the first block's dictionary, as 4 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    (tmp_path / "study.ledger").write_bytes(packed)
    assert "Memory usage" in run_cli("-C", "study.ledger", "verify", cwd=tmp_path, status=2).err


def test_one_large_blob_is_not_read_again_without_end(study):
    study.write("items.csv", f"id,topic,text\nq0,t0,{'x' * 500_000}\nq1,t1,y\n")
    study.ledger("freeze", "design.toml")
    for seed in range(7, 12):
        study.edit("design.toml", f"seed = {seed}", f"seed = {seed + 1}")
        study.ledger("amend", "design.toml", "--reason", "Why")
    refused(study, "reread-bytes", "--limit", "reread-bytes=1", "verify")
    study.ledger("verify")


@pytest.mark.parametrize(
    ("protocol", "target"),
    [('scorer = "regex"', BACKTRACKS), (f'scorer = "exact"\nextract = "{BACKTRACKS}"', "a")],
)
def test_a_match_that_backtracks_stops_the_run_and_scores_nothing(
    prompted, server, protocol, target
):
    with_regex(prompted, protocol, target)
    server.script = lambda seen: ENDLESS
    prompted.ledger("freeze", "design.toml")
    said = refused(prompted, "match-seconds", "--limit", "match-seconds=1", "run", "pilot")
    assert BACKTRACKS in said
    assert prompted.ledger("verify", "--json").json["missing"] == {"pilot": 4}


def test_a_recorded_score_that_is_too_slow_to_recompute_does_not_differ(
    prompted, server, monkeypatch
):
    with_regex(prompted, 'scorer = "regex"', BACKTRACKS)
    server.script = lambda seen: ENDLESS
    prompted.ledger("freeze", "design.toml")
    with monkeypatch.context() as patient:  # as an author who waited for the right answer
        patient.setattr(patterns._PROCESS, "call", lambda *_: False)
        prompted.ledger("run", "pilot")
    refused(prompted, "match-seconds", "--limit", "match-seconds=1", "verify")


def test_a_target_that_backtracks_on_no_text_at_all_is_refused_by_check(prompted):
    with_regex(prompted, 'scorer = "regex"', "(|)" * 60 + "(?!)")
    refused(prompted, "match-seconds", "--limit", "match-seconds=1", "check", "design.toml")


def test_many_slow_matches_do_not_add_up_in_any_thread():
    def match_many():
        for n in range(10_000):
            assert not patterns.has_match(BACKTRACKS, "a" * 20 + f"!{n}")

    with ledger.raise_limits({"match-seconds": 1}), ThreadPoolExecutor(1) as pool:
        with pytest.raises(LimitError, match="those before it"):
            pool.submit(match_many).result()
        assert pool.submit(patterns.has_match, BACKTRACKS, "aa").result()


@pytest.mark.parametrize("pattern", [r"(\d)|x", r"(?i)ß\b", "", r"\w*?$", "\ud800", r"(?<=a)b++"])
def test_matches_are_those_of_pythons_re(pattern):
    for text in "", "1 x", "ẞ abb\n", "\ud800\0":
        matches = list(re.finditer(pattern, text))
        last = matches[-1][min(1, matches[-1].re.groups)] if matches else None
        assert patterns.last_match(pattern, text) == last
        assert patterns.has_match(pattern, text) == bool(matches)


def test_matching_goes_on_after_its_process_is_killed():
    assert patterns.has_match("a+", "a")
    patterns._PROCESS._process.kill()
    assert patterns.has_match("a+", "a")


LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        (LOOPS.replace("BODY", ""), "template-seconds"),
        ("{{ 9 ** (9 ** 9) }}", "template-seconds"),
        (LOOPS.replace("BODY", "x" * 1000), "template-characters"),
        ("{{ text }}" * 400, "template-characters"),
        ("{{ text * 100000 }}", "subprocess-bytes"),
        ("{{ text | center(9999999999) }}", "subprocess-bytes"),
    ],
    ids=range(6),
)
def test_a_template_cannot_run_away(template, limit):
    templates = Templates(lambda name: template.encode())
    with ledger.raise_limits({"template-seconds": 1}), pytest.raises(LimitError) as refusal:
        templates.render("prompt.j2", "item 'q0'", text="x" * 100_000)
    assert str(refusal.value).startswith("prompt.j2, for item 'q0'")
    assert f"--limit {limit}=" in str(refusal.value)


def test_nothing_in_the_current_folder_is_imported_to_match(tmp_path, monkeypatch):
    (tmp_path / "ledger.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    patterns._PROCESS.close()
    assert patterns.has_match("a+", "a")
