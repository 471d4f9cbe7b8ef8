"""The kinds of `memref.atomic_rmw`, which `affine.parallel` reduces by too."""

from math import inf

from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.ir import Attribute, SSAValue

from lowering.read.builder import Builder
from lowering.read.source_op import as_keyword

_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""In the order of their numbers in generic form."""

_OP_NAMES = {
    **{"maxf": "maximumf", "maxs": "maxsi", "maxu": "maxui"},
    **{"minf": "minimumf", "mins": "minsi", "minu": "minui"},
}
_IDENTITIES = {
    **{"addf": 0, "addi": 0, "maxui": 0, "ori": 0, "xori": 0, "mulf": 1, "muli": 1},
    **{"andi": -1, "minui": -1, "maximumf": -inf, "maxnumf": -inf, "minimumf": inf, "minnumf": inf},
}


def kind_of(kind: Attribute) -> str:
    """The name of the `arith` op that combines, or `assign`."""
    name = _KINDS[kind.value.data] if isinstance(kind, IntegerAttr) else as_keyword(kind)
    return _OP_NAMES.get(name, name)


def combine(b: Builder, kind: str, old: SSAValue, new: SSAValue) -> SSAValue:
    return new if kind == "assign" else b.scalar(f"arith.{kind}", old, new)


def identity(b: Builder, kind: str, of: Attribute) -> SSAValue:
    sign_bit = 1 << ((of.bitwidth if isinstance(of, IntegerType) else 32) - 1)
    return b.constant((_IDENTITIES | {"maxsi": -sign_bit, "minsi": sign_bit - 1})[kind], of)
