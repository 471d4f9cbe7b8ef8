"""The MLIR that IREE is given: torch-onnx operators, and here and there ops of core dialects."""

import json
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    BOOL,
    is_packed,
    is_unsigned,
    mlir_type,
    storage,
)
from snitch_backend.importers.onnx_layer.nodes import OPSET
from snitch_backend.importers.onnx_layer.values import Shape, Size, Value
from snitch_lowering.read.normalize_types import UNSIGNED_ARGUMENTS, UNSIGNED_RESULTS

_MOST_INLINE_ELEMENTS = 1024
"""Larger constants go round IREE, which would only parse them and print them again."""


class Origin(NamedTuple):
    """A node of the model, for reports and for messages."""

    name: str
    description: str
    forms: tuple[str, ...]


def quoted(text: str) -> str:
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in text.encode())
    return f'"{"".join(plain)}"'


def tensor_type(dtype: np.dtype, shape: Shape, signed: str = "i") -> str:
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape)
    return f"tensor<{sizes}{mlir_type(dtype, signed)}>"


def torch_type(value: Value | None) -> str:
    if value is None:
        return "!torch.none"
    sizes = ",".join("?" if size is None else str(size) for size in value.shape)
    return f"!torch.vtensor<[{sizes}],{mlir_type(value.dtype, 'si')}>"


def _hexadecimal(array: np.ndarray) -> str:
    stored = array.astype(storage(array.dtype)) if is_packed(array.dtype) else array
    return stored.tobytes().hex()


def _dense(array: np.ndarray, signed: str) -> str:
    if array.size == 0:
        elements = ""
    elif array.dtype == BOOL:
        elements = json.dumps(array.tolist())
    else:
        elements = f'"0x{_hexadecimal(array)}"'
    return f"dense<{elements}> : {tensor_type(array.dtype, array.shape, signed)}"


def _attribute(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _dense(value, "si")
    if isinstance(value, list):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        return f"0x{np.float32(value).view(np.uint32):08X} : f32"
    return quoted(value) if isinstance(value, str) else f"{int(value)} : si64"


class Text:
    """The lines of one function. The location of each op is the number of its node, from 1."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.origins: list[Origin] = []
        self.origin = 0
        self.weights: dict[str, np.ndarray] = {}
        self._constants = ["%none = torch.constant.none"]
        self._defined: set[str] = set()
        self._names = count()

    @property
    def location(self) -> str:
        return f'loc("node":{self.origin}:0)'

    def name(self) -> str:
        return f"%v{next(self._names)}"

    def add(self, op: str) -> None:
        self.lines.append(f"{op} {self.location}")

    def define(self, op: str) -> str:
        """Add an op with one result, and give the name of that."""
        self.add(f"{(name := self.name())} = {op}")
        return name

    def use(self, value: Value | None) -> str:
        """The name of a value. Constants are written when first used, where all ops see them."""
        if value is None:
            return "%none"
        if value.array is not None and value.name not in self._defined:
            self._defined.add(value.name)
            self._constants += self._constant(value, value.array)
        return value.name

    def _constant(self, value: Value, array: np.ndarray) -> list[str]:
        name, of = value.name, torch_type(value)
        if array.size <= _MOST_INLINE_ELEMENTS:
            attribute = f"{{torch.onnx.value = {_dense(array, 'si')}}}"
            return [f'{name} = torch.operator "onnx.Constant"() {attribute} : () -> {of}']
        self.weights[key := f"weight{len(self.weights)}"] = array
        builtin = tensor_type(value.dtype, value.shape)
        return [
            f"%{key} = arith.constant dense_resource<{key}> : {builtin}",
            f"{name} = torch_c.from_builtin_tensor %{key} : {builtin} -> {of}",
        ]

    def operator(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        results: Sequence[Value],
    ) -> None:
        written = ", ".join(f"torch.onnx.{key} = {_attribute(a)}" for key, a in attributes.items())
        self.add(
            f'{", ".join(result.name for result in results)} = torch.operator "onnx.{op_type}"'
            f"({', '.join(map(self.use, inputs))}) {{{written}}} : "
            f"({', '.join(map(torch_type, inputs))}) -> ({', '.join(map(torch_type, results))})"
        )

    def builtin(self, value: Value, shape: Shape | None = None) -> str:
        """The value as a tensor of core MLIR, cast to `shape` if that is given."""
        own = tensor_type(value.dtype, value.shape)
        conversion = f"torch_c.to_builtin_tensor {self.use(value)} : {torch_type(value)} -> {own}"
        name = self.define(conversion)
        if shape is None or shape == value.shape:
            return name
        return self.define(f"tensor.cast {name} : {own} to {tensor_type(value.dtype, shape)}")

    def bind(self, value: Value, builtin: str) -> Value:
        """Define `value` as a tensor of core MLIR."""
        types = f"{tensor_type(value.dtype, value.shape)} -> {torch_type(value)}"
        self.add(f"{value.name} = torch_c.from_builtin_tensor {builtin} : {types}")
        return value

    def element(self, value: Value) -> str:
        """The only one of a tensor, as a scalar."""
        return self.define(
            f"tensor.extract {self.builtin(value.reshape())}[] : {tensor_type(value.dtype, ())}"
        )

    def index(self, size: Size) -> str:
        if (number := size if isinstance(size, int) else size.number()) is not None:
            return self.define(f"arith.constant {number} : index")
        assert isinstance(size, Value)
        return self.define(
            f"arith.index_cast {self.element(size)} : {mlir_type(size.dtype)} to index"
        )

    def reshape(self, value: Value, result: Value, sizes: Sequence[Size]) -> Value:
        """IREE guesses which dynamic axes belong together, and at times wrongly."""
        listed = f"tensor<{len(sizes)}xindex>"
        shape = self.define(f"tensor.from_elements {', '.join(map(self.index, sizes))} : {listed}")
        old, new = (tensor_type(each.dtype, each.shape) for each in (value, result))
        reshaped = f"tensor.reshape {self.builtin(value)}({shape}) : ({old}, {listed}) -> {new}"
        return self.bind(result, self.define(reshaped))

    def module(self, name: str, arguments: Sequence[Value], results: Sequence[Value]) -> str:
        returned, types = ", ".join(map(self.use, results)), ", ".join(map(torch_type, results))
        attributes = [f"torch.onnx_meta.opset_version = {OPSET} : si64"]
        for key, values in (UNSIGNED_ARGUMENTS, arguments), (UNSIGNED_RESULTS, results):
            if positions := [str(n) for n, value in enumerate(values) if is_unsigned(value.dtype)]:
                attributes.append(f"{key} = array<i64: {', '.join(positions)}>")
        parameters = ", ".join(f"{value.name}: {torch_type(value)}" for value in arguments)
        head = f"func.func @{quoted(name)}({parameters}) -> ({types})"
        head += f" attributes {{{', '.join(attributes)}}} {{"
        return "\n".join([head, *self._constants, *self.lines, f"return {returned} : {types}", "}"])

    def resources(self, linalg: str) -> str:
        """The section with the weights that `linalg` still uses. Each begins with its alignment."""
        used = ((key, array) for key, array in self.weights.items() if f"<{key}>" in linalg)
        blobs = ",\n".join(f'  {key}: "0x08000000{_hexadecimal(array)}"' for key, array in used)
        return f"{{-# dialect_resources: {{ builtin: {{\n{blobs}\n}} }} #-}}\n" if blobs else ""
