"""A later release may change rules, defaults and wording, and a log of today keeps its meaning."""

import json
from contextlib import closing, contextmanager
from unittest import mock

import msgspec
import pytest
from msgspec.structs import replace

import ledger
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.stages import registry
from ledger.stages.agent.findings import Finding
from ledger.stages.agent.modes import RULES
from ledger.stages.design.hypotheses import Family
from ledger.stages.design.protocol import Protocol
from ledger.stages.design.schema import Design
from ledger.stages.events import environment
from ledger.stages.events.records import StageAmended
from ledger.stages.freeze import proposal
from ledger.stages.inputs.toml import ORIGINAL_DEFAULTS
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.prompt.scorers import SCORERS
from ledger.stages.python.protocol import PythonProtocol
from tests.browser import Site
from tests.study import ROOT, run_cli

GOLDEN = ROOT / "tests" / "fixtures" / "golden" / "format-1"


def with_versions(family, name, *implementations):
    return mock.patch.dict(family._implementations, {name: list(implementations)})


def first_exact():
    """As the first release had it."""
    return with_versions(SCORERS, "exact", SCORERS.at("exact", {"exact": 1}))


def second_exact():
    """As a later release might have it: `exact@2` takes any answer for right."""
    return with_versions(SCORERS, "exact", SCORERS["exact"], lambda *_: True)


def third_statistics():
    newest = Design.newest_components
    return mock.patch.object(Design, "newest_components", lambda d: newest(d) | {"statistics": 3})


@contextmanager
def as_format_1():
    """Freeze as that release did: with no components and no defaults in the manifest."""
    with (
        mock.patch.object(proposal, "_defaults", return_value={}),
        mock.patch.object(proposal, "labels_of", return_value=[]),
        mock.patch("ledger.stages.inputs.rows.VERSION", 1),
        mock.patch("ledger.stages.design.schema.STATISTICS", 1),
        first_exact(),
    ):
        yield


def problems(bundle):
    return [problem.message for problem in ledger.Study(GOLDEN / bundle).verify().problems]


def manifest(study):
    return json.loads((study / "frozen/pilot/manifest.json").read_text())


def test_a_freeze_stores_its_components_and_defaults(prompted):
    frozen = prompted.ledger("freeze", "design.toml", "--json").json
    used = ["exact@2", "openai@2", "plan@1", "prompt@1", "rows@3", "statistics@2", "text@1"]
    assert frozen["components"] == manifest(prompted)["components"] == used
    defaults = manifest(prompted)["defaults"]
    assert (defaults["families"]["alpha"], defaults["protocol.prompt"]["timeout"]) == (0.05, 600)


def test_each_key_with_a_default_has_an_original_one():
    tables = Design.defaults()
    for kind in registry.PROTOCOLS:
        protocol = registry.implementation(kind, Protocol)
        tables |= protocol.defaults() | (protocol.TASK.defaults() if protocol.TASK else {})
    lacking = [
        f"{name}.{key}"
        for name, keys in tables.items()
        for key in keys
        if key not in ORIGINAL_DEFAULTS.get(name, {})
    ]
    assert lacking == [], "add them to original_defaults.json, with the value that changes nothing"


def test_a_changed_default_reaches_new_stages_and_no_others(finished, monkeypatch):
    before = finished.analysis()
    monkeypatch.setattr(PythonProtocol.model_fields["timeout"], "default", 5)
    monkeypatch.setattr(Family.model_fields["alpha"], "default", 0.001)
    assert finished.analysis() == before
    assert not finished.ledger("freeze", "design.toml", "--json").json["new"]
    finished.edit("plan.md", "expect", "hope")
    amended = finished.ledger("amend", "design.toml", "--reason", "wording", "--json").json
    assert (amended["amendment"]["kept"], amended["amendment"]["superseded"]) == (32, 0)
    finished.edit("design.toml", '"pilot"', '"main"')
    finished.ledger("freeze", "design.toml")
    monkeypatch.undo()
    stages = ledger.Study(finished.folder).log.history().stages
    assert [stage.frozen.design.protocol.timeout for stage in stages.values()] == [600, 5]
    assert [stage.frozen.design.family("primary").alpha for stage in stages.values()] == [
        0.05,
        0.001,
    ]


def test_a_tightened_validator_refuses_new_designs_and_no_old_log(finished, monkeypatch):
    def refuse(self):
        raise ValueError("a rule of a later release")

    before = finished.analysis()
    monkeypatch.setattr(Design, "_check_models", refuse)
    assert finished.analysis() == before
    assert "a rule of a later release" in finished.ledger("check", "design.toml", status=2).err


