"""Ops: their names past and present, their line in the file, and a message for every failure."""

import re
from collections import ChainMap
from collections.abc import Sequence
from itertools import islice
from typing import NoReturn, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    IntAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from snitch_lowering.errors import CompileError
from snitch_lowering.read import limits
from snitch_lowering.read.context import make_context
from snitch_lowering.read.diagnostics import MALFORMED, blaming, brief, describe, unsupported_op
from snitch_lowering.read.source_op import SEGMENTS, as_integers, source_op_class
from snitch_lowering.read.syntax import control, formats, globals, scalar, structured
from snitch_lowering.read.syntax.attributes import AttributeParser
from snitch_lowering.read.syntax.known_attributes import unknown_attribute
from snitch_lowering.read.syntax.locations import attach_names
from snitch_lowering.read.syntax.parts import Parts
from snitch_lowering.read.syntax.split_files import rename_repeated_symbols
from snitch_lowering.target import stage_of

AttributeT = TypeVar("AttributeT", bound=Attribute)

SYNTAX = formats.SYNTAX | scalar.SYNTAX | structured.SYNTAX | control.SYNTAX | globals.SYNTAX

_RENAMED = {
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "arith.maximumnumf": "arith.maxnumf",
    "arith.minimumnumf": "arith.minnumf",
    "builtin.func": "func.func",
    "index.bool.constant": "arith.constant",
    "index.casts": "arith.index_cast",
    "index.castu": "arith.index_castui",
    "linalg.pad_tensor": "tensor.pad",
    "linalg.tensor_collapse_shape": "tensor.collapse_shape",
    "linalg.tensor_expand_shape": "tensor.expand_shape",
    "math.abs": "math.absf",
    "scf.foreach_thread": "scf.forall",
    "scf.foreach_thread.perform_concurrently": "scf.forall.in_parallel",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "util.call": "func.call",
    "util.func": "func.func",
    "util.return": "func.return",
}
_ONCE_STANDARD = ("builtin", "func", "arith", "cf", "memref")
"""Where the ops of the old standard dialect, which had no prefix, have gone."""

_IMPORTED = ("chlo", "mhlo", "onnx", "stablehlo", "torch", "torch_c", "tosa", "vhlo")
_KEPT_LINALG = ("linalg.generic", "linalg.index", "linalg.yield")
_LOWERED_DIALECTS = ("affine.", "bufferization.", "linalg.", "memref.atomic_rmw")
"""xDSL has some of these ops, but not in all the shapes that MLIR allows."""

_OP_NAME = re.compile(
    r"""("\w++\.[\w.]++"\(|[a-z]\w*+\.[\w.]++(?! *+[=,}>])|return\b|module\b)"""
    r"""|//.*+|"(?:[^"\\\n]++|\\.)*+"|[#!%@^]?[\w$.-]++"""
)
"""The name of an op as group 1, or else a comment, a string or a word to pass over."""


