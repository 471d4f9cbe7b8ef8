"""Whether two accesses, or two iterations of one, can touch the same element."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod

import numpy as np

from snitch_lowering.analysis.polynomial import Expr, linear, never_negative
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.nest import Access, Size

_MOST_ENUMERATED = 1 << 20

Step = tuple[object, int]
"""A loop's trip count, which is unknown unless it is a number, and its stride."""


def _digits(steps: Mapping[int, Step]) -> set[int]:
    """The loops that are digits of a mixed-radix number, from the top.

    Each steps further than all the lower ones together reach.
    """
    found: set[int] = set()
    reach: float = 0
    for loop in sorted(steps, key=lambda d: (abs(steps[d][1]), steps[d][0] != 1)):
        count, stride = steps[loop]
        found = found | {loop} if abs(stride) > reach else set()
        reach += abs(stride) * max(count - 1, 0) if isinstance(count, int) else float("inf")
    return found


def distinct(steps: Iterable[Step]) -> bool:
    """Whether `sum(i * stride)` differs for all `i` below the trip counts."""
    return len(_digits(numbered := dict(enumerate(steps)))) == len(numbered)


def told_apart(
    indices: Iterable[Expr], counts: Sequence[object] | Mapping[int, object]
) -> set[int]:
    """The loops whose iteration can be read back from these indices."""
    found: set[int] = set()
    for index in indices:
        _, strides = linear(index) or (0, {})
        steps = {d: (counts[d], n) for d, n in strides.items() if isinstance(n, int)}
        if len(steps) == len(strides):
            found |= _digits(steps)
    return found


def reach(steps: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """The least and the greatest `sum(i * stride)` over loops that are not empty."""
    ends = [(count - 1) * stride for count, stride in steps]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)


def apart(a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> bool:
    """Whether two ranges, each from its least to its greatest value, provably share none."""
    return never_negative(b[0] - a[1] - 1) or never_negative(a[0] - b[1] - 1)


def same_elements(a: Access, b: Access) -> bool:
    """Whether both touch the same element in every iteration."""
    pairs = zip((a.offset, *a.strides), (b.offset, *b.strides), strict=True)
    return a.buffer is b.buffer and all(polynomial(x) == polynomial(y) for x, y in pairs)


def _static_steps(access: Access, bounds: Sequence[Size]) -> list[tuple[int, int]] | None:
    moving = [step for step in zip(bounds, access.strides, strict=True) if step[1] != 0]
    steps = [(n, s) for n, s in moving if isinstance(n, int) and isinstance(s, int)]
    return steps if len(steps) == len(moving) else None


def _positions(start: int, steps: Sequence[tuple[int, int]]) -> np.ndarray:
    positions = np.array([start])
    for bound, stride in steps:
        positions = np.add.outer(positions, np.arange(bound) * stride).ravel()
    return positions


def disjoint(a: Access, b: Access, bounds: Sequence[Size]) -> bool:
    """Whether two accesses to one buffer provably share no element."""
    distance = polynomial(a.offset) - polynomial(b.offset)
    first, second = _static_steps(a, bounds), _static_steps(b, bounds)
    if not isinstance(distance, int) or first is None or second is None:
        return False
    least, most = reach(first)
    if apart((distance + least, distance + most), reach(second)):
        return True
    if max(prod(n for n, _ in steps) for steps in (first, second)) > _MOST_ENUMERATED:
        return False
    return not np.isin(_positions(distance, first), _positions(0, second)).any()
