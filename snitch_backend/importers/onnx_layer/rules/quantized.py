"""Every quantized operator in one form: dequantize, compute in floats, quantize.

    dequantize  x = sitofp(ext(q) - zero_point) * scale
    quantize    q = fptosi(clamp(roundeven(x / scale) + zero_point))

Each is one `linalg.generic`, so a sum of products over integers shows as a contraction whose
operands both come from a dequantize. MatMulInteger and ConvInteger only lack the scales. IREE's
own quantized types are never used: its fusion of them rounds biases and drops per-channel scales.
"""

from math import prod
from typing import Any, cast

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    Unsupported,
    limits,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.nodes import Node, dtype_of
from snitch_backend.importers.onnx_layer.scalars import Payload, Scalar, elementwise
from snitch_backend.importers.onnx_layer.values import Value
from snitch_backend.importers.onnx_layer.versions import apply_version

_EXACT_IN_F32 = 1 << 24
_MS = "com.microsoft."


def _spread(parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point for the tensor, for each index of `axis`, or for blocks along it."""
    if block_size and not parameter.is_single:
        return parameter.take(x.graph.arange(x.size(axis)) // block_size, axis)
    return (
        parameter.along(axis, x.rank) if parameter.rank == 1 or parameter.is_single else parameter
    )


def dequantized(
    q: Value, scale: Value | None, zero: Value | None, dtype: np.dtype | None = None
) -> Value:
    """The scale and the zero point broadcast. Without a scale, `dtype` is the result's type."""
    dtype = dtype or cast(Value, scale).dtype
    wide = widened(dtype)

    def body(s: Payload, a: Scalar, z: Scalar, *factor: Scalar) -> Scalar:
        x = s.cast(s("arith.subi", s.cast(a, INT32), s.cast(z, INT32)), wide)
        return s.cast(s("arith.mulf", x, s.cast(factor[0], wide)) if factor else x, dtype)

    zero = q.like(0) if zero is None or (zero.array is not None and not zero.array.any()) else zero
    return elementwise(dtype, body, q, zero, *([] if scale is None else [scale]))


def quantized(x: Value, scale: Value, zero: Value, precision: np.dtype = FLOAT32) -> Value:
    least, most = limits(zero.dtype)

    def body(s: Payload, a: Scalar, step: Scalar, z: Scalar) -> Scalar:
        steps = s.cast(
            s("arith.divf", s.cast(a, precision), s.cast(step, precision)), widened(precision)
        )
        moved = s("arith.addf", s("math.roundeven", steps), s.cast(z, steps.dtype))
        return s.cast(s("arith.minimumf", s("arith.maximumf", moved, least), most), zero.dtype)

    return elementwise(zero.dtype, body, x, scale, zero)


@rule("DequantizeLinear", f"{_MS}DequantizeLinear")
def dequantize(
    g: Graph,
    q: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    scale, zero = _spread(scale, q, axis, block_size), zero and _spread(zero, q, axis, block_size)
    return dequantized(q, scale, zero, dtype_of(output_dtype) if output_dtype else None)


@rule("QuantizeLinear", f"{_MS}QuantizeLinear")
def quantize(
    g: Graph,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    zero = zero or g.constant(0, dtype_of(output_dtype) if output_dtype else UINT8)
    scale, zero = (_spread(each, x, axis, block_size) for each in (scale, zero))
    return quantized(x, scale, zero, dtype_of(precision) if precision else FLOAT32)


@rule("DynamicQuantizeLinear")
def quantize_by_range(g: Graph, x: Value) -> list[Value]:
    least, most = x.reduce("Min").op("Min", 0), x.reduce("Max").op("Max", 0)
    scale = most.equal(least).where(1, (most - least) / 255)
    zero = quantized(-least, scale, g.constant(0, UINT8))
    return [quantized(x, scale, zero), scale, zero]


def _requantized(y: Value, scale: Value, zero: Value | None, dtype: np.dtype) -> Value:
    return quantized(
        y, scale.reshape(), y.graph.constant(0, dtype) if zero is None else zero.reshape()
    )


def _real(q: Value, scale: Value, zero: Value | None, axis: int = 0) -> Value:
    return dequantized(q, _spread(scale, q, axis, 0), zero and _spread(zero, q, axis, 0), FLOAT32)


def _bias(bias: Value, a_scale: Value, b_scale: Value) -> Value:
    return dequantized(bias, a_scale.reshape() * b_scale, None, FLOAT32)


def _largest(q: Value, zero: Value | None) -> int:
    """A bound on the distance of an element from its zero point."""
    ends = [
        (0, 0)
        if v is None
        else limits(v.dtype)
        if v.array is None
        else (v.array.min(), v.array.max())
        for v in (q, zero)
    ]
    return max(int(ends[0][1]) - int(ends[1][0]), int(ends[1][1]) - int(ends[0][0]))


@rule("MatMulInteger", "ConvInteger")
def integer_product(
    g: Graph,
    a: Value,
    b: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    **attributes: Any,
) -> Value:
    """The sum is taken in a float type in which every partial sum is exact."""
    is_matrix = g.node.op_type == "MatMulInteger"
    terms = a.shape[-1] if is_matrix else prod(map(b.fixed, range(1, b.rank)))
    fits = terms is not None and terms * _largest(a, a_zero) * _largest(b, b_zero) <= _EXACT_IN_F32
    sides = zip((a, b), (a_zero, b_zero), (-2, -1) if is_matrix else (1, 0), strict=True)
    x, w = (
        dequantized(q, None, z and _spread(z, q, axis, 0), FLOAT32 if fits else FLOAT64)
        for q, z, axis in sides
    )
    total = x.op("MatMul" if is_matrix else "Conv", w, **attributes)
    # Through int64 only if the sum may overflow, where it is to wrap.
    may_wrap = terms is None or terms * _largest(a, a_zero) * _largest(b, b_zero) >= 1 << 31
    return (total.cast(INT64) if may_wrap else total).cast(INT32)


@rule("QLinearMatMul")
def matrix_product(
    g: Graph,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    y = _real(a, a_scale, a_zero, -2) @ _real(b, b_scale, b_zero, -1)
    return quantized(y, _spread(scale, y, -2, 0), _spread(zero, y, -2, 0))


def _channels_first(x: Value, channels_last: int) -> Value:
    return x.move_axis(-1, 1) if channels_last else x


@rule("QLinearConv", f"{_MS}QLinearConv")
def convolution(
    g: Graph,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Value:
    real = _real(_channels_first(x, channels_last), x_scale, x_zero)
    y = real.op(
        "Conv", _real(w, w_scale, w_zero), bias and _bias(bias, x_scale, w_scale), **attributes
    )
    return _requantized(y.move_axis(1, -1) if channels_last else y, scale, zero, x.dtype)


@rule(f"{_MS}QGemm")
def general_product(
    g: Graph,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    operands = _real(b, b_scale, b_zero, 1 - transB), c and _bias(c, a_scale, b_scale)
    y = _real(a, a_scale, a_zero).op(
        "Gemm", *operands, alpha=alpha, beta=alpha, transA=transA, transB=transB
    )
    return y if scale is None else _requantized(y, scale, zero, a.dtype)


@rule(f"{_MS}MatMulIntegerToFloat")
def product_to_float(
    g: Graph,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    y = (_real(a, a_scale, a_zero, -2) @ _real(b, b_scale, b_zero, -1)).cast(a_scale.dtype)
    return y if bias is None else y + bias


@rule(f"{_MS}DynamicQuantizeMatMul")
def dynamic_product(
    g: Graph,
    x: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    a, a_scale, a_zero = g.ops(3, "DynamicQuantizeLinear", x)
    return product_to_float(g, a, b, a_scale, b_scale, a_zero, b_zero, bias)


@rule(f"{_MS}QLinearAdd", f"{_MS}QLinearMul")
def binary(
    g: Graph,
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
) -> Value:
    y = _real(a, a_scale, a_zero).op(
        g.node.op_type.removeprefix(f"{_MS}QLinear"), _real(b, b_scale, b_zero)
    )
    return _requantized(y, scale, zero, a.dtype)


@rule(
    *(
        f"{_MS}QLinear{name}"
        for name in (
            "AveragePool",
            "GlobalAveragePool",
            "LeakyRelu",
            "ReduceMean",
            "Sigmoid",
            "Softmax",
        )
    )
)
def unary(
    g: Graph,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    channels_last: int = 0,
    opset: int = 13,
    **attributes: Any,
) -> Value:
    real = _real(_channels_first(x, channels_last), x_scale, x_zero)
    op_type = g.node.op_type.removeprefix(f"{_MS}QLinear")
    attributes = {"axis": -1} | attributes if op_type == "Softmax" else attributes
    (y,) = apply_version(g, Node(op_type, [real], attributes, [None]), opset)
    return _requantized(y.move_axis(1, -1) if channels_last else y, scale, zero, x.dtype)


@rule(f"{_MS}QLinearConcat")
def concat(g: Graph, scale: Value, zero: Value, *inputs: Value, axis: int) -> Value:
    parts = [_real(inputs[n], inputs[n + 1], inputs[n + 2]) for n in range(0, len(inputs), 3)]
    return _requantized(g.concat(parts, axis), scale, zero, zero.dtype)


@rule(f"{_MS}QLinearWhere")
def where(
    g: Graph,
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    y = condition.where(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _requantized(y, scale, zero, a.dtype)


def _unpacked(packed: Value, rows: int, bits: int) -> np.ndarray:
    """Each row's numbers, of which the first in a byte has its lowest bits."""
    data = (
        np.array(packed.numbers("packed operand"), UINT8) if packed.array is None else packed.array
    )
    shifts = np.arange(0, 8, bits, dtype=UINT8)
    return (data.reshape(rows, -1, 1) >> shifts).reshape(rows, -1) & np.uint8((1 << bits) - 1)


@rule(f"{_MS}MatMulNBits")
def packed_product(
    g: Graph,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Value:
    if bits not in (2, 4, 8) or (zeros is not None and zeros.dtype != UINT8):
        raise Unsupported("it is supported with `bits` = 2, 4 or 8, and packed zero points")
    blocks = groups or g.arange(K) // block_size
    zero = (
        g.constant(1 << (bits - 1), UINT8)
        if zeros is None
        else g.constant(_unpacked(zeros, N, bits)).take(blocks, 1)
    )
    q = g.constant(_unpacked(packed, N, bits)[:, :K])
    y = x @ dequantized(q, scales.reshape(N, -(-K // block_size)).take(blocks, 1), zero).transpose(
        1, 0
    )
    return y if bias is None else y + bias


@rule(f"{_MS}GatherBlockQuantized")
def gather_blocks(
    g: Graph,
    data: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    if data.dtype == UINT8:

        def unpacked(v: Value) -> Value:
            return g.constant(_unpacked(v, 1, bits).reshape(*map(v.fixed, range(v.rank - 1)), -1))

        data = unpacked(data)
        zeros = unpacked(zeros) if zeros else g.constant(1 << (bits - 1), UINT8)
    table = dequantize(g, data, scales, zeros, axis=quantize_axis, block_size=block_size)
    return table.take(indices, gather_axis)


@rule(f"{_MS}DynamicQuantizeLSTM")
def recurrence(
    g: Graph, x: Value, w: Value, r: Value, *others: Value | None, **attributes: Any
) -> list[Value]:
    """Only the weights are quantized here. onnxruntime rounds the input and each state too."""
    *plain, w_scale, w_zero, r_scale, r_zero = others

    def real(q: Value, *parameters: Value | None) -> Value:
        scale, zero = (
            cast(Value, each).op("Reshape", g.vector([q.fixed(0), 1, -1])) for each in parameters
        )
        return dequantized(q, scale, zero).transpose(0, 2, 1)

    return g.ops(
        3, "LSTM", x, real(w, w_scale, w_zero), real(r, r_scale, r_zero), *plain, **attributes
    )