class ModuleParser(AttributeParser):
    def __init__(self, context: Context, text: str, filename: str) -> None:
        super().__init__(context, text, filename)
        self._filename = StringAttr(filename)
        self._line, self._line_position = 1, 0
        self._ops = 0
        self._depth = 0
        self._first_use: dict[str, int] = {}
        self.named_ops: list[tuple[Operation, list[MLIRToken]]] = []

    def _location(self) -> FileLineColLoc:
        self._line += self.text.count("\n", self._line_position, self.pos)
        self._line_position = self.pos
        return FileLineColLoc(self._filename, IntAttr(self._line), IntAttr(1))

    def _find_class(self, name: str) -> type[Operation] | None:
        if name.startswith(_LOWERED_DIALECTS) and name in SYNTAX and name not in _KEPT_LINALG:
            return source_op_class(name)
        found = self.ctx.get_optional_op(name)
        if found is None or issubclass(found, UnregisteredOp):
            return source_op_class(name) if name in SYNTAX else None
        return found

    def _op_class(self, written: str, position: int) -> type[Operation]:
        if written.partition(".")[0] in _IMPORTED:
            self.raise_error(f"{written} must be imported to linalg first", position)
        name = written.removeprefix("std.")
        dialects = (*reversed(self._parser_state.dialect_stack[-1:]), *_ONCE_STANDARD)
        for candidate in [name] if "." in name else [f"{d}.{name}" for d in dialects]:
            if (found := self._find_class(_RENAMED.get(candidate, candidate))) is not None:
                return found
        if "." not in name:
            self.raise_error(f"expected an op, not `{brief(written)}`", position)
        self.raise_error(unsupported_op(written), position)

    def _generic_parts(self) -> Parts:
        operands = self.parse_op_args_list()
        successors = self.parse_optional_successors() or []
        properties = self.parse_optional_properties_dict()
        self.properties += properties
        regions = self.parse_region_list()
        attributes = self.parse_optional_attr_dict() | properties
        self.need(":")
        position = self.pos
        signature = self.parse_function_type()
        values = self.resolve_operands(operands, signature.inputs.data, position)
        if "operand_segment_sizes" in attributes:
            attributes[SEGMENTS] = attributes.pop("operand_segment_sizes")
        return Parts(values, signature.outputs.data, attributes, regions, successors)

    def _create(self, op_class: type[Operation], parts: Parts, position: int) -> Operation:
        attributes = parts.attributes
        if "unsignedCmp" in attributes:
            self.raise_error("unsigned loop bounds are not supported; use signed ones", position)
        if "roundingmode" in attributes and as_integers(attributes["roundingmode"]) == [0]:
            del attributes["roundingmode"]
        if "roundingmode" in attributes and op_class.name != "arith.truncf":
            self.raise_error("only arith.truncf can take a rounding mode; leave it out", position)
        if op_class.name == "linalg.generic" and "iterator_types" in attributes:
            attributes["iterator_types"] = ArrayAttr(
                IteratorTypeAttr(IteratorType(kind.data)) if isinstance(kind, StringAttr) else kind
                for kind in cast(ArrayAttr[Attribute], attributes["iterator_types"])
            )
        properties: dict[str, Attribute] = {}
        if issubclass(op_class, IRDLOperation):
            defined = op_class.get_irdl_definition().properties
            properties = {key: attributes.pop(key) for key in defined if key in attributes}
        return op_class.create(
            operands=parts.operands,
            result_types=parts.result_types,
            properties=properties,
            attributes=attributes,
            successors=parts.successors,
            regions=parts.regions,
        )

    def _refuse_op_count(self, position: int) -> NoReturn:
        cause = f"the file has over {limits.OPS} ops, which is the limit; split it"
        self.raise_error(cause, position)

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        """Counting the names of ops is a hundred times as fast as parsing up to the limit."""
        if self.text.count("%") + self.text.count("\n") > limits.OPS:
            names = (match for match in _OP_NAME.finditer(self.text) if match[1])
            for extra in islice(names, limits.OPS, None):
                self._refuse_op_count(extra.start())
        module = super().parse_module(allow_implicit_module)
        rename_repeated_symbols(module, self.text)
        return module

    def parse_operation(self) -> Operation:
        position, location = self.pos, self._location()
        self._ops += 1
        if self._ops > limits.OPS:
            self._refuse_op_count(position)
        names = self._parse_op_result_list()
        generic = self._current_token.kind is MLIRTokenKind.STRING_LIT
        written = self.parse_identifier_or_str_literal(" as the name of an op")
        op_class = self._op_class(written, position)
        self._parser_state.dialect_stack.append(op_class.dialect_name())
        outer_properties, self.properties = self.properties, []
        try:
            if generic:
                op = self._create(op_class, self._generic_parts(), position)
            elif (syntax := SYNTAX.get(op_class.name)) is not None:
                op = self._create(op_class, syntax(self, op_class.name), position)
            elif op_class.parse.__func__ is Operation.parse.__func__:
                self.raise_error(unsupported_op(written), position)
            else:
                op = op_class.parse(self)
        except MALFORMED as error:
            self.raise_error(describe(written, error), position)
        if (unknown := unknown_attribute(op, self.properties)) is not None:
            cause = f"the attribute `{brief(unknown)}` of {written} is not supported"
            self.raise_error(f"{cause}, and may change the result; do without it", position)
        self.properties = outer_properties
        self._parser_state.dialect_stack.pop()
        if self.parse_optional_location() is not None and self.cited:
            self.named_ops.append((op, self.cited))
        op.location = location
        named = sum(count for _, count in names)
        if names and named != len(op.results):
            self.raise_error(f"{written} has {len(op.results)} results, not {named}", position)
        first = 0
        for span, count in names:
            self._register_ssa_definition(span.text[1:], op.results[first : first + count], span)
            first += count
        return op

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeT) -> SSAValue[AttributeT]:
        if operand.operand_name not in self.ssa_values:
            self._first_use.setdefault(operand.operand_name, operand.span.start)
        return super().resolve_operand(operand, type)

    def parse_optional_region(
        self, arguments: Sequence[AttributeParser.Argument] | None = None
    ) -> Region | None:
        if self._depth >= limits.NESTING:
            self.raise_error(f"regions are nested over {limits.NESTING} deep, which is the limit")
        # xDSL copies the table of names for each region, in time that grows with the function.
        outer = self.ssa_values
        scopes = outer.maps if isinstance(outer, ChainMap) else [outer]
        self.ssa_values = cast(dict[str, tuple[SSAValue, ...]], ChainMap({}, *scopes))
        self._depth += 1
        region = super().parse_optional_region(arguments)
        self._depth -= 1
        self.ssa_values = outer
        if self._depth == 0:
            self._require_defined()
        return region

    def _require_defined(self) -> None:
        for name in self.forward_ssa_references:
            self.raise_error(f"%{name} is not defined", self._first_use[name])


