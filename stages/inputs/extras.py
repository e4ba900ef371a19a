"""The libraries that only the extra `all` installs."""

from importlib.util import find_spec

from ledger import InputError


def require_extra(name: str, kind: str, module: str) -> None:
    """Refuse the file `name` if the library that reads its `kind` is not installed."""
    if not find_spec(module):
        raise InputError(
            f"{name}: reading {kind} needs {module}; run `pip install 'prereg-ledger[all]'`"
        )
