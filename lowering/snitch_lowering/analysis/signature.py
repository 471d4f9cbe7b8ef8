"""The entry function's types as its caller sees them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from math import prod
from typing import Any, Literal

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    IntegerType,
    MemRefType,
    ModuleOp,
    Signedness,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from snitch_lowering.analysis.layouts import layout_of
from snitch_lowering.analysis.operations import element_of, functions_of
from snitch_lowering.analysis.overlap import reach
from snitch_lowering.analysis.ranges import INDEX_MAX
from snitch_lowering.errors import CompileError
from snitch_lowering.target import SIGNATURE_ATTRIBUTE, SignatureAttr

UNSIGNED_ARGUMENTS = "snitch.unsigned_arguments"
UNSIGNED_RESULTS = "snitch.unsigned_results"

ELEMENT_BYTES = {
    **{"i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "index": 4},
    **{"f8E5M2": 1, "f8E4M3": 1, "f16": 2, "bf16": 2, "f32": 4, "f64": 8},
}
"""The types that a caller can pass, with their size on the device."""


@dataclass(frozen=True)
class Parameter:
    """An argument or result. `None` stands for a size or stride that is given at run time."""

    kind: Literal["scalar", "tensor", "memref"]
    element: str
    shape: tuple[int | None, ...] = ()
    strides: tuple[int | None, ...] | None = None
    """In elements. Without any, the elements are contiguous and in row-major order."""
    name: str | None = None
    unsigned: bool = False

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES[self.element]

    @property
    def span(self) -> tuple[int, int] | None:
        """The first and one past the last element touched, from the pointer, if both are static."""
        shape = [size for size in self.shape if size is not None]
        strides = [stride for stride in self.strides or () if stride is not None]
        if len(shape) < len(self.shape) or len(strides) < len(self.strides or ()):
            return None
        if self.strides is None or 0 in shape:
            return 0, prod(shape)
        first, last = reach(zip(shape, strides, strict=True))
        return first, last + 1

    @property
    def static_bytes(self) -> int | None:
        span = self.span
        return None if span is None else (span[1] - span[0]) * self.element_bytes

    def __str__(self) -> str:
        element = "u" * self.unsigned + self.element
        if self.kind == "scalar":
            return element
        sizes = "".join(f"{'?' if size is None else size}x" for size in self.shape)
        return f"{self.kind}<{sizes}{element}>"

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Parameter:
        strides = None if fields["strides"] is None else tuple(fields["strides"])
        parameter = Parameter(**fields | {"shape": tuple(fields["shape"]), "strides": strides})
        numbers = (*parameter.shape, *(strides or ()))
        if (
            parameter.kind not in ("scalar", "tensor", "memref")
            or parameter.element not in ELEMENT_BYTES
            or not all(number is None or type(number) is int for number in numbers)
            or any(size is not None and size < 0 for size in parameter.shape)
            or len(strides or parameter.shape) != len(parameter.shape)
        ):
            raise TypeError(f"not a parameter: {fields}")
        return parameter


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: tuple[Parameter, ...]
    results: tuple[Parameter, ...]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> Signature:
        return Signature(
            fields["name"],
            tuple(map(Parameter.from_json, fields["arguments"])),
            tuple(map(Parameter.from_json, fields["results"])),
        )


def entry_function(module: ModuleOp) -> func.FuncOp:
    functions = functions_of(module)
    if len(functions) > 1:  # The others are dispatches.
        functions = [op for op in functions if op.sym_visibility != StringAttr("private")]
    if len(functions) != 1:
        raise CompileError.at(module, "expected one function; run the read stage first")
    return functions[0]


def unsigned_arguments(function: func.FuncOp) -> set[int]:
    """The positions of the arguments whose elements the file declared unsigned."""
    return _positions(function, UNSIGNED_ARGUMENTS)


def unsigned_results(function: func.FuncOp) -> set[int]:
    return _positions(function, UNSIGNED_RESULTS)


def _positions(function: func.FuncOp, key: str) -> set[int]:
    found = function.attributes.get(key)
    return set(map(int, found.get_values())) if isinstance(found, DenseArrayBase) else set()


def _parameter(type: Attribute, name: str | None, is_result: bool) -> Parameter:
    element = str(element_of(type))
    scalar = Parameter("scalar", element.removeprefix("u"), name=name, unsigned=element[0] == "u")
    if not isinstance(type, TensorType | MemRefType):
        return scalar
    shape = tuple(None if size == DYNAMIC_INDEX else size for size in type.get_shape())
    layout = layout_of(type) if isinstance(type, MemRefType) and not is_result else None
    kind = "memref" if isinstance(type, MemRefType) else "tensor"
    return replace(scalar, kind=kind, shape=shape, strides=layout and layout.strides)


def _declared(types: Iterable[Attribute], unsigned: set[int]) -> Iterator[Attribute]:
    """The types with the signedness that the file gave them."""
    for position, type in enumerate(types):
        if position in unsigned and isinstance(element := element_of(type), IntegerType):
            declared = IntegerType(element.bitwidth, Signedness.UNSIGNED)
            if isinstance(type, TensorType | MemRefType):
                declared = type.new([declared if p is element else p for p in type.parameters])
            type = declared
        yield type


def signature_attribute(module: ModuleOp) -> SignatureAttr:
    """The recorded signature or, before it is recorded, that of the function as it stands."""
    if isinstance(found := module.attributes.get(SIGNATURE_ATTRIBUTE), SignatureAttr):
        return found
    function = entry_function(module)
    inputs = list(_declared(function.function_type.inputs, unsigned_arguments(function)))
    outputs = list(_declared(function.function_type.outputs, unsigned_results(function)))
    for number, type in enumerate(inputs + outputs):
        if (size := _parameter(type, None, number >= len(inputs)).static_bytes or 0) > INDEX_MAX:
            cause = f"{type} takes {size:,} B, which overflows the device's 32-bit sizes"
            raise CompileError.at(function, cause)
    type = FunctionType.from_lists(inputs, outputs)
    return SignatureAttr(function.sym_name, type, ArrayAttr(()), ArrayAttr(()))


def signature_of(module: ModuleOp) -> Signature:
    def parameters(
        types: ArrayAttr[Attribute], names: ArrayAttr[StringAttr], is_result: bool
    ) -> tuple[Parameter, ...]:
        given = [name.data for name in names] if len(names) == len(types) else repeat(None)
        return tuple(map(_parameter, types, given, repeat(is_result)))

    found = signature_attribute(module)
    return Signature(
        found.function.data,
        parameters(found.type.inputs, found.argument_names, is_result=False),
        parameters(found.type.outputs, found.result_names, is_result=True),
    )


def record_signature(
    module: ModuleOp, arguments: Iterable[str] = (), results: Iterable[str] = ()
) -> None:
    """Note the signature while tensors can still be told from memrefs, with these names."""
    names = (ArrayAttr(map(StringAttr, each)) for each in (arguments, results))
    found = signature_attribute(module)
    module.attributes[SIGNATURE_ATTRIBUTE] = SignatureAttr(found.function, found.type, *names)


@dataclass(frozen=True)
class RecordSignaturePass(ModulePass):
    name = "record-signature"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[SIGNATURE_ATTRIBUTE] = signature_attribute(op)
