"""Types, constants and locations, and the pieces that the syntax of ops is made of."""

import re
from collections.abc import Callable
from math import prod
from typing import Any, TypeVar, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    TensorType,
    UnitAttr,
    UnknownLoc,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.parser import Parser, ParserState
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from snitch_lowering.analysis.arrays import dtype_of, is_supported, to_attribute
from snitch_lowering.analysis.layouts import integer_array
from snitch_lowering.read import limits
from snitch_lowering.read.syntax.affine import SemiAffineParser
from snitch_lowering.read.syntax.lexer import Lexer
from snitch_lowering.read.syntax.literals import decode_hex, decode_list, find_resources, unquoted
from snitch_lowering.read.syntax.split_files import SPLIT

T = TypeVar("T")

SUPPORTED_TYPES = "f64, f32, f16, bf16, f8E5M2, f8E4M3, i1, i8, i16, i32, i64 and index"

_SHAPED_TYPE = re.compile(r"(?:tensor|memref)<[^<>\n]*+(?:<[^<>\n]*+>)?>")
_LOOP_ATTRIBUTES = re.compile(r'\{indexing_maps = [^{}"/]*+(?:"\w++"[^{}"/]*+)*+\}')
_COMMENT = re.compile(r"//[^\r\n]*+")
_LITERAL_BODY = re.compile(r"(?:[^>/]++|//[^\r\n]*+)*+")
_HINTS = ("alignment", "invariant", "nontemporal")
_ELIDED = "export the model again with its weights, and without --mlir-elide-* flags"


