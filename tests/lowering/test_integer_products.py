"""Products of bytes run on the FPU, and must be exact for every input."""

import numpy as np
import pytest

import snitch_backend
from tests.fuzz.narrow_types import function, integer_products


def product(x, w, signs, constant):
    operands = [(x.view(np.int8), "i8", "m, k"), (w.view(np.int8), "i8", "n, k")]
    result = (len(x), len(w)), "i32", "m, n"
    text = function("mnk", operands, result, integer_products(signs), 1 if constant else None)
    return snitch_backend.compile(text).run(*(array for array, _, _ in operands[: 2 - constant]))


@pytest.mark.parametrize("constant", [False, True], ids=["argument", "constant"])
@pytest.mark.parametrize(
    ("value", "dtype", "signs"),
    [(-128, np.int8, "ss"), (255, np.uint8, "uu"), (127, np.int8, "ss")],
)
@pytest.mark.parametrize("shape", [(8, 8, 2048), (1, 2, 100_000)])
def test_sums_of_extreme_bytes_are_exact(shape, value, dtype, signs, constant):
    m, n, k = shape
    run = product(np.full((m, k), value, dtype), np.full((n, k), value, dtype), signs, constant)
    wrapped = np.full((m, n), value * value * k, np.int64).astype(np.int32)
    np.testing.assert_array_equal(run.results[0], wrapped)


@pytest.mark.parametrize("constant", [False, True], ids=["argument", "constant"])
def test_a_product_of_bytes_beats_the_peak_of_f32(constant):
    random = np.random.default_rng(0)
    x, w = (random.integers(-128, 128, (64, 512), np.int8) for _ in range(2))
    run = product(x, w, "ss", constant)
    np.testing.assert_array_equal(run.results[0], x.astype(np.int32) @ w.T.astype(np.int32))
    assert run.cycles < 64 * 64 * 512 / (8 * 2)


def test_a_named_quantized_product_with_zero_points():
    text = """func.func @main(%x: tensor<16x96xi8>, %w: tensor<96x24xi8>) -> tensor<16x24xi32> {
      %a = arith.constant -128 : i32
      %b = arith.constant 5 : i32
      %zeros = arith.constant dense<0> : tensor<16x24xi32>
      %y = linalg.quantized_matmul
          ins(%x, %w, %a, %b : tensor<16x96xi8>, tensor<96x24xi8>, i32, i32)
          outs(%zeros : tensor<16x24xi32>) -> tensor<16x24xi32>
      return %y : tensor<16x24xi32>
    }"""
    random = np.random.default_rng(1)
    x, w = (random.integers(-128, 128, shape, np.int8) for shape in ((16, 96), (96, 24)))
    run = snitch_backend.compile(text).run(x, w)
    want = (x.astype(np.int32) + 128) @ (w.astype(np.int32) - 5)
    np.testing.assert_array_equal(run.results[0], want)
    assert run.profile.fp_instructions >= 16 * 96 * 24 / 4
