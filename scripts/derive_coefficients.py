"""Derive the polynomials and constants of the math expansions.

    python scripts/derive_coefficients.py > lowering/snitch_lowering/expand/coefficients.py

Each polynomial is a minimax fit (Remez exchange on a grid), weighted so that the error which is
minimised is the relative error of the function that uses it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import mpmath as mp

Real = Any
"""An `mpmath.mpf`, which has no static type."""

DIGITS = 80
GRID_POINTS = 400
EXCHANGES = 6
REFITS = 3
"""This many low coefficients are rounded one by one, and the others fitted again each time."""


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: Real
    high: Real
    terms: int
    precision: int = 53


def rounded(value: Real, precision: int) -> Real:
    with mp.workprec(precision):
        return +value


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """The places of `count` large errors of alternating sign."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def residuals(rows: list[list[Real]], wanted: list[Real], solution: Sequence[Real]) -> list[Real]:
    return [value - mp.fdot(row, solution) for row, value in zip(rows, wanted, strict=True)]


def minimax(rows: list[list[Real]], wanted: list[Real]) -> list[Real]:
    """Minimise the largest residual, starting from the least-squares solution."""
    columns = list(zip(*rows, strict=True))
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    solution = list(mp.lu_solve(normal, [mp.fdot(column, wanted) for column in columns]))
    candidates = [solution]
    for _ in range(EXCHANGES):
        errors = residuals(rows, wanted, solution)
        peaks = alternating_peaks(errors, len(columns) + 1)
        if len(peaks) <= len(columns):
            break
        system = mp.matrix([[*rows[i], mp.sign(errors[i])] for i in peaks])
        solution = list(mp.lu_solve(system, [wanted[i] for i in peaks]))[:-1]
        candidates.append(solution)
    return min(candidates, key=lambda c: max(map(abs, residuals(rows, wanted, c))))


def polynomial(fit: Fit) -> tuple[list[Real], Real]:
    """The coefficients in the target's precision, lowest first, and their largest error."""
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    weights = [abs(fit.weight(x)) for x in grid]
    rows = [[w * x**i for i in range(fit.terms)] for x, w in zip(grid, weights, strict=True)]
    wanted = [w * fit.function(x) for x, w in zip(grid, weights, strict=True)]
    fixed: list[Real] = []
    # Without its low terms, a basis on an interval around 0 no longer has alternating errors.
    for _ in range(min(REFITS, fit.terms - 1) if fit.low == 0 else 0):
        free = minimax([row[len(fixed) :] for row in rows], residuals(rows, wanted, fixed))
        fixed.append(rounded(free[0], fit.precision))
    free = minimax([row[len(fixed) :] for row in rows], residuals(rows, wanted, fixed))
    fixed += [rounded(value, fit.precision) for value in free]
    return fixed, max(map(abs, residuals(rows, wanted, fixed)))


def exp_tail(r: Real) -> Real:
    return (mp.expm1(r) - r) / r**2


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: function(mp.sqrt(z))


def erfc_argument(t: Real) -> Real:
    return 4 * (1 + t) / (1 - t)


