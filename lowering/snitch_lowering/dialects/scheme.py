"""The decisions of a plan: how the harts share a tile, how each walks its share, and its size."""

from dataclasses import dataclass
from math import lcm, prod
from typing import NamedTuple

from xdsl.irdl import irdl_attr_definition

from snitch_lowering.dialects.fields import FieldsAttr

PLAN_ATTRIBUTE = "cluster.plan"
"""On the function of a dispatch."""


class Digit(NamedTuple):
    """One of the loops that a hart's share of a loop is split into."""

    step: int
    length: int | None = None
    """None for the outermost, which covers what is left."""


@dataclass(frozen=True)
class Scheme:
    """A plan but for the size of its tiles."""

    harts: tuple[int, ...] = ()
    """For each loop of the workload, how many harts it is divided among."""
    packed: int | None = None
    lanes: int = 1
    interleaved: int | None = None
    interleave: int = 1
    padded: frozenset[int] = frozenset()
    """Loops along which all harts do whole register tiles, past the end if need be, so that no
    code is needed for a ragged edge. What they compute there is never copied out."""
    cyclic: bool = False
    """The harts take turns along the interleaved loop, a word each, rather than a run each. If the
    operand lies along that loop, each hart then has banks of its own."""
    prepacked_words: int = 0
    """If not 0, the busiest operand is a constant, laid out in the order of its streams in groups
    of this many words, of which each hart reads its own."""
    folded: int | None = None
    fold: int = 1
    """Consecutive words along the `folded` loop that a hart has in one such group."""
    shifted: int | None = None
    copies: int = 1
    """A stream can broadcast only the element that starts a word. So the broadcast operand's tile
    is loaded this often, each time shifted by one element, and the `shifted` loop, along which the
    operand is contiguous, takes its elements from the copies in turn."""
    gathered: int | None = None
    """An input that is strided along the packed loop keeps its rows, which run along this loop,
    and the harts put its words together. Otherwise the DMA would move it element by element."""
    aligned: int | None = None
    alignment: int = 1
    """Shares along this loop are multiples of that, for the words of a narrower epilogue."""
    buffers: int = 2
    """What a changing tile takes turns in. More than two make a *ring*, for a matrix that is read
    once: neither the FPUs nor the DMA ever stop, and all other operands are kept whole."""

    @property
    def is_ring(self) -> bool:
        return self.buffers > 2

    @property
    def hart_count(self) -> int:
        return prod(self.harts)

    @property
    def has_fixed_layout(self) -> bool:
        """Whether tiles have to be whole units."""
        return bool(self.cyclic or self.prepacked_words or self.is_ring)

    @property
    def word_stride(self) -> int | None:
        """Words from one read of the busy operand to the next, if the scheme settles that."""
        if self.cyclic and self.interleaved is not None:
            return self.harts[self.interleaved]
        return self.prepacked_words or None

    def lanes_along(self, loop: int) -> int:
        return self.lanes if loop == self.packed else 1

    def register_tile(self, loop: int) -> int:
        """A hart's share of `loop` is a multiple of this, except at a ragged edge."""
        words = self.interleave if loop == self.interleaved else 1
        turns = self.copies if loop == self.shifted else self.fold if loop == self.folded else 1
        lanes = self.lanes if loop in (self.packed, self.gathered) else 1
        return lcm(words * turns * lanes, self.alignment if loop == self.aligned else 1)

    def unit(self, loop: int) -> int:
        """The smallest tile that gives every hart a register tile."""
        return self.register_tile(loop) * self.harts[loop]

    def share(self, loop: int, extent: int) -> int:
        """The first hart's part of a tile that is `extent` long."""
        each = self.register_tile(loop)
        whole = -(-extent // (each * self.harts[loop])) * each
        return whole if loop in self.padded else min(whole, extent)

    def even_share(self, loop: int, extent: int) -> int:
        """Each hart's part in whole words, which need not be whole register tiles."""
        lanes = lcm(self.lanes_along(loop), self.alignment if loop == self.aligned else 1)
        return -(-extent // (self.harts[loop] * lanes)) * lanes

    def room(self, loop: int, extent: int) -> int:
        """How far the harts reach in a tile that is `extent` long."""
        return self.share(loop, extent) * self.harts[loop] if loop in self.padded else extent

    def rebalances(self, loop: int) -> bool:
        """Whether a short last tile is shared out anew. A prepacked one has fixed places."""
        return not self.prepacked_words or self.harts[loop] == 1

    def is_cyclic(self, loop: int) -> bool:
        return self.cyclic and loop == self.interleaved

    def digits(self, loop: int) -> list[Digit]:
        """Outermost first. A loop is split where one stride could not describe the layout."""
        lanes = self.lanes_along(loop)
        digits = [Digit(1, lanes)] if lanes > 1 and (self.prepacked_words or self.cyclic) else []
        step = lanes if digits else 1
        turns = self.copies if loop == self.shifted else self.fold if loop == self.folded else 1
        if turns > 1:
            digits.insert(0, Digit(step, turns))
            step *= turns
        return [Digit(step * (self.harts[loop] if self.is_cyclic(loop) else 1)), *digits]


@dataclass(frozen=True)
class TiledScheme(Scheme):
    tiles: tuple[int, ...] = ()
    """A tile's size along each loop of the workload."""
    estimated_cycles: int = 0


@irdl_attr_definition
class PlanAttr(FieldsAttr[TiledScheme]):
    name = PLAN_ATTRIBUTE
    default = TiledScheme()
