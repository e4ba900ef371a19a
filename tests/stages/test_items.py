"""Items files as people save them: read alike, or refused with the line and the cause."""

import pytest

from ledger.stages.design.item_files import read_items
from ledger.stages.design.items import Items
from ledger.stages.inputs import rows
from ledger.stages.inputs.folder import DesignFolder

PLAIN = "id,topic,x\n007,café,0.5\nb,tea,1.10\n"
ROWS = [{"id": "007", "topic": "café", "x": "0.5"}, {"id": "b", "topic": "tea", "x": "1.10"}]
LINES = '{"id": "007", "topic": "café", "x": "0.5"}\n{"id": "b", "topic": "tea", "x": "1.10"}'
ARRAY = "[" + LINES.replace("\n", ",\n") + "]"
ALIKE = {
    "plain.csv": PLAIN,
    "crlf.csv": PLAIN.replace("\n", "\r\n"),
    "mac.csv": PLAIN.replace("\n", "\r"),
    "bom.csv": PLAIN.encode("utf-8-sig"),
    "utf16.txt": PLAIN.replace(",", "\t").encode("utf-16"),
    "tabs.tsv": PLAIN.replace(",", "\t"),
    "german.csv": PLAIN.replace(",", ";").replace(".", ","),
    "spaced.csv": PLAIN.replace(",", ", "),
    "indented.csv": PLAIN.replace("id", ' "id"'),
    "capitals.csv": PLAIN.replace("id,topic", "ID,Topic"),
    "title.csv": "My items,,\n" + PLAIN,
    "wide-title.csv": "By Ann, Bo, Cy\n\n" + PLAIN,
    "empty-rows.csv": PLAIN.replace("\n", "\n,,\n\n"),
    "empty-column.csv": PLAIN.replace("\n", ",\n"),
    "pandas.csv": ",id,topic,x\n0,007,café,0.5\n1,b,tea,1.10\n",
    "joined.csv": PLAIN.replace("b,", "id,topic,x\nb,"),
    "lines.jsonl": LINES + "\n\n",
    "array.json": ARRAY,
    "wrapped.jsonl": f'{{"items": {ARRAY}}}',
    "wrapped.json": f'{{"version": 1, "items": {ARRAY}}}',
}
BAD = [
    ("csv", "", " is empty"),
    ("csv", "id,topic\n", " has no rows"),
    ("csv", "name,topic\na,t\n", " has no column 'id'; expected one of: name, topic"),
    ("csv", "lang,topic\nen,t\nid,topic\nfr,v\n", ", line 1 has no column 'id'"),
    ("csv", "id,topics\na,t\n", " has no column 'topic'; did you mean 'topics'?"),
    ("csv", "id,topic,topic\na,t,u\n", ", line 1: the column 'topic' appears twice"),
    ("csv", "id,topic\na,t\na ,u\n", ", line 3: the id 'a' was already used at items.csv, line 2"),
    ("csv", "id,topic\n,t\n", ", line 2: 'id' needs a text or a number"),
    ("csv", 'id,topic\na,"t\nu"\nb,\n', ", line 4: 'topic' needs a text or a number"),
    ("csv", "id,topic\na,t,u\n", ", line 2: expected 2 cells, found 3; a cell that holds ','"),
    ("csv", "id,topic\na\n", ", line 2: expected 2 cells, found 1; an empty cell still needs"),
    ("csv", 'id,topic\na,"t\nb,u\n', ", line 2: broken quoting"),
    ("csv", "id,topic,x\na,t,1\nTotal,,1\n", ", line 3: 'Total' looks like a summary"),
    ("csv", "id;topic;x\na;t;1,234\n", ", line 2: the comma in '1,234' may mark"),
    ("csv", b"id,topic\na,caf\xe9\n", ", line 2: the byte 0xe9 is not UTF-8"),
    ("csv", "id,topic\na,\u00e9\nb,e\u0301\n", ", line 3: the cluster 'e\\u0301' only looks like"),
    ("xlsx", b"PK\x03\x04", " is a spreadsheet"),
    ("json", "[]", " has no rows"),
    ("json", '["a"]', ", row 1: expected a JSON object"),
    ("jsonl", '{"id": 1, "topic": 1}\n{"id": 2,}', ", line 2, column "),
    ("jsonl", '{"id": 1, "topic": 1}\n{"id": 2 "x"}', ", line 2, column 10: not JSON"),
    ("jsonl", '{"id": 1, "topic": 1}\n{"id": "1", "topic": 1}', ", line 2: the id '1' was"),
    ("jsonl", '{"id": 1, "topic": 1}\n{"id": 2}', ", line 2: 'topic' needs a text"),
    ("jsonl", '{"id": [1], "topic": 1}', ", line 1: 'id' needs a text"),
    ("jsonl", '{"id": 1, "id": 2}', ", line 1: the key 'id' appears twice"),
    ("jsonl", '{"id": 1, "x": NaN}', ", line 1: x is NaN"),
    ("jsonl", '{"id": 1, "x": "\\ud800"}', ", line 1: x holds the lone surrogate"),
]


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = DesignFolder(folder / "design.toml")
    source.versions = {"rows": rows.VERSION}
    items = read_items(Items(file=name, **settings), source)
    return [item.fields for item in items]


