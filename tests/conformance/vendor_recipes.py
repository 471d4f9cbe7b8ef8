"""Random inputs and attributes for the operators that onnxruntime's tools write."""

import numpy as np

from tests.conformance.draw import VENDOR, recipe
from tests.conformance.recipes import conversion, image, quantizer, sliding

BYTES, FLOATS = ["uint8", "int8"], ["float32", "float16"]


def vendor(*names, rounds=2, types=("float32",)):
    return recipe(*(f"{VENDOR}.{name}" for name in names), rounds=rounds, types=types)


vendor("QuantizeLinear")(lambda r: (conversion(r)[0][:1] + quantizer(r, "uint16"), {}))
vendor("DequantizeLinear", types=[*BYTES, "int16", "uint16"], rounds=1)(
    lambda r: ([r.data([3, 4]), *quantizer(r, r.dtype, [3])], {"axis": 0})
)


@vendor("QLinearAdd", "QLinearMul", "QLinearWhere", "QLinearConcat", types=BYTES)
def quantized_binary(r):
    r.step, shape = 1, r.shape()
    a, b = ([r.data(shape), *quantizer(r, r.dtype)] for _ in range(2))
    result = quantizer(r, r.dtype)
    if r.operator.endswith("Concat"):
        return [*result, *a, *b], {"axis": r.axis(len(shape))}
    return [r.data(shape, bool)] * r.operator.endswith("Where") + [*a, *b, *result], {}


@vendor("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool", types=BYTES)
@vendor("QLinearAveragePool", "QLinearSoftmax", types=BYTES, rounds=6)
def quantized_unary(r):
    r.step, kind, result = 1, r.operator.partition("QLinear")[2], quantizer(r, r.dtype)
    attributes = {"alpha": 0.2} if kind == "LeakyRelu" else {}
    if kind == "Softmax":
        attributes = {"axis": r.axis(4), "opset": r.pick(11, 13)}
        result = [r.constant(1 / 256, "float32"), r.constant(np.iinfo(r.dtype).min, r.dtype)]
    if kind == "AveragePool":
        attributes = sliding(r, 2, dilates=False) | {"count_include_pad": r.int(0, 1)}
        attributes["ceil_mode"] = int(
            attributes["auto_pad"] == "NOTSET" and not attributes["count_include_pad"]
        )
    if kind.endswith("Pool"):
        attributes["channels_last"] = r.int(0, 1)
    return [image(r, 5, 2), *quantizer(r, r.dtype), *result], attributes


@vendor("QGemm", types=BYTES, rounds=5)
def quantized_general_product(r):
    (m, k, n), (ta, tb) = r.ints(3, 2, 6), r.ints(2, 0, 1)
    a = [r.data([m, k][:: 1 - 2 * ta]), *quantizer(r, r.dtype)]
    b = [r.weight([k, n][:: 1 - 2 * tb], "int8"), *quantizer(r, "int8", r.pick([], [n]))]
    result = r.pick([], [r.constant(0.3, "float32"), r.weight([], r.dtype)])
    r.step, bias = int(bool(result)), r.maybe(r.weight([n], "int32", (-9999, 9999)))
    return [*a, *b, bias, *result], {"transA": ta, "transB": tb, "alpha": r.pick(1.0, 0.5)}


@vendor("MatMulIntegerToFloat", types=BYTES)
@vendor("DynamicQuantizeMatMul")
def product_to_float(r):
    a, b, bias = r.data([2, 3, 8]), r.weight([8, 5], "int8"), r.maybe(r.weight([5], "float32"))
    scale, zero = quantizer(r, "int8", r.pick([], [5]))
    if r.is_float:
        return [a, b, scale, zero, bias], {}
    a_scale, a_zero = quantizer(r, r.dtype)
    return [a, b, a_scale, scale, a_zero, zero, bias], {}