def erfc_factor(t: Real) -> Real:
    x = erfc_argument(t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


class Terms(NamedTuple):
    """How long one format's polynomials are. 0 for one that it does not have."""

    exp: int
    expm1: int
    coth: int
    erf: int


def generic_fits(
    bits: int, precision: int, terms: Terms, erf_limit: float, root: int
) -> Iterator[Fit]:
    """The polynomials of the functions that also run packed.

    A range reduction rounds its quotient, which in f16 widens the intervals by several per cent.
    """
    slack = 1.04 if bits == 16 else 1
    wide, narrow = mp.ln2 * 1.001 * slack, mp.ln2 * 0.501 * slack
    yield Fit(
        f"EXP_F{bits}", "exp(r) = 1 + r + r^2 P(r)",
        exp_tail, lambda r: r * r / mp.exp(r), -wide, wide, terms.exp, precision,
    )  # fmt: skip
    yield Fit(
        f"EXPM1_F{bits}", "expm1(r) = r + r^2 P(r)",
        exp_tail, lambda r: r * r / mp.expm1(r), -narrow, narrow, terms.expm1, precision,
    )  # fmt: skip
    yield Fit(
        f"COTH_F{bits}", "r coth(r / 2) = 2 + z P(z), z = r^2",
        of_square(lambda r: (r * mp.coth(r / 2) - 2) / r**2), lambda z: z / 2,
        0, narrow**2, terms.coth, precision,
    )  # fmt: skip
    yield Fit(
        f"ERF_F{bits}", f"erf(x) = 1 - (1 - (x + x P(x)) / {root})^{root}",
        lambda x: root * (1 - mp.root(mp.erfc(x), root)) / x - 1,
        lambda x: x * mp.root(mp.erfc(x), root) ** (root - 1) / mp.erf(x),
        0, erf_limit, terms.erf, precision,
    )  # fmt: skip


def fits() -> Iterator[Fit]:
    yield from generic_fits(64, 53, Terms(12, 10, 5, 25), 6, 16)
    yield from generic_fits(32, 24, Terms(6, 5, 2, 8), 4, 8)
    yield from (fit for fit in generic_fits(16, 11, Terms(3, 0, 1, 5), 2.75, 4) if fit.terms)
    yield Fit(
        "ERFC", "erfc(x) = exp(-x^2) (1 + P(t)) / (1 + 2 x), t = (x - 4) / (x + 4)",
        lambda t: erfc_factor(t) - 1, lambda t: 1 / erfc_factor(t), -1, 0.75, 22,
    )  # fmt: skip
    yield Fit(
        "LOG", "log((1 + s) / (1 - s)) = 2 s + 2 s^3 / 3 + s^5 P(z), z = s^2",
        of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
        lambda z: z * z / 2, 0, 0.0295, 8,
    )  # fmt: skip
    quarter_turn = (mp.pi / 4 * 1.001) ** 2
    yield Fit(
        "SIN", "sin(r) = r + r^3 P(z), z = r^2",
        of_square(lambda r: (mp.sin(r) - r) / r**3), of_square(lambda r: r**3 / mp.sin(r)),
        0, quarter_turn, 6,
    )  # fmt: skip
    yield Fit(
        "COS", "cos(r) = 1 - z / 2 + z^2 P(z), z = r^2",
        of_square(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4),
        of_square(lambda r: r**4 / mp.cos(r)), 0, quarter_turn, 6,
    )  # fmt: skip
    yield Fit(
        "ATAN", "atan(t) = t + t^3 P(z), z = t^2",
        of_square(lambda t: (mp.atan(t) - t) / t**3), of_square(lambda t: t**3 / mp.atan(t)),
        0, 1, 20,
    )  # fmt: skip
    yield Fit("INVERSE_CBRT", "w^(-1/3) = P(w)", lambda w: 1 / mp.cbrt(w), mp.cbrt, 0.35, 2.85, 5)


def split(value: Real, *precisions: int) -> list[Real]:
    """Terms of these precisions whose sum is nearest to the value."""
    terms: list[Real] = []
    for precision in precisions:
        terms.append(rounded(value - mp.fsum(terms), precision))
    return terms


def constants() -> Iterator[tuple[str, str, list[Real]]]:
    yield "LN2_F64", "ln 2 as a sum", split(mp.ln2, 53, 53)
    yield "LN2_F32", "ln 2 as a sum", split(mp.ln2, 24, 24)
    yield "LN2_F16", "ln 2 as a sum", split(mp.ln2, 11, 11)
    yield "LN2_SHORT", "ln 2, whose first term times an exponent is exact", split(mp.ln2, 42, 53)
    yield "LOG2_E", "1 / ln 2 as a sum", split(1 / mp.ln2, 53, 53)
    yield "LOG10_E", "1 / ln 10 as a sum", split(1 / mp.ln10, 53, 53)
    yield "TWO_THIRDS", "2 / 3 as a sum", split(mp.mpf(2) / 3, 53, 53)
    yield "HALF_PI", "pi / 2 as a sum", split(mp.pi / 2, 53, 53, 53)


def two_over_pi() -> Iterator[str]:
    with mp.workprec(1300):
        digits = f"{int(mp.floor(2 / mp.pi * 2**1200)):0300x}"
    yield "TWO_OVER_PI_BITS = 1200"
    yield "TWO_OVER_PI = int("
    yield from (f'    "{digits[start : start + 75]}"' for start in range(0, 225, 75))
    yield f'    "{digits[225:]}",'
    yield "    16,"
    yield ")"
    yield '"""The leading bits of the fraction 2 / pi."""'


def definition(name: str, meaning: str, values: Sequence[Real]) -> Iterator[str]:
    yield f"{name} = ("
    yield from (f"    {float(value)!r}," for value in values)
    yield ")"
    yield f'"""{meaning}."""'
    yield ""


def lines() -> Iterator[str]:
    yield '"""Written by scripts/derive_coefficients.py. Polynomials start at the constant term.'
    yield ""
    yield "An error is that of the whole formula in exact arithmetic, relative to its value."
    yield '"""'
    yield ""
    for fit in fits():
        values, error = polynomial(fit)
        interval = f"[{float(fit.low):.4g}, {float(fit.high):.4g}]"
        quality = f"On {interval}, error 2^{float(mp.log(error, 2)):.1f}"
        yield from definition(fit.name, f"{fit.meaning}.\n\n{quality}", values)
    for constant in constants():
        yield from definition(*constant)
    yield from two_over_pi()


if __name__ == "__main__":
    with mp.workdps(DIGITS):
        print("\n".join(lines()))
