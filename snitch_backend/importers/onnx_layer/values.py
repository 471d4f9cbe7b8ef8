"""A tensor of the graph that is being built. Its methods add ONNX operators to that graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx

from snitch_backend.importers.onnx_layer.elements import INT64, Unsupported, is_float

if TYPE_CHECKING:
    from snitch_backend.importers.onnx_layer.graph import Graph

Shape: TypeAlias = tuple[int | None, ...]

END = np.iinfo(INT64).max


def shape_of(sizes: Iterable[Size]) -> Shape:
    return tuple(size if isinstance(size, int) else size.number() for size in sizes)


@dataclass(frozen=True, eq=False)
class Value:
    graph: Graph
    name: str
    dtype: np.dtype
    shape: Shape
    array: np.ndarray | None = None
    """Its elements, if it is a constant."""
    partial: np.ndarray | None = None
    """Of a list of sizes: the elements that are known, and `folding.UNKNOWN` for the others."""

    __array_ufunc__ = None  # So that `array * value` is left to `__rmul__`.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def is_single(self) -> bool:
        return all(size == 1 for size in self.shape)

    def number(self) -> Any:
        """The only element of a constant, or None."""
        return None if self.array is None else self.array.item()

    def numbers(self, what: str) -> list[Any]:
        if self.array is None:
            raise Unsupported(f"its {what} must be a constant; make it an initializer")
        return self.array.ravel().tolist()

    def fixed(self, axis: int) -> int:
        if (size := self.shape[axis]) is None:
            raise Unsupported(
                f"it needs the size of axis {axis % self.rank} of an operand at compile time; "
                "fix that with --dim, or export the model with static shapes"
            )
        return size

    def size(self, axis: int) -> Size:
        size = self.shape[axis]
        return self.op("Shape").take(axis % self.rank) if size is None else size

    @property
    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    def op(self, op_type: str, *others: Operand | None, **attributes: Any) -> Value:
        """Numbers and arrays among the other operands get this one's type."""
        rest = (None if other is None else self.like(other) for other in others)
        return self.graph.op(op_type, self, *rest, **attributes)

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def cast(self, dtype: np.dtype) -> Value:
        if dtype == self.dtype:
            return self
        return self.op("Cast", to=onnx.helper.np_dtype_to_tensor_dtype(dtype))

    def view(self, dtype: np.dtype) -> Value:
        """The same bits as an integer of the same width and the other signedness."""
        return replace(
            self, dtype=dtype, array=None if self.array is None else self.array.view(dtype)
        )

    # Shapes

    def reshape(self, *sizes: Size) -> Value:
        """Each size is meant as it stands: there is no -1 for the rest."""
        shape = shape_of(sizes)
        if self.is_static and None not in shape:
            return self.op("Reshape", self.graph.vector(sizes), allowzero=int(0 in shape))
        return self.graph.text.reshape(self, self.graph.new(self.dtype, shape), sizes)

    def expand(self, *sizes: Size) -> Value:
        return self.op("Expand", self.graph.vector(sizes))

    def transpose(self, *order: int) -> Value:
        return self if list(order) == sorted(order) else self.op("Transpose", perm=list(order))

    def move_axis(self, source: int, target: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(target % self.rank, source % self.rank)
        return self.transpose(*order)

    def unsqueeze(self, *axes: int) -> Value:
        return self.op("Unsqueeze", self.graph.vector(axes)) if axes else self

    def squeeze(self, *axes: int) -> Value:
        return self.op("Squeeze", self.graph.vector(axes)) if axes else self

    def along(self, axis: int, rank: int) -> Value:
        """A vector that broadcasts along `axis` of a tensor of `rank`. One element suits any."""
        if self.is_single:
            return self.reshape()
        return self.unsqueeze(*range(1, rank - axis % rank))

    def slice(self, axis: int, start: Size, stop: Size = END, step: int = 1) -> Value:
        return self.op("Slice", *(self.graph.vector([n]) for n in (start, stop, axis, step)))

    def split(self, axis: int, sizes: Sequence[int]) -> list[Value]:
        ends = np.cumsum(sizes).tolist()
        return [self.slice(axis, end - size, end) for size, end in zip(sizes, ends, strict=True)]

    def take(self, indices: Size | np.ndarray, axis: int = 0) -> Value:
        return self.op("Gather", self.graph.integers(indices), axis=axis)

    def pad(
        self, pads: Sequence[tuple[Size, Size]], fill: Operand = 0, mode: str = "constant"
    ) -> Value:
        """`pads` are those before and after each of the last axes."""
        before, after = zip(*[(0, 0)] * (self.rank - len(pads)), *pads, strict=True)
        return self.op("Pad", self.graph.vector([*before, *after]), fill, mode=mode)

    def reduce(self, kind: str, *axes: int, keep: bool = False) -> Value:
        return self.op(f"Reduce{kind}", self.graph.vector(axes), keepdims=int(keep))

    # Arithmetic

    def where(self, chosen: Operand, other: Operand) -> Value:
        typed = next((v for v in (chosen, other) if isinstance(v, Value)), None)
        assert typed is not None
        return self.graph.op("Where", self, typed.like(chosen), typed.like(other))

    def equal(self, other: Operand) -> Value:
        return self.op("Equal", other)

    def clip(self, least: Operand, most: Operand) -> Value:
        return self.op("Max", least).op("Min", most)

    def __add__(self, other: Operand) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.op("Sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.op("Div", other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.like(other) / self

    def __mod__(self, other: Operand) -> Value:
        return self.op("Mod", other)

    def __rmod__(self, other: Operand) -> Value:
        return self.like(other) % self

    def __neg__(self) -> Value:
        return self.op("Neg") if is_float(self.dtype) else 0 - self

    def __matmul__(self, other: Operand) -> Value:
        return self.op("MatMul", other)

    def __lt__(self, other: Operand) -> Value:
        return self.op("Less", other)

    def __le__(self, other: Operand) -> Value:
        return self.op("LessOrEqual", other)

    def __gt__(self, other: Operand) -> Value:
        return self.op("Greater", other)

    def __ge__(self, other: Operand) -> Value:
        return self.op("GreaterOrEqual", other)

    def __and__(self, other: Operand) -> Value:
        return self.op("And", other)

    def __or__(self, other: Operand) -> Value:
        return self.op("Or", other)

    def __invert__(self) -> Value:
        return self.op("Not")

    __radd__, __rmul__ = __add__, __mul__
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__


Size: TypeAlias = int | Value
"""A number, or an int64 of rank 0 if only the run can tell. `//` is for those not below 0."""
Operand: TypeAlias = Value | float | np.ndarray


def maximum(a: Size, b: int) -> Size:
    return max(a, b) if isinstance(a, int) else a.op("Max", b)
