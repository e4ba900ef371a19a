"""The results of analyses, which show themselves as tables in a notebook and as text elsewhere."""

from pathlib import Path

from ledger.api import text
from ledger.audit.analysis import summary
from ledger.audit.analysis.stage import Analysis
from ledger.audit.analysis.timeline import TimelineEntry
from ledger.audit.power.forecast import PowerForecast
from ledger.audit.tables import Section, Table, printable, text_of_cell


class _Displayed:
    __slots__ = ()

    def sections(self) -> list[Table | Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return text.render(self.sections()).strip("\n")

    def _repr_html_(self) -> str:
        import jinja2

        source = Path(__file__).with_name("notebook.html").read_text("utf-8")
        page = jinja2.Template(source, autoescape=True)
        return printable(page.render(sections=self.sections(), cell=text_of_cell))


class AnalysisResult(_Displayed, Analysis, frozen=True):
    def sections(self, *, detail: bool = False) -> list[Table | Section]:
        title = f"{self.stage}: {self.title}" if self.title else self.stage
        return [Section(title, []), *summary.sections(self, detail=detail)]


class ReportResult(AnalysisResult, frozen=True):
    timeline: list[TimelineEntry]
    checkpoint: str
    files: list[str]  # those written; the report itself is the last
    text: str | None  # the report, if no file was asked for


class PowerResult(_Displayed, PowerForecast, frozen=True):
    def sections(self) -> list[Table | Section]:
        lists = {"Assumed": self.assumptions, "Left out": self.left_out, "Warnings": self.warnings}
        return [self.table(), *(Section(title, lines) for title, lines in lists.items() if lines)]
