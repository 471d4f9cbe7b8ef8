import numpy as np

from tests.support.reading import check, ramp


def test_division_rounds_as_affine_maps_do():
    text = """func.func @f(%i: index, %n: index) -> (index, index, index, index, index) {
      %a = affine.apply affine_map<(i)[n] -> (i floordiv 4 + i * n)>(%i)[%n]
      %b = affine.apply affine_map<(i)[n] -> (i ceildiv n)>(%i)[%n]
      %c = affine.apply affine_map<(i)[n] -> (5 - i mod n)>(%i)[%n]
      %d = affine.max affine_map<(i) -> (i, -i, 2)>(%i)
      %e = affine.min affine_map<()[i, n] -> (i, n)>()[%i, %n]
      return %a, %b, %c, %d, %e : index, index, index, index, index
    }"""
    answers = {
        i: [i // 4 + 3 * i, -(-i // 3), 5 - i % 3, max(abs(i), 2), min(i, 3)]
        for i in (-7, -6, 0, 7)
    }
    check(text, *(([i, 3], want) for i, want in answers.items()))


def test_loops_and_branches():
    text = """func.func @f(%x: memref<9x9xi32>, %n: index) -> (i32, i32) {
      %zero = arith.constant 0 : i32
      %sum = affine.for %i = max affine_map<()[n] -> (n - 7, 0)>()[%n] to %n step 2
          iter_args(%t = %zero) -> i32 {
        %v = affine.if affine_set<(i) : (i - 2 >= 0, i mod 3 == 0)>(%i) -> i32 {
          %e = affine.load %x[%i, symbol(%n) - %i] : memref<9x9xi32>
          affine.yield %e : i32
        } else {
          affine.yield %zero : i32
        }
        %s = arith.addi %t, %v : i32
        affine.yield %s : i32
      }
      %least = affine.parallel (%i, %j) = (0, 1) to (min(symbol(%n), 5), 9) step (1,
          3) reduce ("mins") -> i32 {
        %e = affine.load %x[%i, %j] : memref<9x9xi32>
        affine.yield %e : i32
      }
      return %sum, %least : i32, i32
    }"""
    x = ramp(9, 9, dtype=np.int32)
    check(text, ([x, 8], [x[3, 5], x[:5, 1::3].min()]), ([x, 0], [0, 2**31 - 1]))


def test_linearize_and_delinearize():
    text = """func.func @f(%i: index, %n: index) -> (index, index, index, index) {
      %d:3 = affine.delinearize_index %i into (%n, 4) : index, index, index
      %l = affine.linearize_index disjoint [%d#2, %d#1, %d#0] by (4, %n, 10) : index
      return %d#0, %d#1, %d#2, %l : index, index, index, index
    }"""
    check(text, ([59, 3], [4, 2, 3, (3 * 3 + 2) * 10 + 4]))


def test_ceildiv_does_not_overflow():
    text = """func.func @f(%x: index) -> index {
      %a = affine.apply affine_map<(d0) -> (d0 ceildiv 4)>(%x)
      return %a : index
    }"""
    check(text, *(([x], [-(-x // 4)]) for x in (2**31 - 1, -(2**31), -5, 0, 5)))
