"""Division and square root where rounding is hardest: at ties, and one bit away from them."""

import random

import numpy as np
import pytest

from snitch_backend.arrays import DTYPES
from snitch_isa.machine import Machine
from tests.lowering.kernel.kernels import ONE_HART, Kernel
from tests.support.float_math import FUNCTIONS, arguments, assert_identical, emulate
from tests.support.running import compiled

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


@pytest.mark.parametrize("fast_math", [False, True])
def test_division_by_the_value_of_a_row(fast_math):
    kernel = Kernel("i,j i i,j", {"i": 16, "j": 256}, "%r = arith.divf %v0, %v1", "f32")
    program = compiled(kernel.text, **ONE_HART, fast_math=fast_math)

    def cycles(a, b):
        run = program.run(a, b, np.zeros_like(a))
        assert_identical(run.memrefs[2].ravel(), divided(a, b[:, None]).ravel(), a.ravel())
        return run.cycles

    generator = np.random.default_rng(0)
    a = generator.uniform(-1, 1, (16, 256)) * 2.0 ** generator.integers(-150, 60, (16, 256))
    a[:, :2], a[:, 2:99] = (0.0, -0.0), np.arange(1, 98) * 2.0**-149
    b = generator.uniform(-2, 2, 16) * 2.0 ** generator.integers(-30, 20, 16)
    pairs = [pair for pair in near_ties(24, -149, 600) if pair[1] > 2**40 and pair[0] > 2**-60]
    a[:12, 99], b[:12] = np.array(pairs[:12]).T * 2.0**-42
    a, b = a.astype(np.float32), np.where(b % 2, b, 3).astype(np.float32)
    usual = cycles(a, b)
    assert usual < 7 * a.size / 2
    for divisor in 98.0, 2.0**24 + 2, 3e-30, 1e-44, 0.0, -np.inf, np.nan:
        assert cycles(a, np.append(b[1:], np.float32(divisor))) < 3 * usual
    for dividend in 3e38, -np.inf, np.nan:
        a[5, 200] = dividend
        cycles(a, b)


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
