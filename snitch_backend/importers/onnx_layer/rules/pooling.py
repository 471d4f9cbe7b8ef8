"""Pooling. IREE is left only floats, and windows that lie wholly inside their input."""

from functools import reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    FLOAT32,
    Unsupported,
    is_float,
    limits,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.windows import Window, windows
from snitch_backend.importers.onnx_layer.values import Size, Value, shape_of


def _taps(x: Value, axes: list[Window], counts: list[Size]) -> list[Value]:
    """For each place in the window, in row-major order, what it holds in every window."""
    taps = [x]
    for d, (axis, count) in enumerate(zip(axes, counts, strict=True)):
        starts = range(0, axis.reach, axis.dilation)
        span = (count - 1) * axis.stride + 1
        taps = [tap.slice(2 + d, n, n + span, axis.stride) for tap in taps for n in starts]
    return taps


def _pooled(op_type: str, x: Value, axes: list[Window], ceil: bool) -> Value:
    """IREE's pooling of an input that is padded already."""
    g = x.graph
    if len(axes) > 3:
        raise Unsupported("it is supported with up to 3 spatial axes")
    if len(axes) == 1:
        return _pooled(op_type, x.unsqueeze(2), [Window(1, 1, 1, 1, 0, 0), *axes], ceil).squeeze(2)
    result = g.new(x.dtype, (*x.shape[:2], *shape_of(axis.windows(ceil) for axis in axes)))
    attributes = {
        "kernel_shape": [axis.taps for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": [axis.dilation for axis in axes],
    }
    g.text.operator(op_type, [x], attributes, [result])
    return result


def _places_of_maxima(
    x: Value, maxima: Value, axes: list[Window], ceil: bool, by_column: bool
) -> Value:
    g, sizes, pads = x.graph, x.sizes, [axis.pads(ceil) for axis in axes]
    order = [0, 1, *(reversed(range(2, x.rank)) if by_column else range(2, x.rank))]
    places = g.arange(prod(sizes)).reshape(*(sizes[d] for d in order)).transpose(*order)
    counts = [axis.windows(ceil) for axis in axes]
    candidates = zip(
        _taps(x.pad(pads, np.nan), axes, counts), _taps(places.pad(pads), axes, counts), strict=True
    )
    found = g.integers(0)
    for element, place in reversed(list(candidates)):
        found = element.equal(maxima).where(place, found)
    return found


@rule("MaxPool")
def maximum_pooling(
    g: Graph, x: Value, *, ceil_mode: int, storage_order: int, **sliding: Any
) -> list[Value]:
    axes, ceil = windows(x, **sliding), bool(ceil_mode)
    floats = x if is_float(x.dtype) else x.cast(FLOAT32)
    padded = floats.pad([axis.pads(ceil) for axis in axes], limits(x.dtype)[0])
    maxima = _pooled("MaxPool", padded, axes, ceil)
    if len(g.node.shapes) == 1:
        return [maxima.cast(x.dtype)]
    return [
        maxima.cast(x.dtype),
        _places_of_maxima(floats, maxima, axes, ceil, bool(storage_order)),
    ]


def _mean_with_zeros(x: Value, axes: list[Window], ceil: bool) -> Value:
    padded = x.pad([axis.pads(ceil) for axis in axes])
    if all(axis.dilation == 1 for axis in axes):
        return _pooled("AveragePool", padded, axes, ceil)
    taps = _taps(padded, axes, [axis.windows(ceil) for axis in axes])
    return reduce(add, taps) / len(taps)


@rule("AveragePool")
def average_pooling(
    g: Graph, x: Value, *, ceil_mode: int, count_include_pad: int, **sliding: Any
) -> Value:
    """The mean over whole windows, corrected along each axis for the places that do not count."""
    axes, ceil = windows(x, **sliding), bool(ceil_mode)
    mean = _mean_with_zeros(x, axes, ceil)
    correction = g.constant(1, widened(x.dtype))
    for d, axis in enumerate(axes):
        starts = g.arange(axis.windows(ceil)).unsqueeze(1) * axis.stride - axis.before
        places = starts + np.arange(0, axis.reach, axis.dilation)
        if count_include_pad:
            counted = places < axis.size + axis.after
        else:
            counted = (places >= 0) & (places < axis.size)
        is_disputed = (
            count_include_pad and axis.dilation > 1 and (axis.before, axis.after) == (0, 0)
        )
        if is_disputed and ceil and (counted.array is None or not counted.array.all()):
            raise Unsupported(
                "runtimes differ on `count_include_pad` with `ceil_mode` and `dilations` but no "
                "`pads`; set `count_include_pad` to 0"
            )
        factors = axis.taps / counted.cast(correction.dtype).reduce("Sum", 1).op("Max", 1)
        if factors.array is None or (factors.array != 1).any():
            correction = correction * factors.along(2 + d, x.rank)
    return (
        mean
        if correction.is_single and correction.number() == 1
        else mean * correction.cast(x.dtype)
    )


@rule("LpPool")
def norm_pooling(g: Graph, x: Value, *, ceil_mode: int, p: int, **sliding: Any) -> Value:
    axes = windows(x, **sliding)
    powers = x.cast(widened(x.dtype)).op("Abs").op("Pow", p)
    total = _mean_with_zeros(powers, axes, bool(ceil_mode)) * prod(axis.taps for axis in axes)
    return total.op("Pow", 1 / p).cast(x.dtype)


@rule("GlobalLpPool")
def global_norm(g: Graph, x: Value, *, p: int) -> Value:
    powers = x.cast(widened(x.dtype)).op("Abs").op("Pow", p)
    return powers.reduce("Sum", *range(2, x.rank), keep=True).op("Pow", 1 / p).cast(x.dtype)


@rule("GlobalMaxPool", "GlobalAveragePool")
def global_pooling(g: Graph, x: Value) -> Value | None:
    kind = "Max" if g.node.op_type == "GlobalMaxPool" else "Mean"
    if kind == "Mean" and x.rank == 4 and x.is_static:
        return None
    return x.reduce(kind, *range(2, x.rank), keep=True) if x.rank > 2 else x
