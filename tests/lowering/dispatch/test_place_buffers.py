"""The arena and the checks on sizes, as a user meets them."""

import numpy as np
import pytest

from snitch_backend import CheckFailed
from tests.support.running import compiled, run_checked

GROWING = """
func.func @main(%row: tensor<?xf64>, %trips: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %trips step %c1 iter_args(%all = %row) -> tensor<?xf64> {
    %negated = arith.negf %all : tensor<?xf64>
    %longer = tensor.concat dim(0) %row, %negated : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %longer : tensor<?xf64>
  }
  return %r : tensor<?xf64>
}
"""

SIZED_BY_DATA = """
func.func @main(%rows: i64, %columns: i64) -> tensor<?x?xf64> {
  %one = arith.constant 1.0 : f64
  %m = arith.index_cast %rows : i64 to index
  %n = arith.index_cast %columns : i64 to index
  %r = tensor.splat %one[%m, %n] : tensor<?x?xf64>
  return %r : tensor<?x?xf64>
}
"""


def test_a_loop_reuses_the_space_of_what_it_carried_before():
    # The 40 values take 52 KB in all, and the last takes 2.6 KB.
    run_checked(GROWING, np.arange(8.0), np.int64(40), arena_bytes=10_000)


def test_a_full_arena_ends_the_run_with_a_message():
    program = compiled(GROWING, arena_bytes=2_000)
    with pytest.raises(CheckFailed, match=r"arena .* is full"):
        program(np.arange(8.0), np.int64(40))


def test_impossible_sizes_end_the_run_with_a_message():
    program = compiled(SIZED_BY_DATA)
    assert program(np.int64(2), np.int64(3)).tolist() == [[1.0] * 3] * 2
    for sizes in (-2, -3), (2**32 + 2, 3), (2**16, 2**16), (2**15, 2**14):
        with pytest.raises(CheckFailed, match=r"negative|overflow"):
            program(*map(np.int64, sizes))
