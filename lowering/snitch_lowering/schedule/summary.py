"""What scheduling needs to know about one nest, read from the IR once."""

from functools import cached_property
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import Float64Type, f16

from snitch_lowering.analysis.aliasing import Effects, effects
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.expand import can_pack, estimated_cycles, packed_lanes
from snitch_lowering.schedule.packing import widened_operands
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.target import Target

SCALAR_ELEMENTS = 16
"""Work on operands of at most this many elements is scalar code, not a dispatch."""

_UNSTREAMED_ACCESS_CYCLES = 1.5
"""A load or store, with its share of the loop around it."""


class NestSummary:
    def __init__(self, op: NestOp, target: Target) -> None:
        self.op = op
        self.target = target
        self.bounds = op.bounds
        self.parallel = op.parallel
        self.accesses = op.accesses
        self.input_count = len(op.input_buffers)
        self.iterations = prod(map(nominal, self.bounds))

    @cached_property
    def effects(self) -> Effects:
        return effects(self.op)

    @cached_property
    def payload_effects(self) -> Effects:
        """Gathers and scatters: what the payload touches other than through the operands."""
        return effects(self.op, nest_operands=False)

    @cached_property
    def is_scalar(self) -> bool:
        if not all(isinstance(bound, int) for bound in self.bounds):
            return False
        spanned = (
            prod(nominal(n) for n, s in zip(self.bounds, access.strides, strict=True) if s != 0)
            for access in self.accesses
        )
        gathers = self.payload_effects != Effects()
        return max(self.iterations if gathers else 0, *spanned, 0) <= SCALAR_ELEMENTS

    @cached_property
    def is_contraction(self) -> bool:
        """A reduction in which several outputs share an input: a product, or a convolution."""
        return (
            not all(self.parallel)
            and self.is_speculatable
            and any(self.reuses_input(d) for d in range(len(self.bounds)) if self.parallel[d])
        )

    def reuses_input(self, loop: int) -> bool:
        """Whether an input that the reduction runs over is the same all along `loop`."""
        return any(
            access.strides[loop] == 0 and self.is_reduced_over(access)
            for access in self.accesses[: self.input_count]
        )

    def is_reduced_over(self, access: Access) -> bool:
        return any(s != 0 and not p for s, p in zip(access.strides, self.parallel, strict=True))

    @cached_property
    def is_speculatable(self) -> bool:
        """Whether iterations past the end, on whatever their operands hold, do no harm."""
        return not any(
            op.regions or isinstance(op, memref.LoadOp | memref.StoreOp) or not op.results
            for op in self.op.payload.ops
            if op is not self.op.payload.last_op
        )

    def reads(self, position: int) -> bool:
        """Whether the operand's content matters. That of an output does if the nest may not run."""
        if self.op.element_arguments[position].first_use is not None:
            return True
        strides = self.accesses[position].strides
        unspanned = (n for n, stride in zip(self.bounds, strides, strict=True) if stride == 0)
        return position >= self.input_count and any(facts(n).least < 1 for n in unspanned)

    @cached_property
    def widens(self) -> bool:
        """Whether it sums f16 into f32, which packs only along the sum."""
        halves = any(access.element == f16 for access in self.accesses)
        return halves and bool(widened_operands(Payload(self.op)))

    @cached_property
    def lanes(self) -> int:
        """Elements that one instruction can take, if the operands' layout allows."""
        if self.widens:
            return WORD_BYTES // size_bytes(f16)
        lanes = packed_lanes(self.op.payload)
        return lanes if lanes > 1 and can_pack(self.op.payload, lanes) else 1

    @cached_property
    def packed_cycles(self) -> float:
        """Cycles of one iteration, at `lanes` to an instruction."""
        if self.lanes == 1:
            return self.unpacked_cycles
        return self._cycles(self.lanes, max(0, self._moving_operands - 3) / self.lanes)

    @cached_property
    def unpacked_cycles(self) -> float:
        streamed = all(isinstance(access.element, Float64Type) for access in self.accesses)
        loads = self._moving_operands - (3 if streamed and self.is_speculatable else 0)
        return self._cycles(1, max(0, loads))

    @property
    def _moving_operands(self) -> int:
        reduces = not all(self.parallel)
        return sum(not reduces or self.is_reduced_over(access) for access in self.accesses)

    def _cycles(self, lanes: int, accesses: float) -> float:
        return max(1 / lanes, self._issue_cycles(lanes)) + accesses * _UNSTREAMED_ACCESS_CYCLES

    def _issue_cycles(self, lanes: int) -> float:
        if self.widens and lanes > 1:
            return 1 / lanes
        return estimated_cycles(self.op.payload, lanes, self.target)

    @property
    def issue_cycles(self) -> float:
        """The least that the FPU needs for one iteration. Only moving an element needs nothing."""
        return self._issue_cycles(self.lanes)

    @property
    def work_cycles(self) -> float:
        """Roughly what one hart would take for the whole nest."""
        return self.iterations * self.packed_cycles
