"""What a memref is once its type no longer says: a flat buffer, an offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    MemRefType,
    StridedLayoutAttr,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr

from lowering.dialects import cluster
from lowering.dialects.buffers import element_type, size_bytes
from lowering.dialects.nest import Size
from lowering.errors import CompileError
from lowering.flatten.affine import linear
from lowering.index import IndexBuilder, known


@dataclass(frozen=True)
class View:
    """Element `i` is `buffer[offset + sum(i[d] * strides[d])]`."""

    buffer: SSAValue
    offset: Size
    sizes: tuple[Size, ...]
    strides: tuple[Size, ...]
    origin: int = 0
    """How far the buffer starts behind MLIR's base pointer: the offset that a caller applied."""

    @property
    def element(self) -> Attribute:
        return element_type(self.buffer)

    def position(self, build: IndexBuilder, indices: Sequence[Size]) -> Size:
        return build.add(self.offset, build.dot(indices, self.strides))


class Layout(NamedTuple):
    """What a memref's type fixes; `None` where it does not."""

    offset: int | None
    strides: tuple[int | None, ...]


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def ranked_type(value: SSAValue, user: Operation) -> MemRefType:
    if not isinstance(value.type, MemRefType):
        raise CompileError.at(user, f"{user.name} needs a ranked memref here; cast it first")
    return cast(MemRefType, value.type)


def layout_of(type: MemRefType, user: Operation) -> Layout:
    """The strides of a type with an explicit layout."""
    layout = type.layout
    if isinstance(layout, StridedLayoutAttr):
        return Layout(layout.get_offset(), tuple(layout.get_strides()))
    if isinstance(layout, AffineMapAttr):
        affine, rank = layout.data, type.get_num_dims()
        dims = [AffineExpr.dimension(d) for d in range(rank)]
        if affine.num_symbols == 0 and list(affine.results) == dims:
            shape = [None if size == DYNAMIC_INDEX else size for size in type.get_shape()]
            return Layout(0, tuple(_product(shape[d + 1 :]) for d in range(rank)))
        # Whatever changes with the symbols is dynamic.
        forms = [
            linear(result.replace_dims_and_symbols(dims, [symbol] * affine.num_symbols), rank)
            for symbol in map(AffineExpr.constant, (1, 2))
            for result in affine.results
        ]
        if len(forms) == 2 and (one := forms[0]) is not None and (two := forms[1]) is not None:
            pairs = zip((one.constant, *one[1]), (two.constant, *two[1]), strict=True)
            offset, *strides = (a if a == b else None for a, b in pairs)
            return Layout(offset, tuple(strides))
    raise CompileError.at(user, f"the layout of {type} is not strided; write it as strided<[...]>")


def _product(sizes: Iterable[int | None]) -> int | None:
    product = 1
    for size in sizes:
        if size is None:
            return None
        product *= size
    return product


def mixed(static: Iterable[int | float | None], dynamic: Iterable[SSAValue]) -> tuple[Size, ...]:
    """MLIR's list of static entries, with an operand in the place of each dynamic one."""
    values = iter(dynamic)
    return tuple(
        known(next(values)) if entry is None or entry == DYNAMIC_INDEX else int(entry)
        for entry in static
    )


def contiguous_strides(build: IndexBuilder, sizes: Sequence[Size], unit: Size = 1) -> list[Size]:
    strides = [unit] if sizes else []
    for size in reversed(sizes[1:]):
        strides.append(build.mul(strides[-1], size))
    return strides[::-1]


def contiguous(build: IndexBuilder, buffer: SSAValue, sizes: Sequence[Size]) -> View:
    return View(buffer, 0, tuple(sizes), tuple(contiguous_strides(build, sizes)))


def rebased(build: IndexBuilder, buffer: SSAValue, offset: Size, type: Attribute) -> SSAValue:
    """A buffer of the given type that starts at `buffer[offset]`."""
    if offset == 0 and buffer.type == type:
        return buffer
    start = build.emit(cluster.AddressOfOp(buffer))
    address = build.add(start, build.mul(offset, size_bytes(element_type(buffer))))
    return build.emit(cluster.BufferAtOp(build.value(address), type))
