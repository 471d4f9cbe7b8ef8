"""Each function against mpmath, at the special values and at seeded random ones."""

import numpy as np
import pytest

from tests.support.float_math import FUNCTIONS, Function, arguments, emulate, ulp_errors

IN_F32_ITSELF = ["exp", "tanh", "logistic", "erf", "sqrt", "rsqrt", "divf", "maximumf", "floor"]
CASES = [
    *((name, "f64", False) for name in FUNCTIONS),
    *((name, "f32", False) for name in IN_F32_ITSELF),
    *((name, "f32", True) for name in ("exp", "tanh", "logistic", "erf", "remf", "sin")),
    *((name, "f16", False) for name in ("exp", "sqrt", "round", "minimumf")),
    *((name, "bf16", False) for name in ("tanh", "divf", "ceil")),
]


def assert_accurate(function, arrays, **options):
    results, _ = emulate(function.body, *arrays, **options)
    errors = ulp_errors(function, arrays, results)
    worst = errors.argmax()
    assert errors[worst] <= function.most_ulp, ([x[worst] for x in arrays], results[worst])


@pytest.mark.parametrize(("name", "element", "scalar"), CASES)
def test_function_is_within_its_bound(name, element, scalar):
    function = FUNCTIONS[name]
    assert_accurate(function, arguments(element, function.arity, 154), scalar=scalar)


def test_sine_near_multiples_of_pi_over_2():
    """The first is the f64 that is nearest to such a multiple, at 2^-61."""
    multiples = np.pi / 2 * np.array([1, 2, 3, 29, 204551, 2**29, 2**31 + 1, 2**45])
    assert_accurate(FUNCTIONS["tan"], [np.array([6381956970095103 * 2.0**797, *multiples])])


def test_pow_with_a_large_exponent_of_a_base_near_1():
    generator = np.random.default_rng(0)
    base = generator.uniform(0.7, 1.42, 64)
    assert_accurate(FUNCTIONS["powf"], [base, generator.uniform(-745, 709, 64) / np.log(base)])


@pytest.mark.parametrize("n", [-1, 0, 3, 4, -7])
def test_constant_integer_power(n):
    body = f"%n = arith.constant {n} : i64\n%r = math.fpowi %x, %n : $, i64"
    function = Function(body, lambda x: x**n, lambda x: np.power(x, float(n)))
    assert_accurate(function, arguments("f64", 1, 26), scalar=True)


@pytest.mark.parametrize("name", ["exp", "tanh", "logistic"])
def test_fast_math_keeps_the_accuracy(name):
    (x,) = arguments("f32", 1, 100)
    assert_accurate(FUNCTIONS[name], [x[np.isfinite(x) & (x != 0)]], fast_math=True)
