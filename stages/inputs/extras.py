"""The libraries that only the extra `all` installs."""

from importlib.util import find_spec

from ledger import InputError


class ExtraMissingError(InputError):
    """A file may be sound, but the library that reads it is not installed."""


def require_extra(name: str, kind: str, module: str) -> None:
    """Refuse the file `name` if the library that reads its `kind` is not installed."""
    if not find_spec(module):
        raise ExtraMissingError(
            f"{name}: reading {kind} needs {module}; run `pip install 'prereg-ledger[all]'`"
        )
