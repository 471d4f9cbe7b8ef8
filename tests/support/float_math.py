"""The float functions with their right answers, and kernels that apply them in the emulator."""

import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import mpmath as mp
import numpy as np

from snitch_backend.arrays import DTYPES
from tests.support.running import compiled

PRECISION_BITS = 120


class Function(NamedTuple):
    body: str
    """Ops from `%x` and `%y` to `%r`, with `$` for the type."""
    exact: Callable
    library: Callable
    """In f64. It settles infinities, NaN and the sign of zero, which mpmath does not have."""
    most_ulp: float = 4
    arity: int = 1


def unary(name, exact, library, most_ulp=4):
    return name, Function(f"%r = math.{name} %x : $", exact, library, most_ulp)


def binary(op, exact, library, most_ulp):
    return op.split(".")[1], Function(f"%r = {op} %x, %y : $", exact, library, most_ulp, 2)


def exactly(library):
    """For a function whose f64 result has no rounding error."""
    return lambda *xs: mp.mpf(float(library(*map(float, xs)))), library, 0


def round_away(x):
    return np.where(abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x))


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return -maximum(-a, -b)


LOGISTIC = """%one = arith.constant 1.0 : $
%minus = arith.negf %x : $
%e = math.exp %minus : $
%sum = arith.addf %e, %one : $
%r = arith.divf %one, %sum : $"""

FUNCTIONS = dict(
    [
        binary("arith.divf", lambda a, b: a / b, np.divide, 0.5),
        binary("arith.remf", *exactly(np.fmod)),
        binary("arith.maximumf", *exactly(maximum)),
        binary("arith.minimumf", *exactly(minimum)),
        unary("floor", *exactly(np.floor)),
        unary("ceil", *exactly(np.ceil)),
        unary("trunc", *exactly(np.trunc)),
        unary("round", *exactly(round_away)),
        unary("roundeven", *exactly(np.rint)),
        unary("sqrt", mp.sqrt, np.sqrt, 0.5),
        unary("rsqrt", lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x)),
        unary("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt),
        unary("exp", mp.exp, np.exp, 2),
        unary("exp2", lambda x: 2**x, np.exp2),
        unary("expm1", mp.expm1, np.expm1),
        (
            "logistic",
            Function(
                LOGISTIC,
                lambda x: 1 / (1 + mp.exp(-x)),
                lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
            ),
        ),
        unary("tanh", mp.tanh, np.tanh),
        unary("sinh", mp.sinh, np.sinh),
        unary("cosh", mp.cosh, np.cosh),
        unary("erf", lambda x: mp.erf(max(min(x, 9), -9)), np.vectorize(math.erf)),
        unary("erfc", lambda x: mp.erfc(max(x, -9)), np.vectorize(math.erfc)),
        unary("log", mp.log, np.log, 2),
        unary("log2", lambda x: mp.log(x, 2), np.log2),
        unary("log10", mp.log10, np.log10),
        unary("log1p", mp.log1p, np.log1p),
        binary("math.powf", mp.power, np.power, 4),
        unary("asinh", mp.asinh, np.arcsinh),
        unary("acosh", mp.acosh, np.arccosh),
        unary("atanh", mp.atanh, np.arctanh),
        unary("sin", mp.sin, np.sin),
        unary("cos", mp.cos, np.cos),
        unary("tan", mp.tan, np.tan),
        unary("asin", mp.asin, np.arcsin),
        unary("acos", mp.acos, np.arccos),
        unary("atan", mp.atan, np.arctan),
        binary("math.atan2", mp.atan2, np.arctan2, 4),
    ]
)


def special_values(element):
    info = ml_dtypes.finfo(DTYPES[element])
    tiny, eps = float(info.smallest_subnormal), float(info.eps)
    sizes = [0, 1, np.inf, tiny, float(info.max), 0.5, 2, 3, np.nan, 3 * tiny, float(info.tiny)]
    sizes += [1 - eps / 2, 1 + eps, 2 - eps, 0.5 - eps / 4, 1.5, 2.5, 1 / eps - 0.5, 1 / eps + 1]
    return np.array([sign * float(x) for x in sizes for sign in (1, -1)]).astype(DTYPES[element])


def random_values(element, count, generator):
    """Random bits, the ranges in which the functions change, and numbers near 0 and 1."""
    dtype, info = DTYPES[element], ml_dtypes.finfo(DTYPES[element])
    signs = generator.choice([-1, 1], count)
    small = 2 ** generator.uniform(-info.nmant, 0, count)
    exp_limit = -math.log(float(info.smallest_subnormal)) + 1
    kinds = [generator.uniform(-limit, limit, count) for limit in (1, 3, 8, 30, exp_limit)]
    kinds += [signs * small, 1 + signs * small, generator.integers(-9, 10, count)]
    kinds = [kind.astype(dtype) for kind in kinds]
    kinds += [np.frombuffer(generator.bytes(count * dtype.itemsize), dtype) for _ in range(2)]
    return np.array(kinds)[generator.integers(len(kinds), size=count), np.arange(count)]


