"""What SSA values hold: an array for a scalar or a tensor, and a `Buffer` for a memref."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import Attribute, Operation

from snitch_lowering.analysis.arrays import Array, DType
from snitch_lowering.analysis.layouts import mixed, row_major_strides
from snitch_lowering.errors import source_position


class CheckFailed(Exception):
    """The program's own check failed, or it reached outside a value in a way that MLIR forbids."""

    def __init__(self, op: Operation, message: str) -> None:
        place = source_position(op)
        super().__init__(message if place is None else f"{place[0]}:{place[1]}: {message}")
        self.message = message


@dataclass(frozen=True, eq=False)
class Buffer:
    """A strided view of the flat array `base`. Offset and strides are in elements."""

    base: Array
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(array: Array) -> Buffer:
        """Shares the array's memory if that is contiguous."""
        return Buffer(array.reshape(-1), 0, array.shape, row_major_strides(array.shape))

    def positions(self, indices: Iterable[Array | int]) -> Array:
        """Where in `base` the elements at `indices` are."""
        terms = (np.asarray(i, np.int64) * s for i, s in zip(indices, self.strides, strict=True))
        return np.asarray(sum(terms, self.offset))

    @property
    def array(self) -> Array:
        """The logical contents, as a view. NumPy checks that it lies inside `base`."""
        if 0 in self.shape:
            return np.zeros(self.shape, self.base.dtype)
        size = self.base.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(
            self.shape, self.base.dtype, self.base.view(np.uint8), self.offset * size, strides
        )


Value = Array | Buffer


def garbage(dtype: DType) -> Array:
    """What uninitialized memory holds, so that a program which reads it shows that."""
    return np.array(0x5A if dtype.kind in "ib" else np.nan).astype(dtype)


def filled_in(static: Iterable[int], dynamic: Iterable[Array]) -> tuple[int, ...]:
    return mixed(static, map(int, dynamic))


def require_shape(op: Operation, shape: Sequence[int], of: Attribute) -> None:
    wanted = cast(ShapedType, of).get_shape()
    fits = len(shape) == len(wanted) and all(
        size >= 0 and want in (size, DYNAMIC_INDEX)
        for size, want in zip(shape, wanted, strict=True)
    )
    if not fits:
        raise CheckFailed(op, f"{op.name}: a value of shape {tuple(shape)} is not a {of}")
