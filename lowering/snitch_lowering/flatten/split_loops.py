"""Makes `floordiv` and `mod` linear, by cutting loops where the quotient steps.

With i = 2 * outer + inner, `i floordiv 2` is `outer`. The order of the iterations is unchanged, and
the operand can be tiled and streamed, which a load in the payload cannot.
"""

from collections.abc import Sequence

from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr

from snitch_lowering.dialects.nest import Size
from snitch_lowering.flatten.affine import linear

_MOST_LOOPS = 16


def _cut(expr: AffineExpr, bounds: Sequence[Size]) -> tuple[int, int] | None:
    """A loop and the inner trip count that bring a division in `expr` nearer to linear."""
    for node in expr.post_order():
        if not isinstance(node, AffineBinaryOpExpr) or linear(node, bounds) is not None:
            continue
        dividend = linear(node.lhs, bounds)
        if node.kind == AffineBinaryOpKind.Mul or dividend is None:
            return None
        if not isinstance(node.rhs, AffineConstantExpr):
            return None
        for loop, (bound, step) in enumerate(zip(bounds, dividend.coefficients, strict=True)):
            if step and isinstance(bound, int) and node.rhs.value % step == 0:
                inner = abs(node.rhs.value // step)
                if 1 < inner < bound and bound % inner == 0:
                    return loop, inner
        return None
    return None


def split_loops(
    indices: Sequence[AffineExpr], bounds: Sequence[Size]
) -> tuple[list[AffineExpr], list[Size]]:
    """Each old loop index in terms of the new loops, and the bounds of those."""
    old = [AffineExpr.dimension(d) for d in range(len(bounds))]
    bounds = list(bounds)
    for index in indices:
        while len(bounds) < _MOST_LOOPS:
            if (cut := _cut(index.replace_dims_and_symbols(old, ()), bounds)) is None:
                break
            loop, inner = cut
            bound = bounds[loop]
            assert isinstance(bound, int)
            bounds[loop : loop + 1] = bound // inner, inner
            dims = [AffineExpr.dimension(d) for d in range(len(bounds))]
            dims[loop : loop + 2] = [dims[loop] * inner + dims[loop + 1]]
            old = [expr.replace_dims_and_symbols(dims, ()) for expr in old]
    return old, bounds
