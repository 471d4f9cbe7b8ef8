"""Makes `floordiv` and `mod` linear, by cutting loops where the quotient steps.

With i = 2 * outer + inner, `i floordiv 2` is `outer`. The order of the iterations is unchanged, and
the operand can be tiled and streamed, which a load in the payload cannot.
"""

from collections.abc import Sequence

from snitch_lowering.analysis.indexing import split_loop, without_divisions
from snitch_lowering.analysis.polynomial import Divided, Expr, at_loops, atoms, linear, loop
from snitch_lowering.dialects.nest import Size

_MOST_LOOPS = 16


def _cut(index: Expr, bounds: Sequence[Size]) -> tuple[int, int, int] | None:
    """A loop, and its outer and inner trip counts, that bring a division nearer to linear."""
    divisions = (
        atom for atom in atoms(without_divisions(index, bounds)) if isinstance(atom, Divided)
    )
    if (first := next(divisions, None)) is None or not isinstance(first.divisor, int):
        return None
    for d, step in (linear(first.dividend) or (0, {}))[1].items():
        if isinstance(step, int) and isinstance(n := bounds[d], int) and first.divisor % step == 0:
            inner = abs(first.divisor // step)
            if 1 < inner < n and n % inner == 0:
                return d, n // inner, inner
    return None


def split_loops(
    indices: Sequence[Expr], bounds: Sequence[Size]
) -> tuple[Sequence[Expr], list[Size]]:
    """Each old loop index in terms of the new loops, and the bounds of those."""
    old, bounds = [loop(d) for d in range(len(bounds))], list(bounds)
    for index in (index for index in indices if linear(index) is None):
        while len(bounds) < _MOST_LOOPS and (cut := _cut(at_loops([index], old)[0], bounds)):
            d, outer, inner = cut
            old = at_loops(old, split_loop(len(bounds), d, inner))
            bounds[d : d + 1] = outer, inner
    return old, bounds
