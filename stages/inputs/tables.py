"""Reading the rows of a file, in whichever format it has."""

from collections.abc import Iterator
from pathlib import PurePath

from ledger import InputError, strictjson
from ledger.stages.inputs.compression import GZIP, gunzip
from ledger.stages.inputs.delimited import delimited_rows
from ledger.stages.inputs.json_text import ROWS, json_object, split_json
from ledger.stages.inputs.parquet import PARQUET, parquet_rows
from ledger.stages.inputs.rows import VERSION, Layout, ReadOptions, Row, Rows, fold
from ledger.stages.inputs.text import choices, decode_exactly, with_newlines
from ledger.stages.inputs.workbooks import is_workbook, workbook_rows
from ledger.strictjson import Json


def read_rows(
    name: str, content: bytes, layout: Layout, reading: ReadOptions, version: int = VERSION
) -> Rows:
    """Return the rows of a CSV, TSV, JSON, JSON Lines, Parquet or Excel file, gzipped or not."""
    if content.startswith(GZIP):  # and not by its name, which a browser keeps when it unpacks
        content = gunzip(name, content)
    if content.startswith(PARQUET) and (content.endswith(PARQUET) or _suffix(name) == ".parquet"):
        _refuse_setting(name, "columns", bool(layout.columns), "names its own columns")
        _refuse_setting(name, "rows", bool(layout.within), "holds one table")
        rows = parquet_rows(name, content)
    elif is_workbook(content):
        rows = workbook_rows(name, content, layout, reading, version)
    else:
        rows = _text_rows(name, content, layout, reading, version)
    if not rows.rows:
        raise InputError(f"{name} has no rows")
    if layout.needs_key:
        rows.name_column(layout.key)
    return rows


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _refuse_setting(name: str, key: str, given: bool, reason: str) -> None:
    if given:
        raise InputError(f"{name} {reason}; leave out `{key}`")


def _text_rows(
    name: str, content: bytes, layout: Layout, reading: ReadOptions, version: int
) -> Rows:
    remedy = ', or give its encoding, such as "cp1252"' + reading.HOW.format("encoding")
    text, suffix = decode_exactly(name, content, reading.encoding, remedy), _suffix(name)
    if text.startswith("version https://git-lfs.github.com/spec/"):
        raise InputError(f"{name} is only a Git LFS pointer; fetch the file with `git lfs pull`")
    looks_json = text.lstrip().startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or (looks_json and suffix not in (".csv", ".tsv")):
        return Rows(name, list(_json_rows(name, with_newlines(text), layout, suffix)))
    # With `columns` the design expects this kind of file, and `rows` is for any of another kind.
    _refuse_setting(name, "rows", bool(layout.within and not layout.columns), "holds one table")
    text = with_newlines(text) if version == 1 else text
    return delimited_rows(name, text, layout, reading, version)


def _json_rows(name: str, text: str, layout: Layout, suffix: str) -> Iterator[Row]:
    values = [(f"{name}, line {v.line}", v.value) for v in split_json(name, text, ROWS)]
    if layout.within and len(values) > 1:
        raise InputError(f"{name} has a row on each line; leave out `rows`")
    if len(values) == 1:
        whole = values[0][1]
        if layout.within:
            whole = _list_at(name, whole, layout.within)
        elif isinstance(whole, dict) and fold(layout.key) not in map(fold, whole):
            whole = _only_list(name, whole, layout, suffix)
        if isinstance(whole, list):
            values = [(f"{name}, row {number}", row) for number, row in enumerate(whole, 1)]
    for place, value in values:
        given = _named(value, layout, place) if layout.columns else json_object(value, place)
        cells = {column: strictjson.plain(v, f"{place}: {column}") for column, v in given.items()}
        yield Row(place, strictjson.plain(cells, place))


def _only_list(name: str, whole: dict[str, Json], layout: Layout, suffix: str) -> Json:
    """Return the list in `{"items": [...]}`, or else the object, which is then the only row."""
    lists = {key: part for key, part in whole.items() if isinstance(part, list)}
    only = next(iter(lists.values())) if len(lists) == 1 else None
    names = (name for row in only or () if isinstance(row, dict) for name in row)
    if layout.needs_key or fold(layout.key) in map(fold, names):
        return whole if only is None else only
    # With no key to tell by, a line that holds a list of chat messages is still one row.
    if suffix in (".jsonl", ".ndjson"):
        return whole
    kind = list if layout.columns else dict
    tables = [key for key, part in lists.items() if part and isinstance(part[0], kind)]
    if len(tables) == 1:
        return lists[tables[0]]
    if tables or any(isinstance(part, dict | list) for part in whole.values()):
        hint = choices("", tables or whole)
        raise InputError(f"{name} is one object; set `rows` to the key of its list of rows{hint}")
    return whole


def _list_at(name: str, value: Json, path: str) -> list[Json]:
    """Return the list under a key, or under keys that dots join, as in `data.test`."""
    for key in [path] if isinstance(value, dict) and path in value else path.split("."):
        if key not in (parts := json_object(value, f"{name}: rows")):
            raise InputError(f"{name}: rows: there is no key {key!r}{choices(key, parts)}")
        value = parts[key]
    if not isinstance(value, list):
        raise InputError(f"{name}: rows: expected a list at {path!r}, found {value!r:.60}")
    return value


def _named(value: Json, layout: Layout, place: str) -> dict[str, Json]:
    if not isinstance(value, list) or len(value) != len(layout.columns):
        raise InputError(
            f"{place}: `columns` names a list of {len(layout.columns)} values, found {value!r:.60}"
        )
    return dict(zip(layout.columns, value, strict=True))
