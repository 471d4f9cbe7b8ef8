"""The reference evaluator: what the IR means, from core form to dispatches of flat form.

Every op rounds as MLIR says, with nothing fused. Functions are computed in a wider format and
rounded once, and so are sums and products over a reduction loop, which the device may reorder.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects import memref, ml_program
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    ShapedType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from snitch_lowering.analysis.arrays import Array, dtype_of, stored_dtype, to_array
from snitch_lowering.analysis.calls import dispatch_functions
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.reference.buffers import allocate
from snitch_lowering.reference.interpreter import DispatchHook, Interpreter
from snitch_lowering.reference.values import Buffer, CheckFailed, Value, require_shape

__all__ = ["CheckFailed", "Evaluator", "evaluate_op"]


def _global_buffer(op: memref.GlobalOp) -> Buffer:
    value = op.initial_value
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return Buffer.of(np.zeros(op.type.get_shape(), dtype_of(op.type)))
    contents = to_array(value).reshape(op.type.get_shape())
    if isinstance(op.type.layout, NoneAttr):
        return Buffer.of(contents if op.constant is not None else contents.copy())
    buffer = allocate(op.type, contents.shape)
    buffer.array[...] = contents
    return buffer


class Evaluator:
    """The one function of a module, whose globals keep their values from call to call."""

    def __init__(self, module: ModuleOp, on_dispatch: DispatchHook | None = None) -> None:
        self.function = entry_function(module)
        self._interpreter = Interpreter({}, on_dispatch)
        self._interpreter.functions = dispatch_functions(module)
        for op in module.ops:
            if isinstance(op, memref.GlobalOp):
                self._interpreter.globals[op.sym_name.data] = _global_buffer(op)
            elif isinstance(op, ml_program.GlobalOp) and op.value is not None:
                self._interpreter.globals[op.sym_name.data] = to_array(op.value)

    def _argument(self, given: ArrayLike, of: Attribute) -> Value:
        array = np.asarray(given).astype(dtype_of(of), copy=False)
        if not isinstance(of, ShapedType):
            return array.reshape(())
        require_shape(self.function, array.shape, of)
        if not isinstance(of, MemRefType):
            return array
        buffer = allocate(cast(Attribute, of), array.shape)
        buffer.array[...] = array
        return buffer

    def call(self, *arguments: ArrayLike) -> list[Array]:
        """Run the function. A memref's array holds its logical contents, and is updated.

        One array given for several memrefs is one buffer. An `index` comes back as `int64`.
        """
        values: list[Value] = []
        buffers: dict[int, Buffer] = {}
        for given, of in zip(arguments, self.function.function_type.inputs, strict=True):
            value = self._argument(given, of)
            values.append(
                buffers.setdefault(id(given), value) if isinstance(value, Buffer) else value
            )
        try:
            with np.errstate(all="ignore"):
                results = self._interpreter.run(self.function.body.block, values)
        finally:
            self._interpreter.values.clear()
        for given, value in zip(arguments, values, strict=True):
            if (
                isinstance(value, Buffer)
                and isinstance(given, np.ndarray)
                and given.flags.writeable
            ):
                np.copyto(given, value.array, casting="unsafe")
        return [
            np.array(result.array if isinstance(result, Buffer) else result, stored_dtype(of))
            for result, of in zip(results, self.function.function_type.outputs, strict=True)
        ]

    def buffer_at(self, address: int, element: Attribute) -> Array:
        """The memory from an address that flat form gave for a result of dynamic shape."""
        return self._interpreter.addresses.buffer_at(address, dtype_of(element)).base


class _Captured(dict[SSAValue, Value]):
    def __init__(self, lookup: Callable[[SSAValue], ArrayLike]) -> None:
        self._lookup = lookup

    def __missing__(self, value: SSAValue) -> Value:
        self[value] = array = np.asarray(self._lookup(value)).astype(
            dtype_of(value.type), copy=False
        )
        return array


def evaluate_op(op: Operation, lookup: Callable[[SSAValue], ArrayLike]) -> list[Array]:
    """The results of one op on scalars and tensors. `lookup` gives each value from outside it."""
    interpreter = Interpreter(_Captured(lookup))
    with np.errstate(all="ignore"):
        interpreter.evaluate(op)
    return [interpreter.lookup(result) for result in op.results]
