"""Whether an operand is copied into the TCDM, and along which axes its tiles lie there."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from xdsl.dialects import func, memref

from snitch_lowering.analysis.calls import facts_of
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.analysis.sizes import Term, monomial
from snitch_lowering.dialects.buffers import WORD_BYTES, element_type, in_tcdm
from snitch_lowering.dialects.nest import Size
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.schedule.workload import Operand, Workload

_WIDEST_GAP_BYTES = 32
"""Elements that are no farther apart arrive sooner in whole rows than one by one."""


class Axis(NamedTuple):
    """A direction in a buffer. Several loops walk one axis where windows overlap."""

    stride: Size
    """In the operand's own buffer."""
    steps: dict[int, int]
    """Positions along the axis that one iteration of each loop moves on by."""


@dataclass(frozen=True)
class Form:
    operand: Operand
    axes: tuple[Axis, ...]
    """Outermost first."""
    spread: bool
    """Each element has a word to itself, so that a stream can broadcast it."""
    copies: int
    """Or else, for the same end, so many copies of the tile lie shifted against each other."""
    busy: bool
    """It is the operand of a contraction that is read in every cycle."""
    constant: bool
    """The tiles can be cut at compile time."""

    @cached_property
    def is_local(self) -> bool:
        return is_local(self.operand)

    @cached_property
    def is_loaded(self) -> bool:
        return self.operand.loaded and not self.is_local

    @cached_property
    def is_stored(self) -> bool:
        return self.operand.written and not self.is_local


def is_local(operand: Operand) -> bool:
    """Whether it only passes values inside the dispatch, and so has no buffer but its tiles."""
    return isinstance(operand.buffer.owner, memref.AllocOp)


def _axes(
    workload: Workload, operand: Operand, innermost: int | None, dense: bool = False
) -> tuple[Axis, ...]:
    """Loops share an axis where one steps within the reach of others.

    With `dense`, the innermost axis also has the elements that its loops step over.
    """
    parts = {d: monomial(stride) for d, stride in operand.strides.items() if d != innermost}
    axes: list[Axis] = []
    term: Term | None = None
    unit = reach = 0
    for d in sorted(parts, key=lambda d: (len(parts[d][0]), parts[d][0], abs(parts[d][1]))):
        loop_term, factor = parts[d]
        if loop_term != term or factor % unit or abs(factor) >= reach:
            stride = operand.strides[d]
            term, unit = loop_term, abs(factor) if isinstance(stride, int) else factor
            if dense and not axes:
                stride = unit = 1
            axes.append(Axis(abs(stride) if isinstance(stride, int) else stride, {}))
            reach = abs(unit)
        axes[-1].steps[d] = factor // unit
        reach += abs(factor) * (max(2, facts(workload.bounds[d]).least) - 1)
    if innermost in operand.strides:
        axes.insert(0, Axis(operand.strides[innermost], {innermost: 1}))
    return tuple(reversed(axes))


