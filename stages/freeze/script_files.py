"""Freezing the author's analysis script, so that no trial comes to depend on it."""

from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import errors_at
from ledger.stages.python.code import function_name, take_function

_KEY = "analysis.script"


def take_script(source: DesignFolder, script: str | None) -> list[str]:
    """Take the script's file and the local modules that it imports, and return their names."""
    if script is None:
        return []
    own = DesignFolder(source.design)
    with errors_at(f"{source.design}: {_KEY}", ValueError):
        function_name(script)
    take_function(own, script, _KEY)
    source.taken = own.taken | source.taken
    if both := ", ".join(sorted(own.taken.keys() & source.shared)):
        source.notes.append(
            f"The analysis script shares {both} with the trials, so a change there supersedes them."
        )
    return sorted(own.taken)