def arguments(element, arity, count, seed=0):
    """The special values, or pairs of the first 18 of them, and then `count` random ones."""
    generator, specials = np.random.default_rng(seed), special_values(element)
    heads = (
        [specials] if arity == 1 else [grid.ravel() for grid in np.meshgrid(*[specials[:18]] * 2)]
    )
    return [np.concatenate([head, random_values(element, count, generator)]) for head in heads]


def kernel(body, inputs, output, length, scalar=False):
    """A function that sets `%r` for each element: as a generic, or as a plain scalar loop."""
    types = [f"memref<{length}x{element}>" for element in (*inputs, output)]
    names = ["x", "y", "z"][: len(inputs)]
    buffers = [f"%{name}s" for name in names]
    header = ", ".join(f"{b}: {t}" for b, t in zip([*buffers, "%out"], types, strict=True))
    body = body.replace("$", inputs[0])
    if scalar:
        loads = [f"%{n} = memref.load %{n}s[%i] : {t}" for n, t in zip(names, types, strict=False)]
        bounds = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, length)]
        store = f"memref.store %r, %out[%i] : {types[-1]}"
        lines = [*bounds, f"scf.for %i = %c0 to %c{length} step %c1 {{", *loads, body, store]
    else:
        maps = ", ".join(["affine_map<(i) -> (i)>"] * len(types))
        elements = ", ".join(f"%{n}: {t}" for n, t in zip(names, inputs, strict=True))
        lines = [
            f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}',
            f"ins({', '.join(buffers)} : {', '.join(types[:-1])}) outs(%out : {types[-1]}) {{",
            f"^bb0({elements}, %old: {output}):",
            body,
            f"linalg.yield %r : {output}",
        ]
    return "\n".join([f"func.func @f({header}) {{", *lines, "}", "return", "}"])


def element_of(array):
    return next(name for name, dtype in DTYPES.items() if dtype == array.dtype)


def emulate(body, *arrays, output=None, scalar=False, **options):
    """`%r` for each element of the arrays, and the cycles that one hart took."""
    inputs, length = [element_of(array) for array in arrays], len(arrays[0])
    output = output or inputs[0]
    text = kernel(body, inputs, output, length, scalar)
    program = compiled(text, harts=1, resident=True, **options)
    run = program.run(*arrays, np.zeros(length, DTYPES[output]))
    return run.memrefs[len(arrays)], run.cycles


def widened(array):
    with np.errstate(all="ignore"):
        return array.astype(np.float64)


def ulp_errors(function, arrays, results):
    """Infinite where a special value or the sign of a zero is wrong."""
    info = ml_dtypes.finfo(results.dtype)
    wide = [widened(array) for array in arrays]
    with np.errstate(all="ignore"):
        library = function.library(*wide).astype(np.float64)
        rounded = widened(library.astype(results.dtype))
    errors = []
    for got, near, want, *xs in zip(widened(results), library, rounded, *wide, strict=True):
        if math.isnan(want) or math.isnan(got):
            errors.append(0 if math.isnan(want) and math.isnan(got) else math.inf)
        elif math.copysign(1, got) != math.copysign(1, want):
            errors.append(math.inf)
        elif math.isinf(want) or math.isinf(got):
            errors.append(0 if got == want else math.inf)
        else:
            with mp.workprec(PRECISION_BITS):
                ordinary = near and all(x and math.isfinite(x) for x in xs)
                exact = function.exact(*map(mp.mpf, xs)) if ordinary else mp.mpf(near)
                exponent = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
                errors.append(float(mp.ldexp(abs(got - exact), info.nmant - exponent)))
    return np.array(errors)


def worst_case(function, arrays, **options):
    """The largest error, with its arguments and its result.

    A NaN or an infinity can send a whole nest to its exact version, so the rest also run alone.
    """
    finite = np.logical_and.reduce([np.isfinite(widened(array)) for array in arrays])
    results, _ = emulate(function.body, *arrays, **options)
    errors = ulp_errors(function, arrays, results)
    cases = [(errors, results, arrays)]
    if finite.any() and not finite.all() and not options.get("scalar"):
        arrays = [array[finite] for array in arrays]
        alone, _ = emulate(function.body, *arrays, **options)
        if alone.tobytes() != results[finite].tobytes():
            cases.append((ulp_errors(function, arrays, alone), alone, arrays))
    errors, results, arrays = max(cases, key=lambda case: case[0].max())
    worst = errors.argmax()
    return errors[worst], [array[worst] for array in arrays], results[worst]


def assert_identical(got, want, *inputs):
    """Equal, zeros in their signs too. Any NaN will do for a NaN."""
    got, want = widened(got), widened(want)
    same = ((got == want) & (np.signbit(got) == np.signbit(want))) | (
        np.isnan(got) & np.isnan(want)
    )
    wrong = np.flatnonzero(~same)[:3]
    assert same.all(), f"{[x[wrong] for x in inputs]} gave {got[wrong]}, not {want[wrong]}"
