"""The loops and branches of `scf` and `affine`, and the other ops that take affine maps."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.parser import UnresolvedOperand
from xdsl.traits import IsTerminator

from snitch_lowering.analysis.layouts import integer_array
from snitch_lowering.analysis.operations import element_of
from snitch_lowering.read.source_op import source_op_class
from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.parts import Parts, Syntax, segments

INDEX = IndexType()
Name = AttributeParser.UnresolvedArgument
Argument = AttributeParser.Argument


def _name(parser: AttributeParser) -> Name:
    name = parser.parse_argument(expect_type=False)
    parser.parse_optional_location()
    return name


def _body(
    parser: AttributeParser, arguments: Sequence[Argument] | None, ending: Callable[[], Operation]
) -> Region:
    """A region whose terminator may be left out."""
    region = parser.parse_region(arguments)
    if region.last_block is None:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator):
        block.add_op(ending())
    return region


def _affine_yield() -> Operation:
    return source_op_class("affine.yield").create()


def _in_parallel() -> Operation:
    return source_op_class("scf.forall.in_parallel").create(regions=[Region(Block())])


def _assignment(parser: AttributeParser) -> tuple[Name, UnresolvedOperand]:
    name = _name(parser)
    parser.need("=")
    return name, parser.parse_unresolved_operand()


def _carried(
    parser: AttributeParser, keyword: str
) -> tuple[list[Argument], list[SSAValue], list[Attribute]]:
    """`iter_args(%a = %b) -> (f32)`: the block's arguments, their first values and their types."""
    if not parser.accept(keyword):
        return [], [], []
    position = parser.pos
    pairs = parser.listed(lambda: _assignment(parser), "()")
    types: list[Attribute] = [*parser.arrow_types()]
    values = parser.resolve_operands([value for _, value in pairs], types, position)
    return [name.resolve(t) for (name, _), t in zip(pairs, types, strict=True)], [*values], types


def _parse_for(parser: AttributeParser, name: str) -> Parts:
    attributes: dict[str, Attribute] = (
        {"unsignedCmp": UnitAttr()} if parser.accept("unsigned") else {}
    )
    counter = _name(parser)
    bounds = []
    for keyword in ("=", "to", "step"):
        parser.need(keyword)
        bounds.append(parser.parse_unresolved_operand())
    arguments, first, types = _carried(parser, "iter_args")
    counter_type = parser.parse_type() if parser.accept(":") else INDEX
    operands = [parser.resolve_operand(bound, counter_type) for bound in bounds]
    body = _body(parser, [counter.resolve(counter_type), *arguments], scf.YieldOp)
    return Parts([*operands, *first], types, attributes | parser.parse_optional_attr_dict(), [body])


def _parse_if(parser: AttributeParser, name: str) -> Parts:
    attributes: dict[str, Attribute] = {}
    if name == "scf.if":
        operands, ending = [parser.parse_operand(i1)], scf.YieldOp
    else:
        attributes["condition"] = parser.parse_attribute()
        operands, ending = _map_operands(parser), _affine_yield
    types = parser.arrow_types()
    regions = [_body(parser, None, ending)]
    regions.append(_body(parser, None, ending) if parser.accept("else") else Region())
    return Parts(operands, types, attributes | parser.parse_optional_attr_dict(), regions)


def _parse_while(parser: AttributeParser, name: str) -> Parts:
    position = parser.pos
    pairs = parser.listed(lambda: _assignment(parser), "()") if parser.at("(") else []
    parser.need(":")
    signature = parser.parse_function_type()
    first = parser.resolve_operands([value for _, value in pairs], signature.inputs.data, position)
    arguments = [name.resolve(value.type) for (name, _), value in zip(pairs, first, strict=True)]
    regions = [parser.parse_region(arguments)]
    parser.need("do")
    regions.append(parser.parse_region())
    attributes = parser.parse_optional_attr_dict() if parser.accept("attributes") else {}
    return Parts(first, signature.outputs.data, attributes, regions)


def _parse_index_switch(parser: AttributeParser, name: str) -> Parts:
    operand = parser.parse_operand(INDEX)
    attributes = parser.parse_optional_attr_dict()
    types = parser.arrow_types()
    cases: list[int] = []
    regions: list[Region] = []
    while parser.accept("case"):
        cases.append(parser.parse_integer())
        regions.append(_body(parser, None, scf.YieldOp))
    parser.need("default")
    regions.insert(0, _body(parser, None, scf.YieldOp))
    return Parts([operand], types, attributes | {"cases": integer_array(cases)}, regions)


def _counters(parser: AttributeParser) -> list[Argument]:
    return [name.resolve(INDEX) for name in parser.listed(lambda: _name(parser), "()")]


def _parse_parallel(parser: AttributeParser, name: str) -> Parts:
    counters = _counters(parser)
    groups: list[list[SSAValue]] = []
    for keyword in ("=", "to", "step"):
        parser.need(keyword)
        groups.append(parser.listed(parser.value, "()"))
    groups.append(parser.listed(parser.value, "()") if parser.accept("init") else [])
    types = parser.arrow_types()
    body = _body(parser, counters, scf.ReduceOp)
    attributes = parser.parse_optional_attr_dict() | segments(*groups)
    return Parts([value for group in groups for value in group], types, attributes, [body])


