"""Gathers, scatters and masks."""

from math import prod

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    BOOL,
    INT8,
    INT64,
    Unsupported,
    is_float,
    is_unsigned,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.shapes import rearranged
from snitch_backend.importers.onnx_layer.text import torch_type
from snitch_backend.importers.onnx_layer.values import Size, Value


def coordinates(x: Value, axis: int) -> Value:
    """The index along `axis` of each element of `x`, to be broadcast."""
    return x.graph.arange(x.size(axis)).unsqueeze(*range(1, x.rank - axis % x.rank))


def _wrapped(indices: Value, size: Size) -> Value:
    indices = indices.cast(INT64)
    return (indices < 0).where(indices + size, indices)


def _rows(data: Value, indices: Value, batch_axes: int = 0) -> tuple[Value, Value]:
    """`data` with the axes that the tuples in `indices` address as one, and each tuple's row."""
    g, depth = data.graph, indices.fixed(-1)
    tuples = g.full(indices.sizes[:-1], 0, INT64)
    rows = tuples
    for axis in range(batch_axes + depth):
        if axis < batch_axes:
            index = coordinates(tuples, axis)
        else:
            index = _wrapped(indices.take(axis - batch_axes, -1), data.size(axis))
        rows = rows * data.size(axis) + index
    addressed = batch_axes + depth
    return data.reshape(prod(data.sizes[:addressed]), *data.sizes[addressed:]), rows


@rule("Gather")
def gather(g: Graph, x: Value, indices: Value, *, axis: int) -> Value:
    known, size = indices.array, x.shape[axis]
    if known is not None and size is not None and ((known < -size) | (known >= size)).any():
        raise Unsupported(f"an index lies outside axis {axis}, of size {size}; correct it")
    return g.keep(x, indices.cast(INT64), axis=axis % x.rank)[0]


@rule("GatherND")
def gather_tuples(g: Graph, data: Value, indices: Value, *, batch_dims: int) -> Value:
    table, rows = _rows(data, indices, batch_dims)
    return table.take(rows)


@rule("GatherElements")
def gather_elements(g: Graph, data: Value, indices: Value, *, axis: int) -> Value:
    return g.keep(data, _wrapped(indices, data.size(axis)), axis=axis % data.rank)[0]


@rule("ScatterND")
def scatter_tuples(
    g: Graph, data: Value, indices: Value, updates: Value, *, reduction: str
) -> Value:
    table, rows = _rows(data, indices)
    count, rest = prod(rows.sizes), table.sizes[1:]
    rows = rows.reshape(count, *[1] * len(rest)).expand(count, *rest)
    updated = table.op("ScatterElements", rows, updates.reshape(count, *rest), reduction=reduction)
    return updated.reshape(*data.sizes)


@rule("ScatterElements")
def scatter_elements(
    g: Graph, data: Value, indices: Value, updates: Value, *, axis: int, reduction: str
) -> Value | None:
    if 0 in updates.shape:
        return data
    if data.dtype == BOOL:
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
        return g.again(data.cast(INT8), indices, updates.cast(INT8), reduction=reduction)[0].cast(
            BOOL
        )
    if reduction == "mean":
        wide = widened(data.dtype) if is_float(data.dtype) else INT64
        pairs = (
            (data.cast(wide), updates.cast(wide)),
            [g.full(v.sizes, 1, wide) for v in (data, updates)],
        )
        total, count = (g.again(a, indices, b, reduction="add")[0] for a, b in pairs)
        return ((total if is_float(wide) else total - total % count) / count).cast(data.dtype)
    if is_unsigned(data.dtype) and reduction in ("max", "min"):
        return None
    indices, axis = _wrapped(indices, data.size(axis)), axis % data.rank
    if reduction not in ("max", "min"):
        return g.keep(data, indices, updates, axis=axis)[0]
    # IREE lowers PyTorch's operator for these, but does not import ONNX's to it.
    result, use = g.new(data.dtype, data.shape), g.text.use
    constants = (f"int {axis}", f'str "a{reduction}"', "bool true")
    along, kind, with_self = (g.text.define(f"torch.constant.{each}") for each in constants)
    g.text.add(
        f"{result.name} = torch.aten.scatter_reduce.two {use(data)}, {along}, {use(indices)}, "
        f"{use(updates)}, {kind}, {with_self} : {torch_type(data)}, !torch.int, "
        f"{torch_type(indices)}, {torch_type(updates)}, !torch.str, !torch.bool "
        f"-> {torch_type(result)}"
    )
    return result


