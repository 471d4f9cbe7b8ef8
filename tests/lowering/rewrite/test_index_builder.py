"""`facts` and the builder's folding against plain arithmetic."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import ModuleOp
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects import cluster
from snitch_lowering.rewrite.index_builder import IndexBuilder

PLAIN = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max}
DIVIDING = {"div": operator.floordiv, "rem": operator.mod, "ceil_div": lambda a, b: -(-a // b)}
STEPS = st.tuples(st.sampled_from([*PLAIN, *DIVIDING]), st.integers(1, 12), st.booleans())


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, 10), st.integers(1, 6), st.lists(STEPS, max_size=5))
def test_what_is_known_of_an_index_holds(count, multiple, steps):
    builder = IndexBuilder(InsertPoint.at_end(ModuleOp([]).body.block))
    first = builder.assume(builder.emit(cluster.HartIdOp()), 0, 10 * multiple, multiple)
    size, value = first, count * multiple
    for name, constant, with_first in steps:
        if name in DIVIDING and value < 0:
            continue
        other = (first, count * multiple) if with_first and name in PLAIN else (constant, constant)
        size, value = (
            getattr(builder, name)(size, other[0]),
            (PLAIN | DIVIDING)[name](value, other[1]),
        )
        least, most, divisor = facts(size)
        assert least <= value <= most
        assert value % divisor == 0 if divisor else value == 0
