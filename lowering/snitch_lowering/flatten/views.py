"""What a memref is once its type no longer says: a flat buffer, an offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.layouts import mixed
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type, size_bytes
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder


@dataclass(frozen=True)
class FlatView:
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


def sizes_in(static: Iterable[int | None], dynamic: Iterable[SSAValue]) -> tuple[Size, ...]:
    return mixed(static, map(known, dynamic))


def contiguous_strides(build: IndexBuilder, sizes: Sequence[Size], unit: Size = 1) -> list[Size]:
    strides = [unit] if sizes else []
    for size in reversed(sizes[1:]):
        strides.append(build.mul(strides[-1], size))
    return strides[::-1]


def contiguous(build: IndexBuilder, buffer: SSAValue, sizes: Sequence[Size]) -> FlatView:
    return FlatView(buffer, 0, tuple(sizes), tuple(contiguous_strides(build, sizes)))


def rebased(build: IndexBuilder, buffer: SSAValue, offset: Size, type: Attribute) -> SSAValue:
    """A buffer of the given type that starts at `buffer[offset]`."""
    if offset == 0 and buffer.type == type:
        return buffer
    start = build.emit(cluster.AddressOfOp(buffer))
    address = build.add(start, build.mul(offset, size_bytes(element_type(buffer))))
    return build.emit(cluster.BufferAtOp(build.value(address), type))
