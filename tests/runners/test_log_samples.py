"""Public logs, against counts that an independent script made."""

import json
import random

import msgspec
import pytest

from ledger.runners.trajectories.read import FoundRun, read_runs
from ledger.stages.agent.trajectory import Trajectory
from tests.study import public_data


def sample(name):
    [run] = read_runs([public_data("trajectories") / name])
    return run.trajectory


def expected():
    return json.loads(public_data("trajectories/expected.json").read_text())


def test_every_public_log_has_its_format_calls_model_and_outcome():
    for name, facts in expected().items():
        run = sample(name)
        calls = facts["tool_calls"] or facts["text_action_steps"]
        assert (run.format, len(run.steps), run.model) == (facts["format"], calls, facts["model"])
        assert run.format == "inspect" or run.solved == facts.get("outcome"), name
        assert "rejected_replies" not in facts or len(run.rejections) == facts["rejected_replies"]
        assert run.statement, name


def test_walking_the_folder_finds_each_log_once_and_no_sidecar():
    root = public_data("trajectories")
    found = {item.source: isinstance(item, FoundRun) for item in read_runs([root])}
    logs = {str(root / name): True for name in expected()}
    assert found == logs | {str(root / "expected.json"): False}


@pytest.mark.parametrize(
    ("name", "malformed", "failed"),
    [
        ("claude-code/5c0375b4.jsonl", [5], [5, 13, 18]),
        ("openai-chat/Qwen3.5-4B_gpt2-codegolf__2agVtGd/agent/trajectory.json", [18], []),
        ("swe-agent/pydicom__pydicom-1458.traj", [], [6, 7, 8]),
        ("inspect/generated_bash_zstd.eval", [2], [2]),
    ],
)
def test_rejected_calls_are_told_from_those_that_only_failed(name, malformed, failed):
    steps = list(enumerate(sample(name).steps, 1))
    assert [number for number, step in steps if step.malformed] == malformed
    assert [number for number, step in steps if step.failed] == failed


def test_a_codex_rollout_and_its_atif_conversion_have_the_same_steps():
    rollout = next(name for name in expected() if name.startswith("codex/rollout-2026"))
    runs = sample(rollout), sample("atif/update-minor-deps__xQmAxjA/agent/trajectory.json")
    own, converted = (
        [(s.kind, s.command, s.paths, s.exit, s.result) for s in run.steps] for run in runs
    )
    assert own == converted


def test_inspect_takes_exit_codes_from_the_sandbox_and_the_outcome_from_its_scorer():
    run = sample("inspect/generated_bash_zstd.eval")
    assert [step.exit for step in run.steps] == [0, None, 1, 2, 0, None]
    assert (run.ending, run.solved) == ("finished", False)
    assert sample("inspect/browser.json").solved is True


ROUNDS = 15
ODD = None, True, -1, 10**30, float("nan"), "", "\ud800", "{", [], {}, [None], [[{}]], {"a": []}


def shortened(value):
    if isinstance(value, list):
        return [shortened(item) for item in (value if len(value) < 12 else value[:8] + value[-3:])]
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    return value[:200] if isinstance(value, str) else value


def mutated(value, chance, rng):
    if rng.random() < chance:
        return rng.choice(ODD)
    if isinstance(value, list):
        return [mutated(item, chance, rng) for item in value]
    if isinstance(value, dict):
        return {k: mutated(v, chance, rng) for k, v in value.items() if rng.random() > chance / 3}
    return value


def test_no_shape_of_json_escapes_as_an_error_or_as_a_field_of_the_wrong_type(tmp_path):
    rng, path, read = random.Random(1), tmp_path / "log", 0
    for name in expected():
        source = public_data("trajectories") / name
        if source.suffix == ".eval":
            continue
        if source.is_dir():
            value = [json.loads(event.read_bytes()) for event in sorted(source.iterdir())]
        elif source.suffix == ".jsonl":
            value = [json.loads(line) for line in source.read_bytes().splitlines()]
        else:
            value = json.loads(source.read_bytes())
        value = shortened(value)
        for _ in range(ROUNDS):
            path.write_text(json.dumps(mutated(value, rng.choice((0.01, 0.05, 0.15)), rng)))
            for found in read_runs([path]):
                written = msgspec.json.encode(getattr(found, "trajectory", found))
                if isinstance(found, FoundRun):
                    assert msgspec.json.decode(written, type=Trajectory) == found.trajectory
                    read += 1
    assert read > 15 * ROUNDS  # most mutants reached a reader
