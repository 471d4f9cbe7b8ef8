"""The `arith` ops that are associative and commutative, and what each leaves unchanged."""

from math import inf, nan

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute

_NEUTRAL = {
    **{
        "addf": -0.0,
        "mulf": 1.0,
        "maximumf": -inf,
        "minimumf": inf,
        "maxnumf": nan,
        "minnumf": nan,
    },
    **{"addi": 0, "muli": 1, "ori": 0, "xori": 0, "andi": -1, "maxui": 0, "minui": -1},
}


def neutral_element(kind: str, of: Attribute) -> float | None:
    """For the op `arith.KIND` on the type `of`; None if it is not such an op."""
    sign_bit = 1 << ((of.bitwidth if isinstance(of, IntegerType) else 32) - 1)
    return (_NEUTRAL | {"maxsi": -sign_bit, "minsi": sign_bit - 1}).get(kind)
