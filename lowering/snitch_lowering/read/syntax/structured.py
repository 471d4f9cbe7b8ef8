"""Destination-style ops: those of `linalg`, `tm_tensor` and `iree_linalg_ext`.

They differ only in which clauses they have, and versions of MLIR differ in their order, so one
function reads any of the clauses in any order.
"""

from typing import cast

from xdsl.dialects.builtin import DictionaryAttr, StringAttr, TensorType
from xdsl.ir import Attribute, Region, SSAValue

from snitch_lowering.read.named_ops import NAMES
from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.parts import Parts, Syntax, segments

_SETTINGS = (
    *(
        "dimension",
        "dimension_map",
        "dimensions",
        "inclusive",
        "is_stable",
        "indexing_maps",
        "kind",
    ),
    *("permutation", "unique_indices"),
)
_EXTENSIONS = ("attention", "scan", "scatter", "sort", "topk")


def _argument(parser: AttributeParser) -> AttributeParser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_location()
    return argument


def _short_payload(parser: AttributeParser) -> dict[str, Attribute]:
    """`{ arith.addf }`, which stands for the region of a map or a reduce."""
    with parser.in_braces():
        name = StringAttr(parser.parse_identifier())
        return {
            "payload": name,
            "payload_attributes": DictionaryAttr(parser.parse_optional_attr_dict()),
        }


def _parse_structured(parser: AttributeParser, name: str) -> Parts:
    groups: dict[str, list[SSAValue]] = {"ins": [], "outs": []}
    attributes: dict[str, Attribute] = {}
    regions: list[Region] = []
    results: list[Attribute] | None = None
    if name in ("linalg.map", "linalg.reduce") and parser.at("{"):
        attributes |= _short_payload(parser)
    elif name == "linalg.generic" and parser.text.startswith("#", parser.pos):
        attributes |= cast(DictionaryAttr, parser.parse_attribute()).data
    elif parser.at("("):  # Before 2022: linalg.fill(%value, %output) : f32, memref<4xf32>
        *groups["ins"], output = parser.listed(parser.value, "()")
        groups["outs"] = [output]
        parser.need(":")
        parser.types()
    while True:
        if parser.at("ins", "outs"):
            group = parser.parse_identifier()
            with parser.in_parens():
                groups[group] = parser.typed_values()
        elif parser.at("{") and parser.ahead() in ("^", "%"):
            regions.append(parser.parse_region())
        elif parser.at("("):
            regions.append(parser.parse_region(parser.listed(lambda: _argument(parser), "()")))
        elif name == "linalg.elementwise" and "kind" not in attributes and parser.at("<"):
            (attributes["kind"],) = map(StringAttr, parser.listed(parser.parse_identifier, "<>"))
        elif parser.at("{", "<"):
            attributes |= parser.parse_optional_attr_dict()
        elif parser.accept("attrs"):
            parser.need("=")
        elif parser.at(*_SETTINGS):
            setting = parser.parse_identifier()
            if parser.accept("="):
                attributes[setting] = parser.parse_attribute()
            else:
                (attributes[setting],) = parser.listed(parser.parse_attribute, "()")
        elif parser.at("->"):
            results = [*parser.arrow_types()]
        else:
            break
    ins, outs = groups["ins"], groups["outs"]
    if results is None:
        results = [value.type for value in outs if isinstance(value.type, TensorType)]
    return Parts(ins + outs, results, attributes | segments(ins, outs), regions)


SYNTAX: dict[str, Syntax] = dict.fromkeys(
    (
        *NAMES,
        "linalg.generic",
        *(f"tm_tensor.{name}" for name in _EXTENSIONS),
        *(f"iree_linalg_ext.{name}" for name in (*_EXTENSIONS, "gather")),
    ),
    _parse_structured,
)
