"""F05: commands whose syntax the shell rejected."""

import re

from ledger.stages.agent.findings import Finding, Hit
from ledger.stages.agent.rules.parsed_run import ParsedRun, quote, quote_call
from ledger.stages.agent.rules.programs import VIEWERS

_HINTS = ("yntax error", "unexpected EOF", "ad substitution", "event not", "zsh:", "(eval):")
# The shell speaks under its own name. An error in a script file bears the file's name instead.
_SHELL_ERROR = re.compile(
    r"""(?<![\w./-])-?(?:/[\w/.-]*/)?(?:
        (?:ba|da|k|a)?sh:\ (?:(?:-c|eval|command\ substitution|line\ \d+|\d+):\ )*(?:
            [Ss]yntax\ error(?!.*error\ token) | unexpected\ EOF
            | (?:.*:\ )?[Bb]ad\ substitution | !.*:\ event\ not\ found)
        | (?:zsh|\(eval\)):(?:\d+:)?\ (?:parse\ error | unmatched | bad\ substitution)
    ).*""",
    re.VERBOSE,
)
_ON_ITS_LINE = re.compile(rf"^(?:<\w+>|[A-Z]\w+:\ )?{_SHELL_ERROR.pattern}", re.M | re.VERBOSE)
# Words and simple operators, which no shell rejects.
_WORD = r"""(?:[\w./=:,+@%*~-]|'[\w ./:-]*'|"[\w ./:-]*")++"""
_PLAIN = re.compile(
    rf"\s*{_WORD}(?:(?: +2>&1)?(?: *(?:&&|\|\|?|;|>>?)\s*|\s+){_WORD})*+(?: 2>&1)?\s*"
)
_RESERVED = re.compile(r"\b(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|in)\b")
# SWE-agent asks `bash -n` first, and reports its answer.
_REFUSAL = "Your bash command contained syntax errors"


def quoting_error(run: ParsedRun) -> Finding:
    hits = []
    for number, step in run.steps.items():
        if line := syntax_error(run, number):
            hits.append(Hit([number], f"{quote_call(step)}\n{quote(line)}"))
    return Finding.of(hits)


def syntax_error(run: ParsedRun, number: int) -> str | None:
    """Return the shell's error message, if it rejected the syntax of this step's command."""
    step = run.steps[number]
    command, result = step.command, step.result
    if not command or not result or not any(hint in result for hint in _HINTS):
        return None
    found = _ON_ITS_LINE.search(result)
    if result.lstrip().startswith(_REFUSAL):
        return found[0] if found else _REFUSAL
    if not (anywhere := found or _SHELL_ERROR.search(result)):
        return None
    script = run.script(number)
    if not found:
        # After a label or unfinished output, it is believed only if the grammar agrees.
        return anywhere[0] if script.broken else None
    if _PLAIN.fullmatch(command) and not (script.nested or _RESERVED.search(command)):
        return None  # a program showed it, or started a shell of its own
    # The grammar is more lenient than bash, so a clean parse alone does not clear a command.
    if not (script.broken or script.nested or "`" in command or "$(" in command):
        viewed = all(each.program in VIEWERS for each in script.commands)
        if viewed and not step.exit and not step.failed and not re.search(r"\${|!", command):
            return None
        if re.search(r"^g?make(\[\d+\])?: \*\*\*", result[found.end() :], re.MULTILINE):
            return None
    return found[0]
