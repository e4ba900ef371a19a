"""Items as they are published: globs, gzip, no header, no ids, derived columns and samples."""

import gzip
import json

import pytest

from ledger import InputError, LimitError, limits
from ledger.stages.design.item_files import read_items
from ledger.stages.design.items import Items
from ledger.stages.inputs import rows
from ledger.stages.inputs.folder import DesignFolder
from tests.study import public_data

MMLU = {
    "mmlu/anatomy_test.csv": '"Which bone, of these,\nis longest?",Femur, Ulna,007,None,A\n'
    "B?,1,1,2,3,D\n",
    "mmlu/logic_test.csv": "Is p; or q?,id,TRUE,x,y,B\n",
}
COLUMNS = ["question", "A", "B", "C", "D", "answer"]
PLAIN = "question,answer\nWhat is 1; or 2?,one\nWhy?,two\nHow?,three\n"
UNNAMED = {
    "plain.csv": PLAIN,
    "tabs.tsv": PLAIN.replace(",", "\t"),
    "semicolons.csv": PLAIN.replace("What is 1; or 2?", '"What is 1; or 2?"').replace(",", ";"),
    "title.csv": "My items,\n\n" + PLAIN,
    "typed-title.csv": "My items\n" + PLAIN,
    "blank-rows.csv": PLAIN.replace("\n", "\n,\n"),
    "pandas.csv": ",question,answer\n0,What is 1; or 2?,one\n1,Why?,two\n2,How?,three\n",
    "packed.csv.gz": gzip.compress(PLAIN.encode()),
    "unpacked-by-a-browser.csv.gz": PLAIN,
    "members.csv.gz": gzip.compress(PLAIN[:20].encode()) + gzip.compress(PLAIN[20:].encode()),
}
QUALTRICS = (
    "StartDate,ResponseId,Q1\n"
    'Start Date,Response ID,"How clear\nwas it?"\n'
    '"{""ImportId"":""startDate"",""timeZone"":""UTC""}","{""ImportId"":""_recordId""}",'
    '"{""ImportId"":""QID1""}"\n'
    "2024-01-02 10:00:00,R_1,4\n"
)


def read(folder, files, seed=0, version=rows.VERSION, **settings):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source = DesignFolder(folder / "design.toml")
    source.versions, source.seed = {"rows": version}, seed
    settings.setdefault("file", next(iter(files)))
    return {item.id: item.fields for item in read_items(Items(**settings), source)}


def published(name):
    path = public_data(f"benchmarks/{name}")
    return {path.name: path.read_bytes()}


def test_gsm8k_gets_its_targets_from_its_answers(tmp_path):
    target = "{{ item.answer.split('####')[-1].strip() }}"
    items = read(tmp_path, published("gsm8k/test.jsonl"), derive={"target": target})
    assert list(items) == [f"test.jsonl:{n}" for n in range(1, 201)]
    assert items["test.jsonl:1"]["target"] == "18"


@pytest.mark.parametrize("settings", [{}, {"rows": "examples"}])
def test_bbh_keeps_its_rows_under_a_key(tmp_path, settings):
    items = read(tmp_path, published("bbh/date_understanding.json"), **settings)
    assert (len(items), items["date_understanding.json:1"]["target"]) == (250, "(B)")


def test_humaneval_is_read_from_its_gzip(tmp_path):
    files = published("humaneval/HumanEval.jsonl.gz")
    lines = map(json.loads, gzip.decompress(*files.values()).splitlines())
    assert read(tmp_path, files, id="task_id") == {line["task_id"]: line for line in lines}


def test_mmlu_is_a_glob_of_files_with_no_header(tmp_path):
    derive = {"subject": "{{ file.removesuffix('_test.csv') }}"}
    settings = {"columns": COLUMNS, "derive": derive, "verbatim": ["B"]}
    items = read(tmp_path, MMLU, file="mmlu/*_test.csv", cluster="subject", **settings)
    assert {id: [fields[c] for c in (*COLUMNS, "subject")] for id, fields in items.items()} == {
        "anatomy_test.csv:1": [
            *("Which bone, of these,\nis longest?", "Femur", " Ulna", "007", "None", "A", "anatomy")
        ],
        "anatomy_test.csv:2": ["B?", "1", "1", "2", "3", "D", "anatomy"],
        "logic_test.csv:1": ["Is p; or q?", "id", "TRUE", "x", "y", "B", "logic"],
    }