class Roles:
    """What each operand is to the main nest, and the forms that follow for a scheme."""

    def __init__(self, function: func.FuncOp) -> None:
        self.workload = workload = Workload.of(function)
        self.limits = [max(1, facts(bound).most) for bound in workload.bounds]
        """The most iterations that each loop can have."""
        main = workload.main
        self.main_loops = {
            use.operand: dict(zip(main.loops, use.loops, strict=True)) for use in main.uses
        }
        """For an operand of the main nest: by loop of that nest, its loop of the operand."""
        self.factors = [
            use.operand
            for use, access in zip(main.uses, main.nest.accesses, strict=True)
            if main.nest.is_contraction
            and main.nest.is_reduced_over(access)
            and not use.operand.written
        ]
        """The operands that a contraction runs over."""
        given = [function.args[n] for n in facts_of(function).constants]
        self.constants = {o for o in workload.operands if o.buffer in given and self._is_static(o)}
        self._axes = cache(partial(_axes, workload))

    def _is_static(self, operand: Operand) -> bool:
        bounds = (self.workload.bounds[d] for d in operand.strides)
        sizes = (operand.offset, *operand.strides.values(), *bounds)
        # An index is stored in the module more widely than on the device.
        plain = not (operand.written or operand.padding) and element_type(operand.buffer) != INDEX
        return plain and all(isinstance(n, int) for n in sizes)

    def loop_of(self, operand: Operand, loop: int | None) -> int | None:
        """The operand's loop that the main nest's `loop` walks, if any."""
        if loop is None or loop < self.workload.shared:
            return loop if loop in operand.strides else None
        return self.main_loops.get(operand, {}).get(loop)

    def busy(self, interleaved: int | None) -> Operand | None:
        moving = (o for o in self.factors if self.loop_of(o, interleaved) is not None)
        return next(moving, None)

    def can_shift(self, operand: Operand, scheme: Scheme) -> bool:
        """Whether all other loops step through the operand's rows by whole words."""
        own = self.loop_of(operand, scheme.shifted)
        if own is None or operand.strides[own] != 1 or operand.written or operand in self.constants:
            return False
        steps = self._axes(operand, None)[-1].steps
        return own in steps and all(
            d == own or step % scheme.lanes == 0 for d, step in steps.items()
        )

    def is_strided(self, operand: Operand, loop: int | None) -> bool:
        """Whether `loop` walks it with gaps, and it is no output of the main nest."""
        own, is_output = self.loop_of(operand, loop), operand.written and operand in self.main_loops
        return own is not None and operand.strides[own] != 1 and not is_output

    def _has_small_gaps(self, operand: Operand) -> bool:
        """Whether it is best loaded together with what lies between its elements."""
        if not operand.exists or operand in self.constants:
            return False
        steps = (abs(s) for s in operand.strides.values() if isinstance(s, int))
        workload, step = self.workload, min(steps, default=1)
        return 1 < step <= _WIDEST_GAP_BYTES // operand.element_bytes and not any(
            other.written and workload.may_overlap(operand, other) for other in workload.operands
        )

    def forms(self, scheme: Scheme) -> list[Form] | None:
        """The operands to copy, or None if one that the scheme needs copied cannot be."""
        forms: list[Form] = []
        busy = self.busy(scheme.interleaved)
        for operand in self.workload.operands:
            packed = self.loop_of(operand, scheme.packed)
            spread = scheme.lanes > 1 and packed is None and operand in self.factors
            gathered = scheme.gathered is not None and self.is_strided(operand, scheme.packed)
            if gathered:
                packed = self.loop_of(operand, scheme.gathered)
            reshaped = not scheme.padded.isdisjoint(operand.strides) or not _can_stream(
                operand, packed, spread, scheme.lanes
            )
            reshaped |= not operand.exists
            if not operand.stageable:
                if reshaped:
                    return None
            elif reshaped or not in_tcdm(operand.buffer):
                if packed is not None and facts(operand.strides[packed]).most < 0:
                    return None
                axes = self._axes(operand, None if gathered else packed)
                if (packed is None or gathered) and self._has_small_gaps(operand):
                    dense = self._axes(operand, None, dense=True)
                    if not spread or all(n % scheme.lanes == 0 for n in dense[-1].steps.values()):
                        axes, spread = dense, False
                copies = scheme.copies if spread and self.can_shift(operand, scheme) else 1
                constant = operand in self.constants
                forms.append(
                    Form(operand, axes, spread and copies == 1, copies, operand is busy, constant)
                )
        return forms


def _can_stream(operand: Operand, packed: int | None, spread: bool, lanes: int) -> bool:
    """Whether the operand lies, as it is, in the whole words that packed code needs."""
    if lanes == 1 or (packed is None and not spread):
        return True
    steps = [operand.offset, *(stride for d, stride in operand.strides.items() if d != packed)]
    aligned = all(facts(n).multiple * operand.element_bytes % WORD_BYTES == 0 for n in steps)
    return aligned and (packed is None or operand.strides[packed] == 1)
