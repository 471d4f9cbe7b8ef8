"""The `tensor` ops of core form. A tensor is an array that nothing writes to."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation

from snitch_lowering.analysis.arrays import Array, dtype_of
from snitch_lowering.analysis.layouts import box_of, groups_of, kept_dimensions, static_list
from snitch_lowering.analysis.operations import shape_of
from snitch_lowering.reference.scalars import number
from snitch_lowering.reference.values import CheckFailed, filled_in, garbage, require_shape


def _empty(op: Operation, *sizes: Array) -> Array:
    shape = filled_in(shape_of(op.results[0]), sizes)
    require_shape(op, shape, op.results[0].type)
    return np.broadcast_to(garbage(dtype_of(op.results[0].type)), shape)


def _extract(op: Operation, source: Array, *indices: Array) -> Array:
    """Indices are clamped, since exporters index out of bounds and then select another value."""
    if source.size == 0:
        return garbage(source.dtype)
    return source[tuple(np.clip(i, 0, n - 1) for i, n in zip(indices, source.shape, strict=True))]


def _insert(op: Operation, element: Array, target: Array, *indices: Array) -> Array:
    if not all(0 <= index < size for index, size in zip(indices, target.shape, strict=True)):
        raise CheckFailed(op, f"{op.name}: an index is outside the shape {target.shape}")
    result = target.copy()
    result[indices] = element
    return result


def _slices(op: Operation, shape: Sequence[int], dynamic: Sequence[Array]) -> tuple[Any, ...]:
    """Index arrays for the slice, which unlike NumPy's slices allow any stride."""
    axes: list[Array] = []
    for offset, size, stride, bound in zip(*box_of(op, map(int, dynamic)), shape, strict=True):
        axes.append(offset + stride * np.arange(size))
        if size < 0 or (size and not 0 <= axes[-1].min() <= axes[-1].max() < bound):
            raise CheckFailed(op, f"{op.name}: the slice is outside the shape {tuple(shape)}")
    return np.ix_(*axes)


def _extract_slice(op: Operation, source: Array, *dynamic: Array) -> Array:
    part = np.asarray(source[_slices(op, source.shape, dynamic)])
    return part.reshape([part.shape[axis] for axis in kept_dimensions(op)])


def _insert_slice(op: Operation, part: Array, target: Array, *dynamic: Array) -> Array:
    result = target.copy()
    result[_slices(op, target.shape, dynamic)] = _reshaped(
        op, part, box_of(op, map(int, dynamic))[1]
    )
    return result


def _reshaped(op: Operation, source: Array, shape: Sequence[int]) -> Array:
    if prod(shape) != source.size or min(shape, default=0) < 0:
        raise CheckFailed(op, f"{op.name}: shape {source.shape} cannot become {tuple(shape)}")
    return source.reshape(shape)


def _typed(op: Operation, result: Array) -> Array:
    require_shape(op, result.shape, op.results[0].type)
    return result


def _collapse(op: Operation, source: Array) -> Array:
    shape = [prod(source.shape[axis] for axis in group) for group in groups_of(op)]
    return _typed(op, _reshaped(op, source, shape))


def _expand(op: Operation, source: Array, *dynamic: Array) -> Array:
    return _typed(
        op, _reshaped(op, source, filled_in(static_list(op, "static_output_shape"), dynamic))
    )


def _concat(op: Operation, *parts: Array) -> Array:
    axis = number(op, "dim")
    if len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1:
        raise CheckFailed(op, f"{op.name}: the shapes {[part.shape for part in parts]} differ")
    return _typed(op, np.concatenate(parts, axis))


def pad(op: Operation, fill: Array, source: Array, *dynamic: Array) -> Array:
    """Negative padding crops."""
    values = iter(dynamic)
    low, high = (filled_in(static_list(op, key), values) for key in ("static_low", "static_high"))
    shape = [sum(parts) for parts in zip(low, source.shape, high, strict=True)]
    require_shape(op, shape, op.results[0].type)
    result = np.full(shape, fill, source.dtype)
    spans = [
        (max(before, 0), max(before, 0, min(before + size, total)), before)
        for before, size, total in zip(low, source.shape, shape, strict=True)
    ]
    inside = source[tuple(slice(start - shift, stop - shift) for start, stop, shift in spans)]
    result[tuple(slice(start, stop) for start, stop, _ in spans)] = inside
    return result


TENSOR_OPS: dict[str, Callable[..., Array]] = {
    "tensor.cast": _typed,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": _concat,
    "tensor.dim": lambda op, source, axis: np.array(source.shape, np.int32)[axis],
    "tensor.empty": _empty,
    "tensor.expand_shape": _expand,
    "tensor.extract": _extract,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": lambda op, *elements: np.array(
        elements, dtype_of(op.results[0].type)
    ).reshape(shape_of(op.results[0])),
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.reshape": lambda op, source, shape: _typed(op, _reshaped(op, source, shape.tolist())),
}