@pytest.mark.parametrize("name", UNNAMED)
def test_rows_with_no_id_are_named_by_file_and_number_however_they_were_saved(tmp_path, name):
    items = read(tmp_path, {name: UNNAMED[name]})
    assert list(items.values()) == [
        {"id": f"{name}:1", "question": "What is 1; or 2?", "answer": "one"},
        {"id": f"{name}:2", "question": "Why?", "answer": "two"},
        {"id": f"{name}:3", "question": "How?", "answer": "three"},
    ]


def test_with_no_header_a_space_after_every_comma_belongs_to_no_cell(tmp_path):
    items = read(tmp_path, {"a.csv": 'x, "1, 2"\ny, 3\n'}, columns=["id", "n"])
    assert [fields["n"] for fields in items.values()] == ["1, 2", "3"]


def test_a_value_spelled_id_is_not_taken_for_the_header(tmp_path):
    items = read(tmp_path, {"a.csv": "lang,word\nen,tea\nid,teh\n"})
    assert [fields["lang"] for fields in items.values()] == ["en", "id"]


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    files = {"data/en/test.jsonl": '{"q": [{"a": 1}]}', "data/fr/test.jsonl": '{"q": []}'}
    items = read(tmp_path, files, file="data/*/test.jsonl")
    assert list(items) == ["en/test.jsonl:1", "fr/test.jsonl:1"]


def test_a_file_whose_name_looks_like_a_glob_is_itself(tmp_path):
    assert list(read(tmp_path, {"a[1].csv": "id\nx\n", "a1.csv": "id\ny\n"})) == ["x"]


def test_json_rows_may_be_nested_and_unnamed(tmp_path):
    files = {"a.json": '{"data": {"test": [["x", 1]]}}'}
    items = read(tmp_path, files, rows="data.test", columns=["id", "n"])
    assert items == {"x": {"id": "x", "n": 1}}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ 'ABCD'[item.label] }}", "B"),
        ("{{ item.label + 1 }}", "2"),
        ("{{ item.answers.text }}", ["a<b", "c"]),
        ("{{ item.label > 0 }}", True),
        ("{{ path }} {{ file }} {{ row }}", "d/a.jsonl a.jsonl 1"),
        ("{% if item.label %}just so{% endif %}", "just so"),
        ("{{ item.first }}!", "made!"),
    ],
)
def test_a_derived_column_has_the_value_of_its_template(tmp_path, template, value):
    files = {"d/a.jsonl": '{"id": "x", "label": 1, "answers": {"text": ["a<b", "c"]}, "new": 0}'}
    assert read(tmp_path, files, derive={"first": "made", "new": template})["x"]["new"] == value


def test_derived_columns_can_name_and_filter_the_items(tmp_path):
    derive = {"key": "q{{ row - 1 }}", "short": "{{ item.answer | length == 3 }}"}
    items = read(tmp_path, {"a.csv": PLAIN}, id="key", derive=derive, where={"short": True})
    assert list(items) == ["q0", "q1"]


def test_a_sample_follows_the_seed_and_the_filter_and_not_the_order(tmp_path):
    lines = [f"q{n},{n % 2}\n" for n in range(100)]

    def draw(size, seed=1, lines=lines):
        files = {"a.csv": "id,odd\n" + "".join(lines)}
        return set(read(tmp_path, files, seed, sample=size, where={"odd": 1}))

    assert len(draw(10)) == 10
    assert all(int(id[1:]) % 2 for id in draw(10))
    assert draw(10) == draw(10, lines=lines[::-1]) != draw(10, seed=2)
    assert draw(10) < draw(11) < draw(50)


