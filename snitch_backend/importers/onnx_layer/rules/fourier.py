"""Fourier transforms, as products with a constant matrix. A complex number is a last axis of 2."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import cast

import numpy as np

from snitch_backend.importers.onnx_layer.control import choose, require
from snitch_backend.importers.onnx_layer.elements import (
    INT64,
    Unsupported,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.values import Value

_MOST_POINTS = 4096
"""The matrix of a complex transform of this length takes 256 MiB in f32."""


def _matrix(length: int, inverse: bool, onesided: bool, parts: int) -> np.ndarray:
    """Indexed by an input element and its part, and then by an output element and its part."""
    if not 0 < length <= _MOST_POINTS:
        raise Unsupported(f"it is supported for 1 to {_MOST_POINTS} points, not {length}")
    half = length // 2 + 1 if onesided else length
    inputs, outputs = (half, length) if inverse else (length, half)
    turns = np.arange(length) * (2 * np.pi / length)
    cosines, sines = np.cos(turns).round(15), np.sin(turns if inverse else -turns).round(15)
    rotations = np.array([[cosines, sines], [-sines, cosines]])[:parts]
    if inverse and onesided:
        rotations = rotations[:, :1]
    matrix = rotations[:, :, np.outer(range(inputs), range(outputs)) % length].transpose(2, 0, 3, 1)
    if inverse and onesided:
        matrix[1 : (length + 1) // 2] *= 2  # Each of these stands for its conjugate too.
    return matrix / length if inverse else matrix


def _transform(x: Value, matrix: np.ndarray) -> Value:
    """Along the axis before the last. A signal that is too short is padded with zeros."""
    count, rows = min(x.fixed(-2), len(matrix)), x.sizes[:-2]
    flat = x.slice(-2, 0, count).reshape(prod(rows), count * x.fixed(-1))
    product = flat @ matrix[:count].reshape(flat.fixed(1), -1)
    return product.reshape(*rows, *matrix.shape[2:])


@rule("DFT")
def transform(
    g: Graph,
    x: Value,
    length: Value | None = None,
    axis: Value | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Value:
    declared = g.node.shapes[0]
    if axis is not None and axis.array is None:
        cases: list[tuple[Value, Callable[[], list[Value]]]] = []
        for d in range(x.rank - 1):
            pairs = [
                pair
                for e, pair in enumerate(zip(x.shape[:-1], declared or x.shape, strict=False))
                if e != d
            ]
            if all(None in pair or pair[0] == pair[1] for pair in pairs):
                cases.append(((axis % x.rank).equal(d), partial(g.again, x, length, g.integers(d))))
        return choose(cases, "`axis`")[0]
    d = (-2 if axis is None else axis.number()) % x.rank
    if length is None:
        points = 2 * (x.fixed(d) - 1) if inverse and onesided else x.fixed(d)
    elif length.array is None and declared and declared[d] and (inverse or not onesided):
        points = cast(int, declared[d])
        require(length.equal(points), "its length is not the one that the model declares")
    else:
        (points,) = length.numbers("`dft_length`")
    matrix = _matrix(points, bool(inverse), bool(onesided), x.fixed(-1))
    return _transform(x.move_axis(d, -2), matrix).move_axis(-2, d)


@rule("STFT")
def short_time(
    g: Graph,
    x: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int,
) -> Value:
    x = x if x.rank == 3 else x.unsqueeze(2)
    declared, step = g.node.shapes[0] or (None,) * 4, step.reshape().cast(INT64)

    def of_length(points: int) -> list[Value]:
        frames = (x.size(1) - points) // step + 1
        count = next((n for n in (frames.number(), declared[1]) if n is not None), frames)
        require(frames.equal(count), "its step does not give the shape that the model declares")
        matrix = _matrix(points, False, bool(onesided), x.fixed(2))
        cut = x.take(g.arange(count).unsqueeze(1) * step + np.arange(points), 1)
        return [_transform(cut if window is None else cut * window.unsqueeze(1), matrix)]

    if window is not None or length is None:
        return of_length(x.fixed(1) if window is None else window.fixed(0))[0]
    if length.array is not None or (bins := declared[2]) is None:
        return of_length(length.numbers("`frame_length`")[0])[0]
    lengths = [n for n in (2 * bins - 2, 2 * bins - 1) if n] if onesided else [bins]
    return choose([(length.equal(n), partial(of_length, n)) for n in lengths], "`frame_length`")[0]
