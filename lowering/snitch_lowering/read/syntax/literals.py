"""The bytes of dense constants, decoded without a Python object for each weight where possible."""

import re
from math import prod

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import StringLiteral

from snitch_lowering.analysis.arrays import round_to, stored_dtype

_ALIGNMENT_DIGITS = 8
"""A resource starts with its alignment, in four bytes."""

_RESOURCE_KEY = re.compile(r'(?:"((?:[^"\\\n]|\\.)*+)"|(?<![\w$.-])([\w$.-]++))\s*+:\s*+"')
_NUMBER = re.compile(r"true|false|-?(?:0x[0-9a-fA-F]++|[0-9]++(?:\.[0-9]*+(?:[eE][+-]?[0-9]++)?)?)")


def unquoted(literal: Span) -> str:
    return StringLiteral.from_span(literal).bytes_contents.decode(errors="replace")


def find_resources(text: str) -> dict[str, list[tuple[int, int]]]:
    """Where the digits of each blob in the file's `{-# ... #-}` section start and end."""
    resources: dict[str, list[tuple[int, int]]] = {}
    position = text.find("dialect_resources", max(text.find("{-#"), 0))
    while position >= 0 and (key := _RESOURCE_KEY.search(text, position)) is not None:
        position = text.find('"', key.end())
        if position >= 0 and text.startswith("0x", key.end()):
            name = key[2] or unquoted(Span(key.start(1) - 1, key.end(1) + 1, Input(text, "")))
            resources.setdefault(name, []).append((key.end() + 2 + _ALIGNMENT_DIGITS, position))
        position += position >= 0
    return resources


def decode_hex(digits: str, element: Attribute, count: int, may_splat: bool) -> bytes:
    """Raises ValueError, with the cause, unless the digits hold `count` elements."""
    try:
        data = bytes.fromhex(digits)
    except ValueError:
        raise ValueError("its data is not pairs of hexadecimal digits") from None
    dtype = stored_dtype(element)
    if dtype == np.bool_:
        raw = np.frombuffer(data, np.uint8)
        # Older versions of MLIR pack eight to a byte, and write a splat as 0x00 or 0xFF.
        is_splat = may_splat and data == b"\x01"
        if not is_splat and len(data) != count and len(data) == (count + 7) // 8:
            raw = np.unpackbits(raw, count=count, bitorder="little")
        data = (raw != 0).tobytes()
    if may_splat and len(data) == dtype.itemsize:
        return data * count
    if len(data) != count * dtype.itemsize:
        raise ValueError(f"it holds {len(data)} bytes, but its type needs {count * dtype.itemsize}")
    return data


def _brackets(shape: tuple[int, ...]) -> str:
    return "[" + ",".join([_brackets(shape[1:])] * shape[0]) + "]" if shape else "0"


def _integer(word: str, width: int) -> int:
    if width == 1 and word in ("true", "false"):
        return word == "true"
    value = int(word, 16 if "x" in word else 10)
    if not -(1 << (width - 1)) <= value < 1 << width:
        raise ValueError(f"{word} does not fit in {width} bits")
    return value % (1 << width)


def decode_list(body: str, element: Attribute, shape: tuple[int, ...]) -> bytes:
    """The elements of `dense<body>`: one for all, or lists nested as `shape`."""
    words = _NUMBER.findall(body)
    skeleton = "".join(_NUMBER.sub("0", body).split())
    if stray := skeleton.strip("[0,]"):
        raise ValueError(f"`{stray[0]}` cannot be part of a number")
    if skeleton != "0" and (words or prod(shape)):
        if len(words) != prod(shape):
            raise ValueError(f"it lists {len(words)} elements, but its type has {prod(shape)}")
        if skeleton != _brackets(shape):
            raise ValueError("its lists are not nested as its shape says")
    dtype = stored_dtype(element)
    bits = np.dtype(f"u{dtype.itemsize}")
    if isinstance(element, IntegerType | IndexType):
        width = 64 if isinstance(element, IndexType) else element.bitwidth
        values = np.array([_integer(word, width) for word in words], bits)
    else:
        decimal = np.array([0.0 if "x" in word else float(word) for word in words])
        values = round_to(decimal, dtype).view(bits)
        for position, word in enumerate(words if "x" in body else ()):
            if "x" in word:
                values[position] = _integer(word, 8 * dtype.itemsize)
    return values.tobytes() * (prod(shape) if skeleton == "0" else 1)