@rule("TensorScatter")
def update_cache(
    g: Graph, cache: Value, update: Value, starts: Value | None = None, *, axis: int, mode: str
) -> Value:
    positions = coordinates(update, axis)
    if starts is not None:
        positions = positions + starts.along(0, cache.rank)
    if mode == "circular":
        positions = positions % cache.size(axis)
    return cache.op("ScatterElements", positions.expand(*update.sizes), update, axis=axis)


@rule("ReverseSequence")
def reverse(g: Graph, x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    times, lengths = coordinates(x, time_axis), lengths.along(batch_axis, x.rank)
    sources = (times < lengths).where(lengths - 1 - times, times)
    return x.op("GatherElements", sources.expand(*x.sizes), axis=time_axis)


@rule("Trilu")
def triangle(g: Graph, x: Value, k: Value | None = None, *, upper: int) -> Value:
    diagonals = coordinates(x, -1) - coordinates(x, -2)
    first = 0 if k is None else k.reshape()
    return (diagonals >= first if upper else diagonals <= first).where(x, 0)


@rule("EyeLike")
def eye(g: Graph, x: Value, *, k: int, dtype: int = 0) -> Value:
    return (coordinates(x, 1) - coordinates(x, 0)).equal(k).cast(g.node.dtypes[0])


@rule("OneHot")
def one_hot(g: Graph, indices: Value, depth: Value, values: Value, *, axis: int) -> Value:
    rank = indices.rank + 1
    count = g.node.declared_size(axis) or depth.reshape().cast(INT64)
    classes = g.arange(count).unsqueeze(*range(1, rank - axis % rank))
    hot = _wrapped(indices, count).unsqueeze(axis % rank).equal(classes)
    return hot.where(values.take(1), values.take(0))


@rule("Hardmax")
def first_maximum(g: Graph, x: Value, *, axis: int) -> Value:
    return x.op("ArgMax", axis=axis).equal(coordinates(x, axis)).cast(x.dtype)


@rule("MaxUnpool")
def unpool(
    g: Graph,
    x: Value,
    indices: Value,
    sizes: Value | None = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Value:
    """The indices count in the shape that was pooled. `sizes` only pads that at the end."""
    rank = len(kernel_shape)
    pads, strides = pads or [0] * 2 * rank, strides or [1] * rank
    pooled = x.sizes[:2] + [
        (x.size(2 + d) - 1) * strides[d] + kernel_shape[d] - pads[d] - pads[rank + d]
        for d in range(rank)
    ]
    if sizes is not None:
        declared = g.node.shapes[0] or (None,) * x.rank
        pooled = [sizes.take(d) if n is None else n for d, n in enumerate(declared)]
    count, zeros = prod(x.sizes), g.full([prod(pooled)], 0, x.dtype)
    return zeros.op("ScatterElements", indices.reshape(count), x.reshape(count)).reshape(*pooled)


def _positions(flags: Value) -> Value:
    """Of the elements of a vector that are true. The others are added into one spare place."""
    g, size = flags.graph, flags.size(0)
    ones = flags.cast(INT64)
    places = flags.where(ones.op("CumSum", g.integers(0)) - 1, size)
    packed = g.full([size + 1], 0, INT64).op(
        "ScatterElements", places, g.arange(size), reduction="add"
    )
    return packed.slice(0, 0, ones.reduce("Sum", 0))


@rule("NonZero")
def non_zero(g: Graph, x: Value) -> Value:
    positions = _positions(x.cast(BOOL).reshape(prod(x.sizes)))
    if x.rank == 0:
        return g.full([0, positions.size(0)], 0, INT64)
    return g.stack([positions // prod(x.sizes[d + 1 :]) % x.size(d) for d in range(x.rank)], 0)


@rule("Compress")
def compress(g: Graph, x: Value, flags: Value, *, axis: int | None = None) -> Value:
    x, axis = (x.reshape(prod(x.sizes)), 0) if axis is None else (x, axis % x.rank)
    known = flags.array
    return rearranged(
        x, _positions(flags) if known is None else g.integers(np.flatnonzero(known)), axis
    )
