"""The simple commands that a shell would run for some text. Nothing is executed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ledger.stages.agent.rules.paths import resolve
from ledger.stages.agent.rules.programs import SHELLS, ShellCommand, found_by, unwrap

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# Loops and functions multiply the work, so a hostile log could otherwise stall the rules.
_MAX_DEPTH, _MAX_NODES, _MAX_WORDS, _MAX_VALUE = 60, 20_000, 64, 4096
_HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*\\?(['"]?)([A-Za-z_][\w-]*)\1""")
_INERT = {"comment", "heredoc_body", "raw_string", "word", "string_content", "number"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}


class ShellScript:
    """A script's commands in the order written. Every branch of a condition counts as taken."""

    def __init__(self, text: str, folder: str | None, variables: dict[str, str]) -> None:
        self.commands: list[ShellCommand] = []
        self.variables = {"TMPDIR": "/tmp", **variables}
        self.broken = False  # some of it does not parse
        self.nested = False  # it hands text to another shell
        self._folder = folder
        self._folder_stack: list[str | None] = []  # folders to go back to
        self._functions: dict[str, Node] = {}
        self._find: ShellCommand | None = None  # the `find` that feeds this pipeline
        self._depth = self._nodes = 0
        self._after_error = False
        self._parse_and_walk(text, may_fail=False)

    def _parse_and_walk(self, text: str, may_fail: bool) -> None:
        root = _parse(text)
        if root.has_error and "<<" in text:
            root = _parse(_without_heredocs(text))
        statements = [root] if root.is_error else root.children
        error_line = next((each.start_point[0] for each in statements if each.has_error), None)
        self.broken |= error_line is not None
        self.nested |= self._depth > 0
        outer = self._after_error
        for statement in statements:
            reached = error_line is not None and statement.end_point[0] >= error_line
            self._after_error = outer or reached
            self._walk(statement, may_fail)
        self._after_error = outer

    def _walk(self, node: Node, may_fail: bool) -> None:
        kind = node.type
        if kind in _INERT or self._depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            return
        self._nodes += 1
        self._depth += 1
        if kind in self._REDIRECTABLE:
            self._REDIRECTABLE[kind](self, node, [], may_fail)
        elif kind == "redirected_statement":
            self._redirected(node, may_fail)
        elif kind == "variable_assignment":
            self._assign(node)
        elif kind == "for_statement":
            self._loop(node, may_fail)
        elif kind == "function_definition":
            self._functions[_text(node.named_children[0])] = node.named_children[-1]
        else:
            folder, conditions = self._folder, node.children_by_field_name("condition")
            for child in node.named_children:
                self._walk(child, may_fail or child in conditions)
            if kind in _SUBSHELLS:
                self._folder = folder
        self._depth -= 1

    def _walk_with(self, node: Node, redirects: list[Node], may_fail: bool) -> None:
        """Walk a node, moving redirections that the grammar hangs on a list to its last command."""
        if redirects and node.type in self._REDIRECTABLE:
            self._REDIRECTABLE[node.type](self, node, redirects, may_fail)
        else:
            self._walk(node, may_fail)
            if redirects:
                self._command(None, redirects, may_fail)

    def _list(self, node: Node, redirects: list[Node], may_fail: bool) -> None:
        # A chain nests to the left, as deep as it is long.
        chain = []
        while node.type == "list" and node.child_count > 2:
            children = node.children
            chain.append((children[-1], redirects, may_fail))
            node, redirects, may_fail = children[0], [], may_fail or children[1].type == "||"
        if chain:
            for link in reversed([*chain, (node, redirects, may_fail)]):
                self._walk_with(*link)

    def _pipeline(self, node: Node, redirects: list[Node], may_fail: bool) -> None:
        stages = node.named_children
        for stage in stages:
            before = len(self.commands)
            self._walk_with(stage, redirects if stage is stages[-1] else [], may_fail)
            if len(self.commands) > before and self.commands[-1].program == "find":
                self._find = self.commands[-1]
        self._find = None

    def _redirected(self, node: Node, may_fail: bool) -> None:
        redirects, rest = node.children_by_field_name("redirect"), []
        # What follows `<<EOF` on its line is parsed as part of the here-document.
        for heredoc in [each for each in redirects if each.type == "heredoc_redirect"]:
            for child in heredoc.named_children:
                if child.type == "file_redirect":
                    redirects.append(child)
                elif not child.type.startswith("heredoc"):
                    rest.append(child)
        if body := node.child_by_field_name("body"):
            self._walk_with(body, redirects, may_fail)
        else:
            self._command(None, redirects, may_fail)
        for child in rest:
            self._walk(child, may_fail)

    def _assign(self, node: Node) -> None:
        name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        if name:
            self.variables[_text(name)] = self._word(value)[:_MAX_VALUE] if value else ""

    def _loop(self, node: Node, may_fail: bool) -> None:
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        listed = node.children_by_field_name("value")
        values = [word for each in listed for word in self._words(each)]
        if name and body:
            for value in values[:_MAX_WORDS] or ["$@"]:
                self.variables[_text(name)] = value
                self._walk(body, may_fail)

    def _command(self, node: Node | None, redirects: list[Node], may_fail: bool) -> None:
        words: list[str] = []
        text = _text(node or redirects[0])
        command = ShellCommand([""], "", text, self._after_error, None, may_fail=may_fail)
        for child in node.named_children if node else ():
            if child.type.endswith("_redirect"):
                redirects = [*redirects, child]
            elif child.type == "subshell":
                self._walk(child, may_fail)
            elif child.type != "variable_assignment":
                words += self._words(child)
        stdin = None
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                stdin = next((c for c in redirect.children if c.type == "heredoc_body"), None)
            elif targets := [self._word(c) for c in redirect.children_by_field_name("destination")]:
                operator = next((c.type for c in redirect.children if not c.is_named), "")
                if operator == "<":
                    command.inputs.append(targets[0])
                elif not operator.endswith("&") and not targets[0].startswith("/dev/"):
                    command.outputs.append(targets[0])
                words += targets[1:]
        self._run(words or [""], command, stdin)

    _REDIRECTABLE = {"command": _command, "list": _list, "pipeline": _pipeline}

    def _run(self, words: list[str], command: ShellCommand, stdin: Node | None) -> None:
        while inner := unwrap(words):
            if posixpath.basename(words[0]) == "xargs":
                found = found_by(self._find.words) if self._find else ["$input"]
                inner = _substitute(inner if "{}" in inner else [*inner, "{}"], found, self._find)
            words = inner
        command.called, command.folder = words[0], self._folder
        command.words = [program := posixpath.basename(words[0]), *words[1:]]
        self.commands.append(command)
        if program == "popd" or words == ["cd", "-"]:
            self._folder = self._folder_stack.pop() if self._folder_stack else None
        elif program in ("cd", "pushd"):
            self._folder_stack.append(self._folder)
            self._folder = resolve((command.operands or ["~"])[0], self._folder)
        elif program == "eval":
            self._parse_and_walk(" ".join(words[1:]), command.may_fail)
        elif program in SHELLS or program == "su":
            flags = [at for at, word in enumerate(words[:-1]) if re.match(r"-[a-z]*c", word)]
            if flags or (stdin and not command.operands):
                text = words[flags[0] + 1] if flags else _text(stdin)
                self._parse_and_walk(text, command.may_fail)
                self._folder = command.folder  # a subshell's `cd` ends with it
        elif program == "find":
            self._find_exec(command)
        elif body := self._functions.get(program):
            self.variables |= {str(at): word for at, word in enumerate(words)}
            self._walk(body, command.may_fail)

    def _find_exec(self, find: ShellCommand) -> None:
        actions: list[list[str]] = []
        inside = False
        for word in find.words:
            if inside and (inside := word not in (";", "+")):
                actions[-1].append(word)
            elif inside := word in ("-exec", "-execdir"):
                actions.append([])
        for action in actions:
            if action and "find" not in map(posixpath.basename, action):
                inner = replace(find, inputs=[], outputs=[])
                self._run(_substitute(action, found_by(find.words), find), inner, None)

    def _words(self, node: Node) -> list[str]:
        """Return the words of an argument, after brace expansion or splitting a variable."""
        words = [self._word(node)]
        if node.type in ("simple_expansion", "expansion"):
            return words[0].split()
        if node.type == "concatenation" and any(_text(c) == "{" for c in node.children):
            while len(words) < _MAX_WORDS and (at := re.search(r"{([^{}]*,[^{}]*)}", words[0])):
                words = [
                    word.replace(at[0], choice, 1) for word in words for choice in at[1].split(",")
                ]
        return words

    def _word(self, node: Node) -> str:
        """Return the value of a word. An expansion that cannot be known keeps its `$`."""
        kind, text = node.type, _text(node)
        if kind == "word":
            return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
        if kind in ("raw_string", "ansi_c_string"):
            return text.removeprefix("$")[1:-1]
        if kind in ("concatenation", "command_name"):
            return "".join(map(self._word, node.children))
        if kind == "string":
            return self._string(node)
        if kind in ("simple_expansion", "expansion"):
            name = text.strip("${}").partition(":")[0]
            known = self._folder or "." if name == "PWD" else self.variables.get(name)
            return text if known is None else known
        before = len(self.commands)
        self._walk(node, may_fail=False)
        if kind != "command_substitution":
            return text
        inner = self.commands[-1].program if len(self.commands) > before else ""
        if inner == "find":
            return found_by(self.commands[-1].words)[0]
        return {"mktemp": "/tmp/mktemp", "pwd": self._folder or "."}.get(inner, "$(...)")

    def _string(self, node: Node) -> str:
        # By offsets, since the grammar gives the line breaks in a string to no child.
        source, start, at, value = node.text or b"", node.start_byte, 1, ""
        for child in node.named_children:
            if child.type != "string_content":
                value += _unescape(source[at : child.start_byte - start]) + self._word(child)
                at = child.end_byte - start
        return value + _unescape(source[at:-1])


