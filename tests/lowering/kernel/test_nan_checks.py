"""Nests that run with instructions that drop NaNs, and again exactly if there was one."""

import numpy as np
import pytest

from tests.lowering.kernel.kernels import DTYPES, ONE_HART, Kernel
from tests.support.running import compiled

ZERO = "%z = arith.constant 0.0"
RELU = f"{ZERO}; %c = arith.cmpf ugt, %x, %z; %r = arith.select %c, %x, %z"
RELU6 = (
    f"{ZERO}; %six = arith.constant 6.0; %m = arith.maximumf %x, %z; %r = arith.minimumf %m, %six"
)
ODD_VALUES = [np.nan, np.inf, -np.inf, -0.0]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def relu(x):
    return np.where(x <= 0, 0, x).astype(x.dtype)


@pytest.mark.parametrize("element", ["f64", "f32", "f16"])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("body", "most", "dynamic"), [(RELU, np.inf, ""), (RELU6, 6, "i")])
def test_clamps_pass_on_a_nan_wherever_it_is(element, in_place, body, most, dynamic):
    maps, body = "i" if in_place else "i i", body.replace("%x", "%v0")
    kernel = Kernel(maps, {"i": 403}, body, element, dynamic=dynamic)
    program = compiled(kernel.text, **ONE_HART)
    for place, value in [(0, np.nan), (201, np.nan), (402, np.nan), *enumerate(ODD_VALUES[1:])]:
        arguments = kernel.arguments()
        arguments[0][place] = value
        expected = np.minimum(relu(arguments[0]), most)
        program(*arguments)
        assert_same(arguments[-1], expected)


def dense(element, activation):
    x, w, y = (f"tensor<{shape}x{element}>" for shape in ("24x8", "8x40", "24x40"))
    body = "\n".join(f"{line} : {element}" for line in activation.split(";"))
    same = "affine_map<(i, j) -> (i, j)>"
    return f"""func.func @main(%a: {x}, %w: {w}) -> {y} {{
      %zero = arith.constant 0.0 : {element}
      %empty = tensor.empty() : {y}
      %start = linalg.fill ins(%zero : {element}) outs(%empty : {y}) -> {y}
      %sums = linalg.matmul ins(%a, %w : {x}, {w}) outs(%start : {y}) -> {y}
      %y = linalg.generic {{indexing_maps = [{same}, {same}],
          iterator_types = ["parallel", "parallel"]}} ins(%sums : {y}) outs(%empty : {y}) {{
      ^bb0(%x: {element}, %old: {element}):
        {body}
        linalg.yield %r : {element}
      }} -> {y}
      return %y : {y}
    }}"""


@pytest.mark.parametrize("element", ["f64", "f32", "f16"])
def test_relu_after_a_product_costs_half_an_instruction_more(element):
    random, text = np.random.default_rng(0), dense(element, RELU)
    a, w = (random.integers(-2, 3, shape).astype(DTYPES[element]) for shape in ((24, 8), (8, 40)))
    program, careless = compiled(text, **ONE_HART), compiled(text, **ONE_HART, fast_math=True)
    extra = program.run(a, w).cycles - careless.run(a, w).cycles
    assert 0 < extra < 0.5 * 24 * 40 * a.itemsize / 8 + 100
    for value in ODD_VALUES:
        w[3, 37] = value
        with np.errstate(invalid="ignore"):
            assert_same(program(a, w), relu((a[:, :, None] * w).sum(axis=1)))


@pytest.mark.parametrize("element", ["f64", "f32", "f16"])
@pytest.mark.parametrize("fill", [-np.inf, None])
def test_windows_are_checked_once_and_padding_is_no_alarm(element, fill):
    start = {"f64": "0xFFF0000000000000", "f32": "0xFF800000", "f16": "0xFC00"}[element]
    sizes = {"h": 8, "w": 8, "c": 8, "i": 3, "j": 3}
    body = "%r = arith.maximumf %v0, %v2"
    kernel = Kernel("2*h+i,2*w+j,c i,j h,w,c", sizes, body, element, fill and start)
    program = compiled(kernel.text, **ONE_HART)

    def run(x, window, y):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))[::2, ::2]
        expected = np.maximum(windows.max(axis=(3, 4)), fill or y)
        cycles = program.run(x, window, y).cycles
        program(x, window, y)
        np.testing.assert_array_equal(y, expected)
        return cycles

    x, window, y = kernel.arguments()
    x[0], x[:, 0] = -np.inf, -np.inf
    assert run(x, window, y) < 1.8 * 9 * y.nbytes / 8 + 300
    for operand, place in [(0, (16, 16, 7)), (0, (4, 7, 0)), (2, (7, 7, 7))]:
        arguments = kernel.arguments()
        arguments[operand][place] = np.nan
        run(*arguments)
