"""Reductions, running sums and sorting."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from math import prod
from typing import cast

import numpy as np

from snitch_backend.importers.onnx_layer.control import choose, scan
from snitch_backend.importers.onnx_layer.elements import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT8,
    Unsupported,
    is_float,
    is_unsigned,
    limits,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.values import END, Value

_KINDS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
_MOST_CHOICES = 32


def _for_given_axes(g: Graph, x: Value, axes: Value, keep: int) -> list[Value]:
    """Build the reduction for each set of axes that could give the declared shape."""
    declared, given = g.node.shapes[0], axes % x.rank
    cases: list[tuple[Value, Callable[[], list[Value]]]] = []
    for chosen in combinations(range(x.rank), axes.fixed(0)):
        shape = [1 if d in chosen else n for d, n in enumerate(x.shape) if keep or d not in chosen]
        pairs = zip(shape, declared or shape, strict=False)
        if all(None in pair or pair[0] == pair[1] for pair in pairs):
            listed = given.unsqueeze(1).equal(np.array(chosen)).cast(INT32).reduce("Sum", 0, 1)
            cases.append((listed.equal(len(chosen)), partial(g.again, x, g.vector(chosen))))
    if len(cases) > _MOST_CHOICES:
        raise Unsupported("its `axes` must be a constant; make it an initializer")
    return choose(cases, "`axes`")


def _reduced(g: Graph, kind: str, x: Value, axes: list[int], keep: bool) -> Value:
    def over(kind: str, y: Value, keep: bool = keep) -> Value:
        return y.reduce(kind, *axes, keep=keep) if axes else y

    wide = x.cast(widened(x.dtype) if is_float(x.dtype) else FLOAT64)
    terms = wide if is_float(x.dtype) else x
    match kind:
        case "L1":
            return over("Sum", terms.op("Abs"))
        case "SumSquare":
            return over("Sum", terms * terms)
        case "L2":
            return over("Sum", wide * wide).op("Sqrt")
        case "LogSum":
            return over("Sum", wide).op("Log")
        case "LogSumExp":
            most = over("Max", wide, True)
            shift = most.op("IsInf").where(0, most)
            logarithm = over("Sum", (wide - shift).op("Exp"), True).op("Log") + shift
            return logarithm if keep else logarithm.squeeze(*axes)
    if not axes:
        return x
    if x.dtype == BOOL:
        return over(kind, x.cast(UINT8))
    if any(x.shape[axis] == 0 for axis in axes):
        least, most = limits(x.dtype)
        sizes = [1 if d in axes else n for d, n in enumerate(x.sizes) if keep or d not in axes]
        return g.full(sizes, {"Max": least, "Min": most, "Prod": 1}.get(kind, 0), x.dtype)
    if kind == "Mean" and not is_float(x.dtype):
        return over("Sum", x) / g.integers(prod(map(x.size, axes))).cast(x.dtype)
    if kind in ("Sum", "Mean", "Prod") and terms is not x:
        return over(kind, terms)
    if kind == "Prod":
        rows = x.transpose(*axes, *(d for d in range(x.rank) if d not in axes))
        rows = rows.reshape(prod(rows.sizes[: len(axes)]), *rows.sizes[len(axes) :])
        result = _running(rows, "Mul", 1)[0]
        return result.unsqueeze(*axes) if keep else result
    return (
        cast(Value, None)
        if is_unsigned(x.dtype) and kind != "Sum"
        else g.keep(x, g.vector(axes))[0]
    )


def _running(rows: Value, op_type: str, neutral: float) -> list[Value]:
    """All the rows combined, and the rows up to each one combined."""
    start = rows.graph.full(rows.sizes[1:], neutral, rows.dtype)
    return scan(
        rows.graph,
        rows.size(0),
        [start],
        lambda n, so_far: [so_far[0].op(op_type, rows.take(n))] * 2,
        [start],
    )


@rule(*(f"Reduce{kind}" for kind in _KINDS))
def reduction(
    g: Graph, x: Value, axes: Value | None = None, *, keepdims: int, noop_with_empty_axes: int
) -> Value | None:
    if axes is None or 0 in axes.shape:
        listed = [] if noop_with_empty_axes else list(range(x.rank))
    elif axes.array is None:
        return _for_given_axes(g, x, axes, keepdims)[0]
    else:
        listed = sorted({axis % x.rank for axis in axes.numbers("`axes`")})
    if listed and (axes is None or axes.array is None or axes.array.tolist() != listed):
        return g.again(x, g.vector(listed))[0]
    result = _reduced(g, g.node.op_type.removeprefix("Reduce"), x, listed, bool(keepdims))
    return result and result.cast(x.dtype)


@rule("CumSum", "CumProd")
def running(g: Graph, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    """IREE subtracts each term from an exclusive sum, which cancels."""
    if (d := axis.number()) is None:
        given = axis.reshape() % x.rank
        cases = [(given.equal(d), partial(g.again, x, g.integers(d))) for d in range(x.rank)]
        return choose(cases, "`axis`")[0]
    d, neutral = d % x.rank, int(g.node.op_type == "CumProd")
    if reverse:
        return g.again(x.slice(d, -1, -END, -1), axis, reverse=0)[0].slice(d, -1, -END, -1)
    if exclusive:
        x = x.pad([(1, -1), *[(0, 0)] * (x.rank - d - 1)], neutral)
    if is_float(x.dtype) and widened(x.dtype) != x.dtype:
        return g.again(x.cast(FLOAT32), axis, exclusive=0)[0].cast(x.dtype)
    if neutral:
        return _running(x.move_axis(d, 0), "Mul", 1)[1].move_axis(0, d)
    return g.keep(x, g.integers(d), exclusive=0)[0]


@rule("TopK")
def top(
    g: Graph, x: Value, k: Value, *, axis: int, largest: int, sorted: int
) -> list[Value] | None:
    if k.array is not None:
        return None
    count = (
        k.reshape() if (shape := g.node.shapes[0]) is None or shape[axis] is None else shape[axis]
    )
    assert count is not None
    return [each.slice(axis, 0, count) for each in g.again(x, g.vector([x.fixed(axis)]))]


@rule("ArgMax", "ArgMin")
def position(
    g: Graph, x: Value, *, axis: int, keepdims: int, select_last_index: int
) -> Value | None:
    """IREE counts back from the wrong end of a dynamic axis."""
    if not select_last_index:
        return None
    return x.size(axis) - 1 - g.again(x.slice(axis, -1, -END, -1), select_last_index=0)[0]
