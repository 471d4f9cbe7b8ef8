"""Resize and GridSample, as gathers by computed indices and weighted sums of those.

Coordinates are computed in f32 and in onnxruntime's order, so that ties fall the same way.
"""

from functools import reduce
from math import prod
from operator import add

import numpy as np

from snitch_backend.importers.onnx_layer.control import require
from snitch_backend.importers.onnx_layer.elements import (
    FLOAT32,
    INT64,
    Unsupported,
    is_float,
    limits,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.shapes import rearranged
from snitch_backend.importers.onnx_layer.values import Size, Value

_RADIUS = {"linear": 1, "cubic": 2}


def _weight(mode: str, distance: Value, a: float = -0.75) -> Value:
    """Of a sample at this distance: a triangle, or Keys's cubic with the parameter `a`."""
    t = distance.op("Abs")
    if mode == "linear":
        return (1 - t).op("Max", 0)
    near, far = ((a + 2) * t - (a + 3)) * t * t + 1, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a
    return (t <= 1).where(near, (t < 2).where(far, 0))


def _sources(mode: str, old: Value, new: Size, scale: Value, start: Value, end: Value) -> Value:
    """For each index of the resized axis, its coordinate in the input, whose size is `old`."""
    g = old.graph
    x, count = g.arange(new).cast(FLOAT32), g.integers(new).cast(FLOAT32)
    centred, gaps = (x + 0.5) / scale - 0.5, (count - 1).op("Max", 1)
    match mode:
        case "asymmetric":
            return x / scale
        case "half_pixel":
            return centred
        case "pytorch_half_pixel":
            return (count > 1).where(centred, 0)
        case "half_pixel_symmetric":
            return old / 2 * (1 - count / (scale * old)) + centred
        case "tf_half_pixel_for_nn":
            return (x + 0.5) / scale
        case "align_corners":
            return x * (old - 1) / gaps
        case "tf_crop_and_resize":
            spaced = start * (old - 1) + x * (end - start) * (old - 1) / gaps
            return (count > 1).where(spaced, 0.5 * (start + end) * (old - 1))
    raise Unsupported(f"`coordinate_transformation_mode` = {mode} is not supported")


def _nearest(mode: str, x: Value, scale: Value) -> Value:
    match mode:
        case "round_prefer_floor":
            return (x - 0.5).op("Ceil")
        case "round_prefer_ceil":
            return (x + 0.5).op("Floor")
        case "floor" | "ceil":
            return x.op(mode.capitalize())
        case "simple":  # That of opset 10 and before.
            return (scale < 1).where(x.op("Ceil"), x.op("Floor"))
    raise Unsupported(f"`nearest_mode` = {mode} is not supported")


def _scales_and_sizes(
    x: Value, scales: Value | None, sizes: Value | None, axes: list[int], policy: str
) -> dict[int, tuple[Value, Value]]:
    g = x.graph
    old = g.vector(map(x.size, axes)).cast(FLOAT32)
    if sizes is None:
        assert scales is not None
        sizes = (old * scales).op("Floor").cast(INT64)
    else:
        scales = sizes.cast(FLOAT32) / old
        if policy != "stretch":
            scales = scales.reduce("Min" if policy == "not_larger" else "Max", 0).expand(len(axes))
            sizes = (old * scales + 0.5).op("Floor").cast(INT64)
    return {axis: (scales.take(n), sizes.take(n)) for n, axis in enumerate(axes)}


@rule("Resize")
def resize(
    g: Graph,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str,
    cubic_coeff_a: float,
    exclude_outside: int,
    extrapolation_value: float,
    keep_aspect_ratio_policy: str,
    mode: str,
    nearest_mode: str,
) -> Value:
    """One axis after another, since every mode is separable."""
    axes = [axis % x.rank for axis in axes or range(x.rank)]
    declared = g.node.shapes[0] or (None,) * x.rank
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    roi = (
        roi.cast(FLOAT32)
        if roi and crops
        else g.constant([0] * len(axes) + [1] * len(axes), FLOAT32)
    )
    y, outside = x if mode == "nearest" else x.cast(widened(x.dtype)), None
    for n, (axis, (scale, size)) in enumerate(
        _scales_and_sizes(x, scales, sizes, axes, keep_aspect_ratio_policy).items()
    ):
        new = next((s for s in (size.number(), declared[axis]) if s is not None), size)
        require(
            size.equal(new), "its scales or sizes do not give the shape that the model declares"
        )
        start, end = roi.take(n), roi.take(len(axes) + n)
        if scale.number() == 1 and (start.number(), end.number()) == (0, 1):
            continue
        old = g.integers(x.size(axis)).cast(FLOAT32)
        sources = _sources(coordinate_transformation_mode, old, new, scale, start, end)
        if not crops:
            sources = scale.equal(1).where(g.arange(new).cast(FLOAT32), sources)
        else:
            beyond = ((sources < 0) | (sources > old - 1)).along(axis, x.rank)
            outside = beyond if outside is None else outside | beyond
        if mode == "nearest":
            y = rearranged(
                y, _nearest(nearest_mode, sources, scale).clip(0, old - 1).cast(INT64), axis
            )
            continue
        radius, stretch = _RADIUS[mode], scale.op("Min", 1) if antialias else old.like(1)
        if antialias:
            if isinstance(new, Value):
                raise Unsupported("with `antialias` it needs static shapes; fix them with --dim")
            radius = -(-radius * max(x.fixed(axis), new) // new) + 1
        places = sources.op("Floor") + np.arange(1 - radius, radius + 1)[:, None]
        weights = _weight(mode, (places - sources) * stretch, cubic_coeff_a)
        inside = places.clip(0, old - 1)
        if exclude_outside:
            weights = inside.equal(places).where(weights, 0)
        if exclude_outside or antialias:
            weights = weights / weights.reduce("Sum", 0)
        indices, weights = inside.cast(INT64), weights.cast(y.dtype)
        terms = (
            y.take(indices.take(k), axis) * weights.take(k).along(axis, x.rank)
            for k in range(2 * radius)
        )
        y = reduce(add, list(terms))
    y = y if outside is None else outside.where(extrapolation_value, y)
    if y.dtype != x.dtype and not is_float(x.dtype):
        y = (y.op("Round") if antialias or mode == "cubic" else y).clip(*limits(x.dtype))
    return y.cast(x.dtype)


def _reflected(x: Value, least: Value, most: Value) -> Value:
    span = most - least
    turned = (x - least).op("Abs").op("Mod", (span > 0).where(2 * span, 1), fmod=1)
    return (span > 0).where(turned.op("Min", 2 * span - turned), 0) + least


@rule("GridSample")
def sample(
    g: Graph, x: Value, grid: Value, *, align_corners: int, mode: str, padding_mode: str
) -> Value:
    wide, rank = widened(x.dtype if is_float(x.dtype) else grid.dtype), x.rank - 2
    batches = g.arange(x.size(0)).along(0, rank + 1)
    taps: list[tuple[Value, Value]] = [(batches, g.constant(1, wide))]
    for d in range(rank):
        size = g.integers(x.size(2 + d)).cast(wide)
        place = grid.take(rank - 1 - d, -1).cast(wide) + 1
        place = place / 2 * (size - 1) if align_corners else (place * size - 1) / 2
        edges = (size * 0, size - 1) if align_corners else (size * 0 - 0.5, size - 0.5)
        if mode == "nearest":
            neighbours = [(place.op("Round"), place.like(1))]
        else:
            places = [place.op("Floor") + k for k in range(1 - _RADIUS[mode], _RADIUS[mode] + 1)]
            fraction = place - place.op("Floor")
            neighbours = [
                (p, _weight(mode, fraction - k)) for k, p in enumerate(places, 1 - _RADIUS[mode])
            ]
        along: list[tuple[Value, Value]] = []
        for place, weight in neighbours:
            place = _reflected(place, *edges) if padding_mode == "reflection" else place
            inside = (place >= 0).where(place.op("Min", size - 1), 0)
            weight = inside.equal(place).where(weight, 0) if padding_mode == "zeros" else weight
            along.append((inside.cast(INT64), weight))
        taps = [(row * x.size(2 + d) + index, w * v) for row, w in taps for index, v in along]
    table = x.cast(wide).move_axis(1, -1).reshape(x.size(0) * prod(x.sizes[2:]), x.size(1))
    terms = ((w.unsqueeze(-1), table.take(row)) for row, w in taps)
    total = reduce(add, [w.equal(0).where(0, w * element) for w, element in terms])
    return total.move_axis(-1, 1).cast(x.dtype)


@rule("AffineGrid")
def grid(g: Graph, theta: Value, sizes: Value, *, align_corners: int) -> Value:
    """Each point is `theta` times (x, y, 1) or (x, y, z, 1), where x runs along the last axis."""
    rank = theta.fixed(1)
    points = theta.take(rank, 2).unsqueeze(*range(1, rank + 1))
    for d in range(rank):
        size = g.node.declared_size(1 + d) or sizes.take(2 + d)
        steps, count = g.arange(size).cast(theta.dtype), g.integers(size).cast(theta.dtype)
        places = 2 * steps / (count - 1).op("Max", 1) if align_corners else (2 * steps + 1) / count
        column = theta.take(rank - 1 - d, 2).unsqueeze(*range(1, rank + 1))
        points = points + column * (places - 1).along(1 + d, rank + 2)
    return points
