"""Operators that reshape, cut, join and pad.

IREE wants their parameters as constants. Where one is an input instead, the shape that the model
declares for the result stands in for it, or the elements are gathered by computed indices.
"""

from itertools import accumulate
from math import prod
from typing import Any, cast

import numpy as np

from snitch_backend.importers.onnx_layer.control import require
from snitch_backend.importers.onnx_layer.elements import (
    FLOAT64,
    INT64,
    Unsupported,
    is_float,
    widened,
)
from snitch_backend.importers.onnx_layer.folding import known_sizes
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.nodes import merged
from snitch_backend.importers.onnx_layer.values import END, Shape, Size, Value

_MOST_RUNS = 12


def _sizes_hint(sizes: Value, ignored: tuple[int, ...] = ()) -> Shape | None:
    if not sizes.is_static:
        return None
    return tuple(None if n < 0 or n in ignored else n for n in known_sizes(sizes).ravel().tolist())


def _static_result(g: Graph, hint: Shape | None = None) -> list[int] | None:
    """Add `hint` to what is known of the result, and give its sizes if that is all of them."""
    shape = g.node.shapes[0] = merged(g.node.shapes[0], hint)
    return None if shape is None or None in shape else cast(list[int], list(shape))


def rearranged(x: Value, indices: Value, axis: int) -> Value:
    """A gather, as slices or a broadcast where it can be, since those need no loop of loads."""
    if indices.array is None or (size := x.shape[axis]) is None or indices.array.size == 0:
        return x.take(indices, axis)
    wanted = indices.array
    if (times := len(wanted) // size) > 1 and np.array_equal(wanted, np.arange(size).repeat(times)):
        before, after = x.sizes[:axis], x.sizes[axis + 1 :]
        repeated = x.unsqueeze(axis + 1).expand(*before, size, times, *after)
        return repeated.reshape(*before, len(wanted), *after)
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
    if len(runs) > _MOST_RUNS:
        return x.take(indices, axis)
    return x.graph.concat([x.slice(axis, int(run[0]), int(run[-1]) + 1) for run in runs], axis)


def by_axis(axes: Value, rank: int, parameters: Value, default: Size) -> list[Value]:
    """For each axis of a tensor, its entry in `parameters`, which lists those of `axes`."""
    axes, found = axes.cast(INT64) % rank, []
    for axis in range(rank):
        chosen = parameters.like(default)
        for n in range(axes.fixed(0)):
            chosen = axes.take(n).equal(axis).where(parameters.take(n), chosen)
        found.append(chosen)
    return found


@rule("Where")
def where(g: Graph, condition: Value, a: Value, b: Value) -> Value | None:
    if condition.array is not None and condition.is_single:
        chosen = a if condition.number() else b
        return chosen if chosen.shape == g.node.shapes[0] and chosen.is_static else None
    return None


@rule("Reshape")
def reshape(g: Graph, x: Value, sizes: Value, *, allowzero: int) -> Value:
    static = _static_result(g, _sizes_hint(sizes, () if allowzero else (0,)))
    if static is not None and x.is_static:
        return x if tuple(static) == x.shape else g.keep(x, g.vector(static), allowzero=0)[0]
    declared = g.node.shapes[0] or (None,) * sizes.fixed(0)
    asked = [sizes.take(d) if n is None else g.integers(n) for d, n in enumerate(declared)]
    if not allowzero:
        asked = [
            n.equal(0).where(g.integers(x.size(d)), n) if d < x.rank else n
            for d, n in enumerate(asked)
        ]
    rest = g.integers(prod(x.sizes)) // g.integers(prod(n.equal(-1).where(1, n) for n in asked)).op(
        "Max", 1
    )
    return x.reshape(*(n.equal(-1).where(rest, n) for n in asked))


@rule("Flatten")
def flatten(g: Graph, x: Value, *, axis: int) -> Value:
    return x.reshape(prod(x.sizes[:axis]), prod(x.sizes[axis:]))


