"""Bad designs are refused with the file, the key or line, and the cause."""

import pytest

from tests.study import DESIGN

ARMS = 'arm = ["control", "example"]'
HYPOTHESIS = DESIGN[DESIGN.index("[[hypotheses]]") :]
BAD_EDITS = [
    ("seed = 7", "sead = 7", "unknown key 'sead'; did you mean 'seed'?"),
    ("cluster =", "clustr =", "items: unknown key 'clustr'; did you mean 'cluster'?"),
    ("metric =", "metrik =", "hypotheses[1]: unknown key 'metrik'; did you mean 'metric'?"),
    ("function =", "func =", "protocol: unknown key 'func'"),
    ('stage = "pilot"', "", "stage: this key is required"),
    ('"pilot"', '"../pilot"', "stage: '../pilot' cannot name a folder"),
    ('"pilot"', "\u201cpilot\u201d", "line 1, column 9); use straight quotes"),
    ("seed = 7", "seed = 7\nseed = 8", "line 5"),
    ("seed = 7", "seed =\u00a07", "line 4, column 7); replace the no-break space"),
    ("seed = 7", 'seed = "7"', "seed: expected integer, found '7'"),
    ("seed = 7", "seed = true", "seed: expected integer, found True"),
    ("seed = 7", "seed = nan", "seed is NaN"),
    ("seed = 7", "seed = 2024-01-02", "seed is of type date"),
    ("seed = 7", f"seed = {2**53}", "seed: expected less than"),
    ("repeats = 1", "repeats = 0", "repeats: expected greater than or equal to 1"),
    ("repeats = 1", "repeats = 1000000", "32,000,000 trials are planned"),
    ("plan.md", "plans.md", "plan: plans.md does not exist; did you mean 'plan.md'?"),
    ("plan.md", "/plan.md", "plan: '/plan.md' must be a path relative"),
    ("plan.md", "C:/plan.md", "plan: 'C:/plan.md' must be a path relative"),
    ("plan.md", "~/plan.md", "plan: '~/plan.md' must be a path relative"),
    ("plan.md", ".", "plan: . is not a file"),
    ("seed = 7", 'files = ["*.txt"]', "files: '*.txt' matches no file"),
    ("seed = 7", 'files = "*.py"', "files: expected list"),
    ("seed = 7", 'withheld = ["*.toml"]', "withheld: the design itself is always public"),
    ("seed = 7", 'builds_on = ["first"]', "builds_on: no stage 'first' is frozen yet"),
    ('file = "items.csv"', "", "items.file: this key is required"),
    ('id = "id"', 'where = { topic = "t9" }', "items.where: no item has topic = 't9'"),
    ('id = "id"', 'where = { topik = "t1" }', "items.where: no column 'topik'"),
    (ARMS, "arm = []", "conditions.arm: it must not be empty"),
    (ARMS, 'arm = "control"', "conditions.arm: expected list"),
    (ARMS, f"{ARMS}\nn = [1, 1.0]", "conditions.n: the level '1' appears 2 times"),
    (ARMS, f"{ARMS}\nn = [[1]]", "conditions.n[1]: expected"),
    (ARMS, f"{ARMS}\nstage = [1]", "conditions: 'stage' is reserved"),
    ('"python"', '"pyhton"', "protocol: unknown kind 'pyhton'; did you mean 'python'?"),
    ('kind = "python"', "", "protocol: the key 'kind' is required"),
    ("trial.py:run", "trial.run", "protocol.function: expected FILE.py:NAME"),
    ("trial.py:run", "trail.py:run", "protocol.function: trail.py does not exist"),
    ("trial.py:run", "trial.py:runn", "does not define 'runn' at its top level; did you mean"),
    ("[[hypotheses]]", "[hypotheses]", "hypotheses: expected list"),
    ('"greater"', '"more"', "hypotheses[1].direction: expected 'greater', 'less'"),
    ('"greater"', '"not_less"', "hypotheses[1]: direction 'not_less' needs a margin"),
    ('"greater"', '"greater"\nmargin = 0.1', "hypotheses[1]: a margin goes only with"),
    ('{ arm = "example" }', '{ arm = "exampel" }', "treatment: arm has no level 'exampel'"),
    ('{ arm = "example" }', '{ arms = "example" }', "treatment: no factor 'arms'"),
    ('{ arm = "example" }', '{ arm = "control" }', "treatment and control overlap"),
    (HYPOTHESIS, HYPOTHESIS * 2, "hypotheses: the id 'H1' appears 2 times"),
    (HYPOTHESIS, f"{HYPOTHESIS}[families.primary]\nalpha = 5", "families.primary.alpha"),
    (HYPOTHESIS, f"{HYPOTHESIS}[families.primry]", "families.primry: no hypothesis is in it"),
]


@pytest.mark.parametrize(("old", "new", "message"), BAD_EDITS, ids=[bad[2] for bad in BAD_EDITS])
def test_a_bad_design_is_refused_and_leaves_nothing(study, old, new, message):
    study.edit("design.toml", old, new)
    for command in "check", "freeze":
        refused = study.ledger(command, "design.toml", status=2)
        assert refused.err.startswith("error: design.toml")
        assert message in refused.err
        assert refused.out == ""
    assert len(study.events()) == 1
    assert not (study / "frozen").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "stage: this key is required"),
        (b'stage = "a"\ntitle = "caf\xe9"', "line 2: the byte 0xe9 is not UTF-8"),
        (b"PK\x03\x04", "is a spreadsheet or zip archive"),
        (b'{"stage": "pilot"}', "is not valid TOML"),
        (b"a = " + b"[" * 5000, "recursion"),
    ],
    ids=["empty", "latin-1", "zip", "json", "deep"],
)
def test_a_file_that_is_no_design_is_refused(study, content, message):
    study.write("design.toml", content)
    error = study.ledger("freeze", "design.toml", status=2).err
    assert error.startswith("error: design.toml")
    assert message in error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_design_saved_on_windows_is_read_and_kept_verbatim(study, encoding):
    content = DESIGN.replace("\n", "\r\n").replace("plan.md", ".\\\\plan.md").encode(encoding)
    study.write("design.toml", content)
    assert study.ledger("freeze", "design.toml", "--json").json["trials"] == 32
    assert (study / "frozen/pilot/design.toml").read_bytes() == content
