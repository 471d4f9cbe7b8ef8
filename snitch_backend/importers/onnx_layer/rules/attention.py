"""onnxruntime's attention operators. Inside, a tensor is [batch, heads, tokens, head size]."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    FLOAT32,
    INT64,
    Unsupported,
    widened,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.indexing import coordinates
from snitch_backend.importers.onnx_layer.values import Value

_MS = "com.microsoft."


def _refuse_unless_absent(**given: object) -> None:
    for name, value in given.items():
        if value:
            raise Unsupported(f"`{name}` is not supported; export the model without it")


def _split_heads(x: Value, heads: int) -> Value:
    return x.reshape(x.size(0), x.size(1), heads, x.fixed(2) // heads).transpose(0, 2, 1, 3)


def _join_heads(x: Value) -> Value:
    return x.transpose(0, 2, 1, 3).reshape(x.size(0), x.size(2), x.size(1) * x.size(3))


def _scores(q: Value, k: Value, scale: float) -> Value:
    """In f32 or wider, since a product of f16 may overflow before it is scaled."""
    wide = widened(q.dtype)
    return (q.cast(wide) @ k.cast(wide).transpose(0, 1, 3, 2)) * (scale or q.fixed(3) ** -0.5)


def _mixed(scores: Value, v: Value) -> Value:
    return _join_heads(scores.op("Softmax", axis=-1).cast(v.dtype) @ v)


def _visible(mask: Value, scores: Value) -> Value:
    """A mask holds flags, or each sequence's length, or its end and then its start."""
    keys, batch = coordinates(scores, 3), scores.size(0)
    if mask.rank in (2, 3):
        return mask.unsqueeze(*range(1, 5 - mask.rank)) > 0
    if mask.rank != 1 or mask.fixed(0) not in (scores.fixed(0), 2 * scores.fixed(0)):
        raise Unsupported("this shape of mask is not supported; give [batch, keys]")
    bounds = mask.cast(INT64).unsqueeze(1, 2, 3)
    visible = keys < bounds.slice(0, 0, batch)
    return visible if mask.shape[0] == batch else visible & (keys >= bounds.slice(0, batch))


