"""The declarations of `memref.global` and `util.global`."""

from typing import cast

from xdsl.dialects.builtin import MemRefType, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, TypeAttribute, TypedAttribute

from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.parts import Parts, Syntax


def _parse_memref_global(parser: AttributeParser, name: str) -> Parts:
    visibility = parser.parse_optional_str_literal() or "public"
    attributes: dict[str, Attribute] = {"sym_visibility": StringAttr(visibility)}
    if parser.accept("constant"):
        attributes["constant"] = UnitAttr()
    attributes["sym_name"] = parser.parse_symbol_name()
    parser.need(":")
    attributes["type"] = declared = parser.parse_type()
    if not isinstance(declared, MemRefType):
        parser.raise_error(f"expected a memref type, not {declared}")
    if parser.accept("="):
        buffer = cast(MemRefType[Attribute], declared)
        contents = TensorType(buffer.element_type, buffer.get_shape())
        if parser.accept("uninitialized"):
            attributes["initial_value"] = UnitAttr()
        elif parser.accept("dense_resource"):
            attributes["initial_value"] = parser.parse_resource(contents)
        else:
            parser.need("dense")
            attributes["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(contents)
    return Parts(attributes=attributes | parser.parse_optional_attr_dict())


def _parse_util_global(parser: AttributeParser, name: str) -> Parts:
    parser.parse_optional_visibility_keyword()
    attributes: dict[str, Attribute] = (
        {"is_mutable": UnitAttr()} if parser.accept("mutable") else {}
    )
    attributes["sym_name"] = parser.parse_symbol_name()
    attributes |= parser.parse_optional_attr_dict()
    declared: TypeAttribute | None = parser.parse_type() if parser.accept(":") else None
    if parser.accept("="):
        attributes["initial_value"] = value = parser.parse_attribute()
        if isinstance(value, TypedAttribute):
            attributes["type"] = value.get_type()
        elif parser.accept(":"):
            declared = parser.parse_type()
    return Parts(attributes=attributes if declared is None else attributes | {"type": declared})


SYNTAX: dict[str, Syntax] = {
    "memref.global": _parse_memref_global,
    "util.global": _parse_util_global,
}
