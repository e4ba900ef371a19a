"""How long work tells whoever is watching. The command line draws it; by default nobody does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
        """Gives a function to call, from any thread, after each step."""
        yield lambda: None

    def note(self, text: str) -> None:
        pass