@pytest.mark.parametrize(
    "content",
    [QUALTRICS, QUALTRICS.encode("utf-16"), QUALTRICS[: QUALTRICS.index('"{')] + "x,R_1,4\n"],
)
def test_the_further_headers_of_qualtrics_are_no_items(tmp_path, content):
    assert list(read(tmp_path, {"a.csv": content}, id="ResponseId")) == ["R_1"]
    assert [fields["Q1"] for fields in read(tmp_path, {"a.csv": content}).values()] == ["4"]


def test_columns_and_rows_each_apply_to_the_files_that_they_fit(tmp_path):
    files = {"a.csv": "p,A\n", "a.json": '{"examples": [["q", "B"]], "other": []}'}
    items = read(tmp_path, files, file="a.*", columns=["question", "answer"], rows="examples")
    assert [fields["answer"] for fields in items.values()] == ["A", "B"]


def test_rows_2_still_reads_the_further_headers_as_items(tmp_path):
    assert len(read(tmp_path, {"a.csv": QUALTRICS}, version=2, id="ResponseId")) == 3


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (MMLU, {"file": "mmlu/*_dev.csv"}, "'mmlu/*_dev.csv' matches no file"),
        (
            {"a.csv": "p,A\nq,B\n", "b.csv": "r,A\ns,C\n"},
            {"file": "*.csv"},
            "no header, set `columns`",
        ),
        (MMLU, {"columns": COLUMNS[:5]}, "line 1: expected 5 cells, found 6; `columns` must"),
        ({"a.csv": "id\nx\n", "b.csv": "id\nx\n"}, {"file": "*.csv"}, "used at a.csv, line 2; if"),
        (
            {"a.csv": "id,p,q\nx,1,2\n", "b.csv": "p,q\n1,2\n"},
            {"file": "*.csv"},
            "b.csv has no col",
        ),
        ({"a.csv": PLAIN}, {"id": "id"}, "a.csv has no column 'id'"),
        ({"a.csv": PLAIN}, {"sample": 4}, "items.sample: it is 4, and there are only 3 items"),
        ({"a.csv": PLAIN}, {"rows": "x"}, "a.csv holds one table; leave out `rows`"),
        ({"a.json": '{"dev": [{}], "test": [{}]}'}, {}, "set `rows` to the key of its list"),
        ({"a.json": '{"test": [{}]}'}, {"rows": "tests"}, "no key 'tests'; did you mean 'test'?"),
        ({"a.json": '{"test": 1}'}, {"rows": "test"}, "expected a list at 'test', found 1"),
        ({"a.gz": gzip.compress(PLAIN.encode())[:-9]}, {}, "a.gz is a damaged gzip file"),
        ({"a.parquet": "version https://git-lfs.github.com/spec/v1\n"}, {}, "Git LFS pointer"),
        ({"a.csv": "Respondent ID,Collector ID,Q\n,,Response\n1,2,x\n"}, {}, "SurveyMonkey export"),
        (
            {"a.csv": PLAIN},
            {"derive": {"t": "{{ item.answers }}"}},
            "items.derive.t, line 1, for a.csv, line 2: there is no 'answers'; did you mean",
        ),
        ({"a.csv": PLAIN}, {"derive": {"t": "{{ item. }}"}}, "items.derive.t, line 1: expected"),
        ({"a.csv": PLAIN}, {"derive": {"t": "{% include 'a.csv' %}"}}, "cannot include 'a.csv'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(tmp_path, files, settings, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, files, **settings)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("filler", "limit"),
    [(b"a", f"{limits.TABLE_BYTES.value:,} bytes"), (b"\n", f"{limits.TABLE_CELLS.value:,} lines")],
)
def test_a_gzip_bomb_is_refused_before_its_end_is_reached(tmp_path, filler, limit):
    bomb = gzip.compress(filler * (1 << 20)) * 100 + b"damage that a full read would report"
    with pytest.raises(LimitError, match=f"a.csv.gz expands to more than {limit}"):
        read(tmp_path, {"a.csv.gz": bomb})
