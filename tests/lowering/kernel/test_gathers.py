"""Copies and maps whose f32 input is strided along the loop that the harts pack."""

import numpy as np
import pytest

from tests.support.running import compiled

ODD_BITS = [0x7FA0_0001, 0xFFC1_2345, 0x7F80_0000, 0x8000_0000, 0x0000_0001]


def kernel(source, result, indices, body="linalg.yield %x : f32"):
    a, b = ("tensor<{}xf32>".format("x".join(map(str, shape))) for shape in (source, result))
    return f"""
    func.func @f(%a: {a}) -> {b} {{
      %e = tensor.empty() : {b}
      %r = linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> ({indices})>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]}} ins(%a : {a}) outs(%e : {b}) {{
      ^bb0(%x: f32, %o: f32):
        {body}
      }} -> {b}
      return %r : {b}
    }}"""


def numbers(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("shape", "indices", "view"),
    [
        ((64, 48), "j, i", lambda x: x.T),
        ((37, 51), "j, i", lambda x: x.T),
        ((40, 128), "i, 2 * j", lambda x: x[:, ::2]),
        ((33, 91), "i, 2 * j + 1", lambda x: x[:, 1::2]),
        ((30, 120), "i, 3 * j", lambda x: x[:, ::3]),
        ((90, 64), "j, 2 * i + 1", lambda x: x[:, 1::2].T),
    ],
)
def test_a_copy_keeps_every_bit(shape, indices, view):
    x = numbers(shape)
    program = compiled(kernel(shape, view(x).shape, indices))
    np.testing.assert_array_equal(program(x), view(x))
    x.view(np.uint32)[7, 12 : 12 + 2 * len(ODD_BITS)] = np.repeat(ODD_BITS, 2)
    np.testing.assert_array_equal(program(x).view(np.uint32), view(x).view(np.uint32))


def test_arithmetic_on_a_transposed_input_is_packed():
    body = "%y = arith.mulf %x, %x : f32\nlinalg.yield %y : f32"
    x = numbers((96, 80))
    run = compiled(kernel(x.shape, x.T.shape, "j, i", body)).run(x)
    np.testing.assert_array_equal(run.results[0], x.T * x.T)
    assert run.dispatches[0].plan["gathered"] == 0
    assert run.cycles < 0.3 * x.size


def test_every_other_column_moves_in_whole_rows():
    x = numbers((64, 256))
    assert compiled(kernel(x.shape, (64, 128), "i, 2 * j")).run(x).cycles < 2500
