"""Each function against mpmath, at the special values and at seeded random ones."""

import numpy as np
import pytest

from tests.support.float_math import FUNCTIONS, Function, arguments, emulate, worst_case

IN_F32_ITSELF = ["exp", "tanh", "logistic", "erf", "sqrt", "rsqrt", "divf", "maximumf", "floor"]
CASES = [
    *((name, "f64", False) for name in FUNCTIONS),
    *((name, "f32", False) for name in IN_F32_ITSELF),
    *((name, "f32", True) for name in ("exp", "tanh", "logistic", "erf", "remf", "sin")),
    *(
        (name, "f16", False)
        for name in ("exp", "tanh", "logistic", "erf", "sqrt", "round", "minimumf")
    ),
    *((name, "bf16", False) for name in ("tanh", "divf", "ceil")),
]


def assert_accurate(function, arrays, **options):
    error, *case = worst_case(function, arrays, **options)
    assert error <= function.most_ulp, case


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


@pytest.mark.parametrize("name", ["exp", "tanh", "logistic", "erf"])
def test_packed_f16_at_every_argument_that_matters(name):
    """Beyond 19 the functions are constant in f16, and below 2^-8 nearly linear."""
    function, x = FUNCTIONS[name], np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x = x[((abs(x) > 2**-8) & (abs(x) < 19)) | (np.arange(len(x)) % 32 == 0)]
    x = np.random.default_rng(0).permutation(x[np.isfinite(x)])
    for part in np.array_split(x, 2):
        results, cycles = emulate(function.body, part)
        with np.errstate(over="ignore"):
            wanted = function.library(part.astype(np.float64))
            rounded = wanted.astype(np.float16)
        wrong = results != rounded
        steps = np.spacing(abs(rounded[wrong]).clip(max=65000)).astype(np.float64)
        assert (abs(results[wrong] - wanted[wrong]) <= function.most_ulp * steps).all()
        assert (results == rounded)[abs(part) > 19].all()
        assert cycles < 11 * len(part)


@pytest.mark.parametrize("element", ["f64", "f32", "f16"])
def test_erf_of_a_quotient(element):
    body = "%c = arith.constant 1.4140625 : $\n%q = arith.divf %x, %c : $\n%r = math.erf %q : $"
    erf = FUNCTIONS["erf"]
    function = Function(
        body, lambda x: erf.exact(x / 1.4140625), lambda x: erf.library(x / 1.4140625)
    )
    assert_accurate(function, arguments(element, 1, 154))


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_exp_that_is_known_not_to_overflow(element):
    (x,) = arguments(element, 1, 600)
    function = FUNCTIONS["exp"]._replace(body="%r = math.exp %x {snitch.at_most_zero} : $")
    assert_accurate(function, [x[x <= 0]])
    assert_accurate(function, [-abs(x)])