@pytest.mark.parametrize("bundle", ["agent.ledger", "observed.ledger"])
def test_reworded_evidence_and_a_second_version_of_a_rule_change_no_old_log(bundle):
    rule = RULES["F04"]

    def reworded(run):
        found = rule(run)
        return replace(found, hits=[replace(hit, evidence="In other words.") for hit in found.hits])

    with with_versions(RULES, "F04", reworded, lambda run: Finding.of([])):
        assert problems(bundle) == []


@pytest.mark.parametrize(
    ("family", "name", "changed", "bundle"),
    [
        (RULES, "F04", lambda run: Finding.of([]), "agent.ledger"),
        (RULES, "F08", lambda run: Finding.of([]), "observed.ledger"),
        (SCORERS, "numeric", SCORERS["exact"], "scorers.ledger"),
        (DIALECTS, "anthropic", DIALECTS["openai"], "dialects.ledger"),
    ],
)
def test_a_change_to_a_released_version_is_caught_by_name(family, name, changed, bundle):
    with with_versions(family, name, changed):
        found = problems(bundle)
    assert found
    assert all(f"{name}@1" in message for message in found)


def test_a_stage_calls_its_model_in_the_dialect_that_it_froze(prompted):
    prompted.ledger("freeze", "design.toml")
    with with_versions(DIALECTS, "openai", DIALECTS["openai"], DIALECTS["anthropic"]):
        assert "32 of 32 trials completed" in prompted.ledger("run", "pilot").out


def test_an_amendment_keeps_its_versions_unless_it_names_others(prompted, server):
    with first_exact():
        prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    with second_exact(), third_statistics():
        assert not prompted.ledger("freeze", "design.toml", "--json").json["new"]
        prompted.edit("plan.md", "expect", "hope")
        kept = prompted.ledger("amend", "design.toml", "--reason", "wording", "--json").json
        assert {"exact@1", "statistics@2"} <= set(kept["components"])
        assert prompted.analysis()["hypotheses"][0]["confirmatory"]

        prompted.edit("design.toml", 'scorer = "exact"', 'scorer = "exact@2"')
        named = prompted.ledger("amend", "design.toml", "--reason", "a fix", "--json").json
        assert named["amendment"]["superseded"] == 32
        prompted.ledger("run", "pilot")
        now, first = prompted.analysis()["hypotheses"]
    assert (now["estimate"], now["confirmatory"]) == (0, False)
    assert (first["estimate"], first["superseded"]) == (1, True)
    assert len(server.seen) == 32  # the replies were scored again, and not drawn again


def test_the_statistics_version_is_part_of_what_a_hypothesis_was_frozen_as(finished):
    with third_statistics():
        finished.edit("design.toml", "seed = 7", 'seed = 7\ncomponents = ["statistics@3"]')
        amended = finished.ledger("amend", "design.toml", "--reason", "newer", "--json").json
    assert "changed its statistics after" in amended["not_confirmatory"]["H1"]
    assert finished.ledger("verify", "--json").json["unavailable"] == ["statistics@3"]
    assert "does not have statistics@3" in finished.ledger("analyze", "pilot", status=2).err


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("exact@3", "the newest in this release is exact@2"),
        ("numeric@1", "this design uses no 'numeric'"),
        ("exact", "expected NAME@VERSION"),
        ('rows@1", "rows@2', "rows is given two versions"),
    ],
)
def test_a_version_that_cannot_be_used_is_refused(prompted, label, words):
    prompted.edit("design.toml", "seed = 7", f'seed = 7\ncomponents = ["{label}"]')
    assert words in prompted.ledger("freeze", "design.toml", status=2).err


def test_a_version_that_this_release_lacks_is_unavailable_and_confirms_nothing(prompted):
    with with_versions(SCORERS, "exact", *[lambda *_: False] * 2, SCORERS["exact"]):
        prompted.ledger("freeze", "design.toml")
        prompted.ledger("run", "pilot")
    verified = prompted.ledger("verify", "--json").json
    assert verified["unavailable"] == ["exact@3"]
    assert (
        "pilot: 32 outcomes need exact@3, which this release lacks." in verified["not_established"]
    )
    assert not any("recomputed" in line for line in verified["established"])
    (result,) = prompted.analysis()["hypotheses"]
    assert (result["decision"], result["confirmatory"]) == ("supported", False)
    assert "does not have exact@3" in prompted.ledger("replay", "pilot", status=2).err


