"""The names in `loc(...)`, by which a front end says which layer an op belongs to."""

from itertools import pairwise

from xdsl.dialects.builtin import FusedLoc, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Operation
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind, StringLiteral

_MOST_NAMES = 64
"""Of one op. Aliases that each fuse the one before would otherwise take quadratic time."""


def outermost(tokens: list[MLIRToken]) -> list[MLIRToken]:
    """The names and aliases among the tokens of a location, with its closing bracket.

    What a name encloses, the callers of a call site and metadata are left out, since front ends
    put stack frames there: `fused["a"("f"), callsite(#b at "g"), "c.py":1:2]` gives `"a"`, `#b`.
    """
    found: list[MLIRToken] = []
    depth, skip_to = 0, None
    for token, following in pairwise(tokens):
        depth += {"(": 1, "<": 1, ")": -1, ">": -1}.get(token.text, 0)
        is_name = token.kind is MLIRTokenKind.STRING_LIT and following.text != ":"
        if skip_to is not None:
            skip_to = None if depth <= skip_to else skip_to
        elif token.text == "at":
            skip_to = depth - 1
        elif is_name or token.kind is MLIRTokenKind.HASH_IDENT:
            found.append(token)
            skip_to = depth if following.text == "(" else None
        elif following.text == "<":
            skip_to = depth
    return found


def _names(cited: list[MLIRToken], aliases: dict[str, list[str]]) -> list[str]:
    names: list[str] = []
    for token in outermost(cited):
        if token.kind is MLIRTokenKind.HASH_IDENT:
            names += aliases.get(token.text, ())
        else:
            names.append(
                StringLiteral.from_span(token.span).bytes_contents.decode(errors="replace")
            )
    return list(filter(None, dict.fromkeys(names)))[:_MOST_NAMES]


def attach_names(
    ops: list[tuple[Operation, list[MLIRToken]]], definitions: dict[str, list[MLIRToken]]
) -> None:
    """Fuse its names into the location of each op, and of the unnamed ops in its regions.

    `ops` has inner ops first. An alias may be defined after its use in an op, but not in an alias.
    """
    aliases: dict[str, list[str]] = {}
    for alias, cited in definitions.items():
        aliases[alias] = _names(cited, aliases)
    for op, cited in ops:
        if op.name in ("builtin.module", "func.func"):
            continue
        names = [NameLoc(StringAttr(name), NoneAttr()) for name in _names(cited, aliases)]
        for inner in op.walk() if names else ():
            if not isinstance(inner.location, FusedLoc):
                inner.location = FusedLoc((inner.location, *names), NoneAttr())
