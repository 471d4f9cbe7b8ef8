"""The graph and memory stages together, on what the graph fuzzer does not write."""

import numpy as np
import pytest

from snitch_lowering.errors import CompileError
from snitch_lowering.pipeline import lower
from snitch_lowering.read import read
from snitch_lowering.reference import CheckFailed, Evaluator
from tests.support.corpus import CORPUS
from tests.support.running import check_round_trip


def count(module, name):
    return sum(op.name == name for op in module.walk())


def through_memory(text):
    module = read(text)
    lower(module, "memory", check_round_trip)
    return module


def assert_same_meaning(text, *arguments):
    """Gives the lowered module. Arguments are compared too, since memrefs may be updated."""
    module = through_memory(text)
    mine, theirs = ([np.array(a) for a in arguments] for _ in range(2))
    got, want = Evaluator(module).call(*mine), Evaluator(read(text)).call(*theirs)
    for a, b in zip(got + mine, want + theirs, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
    return module


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_nsnet2_is_eight_products_and_two_gates_with_no_copy():
    module = through_memory((CORPUS / "models/nsnet2_f32/model.mlir").read_text())
    assert count(module, "linalg.generic") == 8 * 3 + 2
    assert count(module, "memref.copy") == 0


@pytest.mark.parametrize("case", ["graphs/requantize_slice", "models/qdq_slice"])
def test_requantizing_a_slice_needs_only_the_result(case):
    module = through_memory((CORPUS / case / "model.mlir").read_text())
    assert count(module, "linalg.generic") == count(module, "memref.alloc") == 1


def test_tensors_keep_their_order_with_stores_to_memrefs():
    text = """
    func.func @main(%m: memref<20xf32>, %x: tensor<20xf32>) -> tensor<20xf32> {
      %c3 = arith.constant 3 : index
      %before = tensor.generate {
      ^bb0(%i: index):
        %v = memref.load %m[%i] : memref<20xf32>
        tensor.yield %v : f32
      } : tensor<20xf32>
      %y = arith.mulf %x, %x : tensor<20xf32>
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%m : memref<20xf32>) {
      ^bb0(%old: f32):
        %v = tensor.extract %y[%c3] : tensor<20xf32>
        linalg.yield %v : f32
      }
      %r = arith.addf %before, %y : tensor<20xf32>
      return %r : tensor<20xf32>
    }
    """
    assert_same_meaning(text, numbers(20), numbers(20))


def test_maps_that_divide_or_leave_elements_out_survive_fusion():
    text = """
    func.func @main(%x: tensor<4x6xf32>, %y: tensor<50xf32>, %z: tensor<24xf32>) -> tensor<50xf32> {
      %n = arith.negf %x : tensor<4x6xf32>
      %r = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
          affine_map<(i) -> (i floordiv 6, i mod 6)>, affine_map<(i) -> (i)>,
          affine_map<(i) -> (2 * i + 1)>]}
          ins(%n, %z : tensor<4x6xf32>, tensor<24xf32>) outs(%y : tensor<50xf32>) {
      ^bb0(%a: f32, %unused: f32, %old: f32):
        linalg.yield %a : f32
      } -> tensor<50xf32>
      return %r : tensor<50xf32>
    }
    """
    module = assert_same_meaning(text, numbers(4, 6), numbers(50), numbers(24))
    assert count(module, "linalg.generic") == 1


def test_negative_padding_crops():
    text = """
    func.func @main(%x: tensor<?xf32>, %low: index, %high: index) -> tensor<?xf32> {
      %zero = arith.constant 0.0 : f32
      %r = tensor.pad %x low[%low] high[%high] {
      ^bb0(%i: index):
        tensor.yield %zero : f32
      } : tensor<?xf32> to tensor<?xf32>
      return %r : tensor<?xf32>
    }
    """
    (padded,) = Evaluator(through_memory(text)).call(numbers(5), -2, 1)
    assert padded.tolist() == [2, 3, 4, 0]


def test_a_branch_may_give_tensors_of_different_sizes():
    text = """
    func.func @main(%x: tensor<6xf32>, %y: tensor<?xf32>, %flag: i1) -> tensor<?xf32> {
      %chosen = scf.if %flag -> tensor<?xf32> {
        %odd = tensor.extract_slice %x[1] [3] [2] : tensor<6xf32> to tensor<3xf32>
        %any = tensor.cast %odd : tensor<3xf32> to tensor<?xf32>
        scf.yield %any : tensor<?xf32>
      } else {
        scf.yield %y : tensor<?xf32>
      }
      %other = arith.select %flag, %y, %chosen : tensor<?xf32>
      %r = tensor.concat dim(0) %chosen, %other : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }
    """
    for flag in True, False:
        assert_same_meaning(text, numbers(6), numbers(4), flag)


def test_a_check_on_an_element_that_is_sliced_away_still_fails():
    text = """
    func.func @main(%x: tensor<20xi1>) -> tensor<18xi1> {
      %checked = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>],
                                 iterator_types = ["parallel"]} outs(%x : tensor<20xi1>) {
      ^bb0(%a: i1):
        cf.assert %a, "a flag is off"
        linalg.yield %a : i1
      } -> tensor<20xi1>
      %part = tensor.extract_slice %checked[0] [18] [1] : tensor<20xi1> to tensor<18xi1>
      %ones = arith.constant dense<true> : tensor<18xi1>
      %r = arith.xori %part, %ones : tensor<18xi1>
      return %r : tensor<18xi1>
    }
    """
    with pytest.raises(CheckFailed, match="a flag is off"):
        Evaluator(through_memory(text)).call(np.arange(20) < 19)


WRONG_CAST = """
func.func @main(%x: tensor<?x?x4xf32>) -> tensor<?x4xf32> {
  %cast = tensor.cast %x : tensor<?x?x4xf32> to tensor<?x1x4xf32>
  %r = tensor.collapse_shape %cast [[0, 1], [2]] : tensor<?x1x4xf32> into tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
"""


def test_a_cast_is_checked_at_run_time():
    module = assert_same_meaning(WRONG_CAST, numbers(3, 1, 4))
    with pytest.raises(CheckFailed, match="dimension 1 is not 1"):
        Evaluator(module).call(numbers(3, 2, 4))


def test_sizes_that_cannot_agree_are_refused():
    text = """
    func.func @main(%x: tensor<3xf32>) -> tensor<4xf32> {
      %any = tensor.cast %x : tensor<3xf32> to tensor<?xf32>
      %r = tensor.cast %any : tensor<?xf32> to tensor<4xf32>
      return %r : tensor<4xf32>
    }
    """
    with pytest.raises(CompileError, match=r":4: tensor.cast to a wrong size"):
        through_memory(text)


def test_a_chain_deeper_than_the_stack_is_updated_in_place():
    steps = "".join(
        f"%i{k + 1} = arith.addi %i{k}, %step : index\n"
        f"%t{k + 1} = tensor.insert %i{k} into %t{k}[%i{k}] : tensor<?xindex>\n"
        for k in range(400)
    )
    text = f"""
    func.func @main(%t0: tensor<?xindex>, %i0: index, %step: index) -> tensor<?xindex> {{
      {steps}
      return %t400 : tensor<?xindex>
    }}
    """
    module = read(text)
    lower(module, "memory")
    assert count(module, "memref.copy") == count(module, "memref.alloc") == 1
