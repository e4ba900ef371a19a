"""Models' names and flags' reasons stay text in the agent tables and bars, in every format."""

import base64
import json
import re

from markdown_it import MarkdownIt

from ledger.audit.figures import Bars, as_text, in_words
from ledger.audit.report.drawing import as_svg
from ledger.audit.tables import Table
from tests.agent_study import FINISH, playing, prepare
from tests.audit.test_report import MARKUP, Page, report, texts_of

NAME = "_<b>$x^$|\\a{%}&"


def bars(labels, *parts):
    return Bars("bars", "Bars", "share", labels, parts)


def test_a_name_and_a_reason_stay_text_in_every_format(study, server):
    server.script = playing(FINISH)
    prepare(study, [NAME], server=server)
    study.edit("design.toml", "[models.small]", f"[models.{json.dumps(NAME)}]")
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    flag = study.events("ledger.flag.raised")[0]
    study.ledger("resolve", flag.seq, "--author", "Ann", "--reason", f"{MARKUP}\x1b[2J\u202e")
    markdown, html, latex = (report(study, format) for format in ("md", "html", "tex"))
    terminal = study.ledger("analyze", "pilot").out
    assert not {"\x1b", "\u202e"} & set(markdown + html + latex + terminal)
    for page in Page(html), Page(MarkdownIt().enable("table").render(markdown)):
        assert NAME in page.texts
        assert any(f"{MARKUP}\\x1b[2J" in text for text in page.texts)
        assert not page.all("b") + page.all("script")
    by_model, by_tier = (
        texts_of(base64.b64decode(image["src"].partition(",")[2]))
        for image in Page(html).all("img")
    )
    assert NAME in by_model
    assert "tier 2" in by_tier
    assert "Not assessed: F06, F07, F10." in html
    assert not re.search(r"<b>|\\a\{|\\input\{h", latex)
    assert f"\n  {NAME}  " in terminal


def test_bars_show_every_label_and_part_as_text():
    figure = bars(("a\x1b[2J\n\uffff",), ("_$x^$\x00", (0.5,)))
    assert {"a\\x1b[2J\\n\ufffd", "_$x^$\\x00"} <= set(texts_of(as_svg(figure)))
    assert not {"\x1b", "\x00"} & set(as_text(figure))


def test_long_names_that_differ_only_at_the_end_can_be_told_apart():
    names = tuple(f"a-provider/{'a-long-name-' * 6}{size}" for size in ("8b", "70b"))
    texts = texts_of(as_svg(bars(names, ("F01", (1, 1)))))
    assert [text.rpartition("-")[2] for text in texts if text.endswith("b")] == ["8b", "70b"]


def test_an_empty_bar_says_whether_it_was_measured():
    figure = bars(("clean", "unseen"), ("F01", (0.0, None)))
    assert {"none", "n/a"} <= {text.strip() for text in texts_of(as_svg(figure))}
    assert "clean: none. unseen: n/a" in in_words(figure)


def test_a_column_with_no_value_is_aligned_like_the_numbers_beside_it():
    table = Table("modes", "", ["Model", "F05", "F06"], [["a", 1, None]])
    assert [table.numeric(column) for column in range(3)] == [False, True, True]
