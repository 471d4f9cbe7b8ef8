"""Operators that search: each step of a loop takes the best that is left."""

from math import prod

import numpy as np

from snitch_backend.importers.onnx_layer.control import scan
from snitch_backend.importers.onnx_layer.elements import (
    INT64,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.indexing import coordinates
from snitch_backend.importers.onnx_layer.values import Value


def _corners(boxes: Value, centred: int) -> tuple[Value, Value]:
    first, second = boxes.split(2, [2, 2])
    if centred:
        return first - second / 2, first + second / 2
    return first.op("Min", second), first.op("Max", second)


@rule("NonMaxSuppression")
def suppress(
    g: Graph,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    least_score: Value | None = None,
    *,
    center_point_box: int,
) -> Value:
    """All batches and classes go in step. IREE's handles one of each, and no threshold."""
    most, overlap, least_score = (
        g.constant(default) if v is None or 0 in v.shape else v.reshape()
        for v, default in (
            (most, np.int64(0)),
            (overlap, np.float32(0)),
            (least_score, np.float32(-np.inf)),
        )
    )
    low, high = _corners(boxes, center_point_box)

    def area(sides: Value) -> Value:
        return sides.take(0, -1) * sides.take(1, -1)

    def step(number: Value, carried: list[Value]) -> list[Value]:
        (left,) = carried
        best = left.op("ArgMax", axis=2, keepdims=0)
        own_low, own_high = (
            each.op("GatherND", best.unsqueeze(2), batch_dims=1).unsqueeze(2)
            for each in (low, high)
        )
        shared = area(
            (high.unsqueeze(1).op("Min", own_high) - low.unsqueeze(1).op("Max", own_low)).op(
                "Max", 0
            )
        )
        union = area(high - low).unsqueeze(1) + area(own_high - own_low) - shared
        dropped = ((shared > 0) & (shared / union > overlap)) | coordinates(left, 2).equal(
            best.unsqueeze(2)
        )
        return [dropped.where(-np.inf, left), (left.reduce("Max", 2) > -np.inf).where(best, -1)]

    count = most.clip(0, scores.size(2))
    start = (scores > least_score).where(scores, -np.inf)
    like = g.full(scores.sizes[:2], 0, INT64)
    chosen = scan(g, count if count.array is None else count.number(), [start], step, [like])[
        1
    ].move_axis(0, 2)
    places = (chosen >= 0).op("NonZero").transpose(1, 0)
    return g.concat([places.slice(1, 0, 2), chosen.op("GatherND", places).unsqueeze(1)], 1)


@rule("Det")
def determinant(g: Graph, x: Value) -> Value:
    """Gaussian elimination with partial pivoting. IREE's stops at a zero on the diagonal."""
    wide = x.cast(widened(x.dtype)).reshape(prod(x.sizes[:-2]), *x.sizes[-2:])
    rows = coordinates(wide, 1)

    def step(k: Value, carried: list[Value]) -> list[Value]:
        a, product = carried
        sizes = (rows >= k).where(a.take(k, 2).unsqueeze(2).op("Abs"), -1)
        best = sizes.op("ArgMax", axis=1)
        order = rows.equal(k).where(best, rows.equal(best).where(k, rows))
        a = a.op("GatherElements", order.expand(*a.sizes), axis=1)
        row = a.take(k, 1).unsqueeze(1)
        pivot = row.take(k, 2).unsqueeze(2)
        factors = pivot.equal(0).where(0, a.take(k, 2).unsqueeze(2) / pivot)
        return [
            (rows > k).where(a - factors * row, a),
            product * best.equal(k).where(pivot, -pivot),
        ]

    product = scan(g, wide.size(1), [wide, g.full([wide.size(0), 1, 1], 1, wide.dtype)], step, [])[
        1
    ]
    return product.reshape(*x.sizes[:-2]).cast(x.dtype)