class AttributeParser(Parser):
    def __init__(self, context: Context, text: str, filename: str) -> None:
        super().__init__(context, "", filename)
        self._parser_state = ParserState(Lexer(Input(text, filename)))
        self.text = text
        self._parsed: dict[str, Any] = {}
        self._resources: dict[str, list[tuple[int, int]]] | None = None
        self._constant_bytes = 0
        self._alias_positions: dict[str, int] = {}
        self.properties: list[str] = []
        """The names that the op being read has given in angle brackets."""
        self.cited: list[MLIRToken] = []
        self.location_aliases: dict[str, list[MLIRToken]] = {}

    # Pieces of op syntax

    def at(self, *texts: str) -> bool:
        """Whether the next token is one of these, or a value for "%"."""
        token = self._current_token
        return ("%" if token.kind is MLIRTokenKind.PERCENT_IDENT else token.text) in texts

    def ahead(self) -> str:
        """The first character of the token after the next."""
        position = self.lexer.pos
        start = self.lexer.lex().span.start
        self.lexer.pos = position
        return self.text[start : start + 1]

    def accept(self, text: str) -> bool:
        return self._current_token.span.text == text and bool(self._consume_token())

    def need(self, *texts: str) -> None:
        for text in texts:
            self.parse_characters(text)

    def listed(self, parse: Callable[[], T], brackets: str = "") -> list[T]:
        """One or more items between commas; inside `brackets`, any number."""
        if brackets:
            self.need(brackets[0])
        items = [] if brackets and self.at(brackets[1]) else [parse()]
        while items and self.accept(","):
            items.append(parse())
        if brackets:
            self.need(brackets[1])
        return items

    def value(self) -> SSAValue:
        """An operand whose type is not written. One that is defined later must be an index."""
        operand = self.parse_unresolved_operand()
        defined = self.ssa_values.get(operand.operand_name, ())
        known = operand.index < len(defined)
        return self.resolve_operand(operand, defined[operand.index].type if known else IndexType())

    def typed_values(self) -> list[SSAValue]:
        """`%a, %b : f32, f32`, or nothing."""
        if not self.at("%"):
            return []
        position = self.pos
        operands = self.listed(self.parse_unresolved_operand)
        self.need(":")
        return list(self.resolve_operands(operands, self.listed(self.parse_type), position))

    def types(self) -> list[TypeAttribute]:
        return self.listed(self.parse_type, "()" if self.at("(") else "")

    def arrow_types(self) -> list[TypeAttribute]:
        return self.types() if self.accept("->") else []

    def mixed_list(self, dynamic: list[SSAValue], brackets: str = "[]") -> DenseArrayBase:
        """`[%a, 4]` as static sizes. The values join `dynamic`."""

        def size() -> int:
            if not self.at("%"):
                return self.parse_integer(allow_boolean=False)
            dynamic.append(self.value())
            return DYNAMIC_INDEX

        return integer_array(self.listed(size, brackets))

    def affine(self) -> SemiAffineParser:
        return SemiAffineParser(self._parser_state)

    # What xDSL's parser does differently

    def parse_affine_map(self) -> AffineMap:
        return self.affine().parse_affine_map()

    def parse_affine_set(self) -> AffineSet:
        return self.affine().parse_affine_set()

    def _property(self) -> tuple[str, Attribute]:
        name = self.parse_identifier()
        return name, self.parse_attribute() if self.accept("=") else UnitAttr()

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        """Newer versions of MLIR put properties before it: `<a = 1>`, `<{a = 1}>`, or as hints."""
        while self.at(*_HINTS):
            self._consume_token()
            if self.accept("="):
                self.parse_integer()
            elif self.at("("):
                self.listed(self.parse_integer, "()")
        properties: dict[str, Attribute] = {}
        if self.at("<"):
            braced = self.ahead() == "{"
            properties = (
                self.parse_optional_properties_dict()
                if braced
                else dict(self.listed(self._property, "<>"))
            )
        self.properties += properties
        if not self.at("{"):
            return properties
        if (match := _LOOP_ATTRIBUTES.match(self.text, self.pos)) is None:
            return properties | super().parse_optional_attr_dict()
        return properties | self._once(match, super().parse_optional_attr_dict)

    def _once(self, match: re.Match[str], parse: Callable[[], T]) -> T:
        """Most of a model's text is the same few types and maps, so each is parsed only once."""
        if match[0] in self._parsed:
            self._resume_from(match.end())
        else:
            self._parsed[match[0]] = parse()
        return self._parsed[match[0]]

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        """A float that is given by its bits keeps them all, even if it is a NaN."""
        word = self._current_token.text
        parsed = super().parse_optional_builtin_int_or_float_attr()
        if not (word.startswith("0x") and isinstance(parsed, FloatAttr)):
            return parsed
        of = cast(FloatAttr, parsed).type
        if not is_supported(of):
            return parsed
        bits = np.array(int(word, 16), f"u{dtype_of(of).itemsize}")
        return cast(FloatAttr, to_attribute(bits.view(dtype_of(of)), of))

    def parse_optional_str_literal(self) -> str | None:
        if (token := self._parse_optional_token(MLIRTokenKind.STRING_LIT)) is None:
            return None
        return unquoted(token.span)

    def parse_optional_location(self) -> LocationAttr | None:
        """Keep only its tokens, in `cited`. Messages give the line in this file, not in another."""
        if not self.accept("loc"):
            return None
        self.need("(")
        depth = 1
        tokens: list[MLIRToken] = []
        while depth:
            if self._current_token.kind is MLIRTokenKind.EOF:
                self.raise_error("expected ')'")
            tokens.append(self._consume_token())
            depth += {"(": 1, ")": -1}.get(tokens[-1].text, 0)
        self.cited = tokens
        return UnknownLoc()

    def location_at(self, tokens: list[MLIRToken]) -> LocationAttr:
        """Read in full a location that `parse_optional_location` passed over."""
        self._resume_from(tokens[0].span.start)
        return self._parse_location()

    def _parse_alias_def(self) -> None:
        alias, self.cited = self._current_token.text, []
        if SPLIT.search(self.text, self._alias_positions.get(alias, self.pos), self.pos):
            del self.attribute_aliases[alias]
            self._parsed.clear()
        self._alias_positions[alias] = self.pos
        super()._parse_alias_def()
        self.location_aliases[alias] = self.cited

    def _parse_file_metadata_dictionary(self) -> None:
        """Skip it. Constants have taken their blobs from it already."""
        end = self.text.find("#-}", self.pos)
        if end < 0:
            self.raise_error("the resource section is not closed; the file may be truncated")
        self._resume_from(end + len("#-}"))

    def _parse_optional_builtin_parametrized_type(self) -> TypeAttribute | None:
        match = _SHAPED_TYPE.match(self.text, self.pos)
        return self._checked_type() if match is None else self._once(match, self._checked_type)

    def _checked_type(self) -> TypeAttribute | None:
        start, parsed = self.pos, super()._parse_optional_builtin_parametrized_type()
        if isinstance(parsed, TensorType | MemRefType | VectorType):
            self._check_size(cast(TensorType[Attribute], parsed), start)
        return parsed

    def _check_size(self, shaped: TensorType[Attribute], position: int) -> None:
        shape, element = shaped.get_shape(), shaped.element_type
        if len(shape) > limits.RANK:
            self.raise_error(f"rank {len(shape)} is over the limit of {limits.RANK}", position)
        element_bytes = dtype_of(element).itemsize if is_supported(element) else 1
        size_bytes = prod(size for size in shape if size > 0) * element_bytes
        if size_bytes > limits.VALUE_BYTES:
            cause = f"{shaped} takes {size_bytes} bytes, which overflows the device's 32-bit sizes"
            self.raise_error(f"{cause}; use a smaller shape", position)

    def _constant_type(self, given: Attribute | None, position: int) -> TensorType[Any]:
        if given is None:
            self.need(":")
            given = self.parse_type()
        shaped = cast(TensorType[Attribute], given)
        ranked = isinstance(given, TensorType | MemRefType | VectorType)
        if not ranked or DYNAMIC_INDEX in shaped.get_shape():
            self.raise_error(f"a dense constant needs a static shape, not {given}", position)
        if not is_supported(shaped.element_type):
            cause = f"type {shaped.element_type} is not supported; use one of {SUPPORTED_TYPES}"
            self.raise_error(cause, position)
        self._constant_bytes += prod(shaped.get_shape()) * dtype_of(shaped.element_type).itemsize
        if self._constant_bytes > limits.CONSTANT_BYTES:
            cause = f"the constants take over {limits.CONSTANT_BYTES} bytes, which is the limit"
            self.raise_error(f"{cause}; use a smaller model", position)
        return shaped

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """xDSL's own is slow, and takes a hexadecimal float in a list for an integer."""
        position = self.pos
        self.need("<")
        start = self.pos
        is_hex = self.text.startswith('"0x', start)
        quote = self._current_token.span.end - 1 if is_hex else start
        body = _LITERAL_BODY.match(self.text, quote)
        assert body is not None
        self._resume_from(body.end())
        self.need(">")
        shaped = self._constant_type(type, position)
        element, shape = shaped.element_type, shaped.get_shape()
        try:
            if is_hex:
                data = decode_hex(
                    self.text[start + 3 : quote], element, prod(shape), may_splat=True
                )
            else:
                data = decode_list(_COMMENT.sub("", body[0]), element, shape)
        except ValueError as error:
            self.raise_error(f"the constant of type {shaped} is wrong: {error}", position)
        return DenseIntOrFPElementsAttr(shaped, BytesAttr(data))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return self.parse_resource(None)

    def _parse_builtin_opaque_attr(self) -> Any:
        self.raise_error(f"the weights were elided from this file; {_ELIDED}")

    def parse_resource(self, given: Attribute | None) -> DenseIntOrFPElementsAttr:
        """A `dense_resource`, as the constant that it names."""
        position = self.pos
        with self.in_angle_brackets():
            key = self.parse_identifier_or_str_literal()
        shaped = self._constant_type(given, position)
        if self._resources is None:
            self._resources = find_resources(self.text)
        if key not in self._resources:
            cause = f"the weights `{key}` are not in the file: they were elided, or it is truncated"
            self.raise_error(f"{cause}; {_ELIDED}", position)
        # Each part of a split file ends with its own resources.
        blobs = self._resources[key]
        start, end = next((blob for blob in blobs if blob[0] > position), blobs[-1])
        try:
            count = prod(shaped.get_shape())
            data = decode_hex(self.text[start:end], shaped.element_type, count, may_splat=False)
        except ValueError as error:
            self.raise_error(f"the resource `{key}` is wrong: {error}; {_ELIDED}", position)
        return DenseIntOrFPElementsAttr(shaped, BytesAttr(data))
