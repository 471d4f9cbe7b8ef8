"""Division and square root where rounding is hardest: at ties, and one bit away from them."""

import random

import numpy as np
import pytest

from snitch_backend.arrays import DTYPES
from snitch_isa.machine import Machine
from tests.support.float_math import FUNCTIONS, arguments, assert_identical, emulate

DIVIDE = FUNCTIONS["divf"].body


def near_ties(precision, least_exponent, count):
    """Pairs whose quotient is as near to a tie as integers allow, or is one, on every grid."""
    generator = random.Random(precision)
    for _ in range(count):
        bits = generator.choice([precision, generator.randint(2, precision)])
        below_the_top = generator.choice([8, 2 ** (precision - 2)])
        b = 2**precision - 1 - 2 * generator.randrange(below_the_top)
        # a / b = (tie + miss / b) / 2^shift, where tie is odd and has one bit more than the result.
        shift, miss = bits + generator.randint(0, 1), generator.choice([-3, -1, 1, 3])
        tie = -miss * pow(b, -1, 2**shift) % 2**shift + (2**shift if shift == bits else 0)
        a = (tie * b + miss) >> shift
        exponent = (
            least_exponent - 1 + shift + (generator.randint(0, 99) if bits == precision else 0)
        )
        if a < 2**precision:
            yield np.ldexp(float(a), exponent + 40), np.ldexp(float(b), 40)
        odd, even = 2 * generator.randrange(50) + 1, 2 * generator.randrange(1, 500)
        yield np.ldexp(float(odd * even // 2), least_exponent), float(even)


def divided(a, b):
    with np.errstate(all="ignore"):
        return a / b


@pytest.mark.parametrize(("element", "precision", "least"), [("f64", 53, -1074), ("f32", 24, -149)])
def test_quotients_near_ties(element, precision, least):
    a, b = np.array(list(near_ties(precision, least, 600))).T.astype(DTYPES[element], order="C")
    assert_identical(emulate(DIVIDE, a, b)[0], divided(a, b), a, b)


@pytest.mark.parametrize("element", ["f64", "f32", "f16"])
@pytest.mark.parametrize("divisor", [-3.0, 98.0, 0.25])
def test_constant_divisor(element, divisor):
    dtype = DTYPES[element]
    subnormals = np.arange(1, 700, dtype=f"u{dtype.itemsize}").view(dtype)
    x = np.concatenate([*arguments(element, 1, 200), subnormals])
    got, _ = emulate(f"%y = arith.constant {divisor} : $\n{DIVIDE}", x)
    assert_identical(got, divided(x, dtype.type(divisor)), x)


def test_square_roots_near_ties():
    roots = np.concatenate([1 + np.arange(100) * 2.0**-52, 2 - np.arange(1, 101) * 2.0**-52])
    squares = roots * np.nextafter(roots, 3)
    x = np.concatenate([squares * scale for scale in (1, 2.0**-1022, 2.0**1020)])
    assert_identical(emulate(FUNCTIONS["sqrt"].body, x)[0], np.sqrt(x), x)


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_a_divider_is_used_and_agrees(element, tmp_path):
    machine = tmp_path / "divider.toml"
    machine.write_text(Machine(has_divider=True).to_toml())
    body = "%q = arith.divf %x, %y : $\n%r = math.sqrt %q : $"
    x, y = arguments(element, 2, 60)
    with_divider, fewer_cycles = emulate(body, x, y, machine=machine)
    without, cycles = emulate(body, x, y)
    assert_identical(with_divider, without, x, y)
    assert fewer_cycles < cycles
