"""Elementwise arithmetic written out in `arith`, for what ONNX's operators cannot tell IREE.

That is above all the sign of an integer. It also keeps each quantizer in one `linalg.generic`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from snitch_backend.importers.onnx_layer.elements import (
    BOOL,
    FLOAT32,
    is_float,
    is_unsigned,
    mlir_type,
    storage,
)
from snitch_backend.importers.onnx_layer.text import Text, tensor_type
from snitch_backend.importers.onnx_layer.values import Value


class Scalar(NamedTuple):
    name: str
    dtype: np.dtype


class Payload:
    """Writes ops on single elements. A number takes the type of the first operand."""

    def __init__(self, text: Text) -> None:
        self._text = text

    def _define(self, op: str, dtype: np.dtype) -> Scalar:
        return Scalar(self._text.define(op), dtype)

    def constant(self, number: float | np.ndarray, dtype: np.dtype) -> Scalar:
        if is_float(dtype):
            literal = hex(np.asarray(number, dtype).view(f"u{dtype.itemsize}").item())
        else:
            literal = str(int(np.asarray(number, dtype).astype(storage(dtype))))
        return self._define(f"arith.constant {literal} : {mlir_type(dtype)}", dtype)

    def _operands(self, first: Scalar, *others: Scalar | float) -> str:
        typed = (o if isinstance(o, Scalar) else self.constant(o, first.dtype) for o in others)
        return f"{', '.join(s.name for s in (first, *typed))} : {mlir_type(first.dtype)}"

    def __call__(self, op: str, first: Scalar, *others: Scalar | float) -> Scalar:
        """A `?` in the op's name becomes `u` or `s`, as in `arith.div?i`."""
        op = op.replace("?", "u" if is_unsigned(first.dtype) else "s")
        return self._define(f"{op} {self._operands(first, *others)}", first.dtype)

    def compare(self, predicate: str, a: Scalar, b: Scalar | float) -> Scalar:
        predicate = predicate.replace("?", "u" if is_unsigned(a.dtype) else "s")
        op = "arith.cmpf" if is_float(a.dtype) else "arith.cmpi"
        return self._define(f"{op} {predicate}, {self._operands(a, b)}", BOOL)

    def select(self, condition: Scalar, a: Scalar, b: Scalar | float) -> Scalar:
        return self._define(f"arith.select {condition.name}, {self._operands(a, b)}", a.dtype)

    def convert(self, op: str, x: Scalar, to: np.dtype) -> Scalar:
        if mlir_type(x.dtype) == mlir_type(to):
            return Scalar(x.name, to)
        return self._define(f"{op} {x.name} : {mlir_type(x.dtype)} to {mlir_type(to)}", to)

    def cast(self, x: Scalar, to: np.dtype) -> Scalar:
        """The same number, as ONNX's `Cast` gives it."""
        if x.dtype == to:
            return x
        if to == BOOL:
            return self.compare("une" if is_float(x.dtype) else "ne", x, 0)
        if is_float(x.dtype) and is_float(to):
            x = self.cast(x, FLOAT32) if x.dtype.itemsize == to.itemsize else x
            return self.convert(
                "arith.extf" if to.itemsize > x.dtype.itemsize else "arith.truncf", x, to
            )
        if is_float(x.dtype):
            return self.convert("arith.fptoui" if is_unsigned(to) else "arith.fptosi", x, to)
        sign = "u" if is_unsigned(x.dtype) or x.dtype == BOOL else "s"
        if is_float(to):
            return self.convert(f"arith.{sign}itofp", x, to)
        narrows = to.itemsize < x.dtype.itemsize
        return self.convert("arith.trunci" if narrows else f"arith.ext{sign}i", x, to)


def elementwise(dtype: np.dtype, body: Callable[..., Scalar], *operands: Value) -> Value:
    """`body` is given a `Payload` and an element of each operand, which broadcast as in ONNX."""
    graph, rank = operands[0].graph, max(value.rank for value in operands)
    text = graph.text
    inline = [value.array is not None and value.is_single for value in operands]
    read = [value for value, is_inline in zip(operands, inline, strict=True) if not is_inline]
    names = [text.builtin(value) for value in read]
    types = [tensor_type(value.dtype, value.shape) for value in read]

    shape: list[int | None] = []
    dynamic: list[str] = []
    for axis in range(-rank, 0):
        sizes = {n: v.shape[axis] for n, v in enumerate(read) if v.rank >= -axis}
        sizes = {n: size for n, size in sizes.items() if size != 1}
        shape.append(next((s for s in sizes.values() if s is not None), None if sizes else 1))
        if shape[-1] is None:
            n = min(sizes)
            position = text.define(f"arith.constant {read[n].rank + axis} : index")
            dynamic.append(text.define(f"tensor.dim {names[n]}, {position} : {types[n]}"))
    result = graph.new(dtype, tuple(shape))
    result_type = tensor_type(dtype, result.shape)
    empty = text.define(f"tensor.empty({', '.join(dynamic)}) : {result_type}")

    def indexing_map(value: Value) -> str:
        axes = enumerate(value.shape, rank - value.rank)
        indices = ("0" if size == 1 != shape[d] else f"d{d}" for d, size in axes)
        return f"affine_map<({', '.join(f'd{d}' for d in range(rank))}) -> ({', '.join(indices)})>"

    maps = ", ".join(map(indexing_map, [*read, result]))
    kinds = ", ".join(['"parallel"'] * rank)
    inputs = f"ins({', '.join(names)} : {', '.join(types)})" if read else ""
    elements = [Scalar(text.name(), value.dtype) for value in [*read, result]]
    text.lines += (
        f"{(name := text.name())} = linalg.generic {{indexing_maps = [{maps}], "
        f"iterator_types = [{kinds}]}} {inputs} outs({empty} : {result_type}) {{",
        f"^bb0({', '.join(f'{e.name}: {mlir_type(e.dtype)}' for e in elements)}):",
    )
    payload, remaining = Payload(text), iter(elements)
    arguments = [
        payload.constant(value.number(), value.dtype) if is_inline else next(remaining)
        for value, is_inline in zip(operands, inline, strict=True)
    ]
    text.add(f"linalg.yield {body(payload, *arguments).name} : {mlir_type(dtype)}")
    text.add(f"}} -> {result_type}")
    return text.bind(result, name)
