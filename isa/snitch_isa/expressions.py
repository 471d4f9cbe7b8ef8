"""Tokens and constant expressions of assembly text."""

import operator
import re
from collections.abc import Callable

from snitch_isa.errors import AssemblyError
from snitch_isa.program import Ref
from snitch_isa.pseudo import split_address

STRING = r'"(?:[^"\\\n]|\\.)*"'
CHARACTER = r"'(?:[^\\\n]|\\.)'"
NAME = rf"[A-Za-z_.$][\w.$]*|{STRING}"
MAX_NESTING = 64

_TOKEN = re.compile(rf"\s*(\d\w*|{NAME}|{CHARACTER}|<<|>>|[<>=!]=|&&|\|\||%\w+(?=\()|@plt|\S)")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"b": b"\b", b"f": b"\f"}
_PARTS = ("hi", "lo", "pcrel_hi", "pcrel_lo")


def _divide(a: int, b: int) -> int:
    if b == 0:
        raise AssemblyError("division by zero")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# GNU's precedence, not C's; a true comparison is -1.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "||": (1, lambda a, b: int(bool(a or b))),
    "&&": (2, lambda a, b: int(bool(a and b))),
    "==": (3, lambda a, b: -(a == b)),
    "!=": (3, lambda a, b: -(a != b)),
    "<": (3, lambda a, b: -(a < b)),
    "<=": (3, lambda a, b: -(a <= b)),
    ">": (3, lambda a, b: -(a > b)),
    ">=": (3, lambda a, b: -(a >= b)),
    "+": (4, operator.add),
    "-": (4, operator.sub),
    "|": (5, operator.or_),
    "&": (5, operator.and_),
    "^": (5, operator.xor),
    "*": (6, operator.mul),
    "/": (6, _divide),
    "%": (6, lambda a, b: a - b * _divide(a, b)),
    "<<": (6, lambda a, b: a << b % 64),
    ">>": (6, lambda a, b: a % (1 << 64) >> b % 64),
}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": lambda a: int(not a),
}


def unescape(quoted: str) -> bytes:
    def replace(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, other = match.groups()
        if other:
            return _ESCAPED.get(other, other)
        return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])

    return _ESCAPE.sub(replace, quoted[1:-1].encode(errors="surrogateescape"))


def symbol_name(text: str) -> str:
    if not re.fullmatch(NAME, text) or text == '""':
        raise AssemblyError(f"expected a name, not `{text}`")
    return unescape(text).decode(errors="surrogateescape") if text[0] == '"' else text


def _integer(token: str) -> int:
    try:
        value = int(token, 8 if token[0] == "0" and token.isdigit() else 0)
    except ValueError:
        raise AssemblyError(f"`{token[:40]}` is not an integer") from None
    if value >> 64:
        raise AssemblyError(f"`{token[:40]}` does not fit in 64 bits")
    return value


def _wrap(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def _combine(sign: str, a: int | Ref, b: int | Ref) -> int | Ref:
    match a, sign, b:
        case int(), _, int():
            return _wrap(_BINARY[sign][1](a, b))
        case Ref(part=""), "+" | "-", int():
            return a._replace(addend=_wrap(_BINARY[sign][1](a.addend, b)))
        case int(), "+", Ref():
            return _combine(sign, b, a)
        case Ref(part="", minus=""), "-", Ref(part="", minus=""):
            return Ref(a.symbol, a.addend - b.addend, minus=b.symbol)
    symbol = a if isinstance(a, Ref) else b
    assert isinstance(symbol, Ref)
    raise AssemblyError(
        f"cannot apply `{sign}` to `{symbol.symbol}`, whose value is not known here; "
        "an address allows only adding a constant or subtracting another address"
    )


class _Reader:
    def __init__(self, text: str, lookup: Callable[[str], int | Ref]) -> None:
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(text.rstrip()))]
        self.lookup = lookup

    def expect(self, wanted: str) -> None:
        if (found := self.tokens.pop()) != wanted:
            raise AssemblyError(f"unexpected `{found}`" if found else f"missing `{wanted}`")

    def expression(self, weakest: int, depth: int) -> int | Ref:
        value = self._operand(depth)
        while (sign := self.tokens[-1]) in _BINARY and _BINARY[sign][0] >= weakest:
            self.tokens.pop()
            value = _combine(sign, value, self.expression(_BINARY[sign][0] + 1, depth + 1))
        return value

    def _operand(self, depth: int) -> int | Ref:
        if depth > MAX_NESTING:
            raise AssemblyError(f"an expression is nested more than {MAX_NESTING} deep")
        token = self.tokens.pop()
        if token == "(":
            value = self.expression(0, depth + 1)
            self.expect(")")
            return value
        if token in _UNARY:
            value = self._operand(depth + 1)
            return _UNARY[token](value) if isinstance(value, int) else _combine(token, 0, value)
        if token.startswith("%") and token != "%":
            return _select(token[1:], self._operand(depth + 1))
        if re.fullmatch(CHARACTER, token):
            return unescape(token)[0]
        if token[:1].isdigit() and not re.fullmatch(r"\d+[bf]", token):
            return _integer(token)
        if not token:
            raise AssemblyError("an operand is missing")
        if self.tokens[-1] == "@plt":
            self.tokens.pop()
        return self.lookup(token)


def _select(part: str, value: int | Ref) -> int | Ref:
    if part not in _PARTS:
        raise AssemblyError(f"`%{part}` is not supported; use %{', %'.join(_PARTS)}")
    if isinstance(value, Ref) and not value.part:
        return value._replace(part=part)
    if isinstance(value, int) and part in ("hi", "lo"):
        return split_address(value)[part == "lo"]
    raise AssemblyError(f"`%{part}` needs a symbol")


def evaluate(text: str, lookup: Callable[[str], int | Ref]) -> int | Ref:
    """`lookup` gives the meaning of a name, of `.` and of a numbered label such as `1b`."""
    reader = _Reader(text, lookup)
    value = reader.expression(0, 0)
    reader.expect("")
    return value
