"""Random inputs and attributes for the standard operators."""

import numpy as np
from onnx import helper

from tests.conformance.draw import Operand, recipe
from tests.conformance.standard import TYPES

SMALL = (-9, 9)
"""For integers whose sums and products onnxruntime takes in floats, or saturates."""


def _small(r):
    return None if r.is_float else SMALL


def _partner(r, shape):
    """A shape that broadcasts to `shape`."""
    return [r.pick(n, n, 1) for n in shape[r.int(0, len(shape)) :]]


@recipe("Abs", "Asinh", "Atan", "BitwiseNot", "Ceil", "Cos", "Cosh", "Exp", "Expm1")
@recipe("Floor", "HardSwish", "Identity", "Mish", "Neg", "Not", "Relu", "Round", "Sigmoid")
@recipe("Sign", "Sin", "Sinh", "Softplus", "Softsign", "Tanh", "Shape", "Size", "Dropout")
@recipe("Erf", types=TYPES[:4])
def unary(r):
    return [r.data(r.shape(0), within=(-6, 6) if r.is_float else None)], {}


@recipe("Acos", "Acosh", "Asin", "Atanh", "Log", "Log1p", "Reciprocal", "Sqrt", "Tan")
def partial_function(r):
    return [r.data(r.shape(), within=(1, 4) if r.operator == "Acosh" else (0.1, 0.9))], {}


@recipe("IsInf", "IsNaN")
def special(r):
    x = r.data([2, 4])
    x.array[0, :3] = np.inf, -np.inf, np.nan
    return [x], {"detect_negative": r.int(0, 1), "detect_positive": r.int(0, 1)}


