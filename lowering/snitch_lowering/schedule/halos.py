"""Finding the inputs of a nest that are shifted views of one buffer, as a stencil's are.

Such views are one operand, whose tiles have a *halo*: they reach a few iterations past the tile's
own. With rows of 64, the offsets 1, 64, 66 and 129 are one access at 1, shifted by (0, 0),
(1, -1), (1, 1) and (2, 0) iterations. Its halo is rows 0 to 2, and columns -1 to 1.
"""

from collections.abc import Collection, Mapping, Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from snitch_lowering.analysis.polynomial import Expr, divide
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.nest import Access
from snitch_lowering.schedule.summary import NestSummary

_MOST_ROWS, _MOST_NEIGHBOURS, _MOST_ELEMENTS = 16, 128, 2048
"""The span of a halo across rows and along them, and the size of a tile of one iteration."""

Shift = Mapping[int, int]
"""By loop, in iterations. Loops with none are left out."""
Halo = Mapping[int, tuple[int, int]]
"""By loop, the least and the greatest shift."""


class View(NamedTuple):
    first: int
    """The position of the access that it is shifted from."""
    shift: Shift
    halo: Halo


def _shift(nest: NestSummary, first: Access, other: Access) -> Shift | None:
    """The smallest that takes one access to the other."""
    strides = [*map(polynomial, first.strides)]
    same = other.buffer is first.buffer and other.padding == first.padding
    if not same or strides != [*map(polynomial, other.strides)]:
        return None
    left: Expr = polynomial(other.offset) - polynomial(first.offset)
    shift: dict[int, int] = {}

    def outermost_first(d: int) -> tuple[bool, int]:
        stride = strides[d]
        return (True, -abs(stride)) if isinstance(stride, int) else (False, -_degree(stride))

    moving = (d for d, stride in enumerate(strides) if stride != 0 and nest.parallel[d])
    for d in sorted(moving, key=outermost_first):
        stride = strides[d]
        if isinstance(stride, int) and isinstance(left, int):
            steps: Expr = round(left / stride)
        else:
            steps = divide(left, stride)[0]
        if not isinstance(steps, int):
            return None
        left -= stride * steps
        shift |= {d: steps} if steps else {}
    # A stream moves whole words, so views that start in different lanes need different tiles.
    aligned = all(strides[d] != 1 or steps % nest.lanes == 0 for d, steps in shift.items())
    return shift if left == 0 and aligned else None


def _degree(stride: Expr) -> int:
    return 0 if isinstance(stride, int) else max(len(monomial) for monomial, _ in stride.terms)


def _halo(shifts: Sequence[Shift]) -> Halo:
    loops = sorted({d for shift in shifts for d in shift})
    along = {d: [shift.get(d, 0) for shift in shifts] for d in loops}
    return {d: (min(steps), max(steps)) for d, steps in along.items()}


def _is_thin(nest: NestSummary, access: Access, halo: Halo) -> bool:
    """Views that hardly overlap are cheaper apart."""
    spans = {d: high - low for d, (low, high) in halo.items()}
    return prod(span + 1 for span in spans.values()) <= _MOST_ELEMENTS and all(
        span < facts(nest.bounds[d]).most
        and span <= (_MOST_NEIGHBOURS if access.strides[d] == 1 else _MOST_ROWS)
        for d, span in spans.items()
    )


def shifted_views(nest: NestSummary, written: Collection[SSAValue]) -> dict[int, View]:
    """By position, the inputs that share an operand. None does if its buffer is `written`."""
    inputs = nest.accesses[: nest.input_count]
    if len({access.buffer for access in inputs}) == len(inputs) or nest.is_contraction:
        return {}
    families: dict[int, dict[int, Shift]] = {}
    for position, access in enumerate(inputs):
        for first, shifts in () if access.buffer in written else families.items():
            shift = _shift(nest, inputs[first], access)
            if shift is not None and _is_thin(nest, access, _halo([*shifts.values(), shift])):
                shifts[position] = shift
                break
        else:
            families[position] = {position: {}}
    halos = {first: _halo([*shifts.values()]) for first, shifts in families.items()}
    return {
        position: View(first, shift, halos[first])
        for first, shifts in families.items()
        for position, shift in shifts.items()
        if halos[first]
    }
