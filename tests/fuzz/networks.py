"""Random networks of two to five layers, mostly for a TCDM so small that they are tiled."""

from math import prod

import numpy as np

from tests.fuzz.cases import Case
from tests.support.networks import DTYPES, Network

_MOST_ELEMENTS = 4000
_MOST_PRODUCTS = 30_000
_MOST_WEIGHTS = 12_000
UNUSUAL_MACHINES = (
    {"tcdm_bytes": 48 << 10, "tcdm_banks": 48, "tcdm_hyperbanks": 2},
    {"tcdm_bytes": 39 << 10, "tcdm_banks": 24},
    {"has_copift": False, "frep_loops": 1, "frep_depth": 16},
    {"icache_bytes": 2048, "icache_line_bytes": 16},
    {"dma_beat_bytes": 128, "dram_bytes_per_cycle": 128},
)
_ACTIVATIONS = {
    "relu": ["%r = arith.maximumf %s, %zero"],
    "none": ["%r = arith.subf %s, %zero"],
    "leaky": ["%h = arith.mulf %s, %half", "%r = arith.maximumf %s, %h"],
    "tanh": ["%r = math.tanh %s"],
}


def _listed(numbers):
    return f"[{', '.join(map(str, numbers))}]"


def _resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


class Layers(Network):
    """Each layer is a method that makes its choices, and gives a function that adds it.

    Calling that twice adds two equal layers with different weights. An image has rank 4.
    """

    def __init__(self, choices):
        super().__init__(choices.pick(["f32", "f32", "f64"]), choices.below(1 << 16))
        self.c = choices
        self.layout = choices.pick(["nchw", "nchw", "nhwc"])
        self.channel_axis = self.layout.index("c")
        self.pixel_axes = self.layout.index("h"), self.layout.index("w")
        self.constant = choices.chance(75)
        self.outputs = []
        """Of the layers so far."""
        self.lines.append(f"%half = arith.constant 0.5 : {self.element}")
        self.lines.append(f"%low = arith.constant -9.0 : {self.element}")

    def size(self, most):
        """Often a multiple of 8, as the tuned paths want."""
        size = self.c.between(1, max(1, most))
        return size - size % 8 if size > 8 and self.c.chance(40) else size

    def weights(self, shape, fan_in=1):
        """Scaled so that the activations stay near 1, where the tolerance is tight."""
        values = self.random.uniform(-1, 1, shape) * np.sqrt(3 / fan_in)
        return self.given(values.astype(DTYPES[self.element]), self.constant)

    def image_shape(self, batch, channels, pixels):
        sizes = dict(zip("nchw", (batch, channels, *pixels), strict=True))
        return tuple(sizes[letter] for letter in self.layout)

    def elementwise(self, x, other, axes, body):
        loops = [f"d{axis}" for axis in range(len(x[1]))]
        each, along = ", ".join(loops), ", ".join(loops[axis] for axis in axes)
        inputs = [(x, each), (other, along)]
        return self.generic(" ".join(loops), inputs, (self.empty(x[1]), each), body)

    def padded(self, x, low, high, value="%zero"):
        if not any((*low, *high)):
            return x
        shape = [sum(parts) for parts in zip(low, x[1], high, strict=True)]
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(shape)))
        body = f"{{\n^bb0({indices}):\ntensor.yield {value} : {self.element}\n}}"
        text = f"tensor.pad {x[0]} low{_listed(low)} high{_listed(high)} {body}"
        return self.define(f"{text} : {self.type(x[1])} to {self.type(shape)}", shape)

    def reshaped(self, x, shape):
        def change(op, x, shape, rank, sizes=""):
            text = f"tensor.{op}_shape {x[0]} [{_listed(range(rank))}] {sizes}"
            return self.define(f"{text} : {self.type(x[1])} into {self.type(shape)}", shape)

        flat = change("collapse", x, [prod(shape)], len(x[1]))
        return change("expand", flat, shape, len(shape), f"output_shape {_listed(shape)}")

    def epilogue(self, axis):
        """A bias along the axis and an activation, or nothing."""
        if self.c.chance(25):
            return lambda y: y
        activation = self.c.weighted({"relu": 6, "none": 3, "leaky": 2, "tanh": 1})
        body = ["%s = arith.addf %x0, %x1", *_ACTIVATIONS[activation]]
        return lambda y: self.elementwise(y, self.weights([y[1][axis]], 9), [axis], body)

    def window(self, shape, keeps_shape):
        """Gives the window, the op's attributes, the padding and the size of the output image."""
        c, rank = self.c, len(shape)
        stride, dilation = (1 if keeps_shape else c.pick([1, 2])), c.pick([1, 1, 1, 2])
        window = c.pick([(3, 3), (3, 3), (1, 1), (2, 2), (1, 3), (5, 2)])
        same = keeps_shape or c.chance(65)
        low, high, pixels = [0] * rank, [0] * rank, []
        for axis, size in zip(self.pixel_axes, window, strict=True):
            reach = (size - 1) * dilation
            if same or reach >= shape[axis]:
                low[axis], high[axis] = reach // 2, reach - reach // 2
            pixels.append((low[axis] + shape[axis] + high[axis] - reach - 1) // stride + 1)
        steps = {"dilations": dilation, "strides": stride}
        attributes = ", ".join(f"{key} = dense<{n}> : vector<2xi64>" for key, n in steps.items())
        return window, f"{{{attributes}}}", (low, high), pixels

    def convolution(self, shape, keeps_shape):
        window, attributes, padding, pixels = self.window(shape, keeps_shape)
        channels, points = shape[self.channel_axis], shape[0] * prod(pixels)
        fan_in = channels * prod(window)
        most = min(32, _MOST_PRODUCTS // (points * fan_in), _MOST_ELEMENTS // points)
        if most < (channels if keeps_shape else 1):
            return self.depthwise(shape, keeps_shape)
        filters = channels if keeps_shape else self.size(most)
        op, kernel = {
            "nchw": ("conv_2d_nchw_fchw", (filters, channels, *window)),
            "nhwc": ("conv_2d_nhwc_hwcf", (*window, channels, filters)),
        }[self.layout]
        result = self.image_shape(shape[0], filters, pixels)
        return self._windowed(f"{op} {attributes}", kernel, fan_in, padding, result)

    def depthwise(self, shape, keeps_shape):
        window, attributes, padding, pixels = self.window(shape, keeps_shape)
        channels = shape[self.channel_axis]
        op, kernel = {
            "nchw": ("depthwise_conv_2d_nchw_chw", (channels, *window)),
            "nhwc": ("depthwise_conv_2d_nhwc_hwc", (*window, channels)),
        }[self.layout]
        result = self.image_shape(shape[0], channels, pixels)
        return self._windowed(f"{op} {attributes}", kernel, prod(window), padding, result)

    def _windowed(self, op, kernel, fan_in, padding, result):
        finish = self.epilogue(self.channel_axis)

        def add(x):
            inputs = [self.padded(x, *padding), self.weights(kernel, fan_in)]
            return finish(self.structured(op, inputs, self.zeros(result)))

        return add

    def pooling(self, shape, keeps_shape):
        window, attributes, padding, pixels = self.window(shape, keeps_shape)
        kind, start = self.c.pick([("max", "%low"), ("sum", "%zero")])
        op = f"pooling_{self.layout}_{kind} {attributes}"
        result = self.image_shape(shape[0], shape[self.channel_axis], pixels)

        def add(x):
            inputs = [self.padded(x, *padding, start), self.empty(window)]
            return self.structured(op, inputs, self.filled(result, start))

        return add

    def dense(self, shape, keeps_shape):
        """With one row, the weights outgrow a small TCDM and pass through its ring of tiles."""
        rows = shape[0] if len(shape) == 2 else self.c.pick([1, shape[0], prod(shape[:2])])
        inputs = prod(shape) // rows
        most = min(
            300, _MOST_ELEMENTS // rows, min(_MOST_WEIGHTS, _MOST_PRODUCTS // rows) // inputs
        )
        if keeps_shape and inputs > 2 * most:
            return self.residual(shape, keeps_shape)
        outputs = inputs if keeps_shape else max(self.size(most), self.size(most))
        transposed, finish = self.c.chance(50), self.epilogue(1)
        op = "matmul_transpose_b" if transposed else "matmul"

        def add(x):
            w = self.weights((outputs, inputs) if transposed else (inputs, outputs), inputs)
            flat = x if len(shape) == 2 else self.reshaped(x, (rows, inputs))
            y = finish(self.structured(op, [flat, w], self.zeros((rows, outputs))))
            return self.reshaped(y, shape) if keeps_shape and len(shape) != 2 else y

        return add

    def pad(self, shape, keeps_shape):
        axes = self.pixel_axes if len(shape) == 4 else [1]
        low, high = (
            [self.c.below(4) * (axis in axes) for axis in range(len(shape))] for _ in range(2)
        )
        value = self.c.pick(["%zero", "%half"])
        return lambda x: self.padded(x, low, high, value)

    def transpose(self, shape, keeps_shape):
        order = [1, 0] if len(shape) == 2 else [0, *self.c.shuffled([3, 1, 2])]
        result = [shape[axis] for axis in order]

        def add(x):
            operands = f"ins({self.typed(x)}) outs({self.typed(self.empty(result))})"
            return self.define(
                f"linalg.transpose {operands} permutation = {_listed(order)}", result
            )

        return add

    def concatenation(self, shape, keeps_shape):
        """With an earlier layer's output if one fits, and else with an argument."""
        axis = self.c.between(1, len(shape) - 1)
        fitting = [
            y for y in self.outputs[:-1] if _resized(y[1], axis, 0) == _resized(shape, axis, 0)
        ]
        if fitting and self.c.chance(60):
            other = self.c.pick(fitting)
        else:
            other = self.tensor(*_resized(shape, axis, self.size(shape[axis] + 2)))
        result, first = _resized(shape, axis, shape[axis] + other[1][axis]), self.c.chance(50)

        def add(x):
            names, types = self.typed(*((other, x) if first else (x, other))).split(" : ")
            text = f"tensor.concat dim({axis}) {names} : ({types}) -> {self.type(result)}"
            return self.define(text, result)

        return add

    def residual(self, shape, keeps_shape):
        fitting = [y for y in self.outputs[:-1] if y[1] == shape]
        other = self.c.pick(fitting) if fitting else None
        body = [f"%s = arith.{self.c.pick(['addf', 'mulf'])} %x0, %x1", *_ACTIVATIONS["leaky"]]
        return lambda x: self.elementwise(x, other or self.weights(shape), range(len(shape)), body)

    def normalization(self, shape, keeps_shape):
        """Takes each row's mean off it: a reduction, and a second pass that needs its result."""
        loops = [f"d{axis}" for axis in range(len(shape))]
        each, rows = ", ".join(loops), ", ".join(loops[:-1])

        def add(x):
            share = self.define(f"arith.constant {1 / shape[-1]:.8e} : {self.element}", ())[0]
            body = [f"%m = arith.mulf %x0, {share}", "%r = arith.addf %x1, %m"]
            reduced = " ".join([*loops[:-1], f"+{loops[-1]}"])
            mean = self.generic(reduced, [(x, each)], (self.zeros(shape[:-1]), rows), body)
            return self.elementwise(x, mean, range(len(shape) - 1), ["%r = arith.subf %x0, %x1"])

        return add


# How often each is chosen for an image and for a matrix, and whether it can keep the shape.
_LAYERS = {
    Layers.dense: (2, 10, True),
    Layers.convolution: (6, 0, True),
    Layers.depthwise: (3, 0, True),
    Layers.pooling: (2, 0, True),
    Layers.pad: (2, 1, False),
    Layers.transpose: (2, 1, False),
    Layers.concatenation: (2, 2, False),
    Layers.residual: (1, 1, True),
    Layers.normalization: (1, 1, True),
}


def _input_shape(net):
    c = net.c
    if c.chance(45):
        rows = c.weighted({1: 7, 2: 1, c.between(3, 40): 3})
        return rows, c.between(8, 150 if rows < 3 else 50)
    pixels = c.between(2, 18), c.between(2, 22)
    batch = c.weighted({1: 9, 2: 1})
    return net.image_shape(batch, net.size(min(16, 2500 // (batch * prod(pixels)))), pixels)


def _options(c):
    machine = {"tcdm_bytes": c.weighted({32: 8, 64: 1, 128: 1}) << 10}
    if c.chance(25):
        machine |= {"compute_harts": c.pick([4, 5, 2, 16]), "tcdm_banks": c.pick([32, 16, 64])}
    if c.chance(20):
        machine |= {
            "dram_latency_cycles": c.pick([12, 40]),
            "dram_bytes_per_cycle": c.pick([64, 24]),
        }
    harts = c.pick([1, 2]) if c.chance(6) else None
    if c.chance(15):
        machine |= c.pick(UNUSUAL_MACHINES)
    return {"machine": machine, "harts": harts}


def random_network(c):
    net = Layers(c)
    net.outputs.append(net.tensor(*_input_shape(net)))
    left = c.weighted({2: 3, 3: 4, 4: 2, 5: 1})
    while left > 0:
        shape = net.outputs[-1][1]
        grows = (Layers.pad, Layers.concatenation) if prod(shape) > _MOST_ELEMENTS else ()
        odds = {layer: row[len(shape) == 2] for layer, row in _LAYERS.items() if layer not in grows}
        layer = c.weighted(odds)
        repeats = (
            c.between(2, min(left, 3)) if left > 1 and _LAYERS[layer][2] and c.chance(25) else 1
        )
        add = layer(net, shape, keeps_shape=repeats > 1)
        for _ in range(repeats):
            net.outputs.append(add(net.outputs[-1]))
        left -= repeats
    # A result must go to DRAM, so the next layer's loads follow a store.
    results = [y for y in net.outputs[1:-1] if c.chance(25)] + net.outputs[-1:]
    return Case(net.text(*results), net.arguments, _options(c), rounds=True)
