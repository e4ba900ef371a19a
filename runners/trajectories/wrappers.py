"""What harnesses put around a tool's output: exit codes, timings and labels."""

import re

from ledger.runners.trajectories.documents import embedded
from ledger.runners.trajectories.fields import at, exit_code

_CODE = r"(?P<code>-?\d{1,9})"
_LABEL = re.compile(
    r"OBSERVATION:\s?|Observation: |EXECUTION RESULT of \[\w+\]:\n"
    r"|(?:Current terminal state:\n)?(?:New Terminal Output|Current Terminal Screen):\n"
)
_TAGGED = re.compile(rf"(?:<exception>(?s:.*?)</exception>\s*)?<returncode>{_CODE}</returncode>\s*")
_FIELDS = re.compile(
    r"(?:(?:Chunk ID|Wall time|Original token count|Total output lines): .*\n"
    rf"|(?:Process exited with code|Exit code:) {_CODE}\n|Process running with session ID .*\n)+"
    r"Output:\n?"
)
_LEADING = re.compile(rf"(?:Error: )?Exit code {_CODE}(?:\n|$)")
_TRAILING = re.compile(
    rf"(?:\(exit_code=|\[exit_code\] |\[(?:The command completed|Command finished) with exit code )"
    rf"{_CODE}(?:\)|\.?\])?\s*$"
)
_STREAMS = "output", "stdout", "stderr"
_TAIL = 60  # characters in which a trailing code must lie
_FLAG = "[error] tool reported failure"


def is_wrapped(message: str) -> bool:
    """Return whether a user's message is really a tool's output."""
    return unwrap(message)[0] != message


def unwrap(result: str) -> tuple[str, int | None, bool]:
    """Return the bare output, the exit code if one is given, and whether it is flagged an error."""
    if label := _LABEL.match(result):
        result = result[label.end() :]
    if flagged := result.endswith(_FLAG):
        result = result.removesuffix(_FLAG).rstrip("\n")
    if match := _TAGGED.match(result):
        result = result[match.end() :]
        if result.startswith("<output>"):
            result = result.removeprefix("<output>").removeprefix("\n").removesuffix("</output>")
    elif match := _FIELDS.match(result) or _LEADING.match(result):
        result = result[match.end() :]
    elif match := _TRAILING.search(result, max(len(result) - _TAIL, 0)):
        result = result[: match.start()].rstrip("\n")
    elif result.startswith("{") and ('"exit_code"' in result or '"returncode"' in result):
        whole = embedded(result)
        code = exit_code(at(whole, "metadata", "exit_code") or at(whole, "returncode") or 0)
        streams = [each for name in _STREAMS if isinstance(each := at(whole, name), str)]
        if streams:
            output = "\n".join(filter(None, streams))
            return output, exit_code(at(whole, "exit_code")) or code, flagged
    return result, int(match["code"]) if match and match["code"] else None, flagged
