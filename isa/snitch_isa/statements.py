"""Split assembly text into statements, expanding macros, repetitions and conditions."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from snitch_isa.errors import AssemblyError
from snitch_isa.expressions import CHARACTER, NAME, STRING

MAX_EXPANDED_STATEMENTS = 250_000
MAX_EXPANDED_CHARACTERS = 1 << 16
MAX_DEPTH = 64

_LEXEME = re.compile(rf"{STRING}|{CHARACTER}|\".*|/\*[\s\S]*?(?:\*/|\Z)|(?:#|//).*|[;\n]")
_LABEL = re.compile(rf"\s*({NAME}|\d+|[\w.$\\@()]+)\s*:")
_ARGUMENT = re.compile(rf"{STRING}|{CHARACTER}|[(),]")
_ASSIGNMENT = re.compile(rf"({NAME})\s*=(?!=)(.*)")
_CLOSERS = {".macro": ".endm", ".rept": ".endr", ".irp": ".endr"}
_CLOSERS |= dict.fromkeys((".if", ".ifdef", ".ifndef"), ".endif")


class Statement(NamedTuple):
    line: int
    head: str
    """A mnemonic or directive, or `:` for a label."""
    rest: str


def split_arguments(text: str) -> list[str]:
    """At the commas outside strings and parentheses."""
    arguments, start, depth = [], 0, 0
    for match in _ARGUMENT.finditer(text):
        depth += (match[0] == "(") - (match[0] == ")")
        if match[0] == "," and depth == 0:
            arguments.append(text[start : match.start()].strip())
            start = match.end()
    return [*arguments, text[start:].strip()] if text.strip() else []


def _statements_of(text: str, line: int) -> Iterator[Statement]:
    start = 0
    while label := _LABEL.match(text, start):
        yield Statement(line, ":", label[1])
        start = label.end()
    text = text[start:].strip()
    if assignment := _ASSIGNMENT.fullmatch(text):
        yield Statement(line, ".set", f"{assignment[1]}, {assignment[2]}")
    elif text:
        head, *rest = text.split(None, 1)
        yield Statement(line, head, "".join(rest))


def split_statements(text: str) -> Iterator[Statement]:
    line, start, parts = 1, 0, []
    text += "\n"
    for match in _LEXEME.finditer(text):
        if match[0][0] == '"' and not re.fullmatch(STRING, match[0]):
            yield Statement(line, ".error", '"a string has no closing quote"')
        if match[0][0] in "\"'":
            continue
        parts.append(text[start : match.start()])
        start = match.end()
        if match[0] in ";\n":
            yield from _statements_of(" ".join(parts), line)
            parts.clear()
        line += match[0].count("\n")
    yield from _statements_of(" ".join(parts), line)


class Expander:
    """Yields the statements that are assembled. It is lazy, as conditions read earlier symbols."""

    def __init__(self, constant: Callable[[str], int], is_defined: Callable[[str], bool]) -> None:
        self.constant = constant
        self.is_defined = is_defined
        self.line = 0
        """Of the statement in hand."""
        self._macros: dict[str, tuple[dict[str, str], list[Statement]]] = {}
        self._expanded = 0
        self._calls = 0

    def expand(self, statements: Iterator[Statement], depth: int = 0) -> Iterator[Statement]:
        if depth > MAX_DEPTH:
            raise AssemblyError(f"macros and repetitions are nested more than {MAX_DEPTH} deep")
        for statement in statements:
            self.line = statement.line
            if statement.head in _CLOSERS or statement.head in self._macros:
                for body in self._bodies(statement, statements):
                    self._expanded += 1 + len(body)
                    if self._expanded > MAX_EXPANDED_STATEMENTS:
                        limit = MAX_EXPANDED_STATEMENTS
                        raise AssemblyError(f"macros expand to more than {limit} statements")
                    yield from self.expand(iter(body), depth + 1)
            else:
                yield statement

    def _bodies(
        self, opener: Statement, following: Iterator[Statement]
    ) -> Iterator[list[Statement]]:
        head, rest = opener.head, opener.rest
        if head not in _CLOSERS:
            yield self._call(head, split_arguments(rest))
            return
        branches = _block(opener, following)
        body = branches[0][1]
        if head == ".rept":
            yield from (body for _ in range(self.constant(rest)))
        elif head == ".irp":
            name, *values = split_arguments(rest) or [""]
            yield from (_substitute(body, {name: value}) for value in values)
        elif head == ".macro":
            name, *parameters = re.split(r"[\s,]+", re.sub(r"\s*=\s*", "=", rest.strip()))
            pairs = (parameter.partition("=") for parameter in parameters if parameter)
            self._macros[name] = {key: default for key, _, default in pairs}, body
        else:
            yield next((body for condition, body in branches if self._holds(condition)), [])

    def _holds(self, condition: Statement) -> bool:
        if condition.head in (".ifdef", ".ifndef"):
            return self.is_defined(condition.rest) == (condition.head == ".ifdef")
        return condition.head == ".else" or self.constant(condition.rest) != 0

    def _call(self, name: str, arguments: list[str]) -> list[Statement]:
        defaults, body = self._macros[name]
        if len(arguments) > len(defaults):
            raise AssemblyError(
                f"macro `{name}` takes {len(defaults)} arguments, not {len(arguments)}"
            )
        self._calls += 1
        given = {key: value for key, value in zip(defaults, arguments, strict=False) if value}
        return _substitute(body, defaults | given | {"@": str(self._calls)})


def _block(
    opener: Statement, following: Iterator[Statement]
) -> list[tuple[Statement, list[Statement]]]:
    """Take the statements up to the end of a block; a condition has a branch for each `.else`."""
    closer = _CLOSERS[opener.head]
    branches: list[tuple[Statement, list[Statement]]] = [(opener, [])]
    depth = 0
    for statement in following:
        depth += (_CLOSERS.get(statement.head) == closer) - (statement.head == closer)
        if depth < 0:
            return branches
        if depth == 0 and closer == ".endif" and statement.head in (".else", ".elseif"):
            branches.append((statement, []))
        else:
            branches[-1][1].append(statement)
    raise AssemblyError(f"`{opener.head}` has no `{closer}`")


def _substitute(body: list[Statement], values: dict[str, str]) -> list[Statement]:
    def replace(text: str) -> str:
        text = re.sub(r"\\(\w+|@)(\\\(\))?", lambda match: values.get(match[1], match[0]), text)
        if len(text) > MAX_EXPANDED_CHARACTERS:
            raise AssemblyError(
                f"a macro makes a line of over {MAX_EXPANDED_CHARACTERS} characters"
            )
        return text

    return [Statement(line, replace(head), replace(rest)) for line, head, rest in body]