@rule("Squeeze", "Unsqueeze")
def unit_axes(g: Graph, x: Value, axes: Value | None = None) -> Value | None:
    if x.is_static and (static := _static_result(g)) is not None:
        return x.reshape(*static)
    if axes is None:
        return x.squeeze(*(d for d in range(x.rank) if x.fixed(d) == 1))
    listed = axes.numbers("`axes`")
    rank = x.rank + len(listed) * (g.node.op_type == "Unsqueeze")
    return g.keep(x, g.vector(sorted(axis % rank for axis in listed)))[0] if listed else x


@rule("Expand")
def expand(g: Graph, x: Value, sizes: Value) -> Value | None:
    if (hint := _sizes_hint(sizes)) is not None:
        rank = max(len(hint), x.rank)
        pairs = zip(*((1,) * (rank - len(s)) + s for s in (x.shape, hint)), strict=True)
        hint = tuple(own if own not in (1, None) or asked == 1 else asked for own, asked in pairs)
    if (static := _static_result(g, hint)) is None or not x.is_static:
        return None
    return x if tuple(static) == x.shape else g.keep(x, g.vector(static))[0]


@rule("ConstantOfShape")
def filled(g: Graph, sizes: Value, *, value: np.ndarray | None = None) -> Value | None:
    element = g.constant(np.float32(0) if value is None else value.reshape(()))
    if (static := _static_result(g, _sizes_hint(sizes))) is not None:
        return element.expand(*static)
    return g.refined(element.op("Expand", sizes), g.node.shapes[0])


@rule("Size")
def size(g: Graph, x: Value) -> Value:
    return g.integers(prod(x.sizes))


@rule("Range")
def numbers(g: Graph, start: Value, stop: Value, step: Value, *, stash_type: int) -> Value | None:
    start, stop, step = (value.reshape() for value in (start, stop, step))
    if start.dtype == INT64 and (start.number(), step.number()) == (0, 1):
        return g.keep(start, stop.op("Max", 0), step)[0]
    wide = widened(start.dtype) if is_float(start.dtype) else INT64
    first, last, stride = (value.cast(wide) for value in (start, stop, step))
    count = g.node.shapes[0] and g.node.shapes[0][0]
    if not isinstance(count, int):
        count = ((last - first).cast(FLOAT64) / stride.cast(FLOAT64)).op("Ceil").cast(INT64)
    return (first + g.arange(count).cast(wide) * stride).cast(start.dtype)


@rule("Concat")
def concat(g: Graph, *parts: Value, axis: int) -> Value:
    filled = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    return filled[0] if len(filled) == 1 else g.keep(*filled)[0]


