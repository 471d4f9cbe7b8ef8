"""NumPy arrays that overlap, passed as several memrefs of one call."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.lib.array_utils import byte_bounds

from snitch_backend.arrays import dtype_of
from snitch_backend.errors import InputError
from snitch_backend.operands import row_major
from snitch_lowering.analysis.signature import Parameter
from snitch_lowering.read.shared_arguments import SharedArgument

_MOST_WORK = 100_000
"""For NumPy's exact test, whose time can grow exponentially with the rank."""


def _overlap(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return np.shares_memory(a, b, _MOST_WORK)  # pyright: ignore[reportArgumentType]
    except np.exceptions.TooHardError:
        return True


def overlapping_pairs(values: Sequence[object], parameters: Sequence[Parameter]) -> list[list[int]]:
    arrays = {
        position: value
        for position, (value, parameter) in enumerate(zip(values, parameters, strict=True))
        if parameter.kind == "memref" and isinstance(value, np.ndarray)
    }
    return [[a, b] for a, b in combinations(arrays, 2) if _overlap(arrays[a], arrays[b])]


def groups_of(pairs: Sequence[Sequence[int]]) -> list[list[int]]:
    groups: list[set[int]] = []
    for pair in map(set, pairs):
        groups = [g for g in groups if not g & pair] + [
            pair.union(*(g for g in groups if g & pair))
        ]
    return [sorted(group) for group in groups]


class SharedMemory:
    """A copy of the memory that some arrays share, with a view in place of each."""

    def __init__(self, arrays: dict[int, np.ndarray], parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        # An index has half as many bytes on the device, so every distance is halved too.
        scale = 2 if all(parameters[position].element == "index" for position in arrays) else 1
        lows, highs = zip(*map(byte_bounds, arrays.values()), strict=True)
        low = min(lows) // (8 * scale) * (8 * scale)
        self.bytes = np.zeros((max(highs) - low) // scale, np.int8)
        self.views: dict[int, np.ndarray] = {}
        for position, array in arrays.items():
            dtype = np.dtype(np.int32) if scale == 2 else array.dtype.newbyteorder("=")
            first, strides = (array.ctypes.data - low) // scale, [s // scale for s in array.strides]
            self.views[position] = np.ndarray(array.shape, dtype, self.bytes.data, first, strides)
            self.views[position][...] = array

    def placements(self) -> tuple[SharedArgument, ...]:
        """Raises InputError if an array does not lie as the type of its memref says."""
        found: list[SharedArgument] = []
        for position, view in self.views.items():
            parameter = self._parameters[position]
            size = parameter.element_bytes
            own = [stride // size for stride in view.strides]
            strides = row_major(view.shape, parameter.strides or [None] * view.ndim)
            if parameter.strides is not None:
                pairs = zip(parameter.strides, own, strict=True)
                strides = tuple(given if fixed is None else fixed for fixed, given in pairs)
            steps = zip(view.shape, strides, view.strides, strict=True)
            first = view.ctypes.data - self.bytes.ctypes.data
            if (
                first % size
                or view.itemsize != size
                or any(n > 1 and s * size != b for n, s, b in steps)
            ):
                raise InputError(
                    f"in{position} shares memory with another argument, but lacks the strides or "
                    "the alignment of its memref; pass a copy"
                )
            found.append(SharedArgument(position, first, view.shape, strides))
        return tuple(found)

    def merge(self, memrefs: dict[int, np.ndarray]) -> None:
        """Take in what a call has changed in its separate copies of the arrays."""
        changes: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        for position, view in self.views.items():
            after = _as(memrefs[position], view.dtype)
            bits = f"u{view.itemsize}"
            changes.append((view, after, view.view(bits) != after.view(bits)))
        for view, after, changed in changes:
            np.copyto(view, after, where=changed)

    def contents(self) -> dict[int, np.ndarray]:
        return {p: _as(v, dtype_of(self._parameters[p])).copy() for p, v in self.views.items()}


def _as(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype)