@pytest.mark.parametrize("name", ALIKE)
def test_the_way_a_file_was_saved_does_not_change_its_items(tmp_path, name):
    assert read(tmp_path, name, ALIKE[name], cluster="topic") == ROWS


@pytest.mark.parametrize(
    ("content", "settings", "fields"),
    [
        ('"long\nname",id\n1,a\n', {}, {"long name": "1"}),
        ('id,x\na," 1,\n""2"""\n', {}, {"x": ' 1,\n"2"'}),
        ("id,x\na,TRUE\n", {}, {"x": "true"}),
        ("id,x\na,TRUE\n", {"verbatim": ["x"]}, {"x": "TRUE"}),
        ("id;x\na;1,234\n", {"decimal": ","}, {"x": "1.234"}),
        ("id;x\na;1,234\n", {"decimal": "."}, {"x": "1,234"}),
        (b"id,x\na,\x80\n", {"encoding": "cp1252"}, {"x": "€"}),
    ],
)
def test_cells_are_read_as_the_file_and_the_design_say(tmp_path, content, settings, fields):
    assert read(tmp_path, "items.csv", content, **settings) == [{"id": "a", **fields}]


@pytest.mark.parametrize(("suffix", "content", "message"), BAD, ids=[bad[2] for bad in BAD])
def test_a_bad_items_file_is_refused_and_nothing_is_appended(study, suffix, content, message):
    study.edit("design.toml", "items.csv", f"items.{suffix}")
    study.write(f"items.{suffix}", content)
    assert f"items.{suffix}{message}" in study.ledger("freeze", "design.toml", status=2).err
    assert len(study.events()) == 1


@pytest.mark.parametrize(
    "setting",
    ['encoding = "klingon"', 'encoding = "undefined"', 'encoding = "utf-7"', 'id = " "'],
)
def test_settings_that_cannot_read_the_file_are_refused(study, setting):
    study.edit("design.toml", 'id = "id"', setting)
    study.write("items.csv", ",id,topic\n0,a,+2AA-\n")
    assert study.ledger("freeze", "design.toml", status=2).err.startswith("error: items.csv")


def test_check_warns_of_a_cluster_that_is_spelled_in_two_ways(study):
    study.write("items.csv", "id,topic\na,tea\nb,Tea.\nc,tea\nd,team\n")
    warnings = study.ledger("check", "design.toml", "--json").json["warnings"]
    spelling, too_few = warnings
    assert spelling == "items.csv, line 3: 'Tea.' and 'tea' count as two clusters"
    assert "too few clusters" in too_few
