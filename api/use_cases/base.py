"""Opening and starting a study."""

from __future__ import annotations

import functools
import inspect
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ledger import InputError
from ledger.runners.progress import Progress
from ledger.stages import shipped
from ledger.stages.events.log import StudyLog
from ledger.stages.result import Result as Result
from ledger.store import FILE_NAME
from ledger.writer import create

if TYPE_CHECKING:
    from ledger.audit.verify.study import VerifiedStudy

StrPath = str | os.PathLike[str]


class Initialized(Result, frozen=True):
    created: bool  # False if the folder was a study already
    key: str
    files: list[str]  # of the template


def _flushing(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def flushed(study: StudyBase, *arguments: Any, **options: Any) -> Any:
        try:
            return method(study, *arguments, **options)
        finally:
            if study._log is not None:
                study._log.flush()

    return flushed


class StudyBase:
    path: Path | None  # None where no study was found
    _log: StudyLog | None = None

    def __init_subclass__(cls) -> None:
        """Make each use case leave the WAL empty: a notebook's study is seldom closed."""
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _flushing(member))

    def __init__(self, path: StrPath, *, progress: bool = False) -> None:
        """Open a study's folder or a bundle. With `progress`, long work reports on stderr."""
        self._locate(Path(path), progress)
        _ = self.log

    @classmethod
    def nearest(cls, path: StrPath | None = None, *, progress: bool = False) -> Self:
        """Return the study at `path`, or else in the current folder or above it, still unopened.

        There may be none. Then `check`, `power`, `lock`, `grow`, `gate` and `classify` still work.
        """
        if path is None:
            here = Path.cwd()
            path = next((f for f in (here, *here.parents) if (f / FILE_NAME).exists()), None)
        study = cls.__new__(cls)
        study._locate(None if path is None else Path(path), progress)
        return study

    @classmethod
    def create(
        cls, folder: StrPath, *, template: str | None = None, progress: bool = False
    ) -> Self:
        """Start a study in `folder`, unless it is one, and open it."""
        study = cls.nearest(folder, progress=progress)
        study.init(template=template)
        return study

    def init(self, *, template: str | None = None) -> Initialized:
        """Make this folder a study, and add a template's files. No file is replaced."""
        folder = self.path = self.path or Path()
        files = [] if template is None else shipped.copy_template(template, folder)
        return Initialized(create(folder), str(self.log.verify().keys[-1]), files)

    @property
    def log(self) -> StudyLog:
        """The log beneath the study, to which you may append events of your own."""
        if self._log is None:
            if self.path is None:
                raise InputError(
                    f"there is no study in {Path.cwd()} or above it; start one with `ledger init`, "
                    "or name one with -C"
                )
            self._log = StudyLog.open(self.path)
            self.path = self.path.absolute()
            weakref.finalize(self, self._log.remember)  # also at exit, if it is never closed
        return self._log

    def require_writable(self, why: str) -> None:
        """Raise what an append would raise, and append nothing."""
        try:
            with self.log.writer.transaction():
                pass
        except InputError as error:
            raise InputError(f"{why}, but {error}") from None

    def close(self) -> None:
        """Close the log. A later call opens it again."""
        if self._log is not None:
            log, self._log = self._log, None
            log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Study({self.path and str(self.path)!r})"

    def _locate(self, path: Path | None, progress: bool) -> None:
        self.path, self.progress = path, Progress()
        if progress:
            from ledger.api.progress import TerminalProgress

            self.progress = TerminalProgress()

    def _verified(self) -> VerifiedStudy:
        from ledger.audit.verify.study import verify

        return verify(self.log)