def test_an_unknown_event_is_kept_shown_and_reported_as_not_checked(finished, tmp_path):
    with ledger.open(finished.folder) as log:
        draft = Draft("ledger.look", b'{"stage":"pilot","at":0.5}', blobs={"note": Blob.of(b"hi")})
        seq = log.writer.append(draft).seq
    finished.ledger("export", bundle := tmp_path / "study.ledger")
    verified = run_cli("-C", bundle, "verify", "--json", cwd=tmp_path).json
    assert any(
        "'ledger.look'" in line and "not checked" in line for line in verified["not_established"]
    )
    assert "at=0.5" in run_cli("-C", bundle, "log", cwd=tmp_path).out
    assert any("does not know" in caveat for caveat in finished.analysis()["caveats"])
    with closing(Site(bundle, tmp_path / "site")) as site:
        assert "ledger.look" in site.page(f"/events/{seq}")


def test_a_stage_of_format_1_is_unchanged_by_its_own_design_and_can_be_amended(study):
    study.write("items.csv", (study / "items.csv").read_text().replace("q0,t0", 'q0,"t\r0"'))
    with as_format_1():
        study.ledger("freeze", "design.toml")
    assert not manifest(study).keys() & {"components", "defaults"}
    study.ledger("run", "pilot")
    assert not study.ledger("freeze", "design.toml", "--json").json["new"]
    study.edit("plan.md", "expect", "hope")
    amended = study.ledger("amend", "design.toml", "--reason", "wording", "--json").json
    assert {"rows@1", "statistics@1"} <= set(amended["components"])
    assert (amended["amendment"]["kept"], amended["not_confirmatory"]) == (32, {})


def test_a_released_study_is_amended_and_finished_under_method_1(study):
    margin = 'direction = "not_less"\nmargin = 0.5'
    study.edit("design.toml", 'direction = "greater"', margin)
    with as_format_1():
        study.ledger("freeze", "design.toml")
    study.edit("design.toml", "seed = 7", "seed = 8")
    study.ledger("amend", "design.toml", "--reason", "another seed")
    study.ledger("run", "pilot")
    (result,) = study.analysis()["hypotheses"]
    found = [result[key] for key in ("test", "p", "decision", "confirmatory")]
    assert found == ["sign-flip", 2 / 2**8, "supported", True]
    assert "unsafe_margin" in [caveat["code"] for caveat in result["caveat_details"]]
    study.edit("design.toml", margin, f"{margin}\n[analysis]\nstop_early = true")
    refusal = study.ledger("amend", "design.toml", "--reason", "newer", status=2).err
    assert "statistics@1 has no stop_early" in refusal


FORGERIES = {
    "cannot be tested": lambda spec: spec["hypotheses"][0].update(margin=5.0),
    "be tested as": lambda spec: spec["hypotheses"][0].update(control={}),
    "tested as it stands": lambda spec: spec["hypotheses"][0].update(control={"other": 1}),
    "alpha": lambda spec: spec.update(families={"primary": {"alpha": 2}}),
    "do not make a plan": lambda spec: spec.update(repeats=0),
    "cannot name a folder": lambda spec: spec.update(stage="../pilot"),
    "Expected `int`": lambda spec: spec.update(seed="7"),
}


def sign_amendment(study, change):
    """Append an amendment that no freeze has checked, as the key's holder could."""
    with ledger.Study(study.folder) as opened:
        frozen = opened.log.history().stage("pilot").frozen
        change(spec := json.loads(frozen.read(frozen.manifest.spec)))
        blobs = {name: Blob.of(frozen.read(ref)) for name, ref in frozen.manifest.refs().items()}
        blobs["spec"] = Blob.of(msgspec.json.encode(spec))
        blobs["manifest"] = Blob.of(replace(frozen.manifest, spec=blobs["spec"].ref).encode())
        record = StageAmended("pilot", frozen.planned, None, environment.current(), "forged")
        opened.log.writer.append(Draft.of(record, blobs))


@pytest.mark.parametrize("words", FORGERIES)
def test_a_signed_design_that_no_release_could_freeze_does_not_verify(finished, words):
    sign_amendment(finished, FORGERIES[words])
    assert words in finished.ledger("verify", "--json", status=1).json["problems"][0]["message"]


def test_a_design_with_a_key_of_a_later_release_asks_for_an_upgrade(finished):
    sign_amendment(finished, lambda spec: spec.update(analysis={"of_a_later_release": True}))
    assert "'of_a_later_release'; upgrade" in finished.ledger("verify", status=2).err