def _parse_forall(parser: AttributeParser, name: str) -> Parts:
    counters = _counters(parser)
    operands: list[SSAValue] = []
    attributes: dict[str, Attribute] = {}
    if parser.accept("in"):
        attributes["staticLowerBound"] = integer_array([0] * len(counters))
        attributes["staticUpperBound"] = parser.mixed_list(operands, "()")
        attributes["staticStep"] = integer_array([1] * len(counters))
    else:
        for keyword, key in (("=", "LowerBound"), ("to", "UpperBound"), ("step", "Step")):
            parser.need(keyword)
            attributes[f"static{key}"] = parser.mixed_list(operands, "()")
    arguments, shared, types = _carried(parser, "shared_outs")
    body = _body(parser, counters + arguments, _in_parallel)
    return Parts(operands + shared, types, attributes | parser.parse_optional_attr_dict(), [body])


def _map_operands(parser: AttributeParser) -> list[SSAValue]:
    """`(%i, %j)[%n]`"""
    dimensions = parser.listed(parser.value, "()")
    return dimensions + (parser.listed(parser.value, "[]") if parser.at("[") else [])


def _parse_affine_apply(parser: AttributeParser, name: str) -> Parts:
    attributes = {"map": parser.parse_attribute()}
    operands = _map_operands(parser)
    return Parts(operands, [INDEX], attributes | parser.parse_optional_attr_dict())


def _map_over(values: Sequence[SSAValue], results: Sequence[AffineExpr]) -> AffineMapAttr:
    return AffineMapAttr(AffineMap(len(values), 0, tuple(results)))


def _parse_affine_access(parser: AttributeParser, name: str) -> Parts:
    operands = parser.listed(parser.value)
    values: list[SSAValue] = []
    affine = parser.affine()
    results = parser.listed(lambda: affine.parse_over_values(parser.value, values), "[]")
    attributes = parser.parse_optional_attr_dict() | {"map": _map_over(values, results)}
    parser.need(":")
    element = element_of(parser.parse_type())
    return Parts(operands + values, [element] if name == "affine.load" else [], attributes)


def _affine_bound(parser: AttributeParser, extreme: str) -> tuple[Attribute, list[SSAValue]]:
    if parser.at("%"):
        return AffineMapAttr(AffineMap.identity(1)), [parser.value()]
    parser.accept(extreme)
    bound = parser.parse_attribute()
    if isinstance(bound, IntegerAttr):
        return _map_over([], [AffineExpr.constant(bound.value.data)]), []
    return bound, _map_operands(parser)


def _parse_affine_for(parser: AttributeParser, name: str) -> Parts:
    counter = _name(parser)
    parser.need("=")
    lower_map, lower = _affine_bound(parser, "max")
    parser.need("to")
    upper_map, upper = _affine_bound(parser, "min")
    step = IntegerAttr(parser.parse_integer() if parser.accept("step") else 1, INDEX)
    arguments, first, types = _carried(parser, "iter_args")
    body = _body(parser, [counter.resolve(INDEX), *arguments], _affine_yield)
    attributes = {"lowerBoundMap": lower_map, "upperBoundMap": upper_map, "step": step}
    attributes |= parser.parse_optional_attr_dict()
    return Parts(lower + upper + first, types, attributes, [body])


def _parse_affine_parallel(parser: AttributeParser, name: str) -> Parts:
    counters = _counters(parser)
    operands: list[SSAValue] = []
    attributes: dict[str, Attribute] = {}

    def bounds(side: str, extreme: str) -> None:
        values: list[SSAValue] = []
        affine = parser.affine()

        def expression() -> AffineExpr:
            return affine.parse_over_values(parser.value, values)

        groups = parser.listed(
            lambda: parser.listed(expression, "()") if parser.accept(extreme) else [expression()],
            "()",
        )
        attributes[f"{side}BoundsMap"] = _map_over(values, [e for group in groups for e in group])
        sizes = [len(group) for group in groups]
        attributes[f"{side}BoundsGroups"] = DenseArrayBase.from_list(i32, sizes)
        operands.extend(values)

    parser.need("=")
    bounds("lower", "max")
    parser.need("to")
    bounds("upper", "min")
    stepped = parser.accept("step")
    steps = parser.listed(parser.parse_integer, "()") if stepped else [1] * len(counters)
    kinds = parser.listed(parser.parse_str_literal, "()") if parser.accept("reduce") else []
    attributes |= {"steps": integer_array(steps), "reductions": ArrayAttr(map(StringAttr, kinds))}
    types = parser.arrow_types()
    body = _body(parser, counters, _affine_yield)
    return Parts(operands, types, attributes | parser.parse_optional_attr_dict(), [body])


SYNTAX: dict[str, Syntax] = {
    "affine.apply": _parse_affine_apply,
    "affine.for": _parse_affine_for,
    "affine.if": _parse_if,
    "affine.load": _parse_affine_access,
    "affine.max": _parse_affine_apply,
    "affine.min": _parse_affine_apply,
    "affine.parallel": _parse_affine_parallel,
    "affine.store": _parse_affine_access,
    "scf.for": _parse_for,
    "scf.forall": _parse_forall,
    "scf.if": _parse_if,
    "scf.index_switch": _parse_index_switch,
    "scf.parallel": _parse_parallel,
    "scf.while": _parse_while,
}