def _syntax_error(error: ParseError, text: str, filename: str) -> CompileError:
    start = error.span.start
    cause = brief(" ".join(error.msg.split()).rstrip(".!"), 400)
    if cause[1:2].islower():
        cause = cause[0].lower() + cause[1:]
    if start >= len(text):
        cause = (
            "the file ends too early; it may be truncated" if text.strip() else "the file is empty"
        )
    elif cause in ("could not parse entire input", "in block definition"):
        cause = f"expected an op, not `{brief(error.span.text)}`"
    elif "expected" in cause.split() and ";" not in cause and ", not " not in cause:
        cause = f"syntax error at `{brief(error.span.text or text[start])}`: {cause}"
    return CompileError(cause, filename, text.count("\n", 0, min(start, len(text.rstrip()))) + 1)


def _restore_stage(module: ModuleOp, parser: ModuleParser) -> None:
    """Verify a stage's IR by the lines of its text, then give each op its place in the model."""
    for op in module.walk(region_first=True):
        with blaming(op):
            op.verify(verify_nested_ops=False)
        op.location = UnknownLoc()
    definitions = parser.location_aliases.items()
    aliases = {alias: parser.location_at(tokens) for alias, tokens in definitions if tokens}
    for op, tokens in parser.named_ops:
        op.location = aliases.get(tokens[0].text) or parser.location_at(tokens)


def parse(text: str, filename: str = "<text>") -> ModuleOp:
    """Parse MLIR, where each op's location is its line in `text`, or the IR after a stage."""
    if len(text) > limits.FILE_BYTES:
        cause = f"the file is over {limits.FILE_BYTES} bytes, which is the limit"
        raise CompileError(f"{cause}; use a smaller model", filename)
    text = text.removeprefix("\ufeff")
    context = make_context()
    context.allow_unregistered = True  # For attributes that only IREE's back ends read.
    try:
        parser = ModuleParser(context, text, filename)
        try:
            module = parser.parse_module()
            if stage_of(module) is None:
                attach_names(parser.named_ops, parser.location_aliases)
            else:
                _restore_stage(module, parser)
            return module
        except RecursionError:
            parser.raise_error("a type or an attribute is nested too deeply; flatten it")
        except MALFORMED as error:
            parser.raise_error(describe("this definition", error))
    except ParseError as error:
        raise _syntax_error(error, text, filename) from None
