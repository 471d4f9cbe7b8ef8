import itertools
import random

from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr

from snitch_lowering.analysis.indexing import without_divisions
from snitch_lowering.analysis.polynomial import at_loops, linear, polynomial_of
from snitch_lowering.flatten.split_loops import split_loops

DIVISIONS = AffineBinaryOpKind.FloorDiv, AffineBinaryOpKind.CeilDiv, AffineBinaryOpKind.Mod


def random_index(choose, depth):
    if depth == 0:
        return AffineExpr.dimension(choose((0, 1))) * choose((1, 1, 2, -1)) + choose((0, 0, 3, -4))
    dividend = random_index(choose, depth - 1)
    if choose((False, True)):
        dividend += random_index(choose, choose(range(depth)))
    return AffineBinaryOpExpr(choose(DIVISIONS), dividend, AffineExpr.constant(choose((2, 3, 4))))


def test_split_loops_visit_the_same_elements_in_the_same_order():
    choose = random.Random(0).choice
    made_linear = 0
    for _ in range(800):
        index, bounds = random_index(choose, choose((1, 2))), [choose((1, 5, 8, 12)) for _ in "ij"]
        old, split = split_loops([polynomial_of(index)], bounds)
        points = list(itertools.product(*map(range, split)))
        before = list(itertools.product(*map(range, bounds)))
        assert [at_loops(old, point) for point in points] == before
        new = without_divisions(*at_loops([polynomial_of(index)], old), split)
        assert [at_loops([new], p) for p in points] == [(index.eval(p, ()),) for p in before]
        made_linear += split != bounds and linear(new) is not None
    assert made_linear > 40
