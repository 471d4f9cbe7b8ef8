"""The one table of arithmetic: how the FPU sums products of each element type.

Where a word has more products than sums, the instruction is a *dot product*: it adds two
neighbouring products to each lane of a wider accumulator. It so needs both factors contiguous along
the sum, whereas the other instructions run along a parallel loop just as well.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f8E4M3, f8E5M2, f16, f32, f64, i8
from xdsl.ir import Attribute

from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes


class MultiplyAdd(NamedTuple):
    operand: Attribute
    accumulator: Attribute
    instruction: str
    """As the `fpu` dialect spells it."""
    carrier: Attribute | None = None
    """The float type in which integers are held, since the FPU has no packed ones."""
    of_terms: str | None = None
    """The instruction for a sum without products, if it is a dot product's."""

    @property
    def lanes(self) -> int:
        """Products in a cycle."""
        return word_lanes(self.carrier or self.operand)

    @property
    def is_dot_product(self) -> bool:
        return self.lanes > word_lanes(self.accumulator)


MULTIPLY_ADDS = (
    MultiplyAdd(f64, f64, "fmadd.d"),
    MultiplyAdd(f32, f32, "vfmac.s"),
    MultiplyAdd(f16, f16, "vfmac.h"),
    MultiplyAdd(f16, f32, "vfdotpex.s.h", of_terms="vfsumex.s.h"),
    MultiplyAdd(bf16, bf16, "vfmac.ah"),
    MultiplyAdd(bf16, f32, "vfdotpex.s.ah", of_terms="vfsumex.s.ah"),
    MultiplyAdd(f8E5M2, f16, "vfdotpex.h.b", of_terms="vfsumex.h.b"),
    MultiplyAdd(f8E4M3, f16, "vfdotpex.h.ab", of_terms="vfsumex.h.ab"),
    MultiplyAdd(i8, f32, "vfdotpex.s.h", carrier=f16),
    MultiplyAdd(i8, f32, "vfmac.s", carrier=f32),
)
"""Of the rows for one operand and accumulator, the fastest comes first."""


def word_lanes(element: Attribute) -> int:
    return WORD_BYTES // size_bytes(element)


def multiply_adds(operand: Attribute, accumulator: Attribute) -> list[MultiplyAdd]:
    return [row for row in MULTIPLY_ADDS if row[:2] == (operand, accumulator)]


def dot_product(operand: Attribute, accumulator: Attribute) -> MultiplyAdd | None:
    return next((row for row in multiply_adds(operand, accumulator) if row.is_dot_product), None)


def peak_lanes(element: Attribute) -> int:
    """Products that a hart can do in a cycle. A wide integer counts as the float that holds it."""
    own = [row.lanes for row in MULTIPLY_ADDS if row.operand == element]
    return max(own or [word_lanes(element) // 2, 1])
