"""Ops that exist only until the reader has lowered them, and access to their attributes.

Such an op holds what MLIR's generic form would give it, whichever form it was written in. So one
lowering serves both forms, and none of these ops needs a class of its own.
"""

from collections.abc import Iterator
from functools import cache
from typing import cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import traits_def
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from snitch_lowering.analysis.layouts import mixed
from snitch_lowering.dialects.nest import Size

SEGMENTS = "operandSegmentSizes"


class SourceOp(Operation):
    traits = traits_def(NoTerminator())

    def __init__(self) -> None:
        raise TypeError("a source op is made by `create`")


@cache
def source_op_class(name: str) -> type[SourceOp]:
    ends_block = name.endswith(("yield", "in_parallel"))
    traits = traits_def(NoTerminator(), IsTerminator()) if ends_block else SourceOp.traits
    return type(name, (SourceOp,), {"name": name, "traits": traits})


def require(condition: object, expectation: str) -> None:
    """Refuse an invalid op. Whoever is reading it adds its name and line."""
    if not condition:
        raise VerifyException(f"expected {expectation}")


def attribute(op: Operation, name: str) -> Attribute:
    found = op.get_attr_or_prop(name)
    if found is None:
        raise VerifyException(f"expected the attribute `{name}`")
    return found


def has(op: Operation, name: str) -> bool:
    return op.get_attr_or_prop(name) is not None


def as_integers(value: Attribute) -> list[int]:
    """A list of integers in any of MLIR's spellings."""
    if isinstance(value, IntegerAttr):
        return [value.value.data]
    if isinstance(value, ArrayAttr):
        return [n for entry in cast(ArrayAttr[Attribute], value) for n in as_integers(entry)]
    if not isinstance(value, DenseArrayBase | DenseIntOrFPElementsAttr):
        raise VerifyException(f"expected integers, not {value}")
    return [int(n) for n in cast(DenseArrayBase[IntegerType], value).get_values()]


def integers(op: Operation, name: str) -> list[int]:
    return as_integers(attribute(op, name))


def integer(op: Operation, name: str) -> int:
    (value,) = integers(op, name)
    return value


def as_keyword(value: Attribute) -> str:
    """The case of an enum: `add` for `#linalg.binary_fn<add>` or `"add"`."""
    if isinstance(value, UnregisteredAttr):
        return value.value.data.strip("<> ").rpartition(" ")[2]
    require(isinstance(value, StringAttr), f"a keyword, not {value}")
    return cast(StringAttr, value).data


def symbol(op: Operation, name: str) -> str:
    value = attribute(op, name)
    return value.string_value() if isinstance(value, SymbolRefAttr) else as_keyword(value)


def as_map(value: Attribute) -> AffineMap:
    if not isinstance(value, AffineMapAttr):
        raise VerifyException(f"expected an affine map, not {value}")
    return value.data


def indexing_maps(op: Operation) -> list[AffineMap]:
    return [as_map(entry) for entry in cast(ArrayAttr[Attribute], attribute(op, "indexing_maps"))]


def sizes_of(op: Operation, name: str, dynamic: Iterator[SSAValue]) -> list[Size]:
    return list(mixed(integers(op, name), dynamic))


def ins_and_outs(op: Operation) -> tuple[list[SSAValue], list[SSAValue]]:
    """The operands of a destination-style op. Without segment sizes, the last is the output."""
    split = integers(op, SEGMENTS)[0] if has(op, SEGMENTS) else len(op.operands) - 1
    return list(op.operands[:split]), list(op.operands[split:])


def dimension(op: Operation, rank: int) -> int:
    axis = integer(op, "dimension")
    require(0 <= axis < rank, f"a dimension below {rank}")
    return axis
