"""The entry function's types as its caller sees them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from math import prod
from typing import Any, Literal, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    MemRefType,
    ModuleOp,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from snitch_lowering.analysis.layouts import layout_of
from snitch_lowering.analysis.ranges import INDEX_MAX
from snitch_lowering.errors import CompileError
from snitch_lowering.target import record, records

UNSIGNED_ARGUMENTS = "snitch.unsigned_arguments"
UNSIGNED_RESULTS = "snitch.unsigned_results"

ELEMENT_BYTES = {
    **{"i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "index": 4},
    **{"f16": 2, "bf16": 2, "f32": 4, "f64": 8},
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
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        return sum(min(reach, 0) for reach in reaches), sum(max(r, 0) for r in reaches) + 1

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
    functions = [op for op in module.ops if isinstance(op, func.FuncOp)]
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


def _parameter(function: Operation, type: Attribute, is_result: bool, unsigned: bool) -> Parameter:
    if isinstance(type, TensorType | MemRefType):
        shaped = cast(TensorType[Attribute] | MemRefType, type)
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in shaped.get_shape())
        layout = layout_of(shaped) if isinstance(shaped, MemRefType) and not is_result else None
        strides = None if layout is None else layout.strides
        kind = "memref" if isinstance(shaped, MemRefType) else "tensor"
        parameter = Parameter(kind, str(shaped.element_type), shape, strides, unsigned=unsigned)
    else:
        parameter = Parameter("scalar", str(type), unsigned=unsigned)
    if (size := parameter.static_bytes or 0) > INDEX_MAX:
        raise CompileError.at(
            function, f"{type} takes {size:,} B, which overflows the device's 32-bit sizes"
        )
    return parameter


def signature_of(module: ModuleOp) -> Signature:
    """The recorded signature or, before it is recorded, that of the function as it stands."""
    if recorded := records(module, "signature"):
        return Signature.from_json(recorded[-1])
    function = entry_function(module)
    arguments, results = function.function_type.inputs, function.function_type.outputs
    unsigned = unsigned_arguments(function), unsigned_results(function)
    return Signature(
        function.sym_name.data,
        tuple(_parameter(function, t, False, n in unsigned[0]) for n, t in enumerate(arguments)),
        tuple(_parameter(function, t, True, n in unsigned[1]) for n, t in enumerate(results)),
    )


@dataclass(frozen=True)
class RecordSignaturePass(ModulePass):
    """Note the signature while tensors can still be told from memrefs."""

    name = "record-signature"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not records(op, "signature"):
            record(op, "signature", **asdict(signature_of(op)))
