"""The ops of `arith`, `math` and `index`, on scalars or tensors: operands, flags, then types."""

from typing import cast

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, TensorType, i1, i64
from xdsl.ir import Attribute, TypedAttribute

from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.parts import Parts, Syntax

INDEX_BINARY = {
    "add": "addi", "sub": "subi", "mul": "muli", "divs": "divsi", "divu": "divui",
    "ceildivs": "ceildivsi", "ceildivu": "ceildivui", "floordivs": "floordivsi",
    "rems": "remsi", "remu": "remui", "maxs": "maxsi", "maxu": "maxui", "mins": "minsi",
    "minu": "minui", "shl": "shli", "shrs": "shrsi", "shru": "shrui",
    "and": "andi", "or": "ori", "xor": "xori",
}  # fmt: skip
"""Each op of the `index` dialect with its twin in `arith`."""

_TESTS = ("math.isfinite", "math.isinf", "math.isnan", "math.isnormal")
_TWO_RESULTS = ("arith.mulsi_extended", "arith.mului_extended", "math.sincos")
_WITH_CARRY = ("arith.addui_extended", "arith.subui_extended")
_ROUNDINGS = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}


def _flags_like(shaped: Attribute) -> Attribute:
    if isinstance(shaped, TensorType):
        return TensorType(i1, cast(TensorType[Attribute], shaped).get_shape())
    return i1


def _predicate(parser: AttributeParser, name: str) -> IntegerAttr:
    position, known = parser.pos, _PREDICATES[name]
    word = parser.parse_identifier_or_str_literal()
    if word not in known:
        parser.raise_error(f"`{word}` is no predicate; use one of {', '.join(known)}", position)
    return IntegerAttr(known.index(word), i64)


def _flags(parser: AttributeParser) -> dict[str, Attribute]:
    """`exact` and `nneg` only promise something, so they are dropped."""
    found: dict[str, Attribute] = {}
    while True:
        if parser.accept("fastmath"):
            flags = arith.FastMathFlagsAttr.parse_parameter(parser)
            found["fastmath"] = arith.FastMathFlagsAttr(flags)
        elif parser.accept("overflow"):
            overflow = arith.IntegerOverflowAttr.parse_parameter(parser)
            found["overflowFlags"] = arith.IntegerOverflowAttr(overflow)
        elif parser.at(*_ROUNDINGS):
            found["roundingmode"] = IntegerAttr(_ROUNDINGS.index(parser.parse_identifier()), i64)
        elif not (parser.accept("exact") or parser.accept("nneg")):
            return found | parser.parse_optional_attr_dict()


def _parse_scalar(parser: AttributeParser, name: str) -> Parts:
    attributes: dict[str, Attribute] = {}
    if name in _PREDICATES:
        attributes["predicate"] = _predicate(parser, name)
        parser.need(",")
    operands = parser.listed(parser.parse_unresolved_operand)
    if name == "math.clampf":
        parser.need("to")
        operands += parser.listed(parser.parse_unresolved_operand, "[]")
    attributes |= _flags(parser)
    parser.need(":")
    position = parser.pos
    types: list[Attribute] = [*parser.listed(parser.parse_type)]
    operand_types, results = [types[0]] * len(operands), types[:1]
    if parser.accept("to"):
        results = [parser.parse_type()]
    elif name in _PREDICATES or name in _TESTS:
        results = [_flags_like(types[0])]
    elif name in _TWO_RESULTS:
        results = [types[0], types[0]]
    elif name in _WITH_CARRY:
        results = types
    elif name == "math.fpowi":
        operand_types = types
    elif name == "arith.select":
        operand_types = [types[0] if len(types) > 1 else i1, types[-1], types[-1]]
        results = types[-1:]
    return Parts(parser.resolve_operands(operands, operand_types, position), results, attributes)


def _parse_constant(parser: AttributeParser, name: str) -> Parts:
    attributes = parser.parse_optional_attr_dict()
    position = parser.pos
    if name == "index.constant":
        value = IntegerAttr(parser.parse_integer(), IndexType())
    else:
        value = parser.parse_attribute()
    if isinstance(value, StringAttr) or not isinstance(value, TypedAttribute):
        parser.raise_error("expected a number or a dense constant", position)
    return Parts((), [value.get_type()], attributes | {"value": value})


def _parse_index(parser: AttributeParser, name: str) -> Parts:
    if name == "index.cmp":
        predicate = StringAttr(parser.parse_identifier())
        return Parts(parser.listed(parser.value, "()"), [i1], {"pred": predicate})
    operands = [] if name == "index.sizeof" else parser.listed(parser.value)
    return Parts(operands, [IndexType()], parser.parse_optional_attr_dict())


_BEYOND_XDSL = (
    *_TESTS,
    *_TWO_RESULTS,
    *_WITH_CARRY,
    *("arith.convertf", "arith.flush_denormals", "arith.index_castui", "arith.remf"),
    *("math.clampf", "math.erfc"),
)

SYNTAX: dict[str, Syntax] = (
    {op.name: _parse_scalar for op in (*arith.Arith.operations, *math.Math.operations)}
    | dict.fromkeys(_BEYOND_XDSL, _parse_scalar)
    | {f"index.{name}": _parse_index for name in (*INDEX_BINARY, "cmp", "sizeof")}
    | dict.fromkeys(("arith.constant", "index.constant"), _parse_constant)
)
