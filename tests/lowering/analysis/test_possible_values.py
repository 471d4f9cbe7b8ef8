from xdsl.dialects import test
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.possible_values import possible_values
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.rewrite.index_builder import IndexBuilder


def test_a_ragged_tile_has_two_sizes():
    build = IndexBuilder(InsertPoint.at_end(Block()))
    with build.loop(0, 100, 32) as origin:
        assert possible_values(build.min(build.sub(100, origin), 32)) == {32, 4}


def test_assumptions_give_the_values_of_an_unknown_size():
    build = IndexBuilder(InsertPoint.at_end(Block()))
    size = build.emit(test.TestOp(result_types=[INDEX]))
    assert possible_values(size) is None
    assert possible_values(build.assume(size, 1, 13, 4)) == {4, 8, 12}
