"""Conversions against exact rational arithmetic."""

import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from snitch_backend.arrays import DTYPES
from tests.support.float_math import arguments, assert_identical, emulate, widened


def rounded(number, element, to_integer=round):
    if number == 0 or not math.isfinite(number):
        return float(number)
    info, exact = ml_dtypes.finfo(DTYPES[element]), Fraction(number)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    size = abs(to_integer(exact / unit) * unit)
    return math.copysign(math.inf if size > float(info.max) else size, number)


def integers_near_ties(width):
    generator = random.Random(width)
    numbers = [0, 1, -1, 2 ** (width - 1), 2 ** (width - 1) - 1]
    for precision in (8, 11, 24, 53):
        for shift in range(0, width - precision, 3):
            tie = (generator.getrandbits(precision) | 1 << precision | 1) << shift
            numbers += [sign * (tie + step) for sign in (1, -1) for step in (-1, 0, 1)]
    return np.array([n % 2**width for n in numbers], f"u{width // 8}")


@pytest.mark.parametrize(
    ("width", "element"), [(64, "f64"), (64, "f32"), (64, "bf16"), (32, "f32"), (16, "f16")]
)
@pytest.mark.parametrize("op", ["sitofp", "uitofp"])
def test_from_integer(op, width, element):
    unsigned = integers_near_ties(width)
    signed = unsigned.view(f"i{width // 8}")
    got, _ = emulate(f"%r = arith.{op} %x : $ to {element}", signed, output=element, scalar=True)
    want = [rounded(n, element) for n in (signed if op == "sitofp" else unsigned).tolist()]
    assert_identical(got, np.array(want), signed)


@pytest.mark.parametrize(("element", "width"), [("f64", 64), ("f32", 32), ("bf16", 64), ("f16", 8)])
@pytest.mark.parametrize("op", ["fptosi", "fptoui"])
def test_to_integer(op, element, width):
    generator = np.random.default_rng(0)
    x = (generator.uniform(-1, 1, 200) * 2 ** generator.uniform(0, width, 200)).astype(
        DTYPES[element]
    )
    low, high = (-(2.0 ** (width - 1)), 2.0 ** (width - 1)) if op == "fptosi" else (0, 2.0**width)
    x = x[(widened(x) >= low) & (widened(x) < high)]
    got, _ = emulate(f"%r = arith.{op} %x : $ to i{width}", x, output=f"i{width}", scalar=True)
    assert got.view(f"u{width // 8}").tolist() == [int(value) % 2**width for value in widened(x)]


@pytest.mark.parametrize(
    ("source", "target"), [("f64", "bf16"), ("f32", "bf16"), ("f64", "f16"), ("bf16", "f32")]
)
def test_between_formats(source, target):
    ties = [1 + 2.0**-bits + step for bits in (8, 11) for step in (0, 2.0**-50, -(2.0**-50))]
    x = np.concatenate([*arguments(source, 1, 100), np.array(ties).astype(DTYPES[source])])
    op = "extf" if source == "bf16" else "truncf"
    got, _ = emulate(f"%r = arith.{op} %x : $ to {target}", x, output=target)
    assert_identical(got, np.array([rounded(value, target) for value in widened(x)]), x)


@pytest.mark.parametrize("target", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("mode", "to_integer"), [("upward", math.ceil), ("downward", math.floor), ("toward_zero", int)]
)
def test_rounding_modes(mode, to_integer, target):
    x = np.random.default_rng(0).uniform(-9, 9, 40)
    got, _ = emulate(f"%r = arith.truncf %x {mode} : $ to {target}", x, output=target, scalar=True)
    assert_identical(got, np.array([rounded(value, target, to_integer) for value in x]), x)


def test_packed_f16_computed_in_f32():
    body = """%wide = arith.extf %x : f16 to f32
    %square = arith.mulf %wide, %wide : f32
    %r = arith.truncf %square : f32 to f16"""
    (x,) = arguments("f16", 1, 90)
    want = [rounded(value * value, "f16") for value in widened(x)]
    assert_identical(emulate(body, x)[0], np.array(want), x)