@recipe("Celu", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Selu", "Swish", "ThresholdedRelu")
def activation(r):
    numbers = {name: r.pick(None, 0.25, 1.5) for name in ("alpha", "beta", "gamma")}
    return [r.data(r.shape())], numbers | {"approximate": r.pick("none", "tanh")}


@recipe("Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Greater", "Less", "Mul")
@recipe("GreaterOrEqual", "LessOrEqual", "Or", "Sub", "Xor", "PRelu")
def binary(r):
    shape = r.shape(0)
    return [r.data(shape), r.data(_partner(r, shape))], {}


@recipe("Max", "Mean", "Min", "Sum")
def variadic(r):
    shape = r.shape()
    shapes = [_partner(r, shape) if r.version >= 8 else shape for _ in range(r.int(0, 2))]
    return list(map(r.data, [shape, *shapes])), {}


@recipe("Div", "Mod", rounds=2)
def division(r):
    shape = r.shape()
    fmod = r.int(r.is_float and r.version < 28, 1)
    within = (-(10**9), 10**9) if fmod and r.dtype.name.endswith("int64") else None
    a, b = r.data(shape, within=within), r.data(_partner(r, shape), within=r.pick(within, SMALL))
    b.array[(b.array == 0) | (b.array == -1)] = 3
    return [a, b], {"fmod": fmod}


@recipe("BitShift", rounds=2)
def shift(r):
    counts = r.data([3, 7], within=(0, 8 * r.dtype.itemsize - (r.version < 28)))
    return [r.data([3, 7]), counts], {"direction": r.pick("LEFT", "RIGHT")}


@recipe("Pow", rounds=2)
def power(r):
    of = r.pick(r.dtype, "int32", "int64", "float32") if r.version >= 12 else r.dtype
    exponent = r.pick(r.data([4], of, (0, 3)), r.constant(r.pick(2, 3), of))
    return [r.data([3, 4], within=(1, 5)), exponent], {}


@recipe("Cast", rounds=4)
def cast(r):
    to = np.dtype(r.pick(*TYPES))
    within = (0, 100) if r.is_float or to == np.float16 else None
    return [r.data(r.shape(0), within=within)], {"to": helper.np_dtype_to_tensor_dtype(to)}


@recipe("CastLike", types=TYPES[:3])
def cast_like(r):
    return [r.data(r.shape(), within=(0, 100)), r.weight([1], r.pick(*TYPES[:3], "int32"))], {}


@recipe("Clip", rounds=2)
def clip(r):
    bounds = [r.pick(None, *[r.parameter(r.array([]), r.dtype)] * 2) for _ in range(2)]
    return [r.data([4, 5]), *bounds], {}


@recipe("Where")
def where(r):
    shape = r.shape()
    return [r.data(_partner(r, shape), bool), r.data(shape), r.data(_partner(r, shape))], {}


@recipe("MatMul", rounds=3)
def matrix_product(r):
    batch, (m, k, n) = r.shape(0, 2), r.ints(3, 1, 5)
    a, b = r.pick([k], *[[*_partner(r, batch), m, k]] * 2), r.pick([k], [*_partner(r, batch), k, n])
    return [r.data(a, within=_small(r)), r.pick(r.data, r.weight)(b, within=_small(r))], {}


@recipe("Gemm", rounds=3)
def general_product(r):
    (m, k, n), (ta, tb) = r.ints(3, 1, 5), r.ints(2, 0, 1)
    c = r.weight(_partner(r, [m, n]), within=_small(r)) if r.version < 11 or r.chance() else None
    a, b = (
        r.data([m, k][:: 1 - 2 * ta], within=_small(r)),
        r.weight([k, n][:: 1 - 2 * tb], within=_small(r)),
    )
    return [a, b, c], {
        "transA": ta,
        "transB": tb,
        "alpha": r.pick(1.0, 2.0),
        "beta": r.pick(1.0, 0.0, 3.0),
    }


@recipe("Einsum", rounds=4, types=[*TYPES[:3], "int32"])
def contraction(r):
    equation = r.pick(
        "ij,jk->ik",
        "bij,bkj->bik",
        "ij->ji",
        "ij->i",
        "i,j",
        "bhij,hj->bi",
        "ii->i",
        "ij,jk,kh->ih",
    )
    sizes = dict(zip("bhijk", r.ints(5, 2, 4), strict=True))
    terms = equation.partition("->")[0].split(",")
    return [r.data([sizes[c] for c in term], within=_small(r)) for term in terms], {
        "equation": equation
    }


@recipe("ReduceLogSum", "ReduceLogSumExp", types=TYPES[:4])
@recipe("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean")
@recipe("ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare")
def reduction(r):
    shape = r.shape()
    within = {
        "ReduceLogSum": (1, 9),
        "ReduceProd": (1, 1.2 if r.is_float else 2),
        "ReduceMax": None,
        "ReduceMin": None,
    }
    shape = [min(n, 3) for n in shape] if r.operator == "ReduceProd" else shape
    x = r.data(shape, within=within.get(r.operator, _small(r)))
    axes = r.parameter(r.axes(len(shape))) if r.chance(0.8) else None
    return [x, axes], {"keepdims": r.int(0, 1)}


@recipe("ArgMax", "ArgMin", "Hardmax", "LogSoftmax", "Softmax", "LpNormalization")
def along_an_axis(r):
    shape = r.shape(2)
    attributes = {"axis": r.axis(len(shape)), "keepdims": r.int(0, 1), "p": r.int(1, 2)}
    return [r.data(shape)], attributes | {"select_last_index": r.int(0, 1)}


@recipe("CumSum", "CumProd")
def running(r):
    shape = r.shape()
    inputs = [
        r.data(shape, within=_small(r)),
        r.parameter(r.axis(len(shape)), r.pick("int32", "int64")),
    ]
    return inputs, {"exclusive": r.int(0, 1), "reverse": r.int(0, 1)}


@recipe("TopK", rounds=2)
def top(r):
    shape, r.outputs = r.shape(), 2
    axis = r.axis(len(shape))
    x = r.data(shape, within=None if r.is_float else r.pick(None, (0, 2)))
    return [x, r.parameter([r.int(1, shape[axis])])], {"axis": axis, "largest": r.int(0, 1)}


@recipe("Reshape")
def reshape(r):
    sizes = r.pick([0, -1], [-1], [2, 2, -1, 1], [4, 6], [-1, 3, 2])
    return [r.data([4, 3, 2]), r.parameter(sizes)], {
        "allowzero": int(0 not in sizes and r.chance())
    }


@recipe("Flatten", "Transpose")
def rearrangement(r):
    shape = r.shape(1, 4)
    order = r.maybe(r.random.permutation(len(shape)).tolist())
    return [r.data(shape)], {"axis": r.axis(len(shape)), "perm": order}


@recipe("Squeeze", "Unsqueeze")
def unit_axes(r):
    axes, shape = r.axes(4, 2), r.ints(4, 2, 3)
    for axis in axes:
        shape[axis] = 1
    shape = shape if r.operator == "Squeeze" else [n for n in shape if n > 1]
    return [r.data(shape), r.constant(axes) if r.is_dynamic else r.parameter(axes)], {}


@recipe("Expand", "Tile")
def repetition(r):
    shape = r.shape()
    if r.operator == "Tile":
        return [r.data(shape), r.parameter(r.ints(len(shape), 1, 3))], {}
    return [r.data(_partner(r, shape)), r.parameter([r.pick(n, n, 1) for n in shape])], {}


@recipe("ConstantOfShape", rounds=2)
def filled(r):
    value = helper.make_tensor("", r.pick(1, 2, 7, 9, 10), [1], [1])
    return [r.parameter(r.shape())], {"value": r.maybe(value)}


@recipe("Range", rounds=2, types=["float32", "float64", "int16", "int32", "int64"])
def numbers(r):
    listed = r.pick([0, 5, 1], [2, 9, 3], [7, -3, -2], [3, 4, 5])
    return [r.parameter(number, r.dtype) for number in listed], {}


@recipe("Concat")
def concat(r):
    shape = r.shape()
    axis = r.axis(len(shape))
    shapes = [
        [r.int(1, 3) if d == axis % len(shape) else n for d, n in enumerate(shape)]
        for _ in range(r.int(1, 3))
    ]
    return list(map(r.data, shapes)), {"axis": axis}


@recipe("Split")
def split(r):
    axis, r.outputs = r.axis(2), 3
    if r.chance():
        return [r.data([6, 6]), r.parameter([1, 3, 2])], {"axis": axis}
    return [r.data([8, 8] if r.version >= 18 else [6, 6])], {"axis": axis, "num_outputs": 3}


@recipe("Slice", rounds=3)
def cut(r):
    shape = r.ints(r.int(1, 3), 3, 7)
    axes = r.axes(len(shape))
    steps = [r.pick(1, 1, 2, 3, -1, -2) if r.version >= 10 else 1 for _ in axes]
    ends = [
        sorted([r.pick(0, 1, -100), r.pick(2, 3, 100, 2**62)])[:: np.sign(step)] for step in steps
    ]
    ends = [[-1 if n == 3 else n for n in pair] for pair in ends]
    lists = [*zip(*ends, strict=True), axes, steps]
    return [r.data(shape), *map(r.parameter, lists)], {}


@recipe("Pad", rounds=3)
def pad(r):
    shape = r.ints(r.int(1, 3), 4, 6)
    mode = r.pick("constant", "edge", "reflect", *["wrap"] * (r.version >= 19))
    axes = r.maybe(r.axes(len(shape))) if r.version >= 18 else None
    crops = (
        mode == "constant"
        and r.dtype.name in ("float32", "float64", "int32", "uint8")
        and r.version < 25
    )
    pads = r.parameter(r.ints(2 * len(axes or shape), -crops, 3))
    fill = r.maybe(r.parameter(r.array([]), r.dtype))
    return [r.data(shape), pads, fill, axes and r.parameter(axes)], {"mode": mode}


@recipe("DepthToSpace", "SpaceToDepth")
def blocks(r):
    return [r.data([2, 8, 2, 4])], {"blocksize": 2, "mode": r.pick("DCR", "CRD")}


def _indices(r, shape, size):
    within = (-size * (r.version >= 11), size - 1)
    return r.pick(r.data, r.weight)(shape, r.pick("int32", "int64"), within)


@recipe("Gather")
def gather(r):
    shape = r.shape()
    axis = r.axis(len(shape))
    return [r.data(shape), _indices(r, r.shape(0, 2), shape[axis])], {"axis": axis}


@recipe("GatherElements", "ScatterElements", rounds=2)
def by_element(r):
    shape = r.shape()
    axis, taken = r.axis(len(shape)), [r.int(1, n) for n in shape]
    indices = _indices(r, taken, shape[axis])
    if r.operator == "GatherElements":
        return [r.data(shape), indices], {"axis": axis}
    reduction = r.pick(
        *["none", "add", "mul", "max", "min"][: 1 + 2 * (r.version >= 16) + 2 * (r.version >= 18)]
    )
    if reduction == "none":
        order = np.argsort(r.random.random(shape), axis)
        indices.array = order[tuple(map(slice, taken))].copy()
    return [r.data(shape), indices, r.data(taken)], {"axis": axis, "reduction": reduction}


@recipe("GatherND")
def gather_tuples(r):
    batch = r.int(0, r.version >= 12)
    indices = r.data([3, *r.shape(0, 1), r.int(1, 2)], "int64", (-3, 2))
    return [r.data([3, 4, 3, 2]), indices], {"batch_dims": batch}


@recipe("ScatterND")
def scatter_tuples(r):
    depth = r.int(1, 3)
    indices = np.stack([r.random.permutation(3)[:2] - 3 * r.int(0, 1) for _ in range(depth)], -1)
    inputs = [r.data([3] * 3), r.parameter(indices), r.data([2, *[3] * (3 - depth)])]
    return inputs, {"reduction": r.pick("none", "add", "mul", *["max", "min"] * (r.version >= 18))}


@recipe("Trilu", "EyeLike")
def diagonal(r):
    k = r.int(-2, 2)
    if r.operator == "EyeLike":
        return [r.data(r.shape(2, 2))], {"k": k, "dtype": r.pick(None, 1, 7)}
    return [r.data(r.shape(2)), r.maybe(r.parameter(k))], {"upper": r.int(0, 1)}


@recipe("OneHot", types=["int64", "int32", "float32"], rounds=2)
def one_hot(r):
    indices = Operand(r.array([2, 3], "int64", (-4 * (r.version >= 11), 5)).astype(r.dtype), False)
    return [indices, r.parameter(4), r.parameter([2, 5], "float32")], {"axis": r.int(-1, 2)}


@recipe("NonZero", "Compress", types=["float32", "bool", "int32", "int64", "uint8"])
def selection(r):
    x = r.data([3, 4], within=(0, 1))
    if r.operator == "NonZero":
        return [x], {}
    return [x, r.parameter([True, False, True], bool)], {"axis": r.maybe(r.axis(2))}


@recipe("ReverseSequence", types=["float32", "int8"], rounds=2)
def reverse(r):
    time = r.int(0, 1)
    return [r.data([4, 4, 2]), r.parameter(r.ints(4, 1, 4))], {
        "time_axis": time,
        "batch_axis": 1 - time,
    }


def sliding(r, rank, dilates=True):
    """Attributes of a window that fits into a size of 5."""
    kernel, auto_pad = (
        r.ints(rank, 1, 3),
        r.pick(*["NOTSET"] * 4, "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    is_same = auto_pad.startswith("SAME")
    return {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "pads": [r.int(0, k - 1) for k in kernel * 2] if auto_pad == "NOTSET" else None,
        "strides": r.maybe([r.int(1, k if is_same else 3) for k in kernel]),
        "dilations": r.maybe(r.ints(rank, 1, 2)) if dilates and not is_same else None,
    }


def image(r, channels, rank, dtype=None):
    return r.data([r.int(1, 2), channels, *r.ints(rank, 5, 7)], dtype, dynamic=r.pick([0], [0, 2]))


@recipe("Conv", rounds=7)
def convolution(r):
    rank, group, inputs, outputs = r.pick(1, 2, 2, 3), *r.ints(3, 1, 3)
    attributes = sliding(r, rank) | {"group": group}
    w = r.weight([group * outputs, inputs, *attributes["kernel_shape"]])
    return [image(r, group * inputs, rank), w, r.maybe(r.weight([group * outputs]))], attributes


@recipe("ConvTranspose", rounds=10, types=["float32", "float16"])
def transposed_convolution(r):
    rank, group, inputs, outputs = r.pick(1, 2, 2, 3), *r.ints(3, 1, 2)
    attributes = sliding(r, rank) | {"group": group}
    strides, x = attributes["strides"] or [1] * rank, image(r, group * inputs, rank)
    attributes["output_padding"] = r.maybe([r.int(0, stride - 1) for stride in strides])
    if r.chance(0.25) and not r.is_dynamic:
        sizes = zip(x.array.shape[2:], strides, strict=True)
        attributes |= {"pads": None, "output_shape": [(n - 1) * stride + 1 for n, stride in sizes]}
    w = r.weight([group * inputs, outputs, *attributes["kernel_shape"]])
    return [x, w, r.maybe(r.weight([group * outputs]))], attributes


@recipe("MaxPool", "AveragePool", "LpPool", rounds=4, types=[*TYPES[:4], "int8", "uint8"])
def pooling(r):
    rank = r.pick(1, 2, 2, 3)
    attributes = sliding(r, rank) | {"count_include_pad": r.int(0, 1), "p": r.int(1, 3)}
    if r.operator == "MaxPool" and r.version >= 8 and r.dtype.name != "bfloat16" and r.chance(0.3):
        r.outputs, attributes["storage_order"] = 2, r.int(0, 1)
    ceil = attributes["auto_pad"] == "NOTSET" and r.chance()
    return [image(r, 2, rank)], attributes | {"ceil_mode": int(ceil)}


@recipe("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "LRN", "MeanVarianceNormalization")
def over_an_image(r):
    attributes = {"p": r.int(1, 3), "size": r.pick(3, 5), "alpha": 0.5, "beta": 0.5, "bias": 2.0}
    return [image(r, 3, r.int(1, 3) if r.operator.startswith("Global") else 2)], attributes


@recipe("BatchNormalization", "InstanceNormalization", "GroupNormalization")
def by_channel(r):
    weights = [r.weight([4], within=(0.5, 2)) for _ in range(4 if r.operator[0] == "B" else 2)]
    return [image(r, 4, r.int(1, 2)), *weights], {"epsilon": 0.01, "num_groups": 2, "momentum": 0.5}


@recipe("LayerNormalization", "RMSNormalization", rounds=3)
def by_layer(r):
    shape, axis = r.ints(3, 2, 5), r.axis(3)
    weights = [r.weight(shape[axis:]) for _ in range(r.int(1, 1 + (r.operator[0] == "L")))]
    return [r.data(shape), *weights], {"axis": axis, "epsilon": r.pick(None, 0.01)}


@recipe("Resize", rounds=12, types=["float32", "float16", "uint8", "int8"])
def resize(r):
    mode = r.pick("nearest", "linear", *["cubic"] * (r.is_float and r.version > 10))
    x, r.step = image(r, 2, 2), int(mode == "linear" and not r.is_float)
    scales = r.parameter([1, 1, *(r.pick(0.5, 0.75, 1, 1.5, 2, 3) for _ in range(2))], "float32")
    if r.version == 10:
        return [x, scales], {"mode": mode}
    transformation = r.pick(
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
        *["half_pixel_symmetric"] * (r.version >= 19),
    )
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": transformation,
        "nearest_mode": r.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": r.pick(-0.75, -0.5),
        "exclude_outside": int(mode == "cubic" and r.chance()),
        "extrapolation_value": r.pick(0.0, 7.0),
    }
    roi = r.parameter([0, 0, 0.1, 0.3, 1, 1, 0.8, 1.2], "float32")
    if r.chance() and transformation != "tf_crop_and_resize":
        return [x, roi, scales], attributes
    sizes = [*x.array.shape[:2], *(n + r.pick(-3, -2, 2, 5) for n in x.array.shape[2:])]
    return [
        x,
        roi,
        r.constant([], "float32") if r.version < 13 else None,
        r.parameter(sizes),
    ], attributes


@recipe("Upsample", rounds=2, types=["float32"])
def upsample(r):
    mode, scales = r.pick("nearest", "linear"), [1.0, 1.0, 2.0, r.pick(1.5, 3.0)]
    inputs = [image(r, 2, 2), r.parameter(scales, "float32")]
    return inputs, {"mode": mode}


@recipe("GridSample", rounds=6, types=["float32"])
def sample(r):
    rank = r.int(2, 2 + (r.version >= 20))
    mode = r.pick(
        "nearest", *("bi" * (r.version < 20) + m for m in ("linear", "cubic")[: 4 - rank])
    )
    x = image(r, 2, rank)
    grid = r.data([len(x.array), *r.ints(rank, 1, 3), rank], within=r.pick((-1.2, 1.2), (-6, 6)))
    padding = r.pick("zeros", "border", "reflection")
    return [x, grid], {"mode": mode, "padding_mode": padding, "align_corners": r.int(0, 1)}


@recipe("DFT", rounds=5, types=["float32", "float64"])
def fourier(r):
    onesided = r.int(0, 1)
    x = r.data([2, *r.ints(2, 2, 9), 1 if onesided else r.int(1, 2)])
    inputs = [x, r.maybe(r.constant(r.int(2, 12))), r.maybe(r.parameter(r.int(1, 2)))]
    return inputs, {"onesided": onesided, "inverse": r.int(0, 1 - onesided)}


@recipe("STFT", rounds=4, types=["float32", "float64"])
def short_time_fourier(r):
    length, windowed = r.int(3, 8), r.chance()
    inputs = [
        r.data([2, 24, 1]),
        r.parameter(r.int(1, 5)),
        r.weight([length]) if windowed else None,
    ]
    return [*inputs, r.constant(length)], {"onesided": r.int(0, 1)}


@recipe("RNN", "GRU", "LSTM", rounds=6, types=["float32", "float16"])
def recurrence(r):
    (steps, batch, width, size), direction = (
        r.ints(4, 1, 4),
        r.pick("forward", "reverse", "bidirectional"),
    )
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[r.operator]
    count, is_lstm = 1 + (direction == "bidirectional"), r.operator == "LSTM"
    inputs = [
        r.data([steps, batch, width], dynamic=r.pick([0], [1], [0, 1])),
        *(r.weight([count, gates * size, n], within=(-0.5, 0.5)) for n in (width, size)),
        r.maybe(r.weight([count, 2 * gates * size], within=(-0.5, 0.5))),
        r.maybe(r.parameter(r.ints(batch, 1, steps), "int32")),
        *(r.maybe(r.data([count, batch, size])) for _ in range(1 + is_lstm)),
        r.maybe(r.weight([count, 3 * size])) if is_lstm else None,
    ]
    attributes = {"direction": direction, "hidden_size": size, "clip": r.pick(None, None, 0.75)}
    attributes |= {"linear_before_reset": r.int(0, 1), "input_forget": r.int(0, 1)}
    if r.chance():
        kinds = r.pick(
            ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"),
            ("Affine", "ScaledTanh", "HardSigmoid"),
            ("LeakyRelu", "Elu"),
        )
        attributes["activations"] = [r.pick(*kinds) for _ in range(count * functions)]
        for name in "activation_alpha", "activation_beta":
            attributes[name] = r.array([count * functions], "float32", (0.1, 0.9)).tolist()
    r.outputs = 2 + is_lstm
    return inputs, attributes


def quantizer(r, dtype, shape=()):
    """A scale and a zero point."""
    return [r.weight(shape, "float32", (0.01, 0.05)), r.weight(shape, dtype)]


@recipe("QuantizeLinear", rounds=6, types=["float32"])
@recipe("DequantizeLinear", rounds=3, types=["int8", "uint8", "int16", "uint16", "int32"])
def conversion(r):
    kinds = ["int8", "uint8", *["int16", "uint16"] * (r.version >= 21)]
    shape, axis = r.ints(3, 2, 5), r.axis(3)
    attributes, each = {"axis": axis}, r.pick([], [shape[axis]]) if r.version >= 13 else []
    if r.version >= 21 and r.chance(0.3):
        attributes["block_size"], each = 2, list(shape)
        each[axis] = (shape[axis] + 1) // 2
    scale, zero = quantizer(r, r.pick(*kinds) if r.is_float else r.dtype, each)
    return [
        r.data(shape),
        scale,
        None if r.dtype == np.int32 else r.pick(zero, zero, None),
    ], attributes


@recipe("DynamicQuantizeLinear", rounds=3)
def dynamic_quantization(r):
    r.outputs = 3
    return [r.data(r.shape(), within=r.pick((-2, 3), (1, 2), (-2, -1)))], {}


@recipe("MatMulInteger", "QLinearMatMul", rounds=4, types=["int8", "uint8"])
def quantized_product(r):
    (m, n), k, other = r.ints(2, 1, 5), r.pick(3, 300), r.pick(r.dtype, "int8")
    a, b = r.data([*r.shape(0, 1), m, k]), r.weight([k, n], other)
    of_a, of_b = quantizer(r, r.dtype), quantizer(r, other, r.pick([], [n]))
    if r.operator == "MatMulInteger":
        return [a, b, r.maybe(of_a[1]), r.maybe(of_b[1])], {}
    r.step = 1
    return [a, *of_a, b, *of_b, r.constant(0.05 * k**0.5, "float32"), r.weight([], r.dtype)], {}


@recipe("ConvInteger", "QLinearConv", rounds=8, types=["int8", "uint8"])
def quantized_convolution(r):
    rank, group, inputs, outputs = r.pick(1, 2, 2), *r.ints(3, 1, 3)
    attributes, other = sliding(r, rank) | {"group": group}, r.pick(r.dtype, "int8")
    x, w = (
        image(r, group * inputs, rank),
        r.weight([group * outputs, inputs, *attributes["kernel_shape"]], other),
    )
    of_x, of_w = quantizer(r, r.dtype), quantizer(r, other)
    if r.operator == "ConvInteger":
        return [x, w, r.maybe(of_x[1]), r.maybe(of_w[1])], attributes
    r.step, of_w[0] = 1, quantizer(r, other, r.pick([], [group * outputs]))[0]
    bias = r.maybe(r.weight([group * outputs], "int32", (-9999, 9999)))
    return [x, *of_x, w, *of_w, r.constant(0.3, "float32"), r.weight([], r.dtype), bias], attributes


@recipe("NonMaxSuppression", rounds=4)
def suppression(r):
    (batches, classes), centred = r.ints(2, 1, 2), r.int(0, 1)
    inputs = [r.data([batches, 9, 4], within=(0, 1)), r.data([batches, classes, 9], within=(0, 1))]
    thresholds = [r.parameter([0.2], "float32"), r.maybe(r.parameter([0.3], "float32"))]
    return [*inputs, r.parameter([r.pick(3, 2**63 - 1)]), *thresholds], {
        "center_point_box": centred
    }


@recipe("Det", rounds=3, types=["float32", "float64"])
def determinant(r):
    x = r.data([*r.shape(0, 2), *[r.int(2, 4)] * 2])
    x.array[..., 0, 0] = 0
    return [x], {}
