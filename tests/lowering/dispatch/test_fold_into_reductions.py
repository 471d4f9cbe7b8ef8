"""A reduction's `init` and `finish` give the results of the separate nests, however it is run."""

import numpy as np
import pytest

from snitch_lowering.dialects.nest import NestOp
from tests.support.networks import Network
from tests.support.running import compiled, lowered, run_checked

ONE_HART = {"harts": 1, "resident": True}


def layer(m, k, n, element, transposed=False):
    """relu(x w + b) + r, which has operands in both ends."""
    net = Network(element)
    x, w = net.tensor(m, k), net.tensor(*((n, k) if transposed else (k, n)))
    y = net.product(x, w, transposed)
    operands = [(y, "i, j"), (net.tensor(n), "j"), (net.tensor(m, n), "i, j")]
    body = ["%s = arith.addf %x0, %x1", "%t = arith.maximumf %s, %zero", "%r = arith.addf %t, %x2"]
    return net.text(net.generic("i j", operands, (net.empty([m, n]), "i, j"), body)), net.arguments


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 9, 13, "f64"), {}),
        ((6, 8, 14, "f32"), ONE_HART),
        ((4, 16, 8, "f32", True), ONE_HART),
        ((3, 17, 7, "f32", True), {}),
        ((8, 12, 16, "f16"), {}),
        ((1, 160, 203, "f32", True), {}),
        ((16, 40, 16, "f32"), {"tiles": {"dispatch_0_product_16x16x40": [16, 16, 16]}}),
    ],
)
def test_a_layer_is_one_nest(shape, options):
    text, arguments = layer(*shape)
    (nest,) = (op for op in lowered(text, "dispatch").walk() if isinstance(op, NestOp))
    assert all(nest.ends)
    run_checked(text, *arguments, **options)


@pytest.mark.parametrize("steps", [0, 1, 7, 24])
def test_a_sum_of_dynamic_length_is_finished_even_if_empty(steps):
    program = compiled("""
    func.func @main(%x: memref<20x?xf32>, %y: memref<20xf32>) {
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%y : memref<20xf32>)
      linalg.reduce { arith.addf } ins(%x : memref<20x?xf32>) outs(%y : memref<20xf32>)
          dimensions = [1]
      linalg.negf ins(%y : memref<20xf32>) outs(%y : memref<20xf32>)
      return
    }""")
    x, y = np.ones((20, steps), np.float32), np.full(20, np.nan, np.float32)
    program(x, y)
    assert (y == -1 - steps).all()


@pytest.mark.parametrize("constant", [False, True])
def test_a_bias_of_minus_zero_does_not_change_the_sign_of_a_zero(constant):
    net = Network("f64")
    y = net.product(net.given(np.full((4, 8), -1.0)), net.given(np.zeros((8, 24))))
    bias = net.given(np.array([-0.0, 1.0] * 12), constant)
    body = ["%r = arith.addf %x0, %x1"]
    y = net.generic("i j", [(y, "i, j"), (bias, "j")], (net.empty(y[1]), "i, j"), body)
    assert not np.signbit(compiled(net.text(y))(*net.arguments)).any()


def test_a_maximum_passes_its_nan_on_to_the_finish():
    net = Network("f32")
    x = net.tensor(24, 30)
    net.arguments[0][5, 17] = np.nan
    body = ["%r = arith.maximumf %x0, %x1"]
    y = net.generic("i k+", [(x, "i, k")], (net.zeros([24]), "i"), body)
    y = net.generic("i", [(y, "i")], (net.empty([24]), "i"), ["%r = arith.mulf %x0, %x0"])
    assert np.flatnonzero(np.isnan(run_checked(net.text(y), *net.arguments).results[0])) == [5]
