"""A value comes back exactly or is refused by name, and so is anything past a limit."""

import json
import math
import re
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ledger
from ledger import InputError, limits
from ledger.blobs import Blob, to_bytes, to_text
from ledger.events import Draft
from ledger.stages.design import identity
from tests.study import public_data

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**130), 2**130)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@pytest.fixture
def log(tmp_path):
    with ledger.init(tmp_path) as log:
        yield log


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def assert_comes_back(log, value):
    """`repr` tells 1 from 1.0 and True, and 0.0 from -0.0. Another parser must agree with ours."""
    seq = log.append("lab.value", value).seq
    verified = log.verify()
    assert repr(verified.event(seq).data) == repr(value)
    assert repr(json.loads(verified.body(seq))["data"]) == repr(value)


def test_awkward_values_come_back_exactly(log):
    integers = 2**53 + 1, 2**63, -(2**63) - 1, 2**64, 2**64 + 1, 10**400, 10**4000 - 1
    floats = -0.0, 1.0, 0.1, 5e-324, 1e22, 1.7976931348623157e308
    texts = "", "a\0b", {"\0": "\0"}, "\u2028\uffff😀", "e\u0301", "\\ud800", "NaN", "[" * 500
    for value in *integers, *floats, *texts, True, None, nested(100), [[]] * 500:
        assert_comes_back(log, value)


@given(value=VALUES)
def test_any_json_value_comes_back_exactly(log, value):
    assert_comes_back(log, value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (math.nan, "data.x[1] is NaN"),
        (math.inf, "data.x[1] is infinity"),
        (-math.inf, "data.x[1] is -infinity"),
        (10**5000, "data.x[1] is an integer of over 4,000 digits"),
        ("a\ud800", "data.x[1] holds the lone surrogate U+D800"),
        ("\ud83d\ude00", "lone surrogate U+D83D"),
        ({"\udfff": 1}, "a key of data.x[1] holds the lone surrogate U+DFFF"),
        ({1: 1}, "data.x[1] has the key 1"),
        (b"abc", "of type bytes"),
        ({1}, "of type set"),
        (Decimal("0.1"), "of type Decimal"),
        (date(2020, 1, 1), "of type date"),
        (nested(99), "more than 100 levels"),
        (nested(20_000), "more than 100 levels"),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_what_json_cannot_hold_is_refused_by_name(log, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        log.append("lab.value", {"x": [0, value]})
    assert log.verify().size == 1


def test_a_value_that_holds_itself_is_refused(log):
    value = []
    value += [value, value]
    with pytest.raises(InputError, match="nested"):
        log.append("lab.value", value)


def test_any_text_of_a_model_can_be_recorded_as_a_blob(log):
    for text in "", "a\0b", "\ud800", "\ud83d\ude00", "😀":
        event = log.writer.append(Draft("lab.text", b"{}", None, {"text": Blob.of(to_bytes(text))}))
        assert to_text(log.verify().blob(event.blobs["text"])) == text


def test_an_event_may_reach_its_limit_but_not_pass_it(log, monkeypatch):
    log.append("lab.note", "")
    room = 1000 - len(log.verify().body(1))
    monkeypatch.setattr(limits, "EVENT_BYTES", 1000)
    log.append("lab.note", "x" * room)
    with pytest.raises(InputError, match="1,001 bytes, and the limit is 1,000"):
        log.append("lab.note", "x" * (room + 1))
    assert log.verify().size == 3


def test_a_blob_may_reach_its_limit_but_not_pass_it(log, monkeypatch):
    monkeypatch.setattr(limits, "BLOB_BYTES", 1000)
    log.writer.append(Draft("lab.file", b"{}", None, {"fits": Blob.of(bytes(1000))}))
    blobs = {"small": Blob.of(b"x"), "large": Blob.of(bytes(1001))}
    with pytest.raises(InputError, match="large has 1,001 bytes, and the limit is 1,000"):
        log.writer.append(Draft("lab.file", b"{}", None, blobs))
    assert log.verify().size == 2


def rfc_8785(value):
    """Section 3.2 of the standard, written out: the product itself calls the `rfc8785` package."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return "{" + ",".join(f"{rfc_8785(key)}:{rfc_8785(value[key])}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(rfc_8785, value)) + "]"
    if isinstance(value, float):  # as ECMAScript writes the shortest digits
        plain = 1e-6 <= abs(value) < 1e21
        return format(Decimal(repr(value)).normalize(), "f" if plain else "e") if value else "0"
    return json.dumps(value, ensure_ascii=False)


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers(1 - 2**53, 2**53 - 1)
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
@example([-0.0, 1.0, 1e-6, 9.9e-7, 1e20, 1e21, 5e-324, 1.7976931348623157e308])
@example({"\uffff": "\x7f\u2028", "\U00010000": "\x1f\b/"})  # UTF-16 puts the second key first
def test_content_addresses_follow_the_standard(value):
    assert identity.canonical(value) == rfc_8785(value).encode()


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_content_addresses_follow_the_public_vectors(name):
    folder = public_data("vectors") / "jcs"
    value = json.loads((folder / "input" / f"{name}.json").read_bytes())
    expected = (folder / "output" / f"{name}.json").read_bytes()
    assert identity.canonical(value) == rfc_8785(value).encode() == expected


@pytest.mark.parametrize("value", [math.nan, math.inf, 2**53 + 1, "\ud800"], ids=ascii)
def test_a_content_address_refuses_what_it_would_change(value):
    with pytest.raises(InputError):
        identity.address({"x": value})
