"""What well-known programs do with their arguments."""

import posixpath
import re
from itertools import pairwise

from msgspec import Struct

from ledger.stages.agent.rules.paths import resolve

SHELLS = {"bash", "sh", "dash", "zsh", "ksh", "ash"}
SEARCHES = {"find", "fd", "grep", "egrep", "fgrep", "rg", "ag", "ack", "locate"}
PROBES = {"test", "which", "whereis", "type", "stat", "readlink", "realpath"}
PRINTERS = {"echo", "printf"}
VIEWERS = {
    *("cat", "head", "tail", "less", "more", "nl", "sed", "awk", "cut", "sort", "uniq", "wc"),
    *("diff", "jq", "ls", "cd", "pwd", "ps", "git", "tee", "true", *SEARCHES, *PRINTERS),
}
BUILDERS = {"make", "gmake", "cmake", "ninja", "meson", "bazel", "cargo", "go"}
WAITS = {"sleep", "wait", "watch"}

# Programs that run their operands: the options that take a value, and the operands to pass over.
_WRAPPERS = {
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group", 0),
    "doas": ("-u", 0),
    "env": ("-u -C --unset --chdir", 0),
    "xargs": ("-I -n -P -d -L -s -a -E --max-args --max-procs", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "nice": ("-n", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f -o", 0),
    **dict.fromkeys(("nohup", "setsid", "exec", "command", "builtin", "busybox"), ("", 0)),
}
_MAKE_ALL = {"mkdir", "touch", "tee"}
_MAKE_LAST = {"cp", "mv", "ln", "rsync", "install", "virtualenv"}
_MAKING_VERBS = {"clone", "venv", "new", "init", "create", "startproject", "startapp"}
_OUTPUT_OPTIONS = {"-o", "-O", "--output", "--output-dir", "--outdir", "--out", "--target"}
_ARCHIVE = re.compile(r"(?:^|/)([^/]+)\.(?:zip|tgz|tar(?:\.\w+)?)$")
_WRITERS = {
    *("rm", "rmdir", "shred", "truncate", "dd", "chmod", "chown", "patch", "apply_patch", "ed"),
    *("tar", "unzip", "gunzip", "wget", "black", "isort", *_MAKE_ALL, *_MAKE_LAST),
}
_WRITES_WITH = {"find": "-delete", "awk": "inplace", "sort": "-o", "gofmt": "-w"}
_WRITING_VERBS = {
    *("install", "uninstall", "reinstall", "add", "remove", "update", "upgrade", "sync", "ci"),
    *("apply", "checkout", "switch", "restore", "reset", "revert", "stash", "merge", "rebase"),
    *("cherry-pick", "pull", "commit", "clean", "rm", "mv", "fmt", "format", "tidy", "get", "i"),
    *_MAKING_VERBS,
}


class ShellCommand(Struct):
    """A simple command, with quotes removed and wrappers such as `sudo` taken off."""

    words: list[str]  # the program's bare name, then its arguments
    called: str  # the program as it was written
    text: str
    after_parse_error: bool  # it is on or after a line that does not parse
    folder: str | None
    outputs: list[str] = []  # of redirections
    inputs: list[str] = []
    may_fail: bool = False  # its failure is expected: it is a condition, or `||` follows

    @property
    def program(self) -> str:
        return self.words[0]

    @property
    def operands(self) -> list[str]:
        arguments = self.words[1:]
        end = arguments.index("--") if "--" in arguments else len(arguments)
        return [word for word in arguments[:end] if word[:1] != "-"] + arguments[end + 1 :]


def unwrap(words: list[str]) -> list[str] | None:
    """Return the command that a wrapper such as `sudo` runs, or None if this is no wrapper."""
    name = posixpath.basename(words[0])
    if name not in _WRAPPERS or (name == "command" and words[1:2] in (["-v"], ["-V"])):
        return None
    valued, skipped = _WRAPPERS[name]
    index = 1
    while index < len(words) and re.match(r"-|\w+=", words[index]):
        index += 2 if words[index] in valued.split() else 1
    return words[index + skipped :] or None


def found_by(find: list[str]) -> list[str]:
    """Return globs for what a `find` command selects."""
    arguments = [word for word in find[1:] if word not in ("-L", "-H", "-P")]
    end = next((index for index, word in enumerate(arguments) if word[:1] in "-(!"), len(arguments))
    names = [
        arguments[index + 1].removeprefix("./")
        for index, word in enumerate(arguments[:-1])
        if word in ("-name", "-iname", "-path")
        and not {"!", "-not"} & set(arguments[max(index - 1, 0) : index])
        and arguments[index + 2 : index + 4] != ["-prune", "-o"]
    ]
    starts = arguments[:end] or ["."]
    return [f"{start.rstrip('/')}/**/{name}" for start in starts for name in names] or starts


def removed(command: ShellCommand) -> list[str] | None:
    """Return globs for what the command removes, or None if it does not remove files."""
    if command.program == "find":
        targets = found_by(command.words)
    elif command.program in ("rm", "rmdir", "shred", "unlink"):
        targets = command.operands
    else:
        return None
    return [resolve(target, command.folder) for target in targets if target]


def made(command: ShellCommand) -> list[str]:
    """Return the files and folders that the command tries to make."""
    words, operands = command.words, command.operands
    paths = list(command.outputs)
    if command.program in _MAKE_ALL:
        paths += operands
    elif command.program in _MAKE_LAST and operands:
        *sources, last = operands
        inside = [f"{last}/{posixpath.basename(source)}" for source in sources]
        # `cp a.py src` does not make `src`.
        typed = [bool(posixpath.splitext(path)[1]) for path in operands]
        into_folder = sources and (
            last.endswith(("/", ".")) or len(sources) > 1 or typed == [True, False]
        )
        paths += inside if into_folder else [last, *inside]
    elif command.program in ("tar", "unzip"):
        paths += _unpacked(words)
    elif command.program not in VIEWERS - {"git"}:
        paths += [value for option, value in pairwise(words) if option in _OUTPUT_OPTIONS]
        if _MAKING_VERBS.intersection(operands[:2]) and operands[-1] not in _MAKING_VERBS:
            last = operands[-1]
            paths.append(posixpath.basename(last).removesuffix(".git") if ":" in last else last)
    return [resolve(path, command.folder) for path in paths if path not in ("-", ".")]


def _unpacked(words: list[str]) -> list[str]:
    """Return the folders that unpacking makes: by custom, one named after the archive."""
    options = dict(pairwise(words))
    if words[0] == "tar" and not re.match(r"-?[a-zA-Z]*x|--extract", "".join(words[1:2])):
        return []
    stems = [found[1] for found in map(_ARCHIVE.search, words) if found]
    into = options.get("-C" if words[0] == "tar" else "-d", ".")
    return [f"{into}/{stem}" for stem in stems] + [into] * (words[0] == "unzip")


def writes(command: ShellCommand) -> bool:
    program, arguments = command.program, command.words[1:]
    if command.outputs or program in _WRITERS:
        return True
    if program in ("sed", "perl", "ruby"):
        return any(re.match(r"-[a-zA-Z0]*i|--in-place", word) for word in arguments)
    if program in _WRITES_WITH:
        return _WRITES_WITH[program] in arguments
    if program in VIEWERS - {"git"}:
        return False
    return bool(
        _WRITING_VERBS.intersection(command.operands[:3])
        or {"--fix", "--write", "--in-place", "--inplace", *_OUTPUT_OPTIONS}.intersection(arguments)
    )
