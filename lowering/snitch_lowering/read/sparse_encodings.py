"""The text of a `#sparse_tensor.encoding`, of which we read CSR."""

import re
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Attribute

_LEVELS = re.compile(r"map=\((\w+),(\w+)\)->\(\1:dense,\2:compressed\)")
_OLDER_LEVELS = re.compile(r'(?:lvlTypes|dimLevelType)=\["dense","compressed"\]')
_WIDTH = re.compile(r"(posWidth|pointerBitWidth|crdWidth|indexBitWidth)=(0|8|16|32|64)\b")


class Csr(NamedTuple):
    """The types of the two arrays of indices. Both are unsigned."""

    positions: IntegerType
    coordinates: IntegerType


def is_sparse(of: Attribute) -> bool:
    return isinstance(of, TensorType) and str(of.encoding).startswith("#sparse_tensor.")


def csr_of(of: TensorType[Attribute]) -> Csr | None:
    """None for any other format. A width of 0 stands for the device's index, which has 32 bits."""
    text = re.sub(r"//.*|\s", "", str(of.encoding)).removeprefix("#sparse_tensor.encoding")
    rest, levels = _LEVELS.subn("", text)
    rest, older = _OLDER_LEVELS.subn("", rest)
    if levels + older != 1 or len(of.shape) != 2 or _WIDTH.sub("", rest).strip("<{,}>"):
        return None
    widths = {key.startswith("p"): int(bits) for key, bits in _WIDTH.findall(rest)}
    return Csr(*(IntegerType(widths.get(is_position) or 32) for is_position in (True, False)))
