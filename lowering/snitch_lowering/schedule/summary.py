"""What scheduling needs to know about one nest, read from the IR once."""

from functools import cached_property
from math import prod

from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import f64

from snitch_lowering.analysis.aliasing import Effects, effects
from snitch_lowering.analysis.arithmetic import combiner_of
from snitch_lowering.analysis.multiply_adds import MultiplyAdd, word_lanes
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.expand import can_pack, estimated_cycles, packed_lanes
from snitch_lowering.schedule.cost import ACCESS_CYCLES
from snitch_lowering.schedule.packing import dot_product_of
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.target import Target

SCALAR_ELEMENTS = 16
"""Work on operands of at most this many elements is scalar code, not a dispatch."""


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
        if self.iterations > 1 and find_ops(self.op, scf.ForOp, scf.WhileOp):
            return False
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

    @cached_property
    def is_reorderable(self) -> bool:
        """Whether it is a reduction whose steps may come in any order."""
        op = self.op
        if all(self.parallel) or len(op.output_buffers) != 1 or self.is_reduced_over(op.outputs[0]):
            return False
        return bool(combiner_of(op.payload.args[-1], op.yielded[0])) and not Payload(op).opaque

    def reads(self, position: int) -> bool:
        """Whether the operand's content matters. That of an output does if the nest may not run."""
        if self.op.reads(position) or self.op.ends.init is not None:
            return self.op.reads(position)
        strides = self.accesses[position].strides
        unspanned = (n for n, stride in zip(self.bounds, strides, strict=True) if stride == 0)
        return position >= self.input_count and any(facts(n).least < 1 for n in unspanned)

    @cached_property
    def dot_product(self) -> MultiplyAdd | None:
        mixed = len({access.element for access in self.accesses}) > 1
        return dot_product_of(Payload(self.op)) if mixed else None

    @cached_property
    def lanes(self) -> int:
        """Elements that one instruction can take, if the operands' layout allows."""
        if self.dot_product is not None:
            return self.dot_product.lanes
        lanes = packed_lanes(self.op.payload)
        sums = () if all(self.parallel) else self.accesses[self.input_count :]
        fits = all(word_lanes(access.element) >= lanes for access in sums)
        return lanes if fits and can_pack(self.op.payload, lanes) else 1

    @cached_property
    def issue_cycles(self) -> float:
        """The least that the FPU needs for one iteration, in the best of layouts."""
        if self.dot_product is not None:
            return 1 / self.lanes
        return estimated_cycles(self.op.payload, self.lanes, self.target)

    @property
    def work_cycles(self) -> float:
        """A measure of the whole nest's work, for decisions that come before any layout."""
        reduces = not all(self.parallel)
        moving = sum(not reduces or self.is_reduced_over(access) for access in self.accesses)
        doubles = self.is_speculatable and all(a.element == f64 for a in self.accesses)
        streams = self.target.machine.streams if self.lanes > 1 or doubles else 0
        fetching = max(0, moving - streams) * ACCESS_CYCLES / self.lanes
        return self.iterations * (self.issue_cycles + fetching)