def _attend(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    bias: Value | None,
    *,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> Value:
    scores = _scores(q, k, scale)
    if mask is not None:
        scores = scores + _visible(mask, scores).where(0, scores.like(mask_filter_value))
    if bias is not None:
        scores = scores + bias.cast(scores.dtype)
    if unidirectional:
        earlier = coordinates(scores, 3) <= coordinates(scores, 2) + (k.size(2) - q.size(2))
        scores = earlier.where(scores, float(np.finfo(FLOAT32).min))
    return _mixed(scores, v)


def _self_attention(
    projected: Value,
    mask: Value | None,
    past: Value | None,
    bias: Value | None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
    **attributes: Any,
) -> list[Value | None]:
    _refuse_unless_absent(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    g, sizes = projected.graph, qkv_hidden_sizes or [projected.fixed(2) // 3] * 3
    q, k, v = (_split_heads(part, num_heads) for part in projected.split(2, sizes))
    if past is not None:
        k, v = g.concat([past.take(0), k], 2), g.concat([past.take(1), v], 2)
    return [
        _attend(q, k, v, mask, bias, **attributes),
        g.stack([k, v], 0) if sizes[1] == sizes[2] else None,
    ]


@rule(f"{_MS}Attention")
def self_attention(
    g: Graph,
    x: Value,
    weights: Value,
    shift: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    bias: Value | None = None,
    **attributes: Any,
) -> list[Value | None]:
    projected = x @ weights if shift is None else x @ weights + shift
    return _self_attention(projected, mask, past, bias, **attributes)


@rule(f"{_MS}QAttention")
def quantized_attention(
    g: Graph,
    x: Value,
    weights: Value,
    shift: Value,
    x_scale: Value,
    scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    zero: Value | None = None,
    past: Value | None = None,
    /,
    **attributes: Any,
) -> list[Value | None]:
    projected = g.op(f"{_MS}MatMulIntegerToFloat", x, weights, x_scale, scale, x_zero, zero, shift)
    return _self_attention(projected, mask, past, None, **attributes)


@rule(f"{_MS}MultiHeadAttention")
def multi_head(
    g: Graph,
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    shift: Value | None = None,
    mask: Value | None = None,
    bias: Value | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    *,
    num_heads: int,
    **attributes: Any,
) -> list[Value]:
    if k is None or v is None:
        raise Unsupported("packed queries, keys and values are not supported; give each apart")
    parts = [q, k, v]
    if shift is not None:
        shifts = shift.split(0, [q.fixed(2), q.fixed(2), shift.fixed(0) - 2 * q.fixed(2)])
        parts = [x + each if x.rank == 3 else x for x, each in zip(parts, shifts, strict=True)]
    q, k, v = (_split_heads(x, num_heads) if x.rank == 3 else x for x in parts)
    if past_keys is not None and past_values is not None:
        k, v = g.concat([past_keys, k], 2), g.concat([past_values, v], 2)
    return [_attend(q, k, v, mask, bias, **attributes), k, v]


def _rotated(x: Value, positions: Value, cosines: Value, sines: Value, interleaved: int) -> Value:
    positions = positions.cast(INT64).expand(x.size(0), x.size(2))
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": 2 * cosines.fixed(1)}
    return x.op("RotaryEmbedding", cosines, sines, positions, **attributes)


@rule(f"{_MS}RotaryEmbedding")
def rotary(
    g: Graph,
    x: Value,
    positions: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Value:
    _refuse_unless_absent(scale=scale != 1, is_packed_batching=is_packed_batching)
    heads = x if x.rank == 4 else _split_heads(x, num_heads or x.fixed(2) // (2 * cosines.fixed(1)))
    if positions.rank < 2:  # That of the first token.
        positions = positions.reshape() + g.arange(heads.size(2))
    if rotary_embedding_dim:
        cosines, sines = (each.slice(1, 0, rotary_embedding_dim // 2) for each in (cosines, sines))
    y = _rotated(heads, positions, cosines, sines, interleaved)
    return y if x.rank == 4 else _join_heads(y)


def _cached(past: Value | None, new: Value, positions: Value, total: Value) -> Value:
    """The cache, grown to `total` tokens if it is shorter, with the new ones at their positions."""
    if past is None:
        return new
    g = new.graph
    length = g.node.declared_size(2, output=1) or total.op("Max", past.size(2))
    grown = g.concat([past, g.full(new.sizes, 0, new.dtype)], 2).slice(2, 0, length)
    places = positions.unsqueeze(1, 3).expand(*new.sizes)
    return grown.op("ScatterElements", places, new, axis=2)


@rule(f"{_MS}GroupQueryAttention")
def grouped_queries(
    g: Graph,
    q: Value,
    k: Value | None,
    v: Value | None,
    past_keys: Value | None,
    past_values: Value | None,
    last: Value,
    total: Value,
    cosines: Value | None = None,
    sines: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    local_window_size: int = -1,
    smooth_softmax: int = -1,
) -> list[Value]:
    """`last` is where each sequence's last token goes. A first prompt may be padded past it."""
    _refuse_unless_absent(smooth_softmax=smooth_softmax > 0)
    heads = num_heads, kv_num_heads, kv_num_heads
    if k is None or v is None:
        q, k, v = q.split(2, [q.fixed(2) // sum(heads) * count for count in heads])
    q, k, v = map(_split_heads, (q, k, v), heads)
    last, total = last.reshape(q.size(0), 1).cast(INT64), total.reshape().cast(INT64)
    positions = (last + 1 - q.size(2)).op("Max", 0) + g.arange(q.size(2))
    if do_rotary and cosines is not None and sines is not None:
        q, k = (
            _rotated(x, position_ids or positions, cosines, sines, rotary_interleaved)
            for x in (q, k)
        )
    caches = [
        _cached(past, new, positions, total) for past, new in ((past_keys, k), (past_values, v))
    ]
    k, v = (cache.take(np.arange(num_heads) // (num_heads // kv_num_heads), 1) for cache in caches)
    scores = _scores(q, k, scale)
    if softcap:
        scores = (scores / softcap).op("Tanh") * softcap
    if bias is not None:
        scores = scores + bias.cast(scores.dtype).pad([(0, scores.size(3) - bias.size(3))])
    ago = positions.op("Min", last).unsqueeze(1, 3) - coordinates(scores, 3)
    visible = (ago >= 0) & (ago < local_window_size) if local_window_size >= 0 else ago >= 0
    return [_mixed(visible.where(scores, -np.inf), v), *caches]
