"""The kinds of `memref.atomic_rmw`, which `affine.parallel` reduces by too."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.arithmetic import neutral_element
from snitch_lowering.read.source_op import as_keyword
from snitch_lowering.rewrite.builder import Builder

_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""In the order of their numbers in generic form."""

_OP_NAMES = {
    **{"maxf": "maximumf", "maxs": "maxsi", "maxu": "maxui"},
    **{"minf": "minimumf", "mins": "minsi", "minu": "minui"},
}


def kind_of(kind: Attribute) -> str:
    """The name of the `arith` op that combines, or `assign`."""
    name = _KINDS[kind.value.data] if isinstance(kind, IntegerAttr) else as_keyword(kind)
    return _OP_NAMES.get(name, name)


def combine(b: Builder, kind: str, old: SSAValue, new: SSAValue) -> SSAValue:
    return new if kind == "assign" else b.scalar(f"arith.{kind}", old, new)


def identity(b: Builder, kind: str, of: Attribute) -> SSAValue:
    value = neutral_element(kind, of)
    assert value is not None
    return b.constant(value, of)
