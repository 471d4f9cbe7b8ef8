"""The nests of a dispatch as one set of loops and one set of operands."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, product
from math import prod

from xdsl.dialects import func
from xdsl.ir import SSAValue

from snitch_isa.machine import Machine
from snitch_lowering.analysis.aliasing import Effects, roots
from snitch_lowering.analysis.calls import facts_of
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.overlap import apart, distinct
from snitch_lowering.analysis.polynomial import Expr
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import NOMINAL_SIZE, nominal, polynomial, sort_key
from snitch_lowering.dialects.buffers import element_type, size_bytes
from snitch_lowering.dialects.cluster import DispatchOp, RowsOp, SegmentsOp
from snitch_lowering.dialects.nest import NestOp, Padding, Size
from snitch_lowering.schedule.halos import Halo, Shift, View, shifted_views
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_SHARED_ROW_BYTES = 2048
"""Nests that only read the same row share one copy of it, up to this size."""

_PLANNED_ITERATIONS, _FEW_ITERATIONS = 1 << 16, 8


@dataclass(eq=False)
class Operand:
    """Elements of a buffer that one or more nests touch in the same pattern."""

    buffer: SSAValue
    offset: Size
    strides: dict[int, Size]
    """By loop of the workload, for the loops that it depends on."""
    loaded: bool
    """What it holds before the dispatch matters."""
    written: bool = False
    stageable: bool = True
    """The harts may work on a copy of it."""
    padding: Padding | None = None
    halo: Halo = field(default_factory=dict)
    """The shifts at which it is read, if several views of the buffer share it."""

    def reach(self, loop: int) -> tuple[int, int]:
        """How many iterations a tile holds before its first, and after its last."""
        least, most = self.halo.get(loop, (0, 0))
        return -least, most

    @property
    def rows(self) -> RowsOp | None:
        return op if type(op := self.buffer.owner) is RowsOp else None

    @property
    def exists(self) -> bool:
        """Whether it lies somewhere as its strides say. Otherwise there are only its tiles."""
        return self.padding is None and self.rows is None

    @cached_property
    def element_bytes(self) -> int:
        return size_bytes(element_type(self.buffer))


@dataclass(frozen=True)
class Use:
    operand: Operand
    loops: tuple[int | None, ...]
    """For each loop of the nest, the key of `operand.strides` that it walks."""
    shift: Shift = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Member:
    nest: NestSummary
    loops: tuple[int, ...]
    """For each loop of the nest, its number in the workload."""
    uses: tuple[Use, ...]


def _importance(member: Member) -> tuple[float, bool]:
    """A contraction takes several times as long if the layout does not suit it.

    A copy cares least about its layout.
    """
    nest = member.nest
    return nest.work_cycles * (8 if nest.is_contraction else 1), len(nest.op.payload.ops) > 1


class Workload:
    """Loops are numbered: first the shared ones, then those of each nest in turn.

    Tiles are cut along the shared loops, and along those of the *main* nest (the one with most
    work) on which no operand of another nest depends. The other loops are *pinned* whole.
    """

    def __init__(self, nests: Sequence[tuple[NestSummary, Sequence[int]]]) -> None:
        """Each nest comes with its loops that are the shared ones, in their order."""
        first, first_shared = nests[0]
        self.shared = len(first_shared)
        self.bounds: list[Size] = [first.bounds[d] for d in first_shared]
        self.parallel = [True] * self.shared
        self.operands: list[Operand] = []
        self.members: list[Member] = []
        self.pinned: set[int] = set()
        self.segments: SegmentsOp | None = None
        self._footprints: dict[object, tuple[Operand, list[int], NestSummary]] = {}
        self._written = {buffer for nest, _ in nests for buffer in nest.op.output_buffers}
        for nest, shared in nests:
            self._add(nest, shared)
        self.main = max(self.members, key=_importance)
        self.pinned |= set(range(self.shared, len(self.bounds))) - set(self.main.loops)
        ordered = [d for d in self.main.loops if not self.parallel[d]]
        if any(self.main.nest.op.ends):  # They go with the first and the last tile of its loops.
            self.pinned.update(d for d in self.main.loops[self.shared :] if self.parallel[d])
        for earlier, later in pairwise(ordered):  # Cutting a later one would change their order.
            if earlier in self.pinned:
                self.pinned.add(later)
        self.sizes = self._planned_sizes()

    @staticmethod
    def of(dispatch: DispatchOp | func.FuncOp) -> Workload:
        if isinstance(dispatch, DispatchOp):
            shared, in_place = dispatch.shared_loops.value.data, list(dispatch.in_place)
        else:
            given = facts_of(dispatch)
            shared, in_place = given.shared_loops, [dispatch.args[n] for n in given.in_place]
        nests, target = find_ops(dispatch, NestOp), target_of(dispatch)
        workload = Workload([(NestSummary(nest, target), range(shared)) for nest in nests])
        for operand in workload.operands:
            operand.stageable &= operand.buffer not in in_place
        for op in find_ops(dispatch, SegmentsOp):  # A piece's sums go to a row that data chooses.
            workload.segments, workload.main.uses[-1].operand.stageable = op, False
            workload.pinned.update(d for d in workload.main.loops[1:] if workload.parallel[d])
        return workload

    def _planned_sizes(self) -> list[int]:
        """The bounds. Dynamic ones are taken to be large: a large tile serves a small size too."""
        sizes = [nominal(bound) for bound in self.bounds]
        dynamic = [d for d in self.main.loops if sizes[d] < facts(self.bounds[d]).most]
        usual = NOMINAL_SIZE << self.main.nest.is_contraction >> max(0, len(dynamic) - 2)
        for d in dynamic:
            sizes[d] = max(facts(self.bounds[d]).least, usual, 8)
        for d in dynamic[-1:]:
            sizes[d] *= max(1, _PLANNED_ITERATIONS // prod(sizes[loop] for loop in self.main.loops))
        for d in self.main.loops if self.main.nest.is_contraction else ():
            least, most, _ = facts(self.bounds[d])
            if least < most < NOMINAL_SIZE:  # A short side of a product: the plan must suit less.
                sizes[d] = max(least, min(most, _FEW_ITERATIONS))
        return [max(1, min(n, facts(b).most)) for n, b in zip(sizes, self.bounds, strict=True)]

    def _add(self, nest: NestSummary, shared: Sequence[int]) -> None:
        numbers = {d: number for number, d in enumerate(shared)}
        for d, bound in enumerate(nest.bounds):
            if d not in numbers:
                numbers[d] = len(self.bounds)
                self.bounds.append(bound)
                self.parallel.append(nest.parallel[d])
        loops = tuple(numbers[d] for d in range(len(nest.bounds)))
        views, positions = shifted_views(nest, self._written), range(len(nest.accesses))
        uses = tuple(self._use(nest, loops, views.get(n) or View(n, {}, {})) for n in positions)
        self.members.append(Member(nest, loops, uses))

    def _use(self, nest: NestSummary, loops: Sequence[int], view: View) -> Use:
        access, writes = nest.accesses[view.first], view.first >= nest.input_count
        halo = {loops[d]: shifts for d, shifts in view.halo.items()}
        strides = {
            d: stride for d, stride in zip(loops, access.strides, strict=True) if stride != 0
        }

        def shape(d: int) -> tuple[Expr, Expr]:
            return polynomial(strides[d]), polynomial(self.bounds[d])

        own = sorted(
            (d for d in strides if d >= self.shared), key=lambda d: [*map(sort_key, shape(d))]
        )
        key = (
            access.buffer,
            access.padding,
            *halo.items(),
            polynomial(access.offset),
            frozenset((d, polynomial(s)) for d, s in strides.items() if d < self.shared),
            tuple(map(shape, own)),
        )
        operand, theirs, maker = self._footprints.get(key, (None, own, nest))
        row_bytes = prod(facts(self.bounds[d]).most for d in own) * access.element_bytes
        worth_sharing = theirs == own or (maker is not nest and row_bytes <= _SHARED_ROW_BYTES)
        if operand is None or not (writes or operand.written or worth_sharing):
            operand = Operand(access.buffer, access.offset, strides, False, padding=access.padding)
            operand.halo, theirs = halo, own
            self._footprints[key] = operand, own, nest
            self.operands.append(operand)
        if theirs != own:
            self.pinned.update(own, theirs)
        operand.loaded |= (bool(halo) or nest.reads(view.first)) and not operand.written
        if writes:
            operand.written = True
            operand.stageable &= self._is_written_once(strides, loops)
        alias = {d: d for d in strides} | dict(zip(own, theirs, strict=True))
        shift = {loops[d]: steps for d, steps in view.shift.items()}
        return Use(operand, tuple(alias.get(d) for d in loops), shift)

    def _is_written_once(self, strides: Mapping[int, Size], loops: Sequence[int]) -> bool:
        """Whether each element belongs to one tile, and that tile is never come back to."""
        ordered = [d in strides for d in loops if not self.parallel[d]]
        if not any(ordered):
            return True
        if ordered != sorted(ordered, reverse=True):
            return False
        span: list[Size] = [1]
        left = dict(strides)
        while left:  # Dense, whatever the sizes are.
            inner = [d for d, s in left.items() if polynomial(s) == polynomial(*span)]
            if not inner:
                return self._has_no_overlap(strides)
            span.append(self.bounds[inner[0]])
            del left[inner[0]]
        return True

    def _has_no_overlap(self, strides: Mapping[int, Size], reach: int = 0) -> bool:
        """Whether runs of `reach` + 1 elements, this far apart, never meet."""
        steps = [(facts(self.bounds[d]).most, s) for d, s in strides.items() if isinstance(s, int)]
        return len(steps) == len(strides) and distinct([*steps, (reach + 1, 1)])

    def element_range(self, operand: Operand, first_loop: int = 0) -> tuple[int, int]:
        """Bounds on the first and last element that the loops from `first_loop` on touch."""
        low, high, _ = facts(operand.offset)
        for d, stride in operand.strides.items():
            trips = facts(self.bounds[d]).most - 1 if d >= first_loop else 0
            before, after = operand.reach(d)
            ends = [n * step for n in (-before, trips + after) for step in facts(stride)[:2]]
            low, high = low + min(0, *ends), high + max(0, *ends)
        return low, high

    def may_overlap(self, a: Operand, b: Operand) -> bool:
        if a.buffer is not b.buffer or a.padding or b.padding:
            return not roots(a.buffer).isdisjoint(roots(b.buffer))
        return not apart(self.element_range(a), self.element_range(b))

    def aliased(self) -> set[Operand]:
        """Operands whose elements the dispatch also reaches some other way, and writes."""
        users = {operand: set[int]() for operand in self.operands}
        gathers = Effects()
        for number, member in enumerate(self.members):
            gathers.add(member.nest.payload_effects)
            for use in member.uses:
                users[use.operand].add(number)
        found: set[Operand] = set()
        for a in self.operands:
            reached = gathers.writes | gathers.reads if a.written else gathers.writes
            if not reached.isdisjoint(roots(a.buffer)):
                found.add(a)
            for b in self.operands if a.written else ():
                # Within one nest, operands overlap only if they are the same.
                if a is not b and len(users[a] | users[b]) > 1 and self.may_overlap(a, b):
                    found |= {a, b}
        return found

    def rows_are_apart(self, operands: Collection[Operand]) -> bool:
        """Whether each iteration of the shared loops has a part of their buffers to itself."""
        for a, b in product(operands, repeat=2):
            if a is b or not self.may_overlap(a, b):
                continue
            rows = [{d: s for d, s in o.strides.items() if d < self.shared} for o in (a, b)]
            ends = [*self.element_range(a, self.shared), *self.element_range(b, self.shared)]
            if a.buffer is not b.buffer or rows[0] != rows[1] or len(rows[0]) < self.shared:
                return False
            if not self._has_no_overlap(rows[0], max(ends) - min(ends)):
                return False
        return True

    @property
    def is_static(self) -> bool:
        return all(isinstance(bound, int) for bound in self.bounds)

    @property
    def open_rows(self) -> list[int]:
        """If a pinned loop has no limit, all loops without one, other than the shared ones."""
        own = range(self.shared, len(self.bounds))
        limit = self.main.nest.target.machine.stream_max_trips
        unlimited = [d for d in own if facts(self.bounds[d]).most > limit]
        dynamic = [d for d in unlimited if not isinstance(self.bounds[d], int)]
        return [] if self.pinned.isdisjoint(dynamic) else dynamic

    def tile_bytes(self, rows: int, longest: int | None = None) -> int:
        """The most TCDM that `rows` iterations of the shared loops need, double-buffered.

        `longest` is taken as the limit of the `open_rows`.
        """
        most = {d: facts(self.bounds[d]).most for d in self.pinned}
        most |= {} if longest is None else dict.fromkeys(self.open_rows, longest)
        extents = (
            prod(most.get(d, 1) + sum(o.reach(d)) for d in o.strides) * o.element_bytes
            for o in self.operands
        )
        return sum(2 * (rows * extent + Machine.dma_beat_bytes) for extent in extents)