@vendor("MatMulNBits", types=FLOATS, rounds=3)
def packed_product(r):
    bits, k = r.pick(4, 4, 8), r.pick(32, 40)
    blocks = -(-k // 16)
    weights = [
        r.weight([5, blocks, 2 * bits], "uint8"),
        r.weight([5, blocks], within=(0.001, 0.01)),
    ]
    zeros = r.maybe(r.weight([5, -(-blocks * bits // 8)], "uint8"))
    attributes = {"K": k, "N": 5, "bits": bits, "block_size": 16, "accuracy_level": r.maybe(0)}
    return [r.data([2, 3, k]), *weights, zeros, None, r.maybe(r.weight([5]))], attributes


@vendor("GatherBlockQuantized", types=["uint8"])
def gather_blocks(r):
    inputs = [r.weight([6, 16]), r.data([2, 3], "int64", (-6, 5)), r.weight([6, 2], "float32")]
    attributes = {"bits": 4, "block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    return [*inputs, r.maybe(r.weight([6, 1]))], attributes


@vendor("DynamicQuantizeLSTM", rounds=4)
def quantized_recurrence(r):
    count, r.outputs, r.step = r.int(1, 2), 3, 0.02
    weights = [r.weight([count, n, 12], "int8", (-20, 20)) for n in (4, 3)]
    shape = r.pick([count], [count, 12])
    pairs = [
        [r.weight(shape, within=(0.01, 0.02)), r.constant(np.zeros(shape), "int8")] for _ in "wr"
    ]
    inputs = [r.data([5, 2, 4]), *weights, r.weight([count, 24]), *[None] * 4, *pairs[0], *pairs[1]]
    return inputs, {"hidden_size": 3, "direction": ("forward", "bidirectional")[count - 1]}


@vendor("Gelu", "BiasGelu", "FastGelu", "QuickGelu", types=FLOATS, rounds=1)
def gelu(r):
    bias = r.weight([4]) if "Bias" in r.operator or "Fast" in r.operator else None
    return [r.data([2, 3, 4]), bias], {"alpha": 1.5} if "Quick" in r.operator else {}


@vendor("FusedMatMul", rounds=6)
def fused_matrix_product(r):
    flags = {name: r.int(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    return [r.data([3, 3, 3]), r.data([3, 3, 3])], flags | {"alpha": 0.5}


@vendor("FusedGemm", "FusedConv", rounds=8)
def with_activation(r):
    name, parameters = r.pick(
        ("Relu", []), ("Sigmoid", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])
    )
    if r.operator.endswith("Gemm"):
        attributes = dict(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
        attributes |= {"alpha": 0.5, "beta": 2.0, "transA": 0, "transB": 1, "activation": name}
        return [r.data([3, 4]), r.weight([5, 4]), r.weight([5])], attributes
    name, parameters = r.pick((name, parameters), ("Clip", [0.0, 6.0]))
    attributes = sliding(r, 2) | {
        "activation": name,
        "activation_params": parameters or None,
        "group": 2,
    }
    return [
        image(r, 4, 2),
        r.weight([4, 2, *attributes["kernel_shape"]]),
        r.weight([4]),
    ], attributes


@vendor("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", types=FLOATS)
def skip(r):
    r.outputs = r.pick(1, ["out0", "", "", "out3"])
    weights = [r.weight([8]) for _ in range(r.int(1, 2 + ("Simplified" not in r.operator)))]
    return [r.data([2, 3, 8]), r.data([2, 3, 8]), *weights], {"epsilon": 1e-5}


@recipe("SimplifiedLayerNormalization", types=FLOATS)
def root_mean_square(r):
    return [r.data([2, 3, 8]), r.weight([8])], {"axis": -1, "epsilon": 1e-5, "stash_type": 1}


@vendor("EmbedLayerNormalization", "QEmbedLayerNormalization", types=["int32"], rounds=3)
def embeddings(r):
    r.outputs, of = 2, "uint8" if "QEmbed" in r.operator else "float32"
    tables = [r.weight(shape, of) for shape in ([9, 8], [6, 8], [2, 8], [8], [8])]
    mask = r.parameter([[1, 1, 1, 0], [1, 1, 0, 0]], "int32")
    inputs = [r.data([2, 4], within=(0, 8)), r.data([2, 4], within=(0, 1)), *tables, mask]
    if of == "float32":
        return inputs, {"epsilon": 1e-5, "mask_index_type": r.maybe(1)}
    scales, zeros = zip(*(quantizer(r, of) for _ in tables), strict=True)
    return [*inputs, *scales, *zeros], {"epsilon": 1e-5}


def _mask(r, keys):
    flags = np.arange(keys) < np.array([[keys], [keys - 1]])
    return r.pick(None, r.parameter(flags, "int32"), r.parameter(flags.sum(1), "int32"))


def _attention_attributes(r):
    scale, fill = r.maybe(0.3), r.maybe(-1e6)
    return {
        "num_heads": 2,
        "unidirectional": r.int(0, 1),
        "scale": scale,
        "mask_filter_value": fill,
    }


@vendor("Attention", types=FLOATS, rounds=5)
@vendor("QAttention", types=["uint8"], rounds=4)
def self_attention(r):
    past, attributes = r.pick(0, 0, 2), _attention_attributes(r)
    of, r.outputs = r.dtype if r.is_float else "float32", 1 + bool(past)
    x, shift = r.data([2, 3, 6], dynamic=[1]), r.weight([24], of)
    mask, state = _mask(r, 3 + past), r.data([2, 2, 2, past, 4], of, dynamic=[3]) if past else None
    if r.is_float:
        bias = None if past else r.maybe(r.weight([1, 2, 3, 3]))
        attributes["qkv_hidden_sizes"] = r.maybe([8, 8, 8])
        return [x, r.weight([6, 24], within=(-0.5, 0.5)), shift, mask, state, bias], attributes
    (x_scale, x_zero), scale = quantizer(r, r.dtype), r.constant(0.002, of)
    return [
        x,
        r.weight([6, 24], "int8"),
        shift,
        x_scale,
        scale,
        mask,
        x_zero,
        r.weight([], "int8"),
        state,
    ], attributes


@vendor("MultiHeadAttention", types=FLOATS, rounds=5)
def multi_head(r):
    past = r.pick(0, 2)
    r.outputs = 3 if past else 1
    inputs = [r.data([2, 3, 8], dynamic=[1]) for _ in "qkv"]
    inputs += r.maybe(r.weight([24])), _mask(r, 3 + past), r.maybe(r.weight([1, 2, 3, 3 + past]))
    states = [r.data([2, 2, past, 4], dynamic=[2]) for _ in range(2 * bool(past))]
    return inputs + states, _attention_attributes(r)


@vendor("RotaryEmbedding", types=FLOATS, rounds=4)
def rotary(r):
    turned = r.pick(4, 8)
    positions = r.pick(r.data([2, 3], "int64", (0, 8)), r.parameter([2]))
    x = r.pick(r.data([2, 3, 16], dynamic=[1]), r.data([2, 2, 3, 8]))
    attributes = {"interleaved": r.int(0, 1), "num_heads": 2, "rotary_embedding_dim": turned}
    return [x, positions, *(r.weight([9, turned // 2]) for _ in "cs")], attributes | {
        "scale": r.maybe(1.0)
    }


@vendor("GroupQueryAttention", types=FLOATS, rounds=6)
def grouped_queries(r):
    (past, tokens), r.outputs = r.pick((0, 3), (4, 1), (2, 3)), 3
    q, k, v = (r.data([1, tokens, 16 * heads], within=(-1, 1)) for heads in (4, 2, 2))
    if r.chance():
        q, k, v = r.data([1, tokens, 128], within=(-1, 1)), None, None
    states = [r.data([1, 2, past, 16], dynamic=[2]) for _ in "kv"]
    lengths = [r.parameter([past + tokens - 1], "int32"), r.parameter(past + tokens, "int32")]
    rotates = r.int(0, 1)
    attributes = {"num_heads": 4, "kv_num_heads": 2, "scale": r.maybe(0.3), "softcap": r.maybe(2.0)}
    attributes |= {
        "do_rotary": rotates,
        "rotary_interleaved": r.int(0, 1),
        "local_window_size": r.pick(-1, 2),
    }
    return [
        q,
        k,
        v,
        *states,
        *lengths,
        *(r.weight([9, 8], within=(-1, 1)) for _ in range(2 * rotates)),
    ], attributes
