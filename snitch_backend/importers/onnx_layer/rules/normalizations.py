"""Normalizations that the standard does not define by other operators."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from snitch_backend.importers.onnx_layer.elements import (
    FLOAT32,
    FLOAT64,
    Unsupported,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.nodes import dtype_of
from snitch_backend.importers.onnx_layer.values import Value


@rule("LpNormalization")
def by_norm(g: Graph, x: Value, *, axis: int, p: int) -> Value:
    if p not in (1, 2):
        raise Unsupported(f"`p` = {p} is not supported; use 1 or 2")
    wide = x.cast(widened(x.dtype))
    norm = wide.reduce(f"L{p}", axis, keep=True)
    return norm.equal(0).where(0, wide / norm).cast(x.dtype)


@rule("LRN")
def by_neighbours(
    g: Graph, x: Value, *, alpha: float, beta: float, bias: float, size: int
) -> Value:
    wide = x.cast(widened(x.dtype))
    squares = (wide * wide).pad([((size - 1) // 2, size // 2), *[(0, 0)] * (x.rank - 2)])
    total = reduce(add, (squares.slice(1, n, n + x.size(1)) for n in range(size)))
    return (wide * (total * (alpha / size) + bias).op("Pow", -beta)).cast(x.dtype)


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    mean = x.reduce("Mean", *axes, keep=True)
    return mean, ((x - mean) * (x - mean)).reduce("Mean", *axes, keep=True)


def _by_channel(
    x: Value, mean: Value, variance: Value, epsilon: float, scale: Value, bias: Value
) -> Value:
    scale, bias = (each.cast(mean.dtype).along(1, x.rank) for each in (scale, bias))
    factor = scale / (variance + epsilon).op("Sqrt")
    return ((x.cast(mean.dtype) - mean) * factor + bias).cast(x.dtype)


@rule("InstanceNormalization")
def by_instance(g: Graph, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value:
    moments = _moments(x.cast(widened(x.dtype)), range(2, x.rank))
    return _by_channel(x, *moments, epsilon, scale, bias)


@rule("BatchNormalization")
def by_batch(
    g: Graph,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int,
) -> list[Value]:
    wide = widened(x.dtype)
    if x.rank == 1:
        return [g.again(x.unsqueeze(1), scale, bias, mean, variance)[0].squeeze(1)]
    if not training_mode:
        mean, variance = (each.cast(wide).along(1, x.rank) for each in (mean, variance))
        return [_by_channel(x, mean, variance, epsilon, scale, bias)]
    moments = _moments(x.cast(wide), [0, *range(2, x.rank)])
    running = [
        old * momentum + new.reshape(x.size(1)).cast(old.dtype) * (1 - momentum)
        for old, new in zip((mean, variance), moments, strict=True)
    ]
    return [_by_channel(x, *moments, epsilon, scale, bias), *running]


@rule("RMSNormalization", "SimplifiedLayerNormalization")
def by_root_mean_square(
    g: Graph, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    wide = x.cast(widened(x.dtype))
    mean = (wide * wide).reduce("Mean", *range(axis % x.rank, x.rank), keep=True)
    factor = (mean + epsilon).op("Sqrt").op("Reciprocal")
    return [(wide * factor).cast(scale.dtype) * scale, factor.cast(dtype_of(stash_type))]


@rule("LayerNormalization")
def by_layer(
    g: Graph,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Value] | None:
    """IREE's computes f64 in the stash type, and broadcasts its scale and bias in only one way."""
    plain = all(each.shape == x.shape[axis:] for each in g.node.values[1:])
    if plain and x.dtype != FLOAT64 and dtype_of(stash_type) == FLOAT32 and len(g.node.shapes) == 1:
        return None
    wide = x.cast(widened(x.dtype))
    mean, variance = _moments(wide, range(axis % x.rank, x.rank))
    factor = (variance + epsilon).op("Sqrt").op("Reciprocal")
    y = ((wide - mean) * factor).cast(x.dtype) * scale
    return [
        y if bias is None else y + bias,
        *(v.cast(dtype_of(stash_type)) for v in (mean, factor)),
    ]
