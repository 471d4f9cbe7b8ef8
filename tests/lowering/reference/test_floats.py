"""Against mpmath, and against the rules of IEEE 754 at the special values."""

import ml_dtypes
import mpmath
import numpy as np
import pytest
from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS

from snitch_lowering.analysis.arrays import round_to
from snitch_lowering.reference.floats import FLOAT_OPS, compare, from_integer
from tests.fuzz.knowledge import Known, mismatch

PRECISIONS = {
    np.dtype("f8"): 53,
    np.dtype("f4"): 24,
    np.dtype("f2"): 11,
    np.dtype(ml_dtypes.bfloat16): 8,
}
MEANINGS = {
    name: getattr(mpmath, name)
    for name in [
        "acos",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "cbrt",
        "cos",
        "cosh",
        "erf",
        "erfc",
        "exp",
        "expm1",
        "log",
        "log10",
        "log1p",
        "sin",
        "sinh",
        "sqrt",
        "tan",
        "tanh",
    ]
} | {
    "acosh": mpmath.acosh,
    "atan2": mpmath.atan2,
    "exp2": lambda x: 2**x,
    "fma": lambda x, y, z: x * y + z,
    "log2": lambda x: mpmath.log(x, 2),
    "powf": mpmath.power,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
}


def rounded(exact, dtype):
    with mpmath.workprec(PRECISIONS[dtype]):
        return float(+exact)


@pytest.mark.parametrize("dtype", PRECISIONS, ids=str)
def test_functions(dtype):
    rng = np.random.default_rng(0)
    for name, meaning in MEANINGS.items():
        count = {"atan2": 2, "powf": 2, "fma": 3}.get(name, 1)
        operands = round_to(rng.uniform(0.05, 0.95, (count, 12)) + (name == "acosh"), dtype)
        with mpmath.workprec(200):
            want = [
                rounded(meaning(*map(mpmath.mpf, each)), dtype) for each in operands.astype(float).T
            ]
        slack = Known(ulps=int(dtype == np.float64 and name not in ("fma", "sqrt")))
        assert (
            mismatch(FLOAT_OPS[f"math.{name}"](*operands), np.array(want).astype(dtype), slack)
            is None
        ), name


def test_nothing_is_rounded_twice():
    tiny = np.float32(2.0**-40)
    assert FLOAT_OPS["math.fma"](np.float32(4097), np.float32(4097), tiny) == 4097**2 + 1
    assert round_to(np.array(1 + 2.0**-8 + 2.0**-40), np.dtype(ml_dtypes.bfloat16)) == 1 + 2.0**-7
    assert from_integer(np.array((1 << 62) + (1 << 38) + 1), np.dtype("f4")) == (1 << 62) + (
        1 << 39
    )


@pytest.mark.parametrize(
    ("name", "operands", "want"),
    [
        ("arith.maximumf", (-0.0, 0), 0),
        ("arith.minimumf", (0, -0.0), -0.0),
        ("arith.maximumf", (1, np.nan), np.nan),
        ("arith.minnumf", (np.nan, 1), 1),
        ("arith.remf", (-4, 2), -0.0),
        ("math.round", (-2.5,), -3),
        ("math.round", (-0.25,), -0.0),
        ("math.round", (np.inf,), np.inf),
        ("math.roundeven", (2.5,), 2),
        ("math.powf", (-np.inf, 0.5), np.inf),
        ("math.powf", (1, np.nan), 1),
        ("math.rsqrt", (-0.0,), -np.inf),
    ],
)
def test_special_values(name, operands, want):
    for dtype in PRECISIONS:
        with np.errstate(all="ignore"):
            got = FLOAT_OPS[name](*(np.array(x, dtype) for x in operands))
        assert mismatch(got, np.array(want, dtype), Known()) is None


def test_comparisons():
    x, y = np.float32([1, 2, 3, np.nan]), np.float32(2)
    orders = {"eq": "010", "gt": "001", "ge": "011", "lt": "100", "le": "110", "ne": "101"}
    want = {"false": "0000", "ord": "1110", "uno": "0001", "true": "1111"}
    want |= {kind + name: bits + nan for name, bits in orders.items() for kind, nan in ("o0", "u1")}
    for number, name in enumerate(CMPF_COMPARISON_OPERATIONS):
        assert "".join(str(int(flag)) for flag in compare(number, x, y)) == want[name]
