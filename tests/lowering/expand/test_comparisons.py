"""Every predicate, as a mask on the FP side and in an integer register."""

import numpy as np
import pytest

from tests.support.float_math import (
    arguments,
    assert_identical,
    emulate,
    maximum,
    minimum,
    widened,
)

OUTCOMES = {"eq": "=", "gt": ">", "ge": ">=", "lt": "<", "le": "<=", "ne": "<>"}
PREDICATES = {
    **{f"o{name}": outcomes for name, outcomes in OUTCOMES.items()},
    **{f"u{name}": outcomes + "?" for name, outcomes in OUTCOMES.items()},
    **{"false": "", "true": "<=>?", "ord": "<=>", "uno": "?"},
}


def holds(predicate, x, y):
    x, y = widened(x), widened(y)
    outcome = np.select([x < y, x == y, x > y], ["<", "=", ">"], "?")
    return np.isin(outcome, list(PREDICATES[predicate]))


@pytest.mark.parametrize(
    ("element", "scalar"), [("f64", False), ("f32", False), ("f32", True), ("f16", True)]
)
def test_all_predicates(element, scalar):
    """Each predicate is one bit of a sum. An f16 holds eight of them at a time."""
    x, y = arguments(element, 2, 20)
    names = list(PREDICATES)
    for group in (names[:8], names[8:]) if element == "f16" else (names,):
        lines = ["%s0 = arith.constant 0.0 : $"]
        for i, predicate in enumerate(group):
            lines += [
                f"%p{i} = arith.cmpf {predicate}, %x, %y : $",
                f"%b{i} = arith.uitofp %p{i} : i1 to $",
                f"%t{i} = arith.addf %s{i}, %s{i} : $",
                f"%{'r' if predicate == group[-1] else f's{i + 1}'} = arith.addf %t{i}, %b{i} : $",
            ]
        want = sum(holds(predicate, x, y) << i for i, predicate in enumerate(reversed(group)))
        assert_identical(emulate("\n".join(lines), x, y, scalar=scalar)[0], want, x, y)


@pytest.mark.parametrize("element", ["f64", "f16", "bf16"])
def test_select_on_combined_conditions(element):
    body = """%one = arith.constant 1.0 : $
    %true = arith.constant true
    %p = arith.cmpf olt, %x, %y : $
    %q = arith.cmpf uge, %y, %one : $
    %not = arith.xori %q, %true : i1
    %c = arith.ori %p, %not : i1
    %r = arith.select %c, %x, %y : $"""
    x, y = arguments(element, 2, 20)
    want = np.where(holds("olt", x, y) | ~holds("uge", y, np.ones_like(y)), x, y)
    assert_identical(emulate(body, x, y)[0], want, x, y)


@pytest.mark.parametrize("predicate", ["ugt", "ogt", "ult", "ole"])
@pytest.mark.parametrize("bound", [0.0, -0.0, 2.0])
def test_select_between_a_value_and_its_bound(predicate, bound):
    body = f"""%y = arith.constant {bound} : $
    %c = arith.cmpf {predicate}, %x, %y : $
    %r = arith.select %c, %x, %y : $"""
    (x,) = arguments("f32", 1, 2)
    want = np.where(holds(predicate, x, np.full_like(x, bound)), x, bound)
    assert_identical(emulate(body, x)[0], want, x)


@pytest.mark.parametrize(("low", "high"), [(0.0, 2.0), (-2.0, -0.0), (-0.0, 0.0), (1.0, 2.0)])
def test_clamp_to_constants_passes_nan(low, high):
    body = f"""%low = arith.constant {low} : $
    %high = arith.constant {high} : $
    %above = arith.maximumf %x, %low : $
    %r = arith.minimumf %high, %above : $"""
    (x,) = arguments("f64", 1, 2)
    assert_identical(emulate(body, x)[0], minimum(maximum(x, low), high), x)
