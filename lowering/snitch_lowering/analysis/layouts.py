"""Where the elements of tensors and memrefs lie, as types, slices and reshapes spell it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StridedLayoutAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from snitch_lowering.analysis.operations import shape_of

T = TypeVar("T")

BOX_KEYS: tuple[str, ...] = ("static_offsets", "static_sizes", "static_strides")


class StridedLayout(NamedTuple):
    """What a memref's type fixes; `None` where it does not."""

    offset: int | None
    strides: tuple[int | None, ...]


def memref_type(value: SSAValue) -> MemRefType:
    assert isinstance(value.type, MemRefType)
    return cast(MemRefType, value.type)


def layout_of(type: MemRefType) -> StridedLayout | None:
    """None for contiguous elements in row-major order, the only other layout of core form."""
    if isinstance(layout := type.layout, StridedLayoutAttr):
        return StridedLayout(layout.get_offset(), tuple(layout.get_strides()))
    return None


def row_major_strides(sizes: Sequence[T]) -> tuple[T, ...]:
    """Of numbers, or of polynomials."""
    return tuple(cast(T, prod(cast(Any, sizes[dim + 1 :]))) for dim in range(len(sizes)))


def static_shape(sizes: Iterable[object]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes)


# A model has few types, and xDSL verifies each one that it builds.
_tensor_type, _memref_type = lru_cache(4096)(TensorType), lru_cache(4096)(MemRefType)


def tensor_of(element: Attribute, sizes: Iterable[object]) -> TensorType[Attribute]:
    return _tensor_type(element, static_shape(sizes))


def memref_of(element: Attribute, sizes: Iterable[object]) -> MemRefType:
    return _memref_type(element, static_shape(sizes))


_array = lru_cache(4096)(DenseArrayBase.from_list)


def integer_array(values: Iterable[int], of: IntegerType = i64) -> DenseArrayBase:
    return _array(of, tuple(values))


def static_list(op: Operation, key: str) -> tuple[int, ...]:
    return cast(DenseArrayBase[IntegerType], op.properties[key]).get_values()


def mixed(static: Iterable[int | None], dynamic: Iterable[T]) -> tuple[int | T, ...]:
    """One of MLIR's lists, with the next of `dynamic` in the place of each entry left open."""
    values = iter(dynamic)
    return tuple([next(values) if n is None or n == DYNAMIC_INDEX else n for n in static])


def box_of(op: Operation, dynamic: Iterable[T]) -> list[tuple[int | T, ...]]:
    """The offsets, sizes and strides of a slice or a view, whose index operands are `dynamic`."""
    values = iter(dynamic)
    return [mixed(static_list(op, key), values) for key in BOX_KEYS]


def kept_dimensions(op: Operation) -> list[int]:
    """The dimension of the whole for each one of a slice, whose type may omit sizes of 1.

    Which of several dimensions of size 1 is kept makes no difference.
    """
    shape = shape_of(op.operands[0] if op.name == "tensor.insert_slice" else op.results[0])
    kept: list[int] = []
    for dimension, size in enumerate(static_list(op, "static_sizes")):
        if len(kept) < len(shape) and (size != 1 or shape[len(kept)] == 1):
            kept.append(dimension)
    return kept


def groups_of(op: Operation) -> list[list[int]]:
    """The runs of dimensions that a reshape merges, or splits one into."""
    groups = cast(ArrayAttr[ArrayAttr[IntegerAttr]], op.get_attr_or_prop("reassociation"))
    return [[dimension.value.data for dimension in group] for group in groups]


def reassociation(groups: Iterable[Iterable[int]]) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    return ArrayAttr(ArrayAttr(IntegerAttr(n, i64) for n in group) for group in groups)
