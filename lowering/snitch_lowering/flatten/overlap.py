"""Whether two accesses of one nest can touch the same element."""

from collections import Counter
from collections.abc import Sequence
from math import prod

import numpy as np

from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.nest import Access, Size

_MOST_ENUMERATED = 1 << 20


def _difference(a: Size, b: Size) -> int | None:
    terms = Counter(dict(polynomial(a)))
    terms.subtract(dict(polynomial(b)))
    constant = terms.pop((), 0)
    return None if any(terms.values()) else constant


def same_elements(a: Access, b: Access) -> bool:
    """Whether both touch the same element in every iteration."""
    pairs = zip((a.offset, *a.strides), (b.offset, *b.strides), strict=True)
    return a.buffer is b.buffer and all(_difference(x, y) == 0 for x, y in pairs)


def _static_steps(access: Access, bounds: Sequence[Size]) -> list[tuple[int, int]] | None:
    steps: list[tuple[int, int]] = []
    for bound, stride in zip(bounds, access.strides, strict=True):
        if stride != 0:
            if not isinstance(bound, int) or not isinstance(stride, int):
                return None
            steps.append((bound, stride))
    return steps


def _positions(start: int, steps: Sequence[tuple[int, int]]) -> np.ndarray:
    positions = np.array([start])
    for bound, stride in steps:
        positions = np.add.outer(positions, np.arange(bound) * stride).ravel()
    return positions


def disjoint(a: Access, b: Access, bounds: Sequence[Size]) -> bool:
    """Whether two accesses to one buffer provably share no element."""
    distance = _difference(a.offset, b.offset)
    first, second = _static_steps(a, bounds), _static_steps(b, bounds)
    if distance is None or first is None or second is None:
        return False
    reaches = [(n - 1) * stride for n, stride in first] + [(1 - n) * s for n, s in second]
    least = distance + sum(min(reach, 0) for reach in reaches)
    most = distance + sum(max(reach, 0) for reach in reaches)
    if least > 0 or most < 0:
        return True
    if max(prod(n for n, _ in steps) for steps in (first, second)) > _MOST_ENUMERATED:
        return False
    return not np.isin(_positions(distance, first), _positions(0, second)).any()


def distinct(steps: Sequence[tuple[Size, int]]) -> bool:
    """Whether `sum(i * stride)` differs for all `i` below the bounds, for (bound, stride) pairs."""
    reach: int | None = 0
    for bound, stride in sorted(steps, key=lambda step: abs(step[1])):
        if reach is None or abs(stride) <= reach:
            return False
        reach = reach + (bound - 1) * abs(stride) if isinstance(bound, int) else None
    return True
