"""Seeded layers and small networks of random shapes, for sweeps and for fitting the estimate."""

import random

from tests.corpus import networks
from tests.corpus.onnx_net import Case

KINDS = ("dense", "1x1", "depthwise", "grouped", "1-D")


def convolution(seed):
    """Its kind, a label, and the case. Each has 0.2 to 3 million products, or less if depthwise."""
    draw = random.Random(seed)
    kind = draw.choices(KINDS, (5, 2, 2, 1, 1))[0]
    while True:
        channels, filters = (
            draw.choice([draw.randint(3, 96), 8 * draw.randint(1, 12)]) for _ in "cf"
        )
        side, stride = 1 if kind == "1x1" else draw.choice([3, 3, 3, 5, 7]), draw.choice([1, 1, 2])
        pixels = [draw.randint(40, 400)] if kind == "1-D" else [draw.randint(6, 48) for _ in "hw"]
        groups = {"depthwise": channels, "grouped": draw.choice([2, 4, 8])}.get(kind, 1)
        channels, filters = (-(-n // groups) * groups for n in (channels, filters))
        filters = channels if kind == "depthwise" else filters
        products = channels // groups * filters
        for size in pixels:
            products *= side * -(-size // stride)
        if (50_000 if kind == "depthwise" else 200_000) <= products <= 3_000_000:
            break
    label = "x".join(map(str, (channels, *pixels))) + f" to {filters}, window {side}"
    label += f", stride {stride}" * (stride > 1) + f", {groups} groups" * (kind == "grouped")
    window = (side,) * len(pixels)
    build = networks.conv((channels, *pixels), filters, window, stride, groups=groups)
    return kind, label, Case("f32", build, 0)


def _image_network(draw, block):
    shape = draw.choice([1, 3]), *(draw.choice([20, 24, 28, 40, 56]) for _ in "hw")
    widths = [draw.choice([8, 16, 24, 32])]
    widths += (widths[0] * n for n in (2, 4, 6)[: 3 if block is networks.separable else 1])
    window, classes = draw.choice([(3, 3), (3, 3), (5, 5), (8, 4)]), draw.randint(2, 20)

    def build(net):
        x = net.conv(net.input(1, *shape), widths[0], window, 2)
        for filters in widths:
            x = block(net, x, filters, 1 if filters == widths[0] else 2)
        return networks.classified(net, block(net, x, widths[-1], 1), classes)

    return build


def _perceptron(draw):
    rows = draw.choice([1, 1, 1, 24, 48])
    widths = [8 * draw.randint(1, 60 if rows == 1 else 24) for _ in range(7 if rows == 1 else 3)]

    def build(net):
        x = net.input(rows, widths[0])
        for width in widths[1:]:
            x = net.dense(x, width, relu=True)
        return x

    return build


def network(seed):
    """The families and the element types take turns."""
    draw, family = random.Random(seed), seed % 5
    kind = ("f32", "f16", "int8")[seed % (2 if family == 3 else 3)]
    if family < 2:
        return Case(kind, _image_network(draw, (networks.separable, networks.residual)[family]), 0)
    if family == 2:
        return Case(kind, _perceptron(draw), 0)
    heads, each = draw.choice([2, 3, 4]), draw.choice([16, 24, 32])
    if family == 3:
        return Case(kind, networks.encoder(8 * draw.randint(2, 6), heads * each, heads, 1), 0)
    return Case("f32", networks.decoder_step(draw.randint(20, 200), 2 * heads * each, heads, 1), 0)
