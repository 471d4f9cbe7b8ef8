import itertools
import random

from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr

from snitch_lowering.flatten.affine import linear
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
        old, split = split_loops([index], bounds)
        points = list(itertools.product(*map(range, split)))
        before = list(itertools.product(*map(range, bounds)))
        assert [tuple(expr.eval(point, ()) for expr in old) for point in points] == before
        if (form := linear(index.replace_dims_and_symbols(old, ()), split)) is not None:
            made_linear += split != bounds
            sums = [sum(c * i for c, i in zip(form.coefficients, p, strict=True)) for p in points]
            assert [form.constant + s for s in sums] == [index.eval(p, ()) for p in before]
    assert made_linear > 40