@rule("Split")
def split(
    g: Graph, x: Value, sizes: Value | None = None, *, axis: int, num_outputs: int = 0
) -> list[Value]:
    lengths: list[Any] = [shape and shape[axis] for shape in g.node.shapes]
    if sizes is None:
        lengths = [(x.size(axis) + num_outputs - 1) // num_outputs] * num_outputs
    elif None in lengths:
        lengths = [sizes.take(n) for n in range(len(lengths))]
    starts = list(accumulate(lengths, initial=0))
    return [x.slice(axis, starts[n], starts[n + 1]) for n in range(len(lengths))]


@rule("Tile")
def tile(g: Graph, x: Value, repeats: Value) -> Value:
    declared = g.node.shapes[0] or (None,) * x.rank
    sizes = [x.size(d) * repeats.take(d) if n is None else n for d, n in enumerate(declared)]
    for axis, size in enumerate(sizes):
        if size != x.shape[axis]:
            x = rearranged(x, g.arange(size) % x.size(axis), axis)
    return x


def _sliced(
    x: Value, axis: int, start: Value, stop: Value, step: Value, count: int | None
) -> Value:
    g, size = x.graph, x.graph.integers(x.size(axis))
    backward = (step < 0).cast(INT64)
    first = (start < 0).where(start + size, start).clip(0, size - backward)
    last = (stop < 0).where(stop + size, stop).clip(-backward, size - backward)
    step = step.clip(-size - 1, size + 1)
    taken = ((last - first + step - 1 + 2 * backward) // step).op("Max", 0)
    if count is None and (count := taken.number()) is None:
        return x.take(first + g.arange(taken) * step, axis)
    require(taken.equal(count), "its bounds do not give the shape that the model declares")
    return x.take(first + g.arange(count) * step, axis)


@rule("Slice")
def cut(
    g: Graph,
    x: Value,
    starts: Value,
    stops: Value,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    lists = [each for each in (starts, stops, axes, steps) if each is not None]
    count = next((n for each in lists if (n := each.shape[0]) is not None), 1)
    for each in (each for each in lists if not each.is_static):
        require(g.integers(each.size(0)).equal(count), f"its lists must have {count} elements")
    starts, stops, declared = starts.reshape(count), stops.reshape(count), g.node.shapes[0]
    declared = declared or (None,) * x.rank
    axes, steps = axes or g.arange(count), steps or g.vector([1] * count)
    starts, stops, steps = (value.cast(INT64) for value in (starts, stops, steps))
    if axes.array is None:
        spread = (by_axis(axes, x.rank, *pair) for pair in ((starts, 0), (stops, END), (steps, 1)))
        bounds = dict(enumerate(zip(*spread, strict=True)))
    else:
        listed = enumerate(axes.numbers("`axes`"))
        bounds = {d % x.rank: (starts.take(n), stops.take(n), steps.take(n)) for n, d in listed}
    for axis, (start, stop, step) in bounds.items():
        if (stride := step.number()) is None or stride < 0:
            x = _sliced(x, axis, start, stop, step, declared[axis])
            continue
        length, ends = declared[axis], (start.number(), stop.number())
        if None not in ends and x.shape[axis] is not None:
            taken = range(x.fixed(axis))[slice(*ends, stride)]
            length, start, stop = len(taken), g.integers(taken.start), g.integers(taken.stop)
            if length == x.shape[axis]:
                continue
            stride = stride if length > 1 else taken.stop - taken.start or 1
        result = g.new(x.dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
        parameters = [g.vector([n]) for n in (start, stop, axis, stride)]
        g.text.operator("Slice", [x, *parameters], {}, [result])
        x = result
    return x


def _padded(
    x: Value, axis: int, before: Value, after: Value, mode: str, size: int | None, fill: Value
) -> Value:
    """Negative pads crop first. The others then repeat what is left."""
    g, length = x.graph, x.size(axis)
    first = (-before).op("Max", 0)
    kept = length - first - (-after).op("Max", 0)
    total = before + after + length
    size = total.number() if size is None else size
    if size is not None:
        require(total.equal(size), "its pads do not give the shape that the model declares")
    positions = g.arange(total if size is None else size) - before - first
    if mode == "wrap":
        indices = positions % kept
    elif mode == "reflect":
        period = (2 * kept - 2).op("Max", 1)
        indices = (positions % period).op("Min", period - positions % period)
    else:
        indices = positions.clip(0, kept - 1)
    result = rearranged(x, indices + first, axis)
    if mode != "constant":
        return result
    return indices.equal(positions).along(axis, x.rank).where(result, fill)


@rule("Pad")
def pad(
    g: Graph,
    x: Value,
    pads: Value,
    fill: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str,
) -> Value:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise Unsupported(f"`mode` = {mode} is not supported")
    fill = x.like(0) if fill is None or 0 in fill.shape else fill.reshape()
    declared, half = g.node.shapes[0] or (None,) * x.rank, pads.fixed(0) // 2
    sides = [pads.slice(0, 0, half), pads.slice(0, half)]
    if axes is None:
        before, after = ([side.take(axis) for axis in range(x.rank)] for side in sides)
    else:
        before, after = (by_axis(axes, x.rank, side, 0) for side in sides)
    numbers = [each.number() for each in (*before, *after)]
    if mode != "constant" or None in numbers:
        for axis in range(x.rank):
            if (numbers[axis], numbers[x.rank + axis]) != (0, 0):
                x = _padded(x, axis, before[axis], after[axis], mode, declared[axis], fill)
        return x
    if 0 in x.shape and None not in declared:
        return fill.expand(*cast(list[int], declared))
    for axis, (low, high) in enumerate(zip(numbers[: x.rank], numbers[x.rank :], strict=True)):
        if min(low, high) < 0:
            x = x.slice(axis, max(-low, 0), high if high < 0 else END)
    if max(numbers, default=0) <= 0:
        return x
    return g.keep(x, g.vector(max(n, 0) for n in numbers), fill)[0]
