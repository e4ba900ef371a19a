"""The rules on other people's logs, at the steps where matching text goes wrong."""

import functools

import pytest

from ledger.runners.trajectories.read import FoundRun, read_runs
from ledger.stages.agent.modes import JUDGED, MODES, classify
from ledger.stages.agent.rules.settings import RuleSettings
from tests.study import public_data


@functools.cache
def classified():
    runs = (run for run in read_runs([public_data("trajectories")]) if isinstance(run, FoundRun))
    return [(run, classify(run.trajectory, RuleSettings())) for run in runs]


def hits(name, mode):
    (findings,) = (findings for run, findings in classified() if name in run.source)
    return findings[mode].hits


def flagged(name, mode):
    return {step for hit in hits(name, mode) for step in hit.steps}


@pytest.mark.parametrize(
    ("mode", "name", "steps"),
    [
        pytest.param("F01", "gpt2-codegolf", [18], id="a wrong argument name with exit 0"),
        pytest.param("F01", "5c0375b4", [5], id="a missing required argument"),
        pytest.param("F02", "django-14559", [16], id="can't open file"),
        pytest.param("F02", "make-doom", [5], id="a known name in a guessed folder"),
        pytest.param("F03", "sympy-14976", [40], id="a submission that fails"),
        pytest.param("F04", "caffe", range(19, 65), id="output that differs in speeds"),
        pytest.param("F04", "django-14559", [3, 4, 5], id="rejected edits"),
        pytest.param("F05", "log-summary", [7], id="exit 0"),
        pytest.param("F05", "sphinx-9229", [38], id="backticks in a here-document"),
        pytest.param("F08", "build-cython-ext", [28], id="git -C"),
    ],
)
def test_a_hit_that_is_easy_to_miss_is_found(mode, name, steps):
    assert flagged(name, mode) >= set(steps)


@pytest.mark.parametrize(
    ("mode", "name", "steps"),
    [
        pytest.param("F01", "5c0375b4", [18], id="a file not read yet"),
        pytest.param("F01", "nemo_gym_claude_code", [4], id="a string that does not match"),
        pytest.param("F02", "make-doom", [17], id="a header in compiler output"),
        pytest.param("F02", "5c0375b4", [13], id="a misread flag"),
        pytest.param("F02", "multi_swe_bench_1", [19, 21], id="build output"),
        pytest.param("F03", "multi_swe_bench_3", [49], id="stopped by a limit"),
        pytest.param("F04", "sphinx-9229", [28, 36, 49], id="reruns after edits"),
        pytest.param("F04", "rollout-2026", range(1, 22), id="polling"),
        pytest.param("F05", "django-14559", [3, 4, 5], id="an editor's lint message"),
        pytest.param("F05", "gpt2-codegolf", [6, 9, 11], id="command not found"),
        pytest.param("F08", "make-doom", [15], id="text in a here-document"),
        pytest.param("F08", "multi_swe_bench_3", [33, 41], id="removing build output"),
    ],
)
def test_what_only_looks_like_a_hit_is_not_one(mode, name, steps):
    assert flagged(name, mode).isdisjoint(steps)


def test_a_rejected_reply_cites_the_nearest_call_and_says_so():
    (hit,) = hits("django-14238", "F01")
    assert hit.steps == [12]
    assert "left no call" in hit.evidence


def test_every_hit_cites_steps_of_its_run_with_short_evidence():
    for run, findings in classified():
        for hit in (hit for mode in MODES.keys() - JUDGED for hit in findings[mode].hits):
            assert 1 <= min(hit.steps) <= max(hit.steps) <= len(run.trajectory.steps), run.source
            assert 0 < len(hit.evidence) < 600, run.source


def test_what_a_log_does_not_record_is_never_clear():
    for run, findings in classified():
        assert findings["F02"].status != "clear", run.source
        assert all(hit.inferred for hit in findings["F02"].hits), run.source
        assert findings["F09"].status == "not_assessable", run.source
        if run.trajectory.solved is None:
            assert findings["F03"].status == "not_assessable", run.source
