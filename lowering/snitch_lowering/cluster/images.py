"""Constants cut into tiles at compile time, so that each tile is one run of bytes in DRAM."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AnyDenseElement,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    i8,
)
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects.buffers import buffer_type, size_bytes
from snitch_lowering.dialects.nest import Size
from snitch_lowering.tiles.plan import Plan, Tile

FILL_BYTES = 4096
"""Of the constant that borders are filled from: a burst that even far DRAM delivers at its rate."""


def _static(size: Size) -> int:
    assert isinstance(size, int)
    return size


def image_loops(plan: Plan, tile: Tile) -> list[int]:
    """The loops that number the tiles of an image, outermost first."""
    return [] if tile.whole else [d for d in plan.order if d in tile.form.operand.strides]


class Images:
    """The module's constants, and the images made of them. One image serves all who want it."""

    def __init__(self, module: ModuleOp) -> None:
        self.module, self._entry = module, entry_function(module)
        found = (
            op for op in module.ops if isinstance(op, memref.GlobalOp) and op.constant is not None
        )
        self.constants = {op.sym_name.data: op for op in found}
        self._made: dict[object, memref.GlobalOp] = {}

    def of(
        self,
        plan: Plan,
        tile: Tile,
        lookup: memref.GetGlobalOp,
        parts: Sequence[tuple[range, int]] = (),
    ) -> memref.GlobalOp:
        """`parts` has the coordinates and the step of each cut. Their tiles follow each other."""
        operand, layout = tile.form.operand, tile.layout
        constant = self.constants[lookup.name_.string_value()]
        loops = image_loops(plan, tile)
        length = layout.size_bytes // operand.element_bytes
        dimensions = [
            (
                plan.counts[d],
                plan.sizes[d] * _static(operand.strides[d]),
                length * prod(plan.counts[inner] for inner in loops[position + 1 :]),
            )
            for position, d in enumerate(loops)
        ] + [(count, _static(source), stride) for count, source, stride in layout.dimensions]
        first = _static(operand.offset)
        for d, stride in layout.loop_strides.items():
            before, after = operand.reach(d)
            lowest = tile.extents[d] + after - 1 if stride < 0 else -before
            first += _static(operand.strides[d]) * lowest
        length *= prod(plan.counts[d] for d in loops)
        for coordinates, step in reversed(parts):
            dimensions.insert(0, (len(coordinates), step, length))
            first, length = first + coordinates.start * step, length * len(coordinates)
        key = (constant.sym_name.data, first, length, *dimensions)
        if key not in self._made:
            assert isinstance(constant.initial_value, DenseIntOrFPElementsAttr)
            values = np.frombuffer(constant.initial_value.data.data, f"u{operand.element_bytes}")
            data = _gather(values, first, dimensions, length)
            self._add(key, constant.initial_value.get_element_type(), data)
        return self._made[key]

    def filled(self, value: tuple[int, ...]) -> memref.GlobalOp:
        if value not in self._made:
            self._add(value, i8, bytes(value) * (FILL_BYTES // len(value)))
        return self._made[value]

    def _add(self, key: object, element: AnyDenseElement, data: bytes) -> None:
        length = len(data) // size_bytes(element)
        self._made[key] = image = memref.GlobalOp.get(
            StringAttr(f"tiles.{len(self._made)}"),
            buffer_type(element, length),
            DenseIntOrFPElementsAttr(TensorType(element, [length]), BytesAttr(data)),
            constant=UnitAttr(),
        )
        Rewriter.insert_op(image, InsertPoint.before(self._entry))

    def drop_replaced(self) -> None:
        """Erase the constants that only their images are still needed of."""
        lookups = find_ops(self.module, memref.GetGlobalOp)
        used = {op.name_.string_value() for op in lookups if op.memref.first_use is not None}
        for op in lookups:
            if op.memref.first_use is None:
                Rewriter.erase_op(op)
        for constant in self.constants.values():
            if constant.sym_name.data not in used:
                Rewriter.erase_op(constant)


def _gather(
    values: np.ndarray, first: int, dimensions: list[tuple[int, int, int]], length: int
) -> bytes:
    """Copy by (count, source stride, stride). What lies outside `values` is padding, and zero."""
    counts = [count for count, _, _ in dimensions]
    reaches = [(count - 1) * source for count, source, _ in dimensions]
    below = max(0, -first - sum(reach for reach in reaches if reach < 0))
    above = max(0, first + sum(reach for reach in reaches if reach > 0) + 1 - len(values))
    source, image = np.pad(values, (below, above)), np.zeros(length, values.dtype)
    size = values.itemsize
    view = as_strided(source[below + first :], counts, [d[1] * size for d in dimensions])
    as_strided(image, counts, [d[2] * size for d in dimensions])[...] = view
    return image.tobytes()