@cache
def _parser_factory() -> Callable[[], Parser]:
    """Return a factory of parsers. A parser has state, so threads cannot share one."""
    import tree_sitter_bash  # here, since merely reading a design imports the rules
    from tree_sitter import Language, Parser

    return partial(Parser, Language(tree_sitter_bash.language()))


def _parse(text: str) -> Node:
    # The grammar would join a line such as `\\rm x` to the one before.
    text = re.sub(r"\n\\(?=[a-z])", "\n", text)
    return _parser_factory()().parse(text.encode(errors="replace")).root_node


def _without_heredocs(text: str) -> str:
    """Remove here-documents: the grammar fails on some, and takes their lines for commands."""
    kept: list[str] = []
    ends: list[str] = []
    for line in text.split("\n"):
        if not ends:
            ends = [found[2] for found in _HEREDOC.finditer(line)]
            kept.append(_HEREDOC.sub(" ", line))
        elif line.strip() == ends[0]:
            del ends[0]
    return "\n".join(kept)


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _unescape(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", quoted.decode(errors="replace"))


def _substitute(action: list[str], paths: list[str], find: ShellCommand | None) -> list[str]:
    """Put the paths in place of `{}`. An `rm` of what `find` selects counts as recursive."""
    words = [each for word in action for each in (paths if word == "{}" else [word])]
    return ["rm", "-r", *words[1:]] if find and posixpath.basename(words[0]) == "rm" else words
