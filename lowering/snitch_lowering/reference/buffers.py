"""The `memref` ops that make buffers and views, and addresses for those that flat form asks for."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from snitch_lowering.analysis.arrays import Array, DType, dtype_of
from snitch_lowering.analysis.layouts import (
    box_of,
    groups_of,
    kept_dimensions,
    row_major_strides,
    static_list,
)
from snitch_lowering.analysis.operations import shape_of
from snitch_lowering.reference.values import (
    Buffer,
    CheckFailed,
    filled_in,
    garbage,
    require_shape,
)

_FIRST_ADDRESS = 0x1000_0000
_ALIGNMENT_BYTES = 256


def allocate(of: Attribute, shape: Sequence[int]) -> Buffer:
    """A buffer with the layout of its type. Dynamic strides are chosen so that nothing overlaps."""
    layout = cast(MemRefType[Attribute], of)
    strides = list(layout.get_strides() or ())
    span = 1 + sum(
        abs(s) * max(n - 1, 0) for s, n in zip(strides, shape, strict=True) if s is not None
    )
    for axis in reversed(range(len(shape))):
        if strides[axis] is None:
            strides[axis], span = span, span * max(shape[axis], 1)
    steps = tuple(cast(list[int], strides))
    below = -sum(s * max(n - 1, 0) for s, n in zip(steps, shape, strict=True) if s < 0)
    offset = max(layout.get_offset() or 0, below)
    base = np.full(offset + span, garbage(dtype_of(of)))
    return Buffer(base, offset, tuple(shape), steps)


def _alloc(op: Operation, *sizes: Array) -> Buffer:
    shape = filled_in(shape_of(op.results[0]), sizes)
    require_shape(op, shape, op.results[0].type)
    return allocate(op.results[0].type, shape)


def _cast(op: Operation, source: Buffer) -> Buffer:
    require_shape(op, source.shape, op.results[0].type)
    return source


def _subview(op: Operation, source: Buffer, *dynamic: Array) -> Buffer:
    offsets, sizes, steps = box_of(op, map(int, dynamic))
    kept = kept_dimensions(op)
    strides = tuple(source.strides[axis] * steps[axis] for axis in kept)
    return Buffer(
        source.base, int(source.positions(offsets)), tuple(sizes[a] for a in kept), strides
    )


def _collapse(op: Operation, source: Buffer) -> Buffer:
    groups = groups_of(op)
    shape = tuple(prod(source.shape[axis] for axis in group) for group in groups)
    innermost = [max((a for a in g if source.shape[a] != 1), default=g[-1]) for g in groups]
    return Buffer(source.base, source.offset, shape, tuple(source.strides[a] for a in innermost))


def _expand(op: Operation, source: Buffer, *dynamic: Array) -> Buffer:
    shape = filled_in(static_list(op, "static_output_shape"), dynamic)
    strides = [
        stride * inner
        for group, stride in zip(groups_of(op), source.strides, strict=True)
        for inner in row_major_strides([shape[axis] for axis in group])
    ]
    return Buffer(source.base, source.offset, shape, tuple(strides) or row_major_strides(shape))


def _reinterpret(op: Operation, source: Buffer, *dynamic: Array) -> Buffer:
    (offset,), sizes, strides = box_of(op, map(int, dynamic))
    return Buffer(source.base, offset, sizes, strides)


def _metadata(op: Operation, source: Buffer) -> tuple[Any, ...]:
    numbers = (source.offset, *source.shape, *source.strides)
    return Buffer(source.base, 0, (), ()), *(np.array(n, np.int32) for n in numbers)


def _retyped(raw: Array, dtype: DType) -> Array:
    return raw[: len(raw) - len(raw) % dtype.itemsize].view(dtype)


def _view(op: Operation, source: Buffer, shift: Array, *sizes: Array) -> Buffer:
    base = _retyped(source.base[source.offset + int(shift) :], dtype_of(op.results[0].type))
    shape = filled_in(shape_of(op.results[0]), sizes)
    return Buffer(base, 0, shape, row_major_strides(shape))


def _load(op: Operation, source: Buffer, *indices: Array) -> Array:
    """Out of range it gives some element, as `tensor.extract` does."""
    if source.base.size == 0:
        return garbage(source.base.dtype)
    return source.base.take(source.positions(indices), mode="clip")


def _copy(op: Operation, source: Buffer, target: Buffer) -> tuple[()]:
    if source.shape != target.shape:
        raise CheckFailed(op, f"{op.name}: the shapes {source.shape} and {target.shape} differ")
    target.array[...] = source.array
    return ()


BUFFER_OPS: dict[str, Callable[..., Any]] = {
    "memref.alloc": _alloc,
    "memref.cast": _cast,
    "memref.collapse_shape": _collapse,
    "memref.copy": _copy,
    "memref.dim": lambda op, source, axis: np.array(source.shape, np.int32)[axis],
    "memref.expand_shape": _expand,
    "memref.extract_strided_metadata": _metadata,
    "memref.load": _load,
    "memref.reinterpret_cast": _reinterpret,
    "memref.subview": _subview,
    "memref.view": _view,
}


class AddressSpace:
    """Gives a buffer an address when one is first asked for, and finds the buffer again by it."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._memories: list[Array] = []
        self._by_host_address: dict[int, int] = {}
        self._free = _FIRST_ADDRESS

    def address_of(self, buffer: Buffer) -> int:
        host = buffer.base.ctypes.data
        if host not in self._by_host_address:
            self._by_host_address[host] = self._free
            self._starts.append(self._free)
            self._memories.append(buffer.base.view(np.uint8))
            self._free += (buffer.base.nbytes // _ALIGNMENT_BYTES + 1) * _ALIGNMENT_BYTES
        return self._by_host_address[host] + buffer.offset * buffer.base.itemsize

    def buffer_at(self, address: int, dtype: DType) -> Buffer:
        """Everything from `address` to the end of the buffer that holds it."""
        number = bisect_right(self._starts, address) - 1
        raw = self._memories[number][address - self._starts[number] :]
        self._by_host_address.setdefault(raw.ctypes.data, address)
        return Buffer.of(_retyped(raw, dtype))
