"""A scheme with tile sizes: the order of the tiles, their buffers, and what all that costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from isa.machine import Machine
from lowering.cluster.forms import Form, Roles
from lowering.cluster.layout import Layout, lay_out
from lowering.cluster.scheme import Scheme

_WHOLE_FRACTION = 16
"""An input that would be fetched again and again is kept whole, up to this part of the TCDM."""


@dataclass(eq=False)
class Tile:
    """The TCDM buffers of one operand."""

    form: Form
    layout: Layout
    extents: Sequence[int]
    """Iterations of each loop that it has room for."""
    level: int
    """The position in the plan's order of the innermost loop that changes it; -1 if none does."""
    whole: bool = False
    """It holds the operand's part of every tile."""

    @property
    def slots(self) -> int:
        """Two if the DMA works on one while the harts work on the other."""
        return 2 if self.layout.banked or (self.level >= 0 and not self.form.is_local) else 1


class Plan:
    def __init__(
        self,
        roles: Roles,
        scheme: Scheme,
        forms: Sequence[Form],
        sizes: Sequence[int],
        machine: Machine,
    ) -> None:
        workload = roles.workload
        self.roles, self.workload, self.scheme, self.machine = roles, workload, scheme, machine
        self.sizes = tuple(sizes)
        """Of a tile, along each loop."""
        self.counts = [-(-n // size) for n, size in zip(workload.sizes, sizes, strict=True)]
        """Tiles along each loop, at the sizes that the workload is planned for."""
        extents = [scheme.room(d, size) for d, size in enumerate(sizes)]
        layouts = [lay_out(form, roles, scheme, extents, machine) for form in forms]
        self.order = self._order(forms, layouts)
        """The loops with more than one tile, outermost first."""
        self.tiles = [self._tile(*pair, extents) for pair in zip(forms, layouts, strict=True)]
        self.tcdm_bytes = sum(tile.slots * tile.layout.size_bytes for tile in self.tiles)

    def _order(self, forms: Sequence[Form], layouts: Sequence[Layout]) -> list[int]:
        """Of the shared loops, the one that leaves most data in place goes innermost."""
        cut = [d for d, size in enumerate(self.sizes) if size < self.roles.limits[d]]
        inner = [d for d in cut if d >= self.workload.shared]

        def saving(d: int) -> float:
            staying = (
                layout.size_bytes
                for form, layout in zip(forms, layouts, strict=True)
                if form.operand.strides.keys().isdisjoint((d, *inner))
            )
            return sum(staying) * (1 - 1 / self.counts[d])

        outer = cut[: len(cut) - len(inner)]
        return (sorted(outer, key=saving) if len(outer) > 1 else outer) + inner

    def _tile(self, form: Form, layout: Layout, extents: Sequence[int]) -> Tile:
        strides = form.operand.strides
        moving = [position for position, d in enumerate(self.order) if d in strides]
        level = moving[-1] if moving else -1
        if len(moving) <= level and not layout.digit_strides and not form.operand.written:
            most = prod(self.roles.limits[d] for d in strides) * form.operand.element_bytes
            if most * _WHOLE_FRACTION <= self.machine.tcdm_bytes:
                counts = [
                    -(-n // size) for n, size in zip(self.roles.limits, self.sizes, strict=True)
                ]
                room = [
                    (n - 1) * t + e for n, t, e in zip(counts, self.sizes, extents, strict=True)
                ]
                whole = lay_out(form, self.roles, self.scheme, room, self.machine)
                if whole.size_bytes * _WHOLE_FRACTION <= self.machine.tcdm_bytes:
                    return Tile(form, whole, room, -1, whole=True)
        return Tile(form, layout, extents, level)

    @property
    def steps(self) -> int:
        return prod(self.counts)

    def epochs(self, tile: Tile) -> int:
        """How often the tile's content changes."""
        return prod(self.counts[d] for d in self.order[: tile.level + 1])

    @property
    def uses_dma(self) -> bool:
        return any(not tile.form.is_local for tile in self.tiles)
