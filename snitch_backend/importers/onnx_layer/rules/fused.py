"""The operators into which onnxruntime's optimizers fuse standard ones, but for attention."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from snitch_backend.importers.onnx_layer.elements import (
    INT32,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.quantized import dequantized
from snitch_backend.importers.onnx_layer.rules.recurrent import activate
from snitch_backend.importers.onnx_layer.values import Value

_MS = "com.microsoft."


def _sum(*terms: Value | None) -> Value:
    return reduce(add, [term for term in terms if term is not None])


@rule(f"{_MS}Gelu", f"{_MS}BiasGelu", f"{_MS}FastGelu")
def gelu(g: Graph, x: Value, bias: Value | None = None) -> Value:
    return _sum(x, bias).op("Gelu", approximate="tanh" if "Fast" in g.node.op_type else "none")


@rule(f"{_MS}QuickGelu")
def quick_gelu(g: Graph, x: Value, *, alpha: float = 1.702) -> Value:
    return x * (x * alpha).op("Sigmoid")


@rule(f"{_MS}FusedMatMul")
def matrix_product(
    g: Graph,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def turned(x: Value, matrix: int, batch: int) -> Value:
        x = x.move_axis(0, -2) if batch else x
        return x.move_axis(-1, -2) if matrix and x.rank > 1 else x

    y = turned(a, transA, transBatchA) @ turned(b, transB, transBatchB)
    return y if alpha == 1 else y * alpha


@rule(f"{_MS}FusedGemm")
def general_product(
    g: Graph,
    *inputs: Value,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **attributes: Any,
) -> Value:
    parameters = [each for each in (activation_alpha, activation_beta) if each is not None]
    return activate(activation, parameters, g.op("Gemm", *inputs, **attributes))


@rule(f"{_MS}FusedConv")
def convolution(
    g: Graph,
    x: Value,
    w: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "Identity",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Value:
    y = _sum(x.op("Conv", w, bias, **attributes), residual)
    return (
        y.op("Clip", *activation_params)
        if activation == "Clip"
        else activate(activation, activation_params, y)
    )


@rule(f"{_MS}SkipLayerNormalization")
def skip_layer(
    g: Graph,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    return [total.op("LayerNormalization", scale, shift, epsilon=epsilon), None, None, total]


@rule(f"{_MS}SkipSimplifiedLayerNormalization")
def skip_root_mean_square(
    g: Graph,
    x: Value,
    skip: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = _sum(x, skip, bias)
    return [total.op("RMSNormalization", scale, epsilon=epsilon), None, None, total]


@rule(f"{_MS}EmbedLayerNormalization")
def embeddings(
    g: Graph,
    tokens: Value,
    segments: Value | None,
    words: Value,
    by_position: Value,
    by_segment: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    total = _sum(
        words.take(tokens),
        by_position.slice(0, 0, tokens.size(1))
        if positions is None
        else by_position.take(positions),
        by_segment and segments and by_segment.take(segments),
    )
    lengths = (
        g.full([tokens.size(0)], 0, INT32)
        if mask is None
        else mask.equal(1).cast(INT32).reduce("Sum", 1)
    )
    return [total.op("LayerNormalization", scale, shift, epsilon=epsilon), lengths, total]


@rule(f"{_MS}QEmbedLayerNormalization")
def quantized_embeddings(
    g: Graph, tokens: Value, segments: Value | None, *others: Value | None, epsilon: float = 1e-12
) -> list[Value]:
    tables, mask, scales, zeros = others[:5], others[5], others[6:11], others[11:]
    real: list[Any] = [
        q and dequantized(q, scale, zero)
        for q, scale, zero in zip(tables, scales, zeros, strict=True)
    ]
    return embeddings(g, tokens, segments, *real, mask=mask, epsilon=epsilon)
