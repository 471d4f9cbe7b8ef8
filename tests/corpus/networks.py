"""Write whole networks and their layers as ONNX.

python -m tests.corpus.networks FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tests.corpus.onnx_net import Case, Net, Value, write

Build = Callable[[Net], Value]


def classified(net: Net, x: Value, classes: int) -> Value:
    """The logits; a softmax would hide errors in the small ones."""
    pooled = net.rounded(net.op("GlobalAveragePool", x))
    return net.dense(net.reshape(pooled, x.array.shape[0], -1), classes)


def separable(net: Net, x: Value, filters: int, stride: int = 1) -> Value:
    channels = x.array.shape[1]
    return net.conv(net.conv(x, channels, (3, 3), stride, groups=channels), filters, (1, 1))


def residual(net: Net, x: Value, filters: int, stride: int) -> Value:
    y = net.conv(net.conv(x, filters, (3, 3), stride), filters, (3, 3), relu=False)
    shortcut = x if stride == 1 else net.conv(x, filters, (1, 1), stride, relu=False)
    return net.rounded(net.op("Relu", net.op("Add", y, shortcut)))


def keyword_spotting(net: Net) -> Value:
    x = net.conv(net.input(1, 1, 49, 10), 64, (10, 4), 2)
    for _ in range(4):
        x = separable(net, x, 64)
    return classified(net, x, 12)


def resnet8(net: Net) -> Value:
    x = net.conv(net.input(1, 3, 32, 32), 16, (3, 3))
    for filters, stride in (16, 1), (32, 2), (64, 2):
        x = residual(net, x, filters, stride)
    return classified(net, x, 10)


def mobilenet(net: Net) -> Value:
    x = net.conv(net.input(1, 3, 96, 96), 8, (3, 3), 2)
    early = [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]
    for filters, stride in [*early, *[(128, 1)] * 5, (256, 2), (256, 1)]:
        x = separable(net, x, filters, stride)
    return classified(net, x, 2)


def autoencoder(net: Net) -> Value:
    x = net.input(1, 640)
    for width in [*[128] * 4, 8, *[128] * 4]:
        x = net.dense(x, width, relu=True)
    return net.dense(x, 640)


def layer_norm(net: Net, x: Value) -> Value:
    gain, shift = (net.constant(net.random.uniform(0.5, 1, x.array.shape[-1])) for _ in range(2))
    return net.op("LayerNormalization", x, gain, shift)


def rms_norm(net: Net, x: Value) -> Value:
    square = net.op("ReduceMean", net.op("Mul", x, x), net.constant([-1], np.int64))
    root = net.op("Sqrt", net.op("Add", square, net.constant(1e-5)))
    gain = net.constant(net.random.uniform(0.5, 1, x.array.shape[-1]))
    return net.op("Mul", net.op("Div", x, root), gain)


def attend(net: Net, query: Value, key: Value, value: Value) -> Value:
    """Each is batch x heads x tokens x width."""
    scores = net.matmul(query, net.op("Transpose", key, perm=[0, 1, 3, 2]))
    scaled = net.op("Mul", scores, net.constant(query.array.shape[-1] ** -0.5))
    return net.matmul(net.op("Softmax", scaled, axis=-1), value)


def into_heads(net: Net, x: Value, heads: int) -> Value:
    batch, tokens, width = x.array.shape
    split = net.reshape(net.dense(x, width), batch, tokens, heads, -1)
    return net.op("Transpose", split, perm=[0, 2, 1, 3])


def from_heads(net: Net, x: Value) -> Value:
    batch, _, tokens, _ = x.array.shape
    joined = net.reshape(net.op("Transpose", x, perm=[0, 2, 1, 3]), batch, tokens, -1)
    return net.dense(joined, joined.array.shape[-1])


def encoder(tokens: int, width: int, heads: int, layers: int) -> Build:
    def build(net: Net) -> Value:
        x = net.input(1, tokens, width)
        for _ in range(layers):
            attended = attend(net, *(into_heads(net, x, heads) for _ in range(3)))
            x = layer_norm(net, net.op("Add", x, from_heads(net, attended)))
            hidden = net.op("Gelu", net.dense(x, 4 * width))
            x = layer_norm(net, net.op("Add", x, net.dense(hidden, width)))
        return x

    return build


def decoder_step(cached: int, width: int, heads: int, layers: int) -> Build:
    """One new token against the keys and values of those before it."""

    def build(net: Net) -> Value:
        x = net.input(1, 1, width)
        for _ in range(layers):
            normal = rms_norm(net, x)
            query, *new = (into_heads(net, normal, heads) for _ in range(3))
            past = (net.input(1, heads, cached, width // heads) for _ in new)
            key, value = (net.op("Concat", *pair, axis=2) for pair in zip(past, new, strict=True))
            x = net.op("Add", x, from_heads(net, attend(net, query, key, value)))
            normal = rms_norm(net, x)
            gate, up = (net.dense(normal, 3 * width) for _ in range(2))
            hidden = net.op("Mul", net.op("Mul", gate, net.op("Sigmoid", gate)), up)
            x = net.op("Add", x, net.dense(hidden, width))
        return x

    return build


def conv(
    shape: tuple[int, ...], filters: int, window: tuple[int, ...], *rest: int, **named: int
) -> Build:
    return lambda net: net.conv(net.input(1, *shape), filters, window, *rest, **named)


def dense(rows: int, inputs: int, outputs: int) -> Build:
    return lambda net: net.dense(net.input(rows, inputs), outputs, relu=True)


def attention(heads: int, tokens: int, width: int) -> Build:
    return lambda net: attend(net, *(net.input(1, heads, tokens, width) for _ in range(3)))


def unary(op_type: str, shape: tuple[int, ...], **attributes: object) -> Build:
    return lambda net: net.op(op_type, net.input(*shape), **attributes)


POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
CASES = {
    "networks/keyword_spotting_f32": Case("f32", keyword_spotting, 205_000),
    "networks/resnet8_f32": Case("f32", resnet8, 835_000),
    "networks/mobilenet_f32": Case("f32", mobilenet, 600_000),
    "networks/autoencoder_f32": Case("f32", autoencoder, 18_800),
    "networks/encoder_f32": Case("f32", encoder(64, 128, 4, 2), 2_100_000),
    "networks/decoder_step_f32": Case("f32", decoder_step(127, 256, 4, 2), 135_000),
    "layers/conv_3x3": Case("f32", conv((16, 32, 32), 16, (3, 3)), 158_000),
    "layers/conv_3x3_deep": Case("f32", conv((128, 7, 7), 128, (3, 3)), 490_000),
    "layers/conv_3x3_stride_2": Case("f32", conv((16, 32, 32), 32, (3, 3), 2), 84_000),
    "layers/conv_7x7_image": Case("f32", conv((3, 64, 64), 32, (7, 7), 2), 327_000),
    "layers/conv_1x1": Case("f32", conv((8, 48, 48), 16, (1, 1)), 29_000),
    "layers/conv_1d_dilated": Case("f32", conv((32, 200), 32, (5,), dilation=3), 69_000),
    "layers/conv_grouped": Case("f32", conv((64, 14, 14), 64, (3, 3), groups=8), 66_000),
    "layers/depthwise": Case("f32", conv((64, 25, 5), 64, (3, 3), groups=64), 12_000),
    "layers/depthwise_stride_2": Case("f32", conv((16, 48, 48), 16, (3, 3), 2, groups=16), 17_000),
    "layers/max_pool": Case("f32", unary("MaxPool", (1, 32, 32, 32), **POOL), 15_000),
    "layers/transpose": Case("f32", unary("Transpose", (200, 136)), 10_500),
    "layers/gelu": Case("f32", unary("Gelu", (64, 256)), 44_000),
    "layers/layer_norm": Case("f32", lambda net: layer_norm(net, net.input(64, 256)), 9_400),
    "layers/rms_norm": Case("f32", lambda net: rms_norm(net, net.input(64, 256)), 9_400),
    "layers/attention": Case("f32", attention(2, 192, 64), 790_000),
    "narrow/dense_f16": Case("f16", dense(64, 256, 128), 75_000),
    "narrow/dense_int8": Case("int8", dense(64, 256, 128), 95_000),
    "narrow/resnet8_f16": Case("f16", resnet8, 490_000),
    "narrow/mobilenet_f16": Case("f16", mobilenet, 450_000),
    "narrow/encoder_f16": Case("f16", encoder(64, 128, 4, 2), 1_280_000),
    "narrow/keyword_spotting_int8": Case("int8", keyword_spotting, 160_000),
    "narrow/resnet8_int8": Case("int8", resnet8, 530_000),
    "narrow/mobilenet_int8": Case("int8", mobilenet, 480_000),
    "narrow/autoencoder_int8": Case("int8", autoencoder, 13_000),
}

if __name__ == "__main__":
    write(CASES, Path(sys.argv[1]))
