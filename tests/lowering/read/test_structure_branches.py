import random

import numpy as np
import pytest

from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from tests.support.reading import check, ramp


def random_graph(seed):
    """Blocks that stir a number and jump anywhere until their fuel is spent, and their meaning."""
    rng = random.Random(seed)
    count = rng.randint(1, 7)
    targets = [[rng.randrange(count) for _ in range(3)] for _ in range(count)]
    lines = ["func.func @f(%x: i32, %fuel: i32) -> i32 {"]
    lines += [f"%c{n} = arith.constant {n} : i32" for n in range(8)]
    lines.append("cf.br ^b0(%x, %fuel : i32, i32)")
    for n, (first, second, third) in enumerate(targets):
        jump = f"""cf.switch %low{n} : i32, [default: ^b{first}(%y{n}, %g{n} : i32, i32),
            1: ^b{second}(%x{n}, %g{n} : i32, i32), 2: ^b{third}(%y{n}, %g{n} : i32, i32)]"""
        lines.append(f"""^b{n}(%x{n}: i32, %f{n}: i32):
          %m{n} = arith.muli %x{n}, %c3 : i32
          %y{n} = arith.addi %m{n}, %c{n} : i32
          %g{n} = arith.subi %f{n}, %c1 : i32
          %spent{n} = arith.cmpi slt, %g{n}, %c0 : i32
          cf.cond_br %spent{n}, ^end{n}, ^jump{n}
        ^end{n}:
          %r{n} = arith.xori %y{n}, %f{n} : i32
          return %r{n} : i32
        ^jump{n}:
          %low{n} = arith.andi %y{n}, %c3 : i32
          {jump}""")

    def run(x, fuel):
        block = 0
        while fuel > 0:
            y = x * 3 + block
            block, x = targets[block][y & 3 if y & 3 < 3 else 0], x if y & 3 == 1 else y
            fuel -= 1
        return x * 3 + block

    return "\n".join([*lines, "}"]), run


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(seed):
    text, run = random_graph(seed)
    calls = [([x, fuel], [run(x, fuel)]) for x, fuel in [(1, 0), (2, 3), (7, 9), (-4, 12)]]
    if seed == 1:
        check(text, *calls)
    module = read(text)
    module.verify()
    for arguments, answers in calls:
        assert Evaluator(module).call(*arguments) == answers


def test_a_loop_that_carries_a_tensor_and_is_read_after_its_end():
    text = """func.func @f(%x: tensor<?xf32>, %n: i32) -> tensor<?xf32> {
      %one = arith.constant 1 : i32
      cf.br ^loop(%x, %one : tensor<?xf32>, i32)
    ^end:
      %r = arith.subf %doubled, %t : tensor<?xf32>
      return %r : tensor<?xf32>
    ^loop(%t: tensor<?xf32>, %i: i32):
      %doubled = arith.addf %t, %t : tensor<?xf32>
      %j = arith.addi %i, %one : i32
      %more = arith.cmpi slt, %i, %n : i32
      cf.cond_br %more, ^loop(%doubled, %j : tensor<?xf32>, i32), ^end
    }"""
    check(text, ([ramp(20), 1], [ramp(20)]), ([ramp(20), 4], [8 * ramp(20)]))


def test_a_branch_that_picks_a_view():
    text = """func.func @f(%flag: i1, %x: memref<8xf32>) {
      %zero = arith.constant 0.0 : f32
      cf.cond_br %flag, ^low, ^high
    ^low:
      %a = memref.subview %x[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
      %b = memref.cast %a : memref<4xf32, strided<[1]>> to memref<4xf32, strided<[?], offset: ?>>
      cf.br ^fill(%b : memref<4xf32, strided<[?], offset: ?>>)
    ^high:
      %c = memref.subview %x[1] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2], offset: 1>>
      %d = memref.cast %c : memref<4xf32, strided<[2], offset: 1>> to memref<4xf32, strided<[?],
          offset: ?>>
      cf.br ^fill(%d : memref<4xf32, strided<[?], offset: ?>>)
    ^fill(%v: memref<4xf32, strided<[?], offset: ?>>):
      linalg.fill ins(%zero : f32) outs(%v : memref<4xf32, strided<[?], offset: ?>>)
      return
    }"""
    ones = np.ones(8, np.float32)
    check(text, ([True, ones], [[0] * 4 + [1] * 4]), ([False, ones], [[1, 0] * 4]))
