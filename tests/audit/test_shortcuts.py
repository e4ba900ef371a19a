"""Each quick way gives what the plain way does."""

import random
from hashlib import shake_128

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import InputError, UnreadableError
from ledger.audit.statistics.intervals import estimate, estimates
from ledger.audit.statistics.signflip import FLIPS, sign_flip
from ledger.stages.design.identity import canonical
from ledger.stages.events.log import StudyLog

TEXT = st.text(st.characters(max_codepoint=127)) | st.text()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(VALUES)
def test_the_canonical_form_is_rfc_8785(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_every_ascii_character_is_spelled_and_sorted_as_in_rfc_8785():
    value = {chr(code): chr(code) for code in reversed(range(128))}
    assert canonical(value) == rfc8785.dumps(value)


def test_a_number_that_json_cannot_hold_has_no_canonical_form():
    with pytest.raises(InputError):
        canonical([2**53])


def test_estimates_made_together_are_those_made_apart():
    draw = random.Random(1).random
    series = [[draw() for _ in range(length)] for length in (40, 0, 31, 5, 40, 1, 31)]
    assert estimates(series, "seed") == [estimate(values, "seed") for values in series]


def test_sampled_flips_take_their_signs_from_the_specified_stream():
    draw = random.Random(2).gauss
    values = [draw(0.2, 1) for _ in range(21)]
    stream = shake_128(b"seed 0").digest(3 * FLIPS)
    sums = [
        [sum(-v if byte >> bit & 1 else v for bit, v in enumerate(eight)) for byte in range(256)]
        for eight in (values[:8], values[8:16], values[16:])
    ]
    rows = zip(stream[::3], stream[1::3], stream[2::3], strict=True)
    ours = abs(sum(values)) - 1e-11
    extreme = sum(abs(sums[0][a] + sums[1][b] + sums[2][c]) >= ours for a, b, c in rows)
    assert sign_flip(values, "seed").p == (extreme + 1) / (FLIPS + 1)


def test_a_history_that_has_read_the_items_forgets_them_when_they_are_redacted(finished):
    with StudyLog.open(finished.folder) as log:
        frozen = log.history().stage("pilot").frozen
        assert frozen.fields(frozen.roster[0])
        finished.ledger("redact", frozen.manifest.items, "--reason", "private")
        assert log.history().stage("pilot").frozen is frozen
        with pytest.raises(UnreadableError):
            frozen.fields(frozen.roster[0])
