import random

import numpy as np
import pytest

from tests.support.float_math import emulate

COUNTS = {
    "ctpop": lambda n, width: n.bit_count(),
    "ctlz": lambda n, width: width - n.bit_length(),
    "cttz": lambda n, width: (n & -n).bit_length() - 1 if n else width,
    "absi": lambda n, width: min(n, 2**width - n),
}


@pytest.mark.parametrize("width", [8, 32, 64])
@pytest.mark.parametrize("name", COUNTS)
def test_unary(name, width):
    generator = random.Random(0)
    numbers = [0, 2**width - 1, *(1 << n for n in range(width))]
    numbers += [generator.getrandbits(generator.randint(1, width)) for _ in range(20)]
    x = np.array(numbers, f"u{width // 8}")
    got, _ = emulate(f"%r = math.{name} %x : $", x.view(f"i{width // 8}"), scalar=True)
    assert got.view(x.dtype).tolist() == [COUNTS[name](n, width) for n in numbers]


@pytest.mark.parametrize("width", [8, 64])
def test_integer_power(width):
    pairs = [(b, e) for b in (-3, -1, 0, 1, 2, 7) for e in (-3, -2, 0, 1, 5, 63) if b or e >= 0]
    base, exponent = np.array(pairs, f"i{width // 8}").T.copy()
    got, _ = emulate("%r = math.ipowi %x, %y : $", base, exponent)
    assert got.view(f"u{width // 8}").tolist() == [int(b**e) % 2**width for b, e in pairs]


def test_float_to_a_variable_integer_power():
    bases, exponents = (-2.0, -1.0, -0.0, 0.5, np.inf, np.nan), (-3, 0, 1, 10, 2**60 + 1)
    x, n = np.repeat(bases, len(exponents)), np.tile(exponents, len(bases))
    got, _ = emulate("%r = math.fpowi %x, %y : $, i64", x, n, scalar=True)
    with np.errstate(all="ignore"):
        want = np.abs(x) ** n * np.where(np.signbit(x) & (n % 2 == 1), -1, 1)
    np.testing.assert_array_equal(got, want)
