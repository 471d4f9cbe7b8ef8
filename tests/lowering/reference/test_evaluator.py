"""The evaluator against the corpus, whose answers come from PyTorch, onnxruntime and NumPy."""

import numpy as np
import pytest
from xdsl.dialects.linalg.ops import GenericOp

from snitch_lowering.read import read, read_text
from snitch_lowering.reference import CheckFailed, Evaluator, evaluate_op
from tests.support.corpus import CORPUS, cases
from tests.support.reading import evaluated, ramp
from tests.support.running import lowered

CASES = cases(CORPUS, "models/*", "graphs/*")


@pytest.mark.parametrize("name", CASES)
def test_corpus(name):
    evaluator = Evaluator(read(read_text(CORPUS / name / "model.mlir")))
    for path in sorted((CORPUS / name).glob("data*.npz")):
        with np.load(path) as data:
            count = sum(key.startswith("in") for key in data)
            results = evaluator.call(*(data[f"in{n}"] for n in range(count)))
            assert len(results) == len(data) - count
            for number, got in enumerate(results):
                want = data[f"out{number}"]
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                np.testing.assert_allclose(got, want, CASES[name]["rtol"], CASES[name]["atol"])


MATMUL = """func.func @f(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}"""


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (3, 0, 2), (5, 7, 3), (150, 130, 110), (1, 1100, 1000)]
)
def test_contractions_small_and_large(m, k, n):
    a, b, c = ramp(m, k) % 5, ramp(k, n) % 3, ramp(m, n)
    np.testing.assert_array_equal(evaluated(MATMUL, a, b, c), [c + a @ b])


def test_a_reduction_in_several_blocks():
    text = """func.func @f(%x: tensor<3x700001xi32>, %o: tensor<3xi32>) -> tensor<3xi32> {
      %r = linalg.reduce { arith.xori } ins(%x : tensor<3x700001xi32>) outs(%o
          : tensor<3xi32>) dimensions = [1]
      return %r : tensor<3xi32>
    }"""
    x = ramp(3, 700001, dtype=np.int32)
    np.testing.assert_array_equal(
        evaluated(text, x, np.zeros(3, np.int32)), [np.bitwise_xor.reduce(x, 1)]
    )


def test_operands_too_small_for_the_loops():
    with pytest.raises(CheckFailed, match=r"<text>:2: linalg\.generic"):
        evaluated(MATMUL, ramp(2, 3), ramp(2, 2), ramp(2, 2))


def test_dispatches_of_flat_form_are_observed():
    seen = []

    def observe(run, lookup):
        seen.append(lookup(run.arguments[2]).copy())

    a, b, c = ramp(5, 7), ramp(7, 6), ramp(5, 6)
    evaluator = Evaluator(lowered(MATMUL, "dispatch"), observe)
    evaluator.call(a.ravel(), 5, 7, b.ravel(), 7, 6, c.flatten(), 5, 6)
    np.testing.assert_array_equal(seen, [(c + a @ b).ravel()])


COLLATZ = """func.func @f(%x: tensor<6xi32>, %most: i32) -> tensor<6xi32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %r = linalg.map ins(%x : tensor<6xi32>) outs(%x : tensor<6xi32>) (%start: i32) {
    %end:2 = scf.while (%n = %start, %steps = %c0) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %n, %c1 : i32
      scf.condition(%more) %n, %steps : i32, i32
    } do {
    ^bb0(%n: i32, %steps: i32):
      %odd = arith.trunci %n : i32 to i1
      %half = arith.shrsi %n, %c1 : i32
      %next = scf.if %odd -> i32 {
        %fine = arith.cmpi sle, %n, %most : i32
        cf.assert %fine, "an odd number is too large"
        %most_of = arith.addi %n, %half : i32
        %up = arith.addi %most_of, %c1 : i32
        scf.yield %up : i32
      } else {
        scf.yield %half : i32
      }
      %counted = arith.addi %steps, %c1 : i32
      scf.yield %next, %counted : i32, i32
    }
    linalg.yield %end#1 : i32
  }
  return %r : tensor<6xi32>
}"""


def test_iterations_that_disagree_about_control_flow():
    x = np.int32([1, 2, 3, 64, 6, 5])
    assert evaluated(COLLATZ, x, 5)[0].tolist() == [0, 1, 5, 6, 6, 4]
    with pytest.raises(CheckFailed, match="<text>:14: an odd number is too large"):
        evaluated(COLLATZ, x, 4)


def test_one_op_with_the_values_that_it_captures():
    module = read(COLLATZ)
    (generic,) = (op for op in module.walk() if isinstance(op, GenericOp))
    x, most = Evaluator(module).function.args

    def lookup(value):
        return (
            {x: [8] * 6, most: 0}[value]
            if value in (x, most)
            else evaluate_op(value.owner, lookup)[0]
        )

    assert evaluate_op(generic, lookup)[0].tolist() == [3] * 6


def test_a_copy_onto_itself_runs_in_order():
    text = """func.func @f(%x: memref<5xf32>) {
      %a = memref.subview %x[0] [4] [1] : memref<5xf32> to memref<4xf32>
      %b = memref.subview %x[1] [4] [1] : memref<5xf32> to memref<4xf32, strided<[1], offset: 1>>
      linalg.copy ins(%a : memref<4xf32>) outs(%b : memref<4xf32, strided<[1], offset: 1>>)
      return
    }"""
    assert evaluated(text, np.float32([1, 2, 3, 4, 5]))[0].tolist() == [1] * 5


def test_a_cast_to_a_wrong_size_fails_and_a_read_past_the_end_does_not():
    text = """func.func @f(%x: tensor<?xf32>, %i: index) -> f32 {
      %c = tensor.cast %x : tensor<?xf32> to tensor<3xf32>
      %e = tensor.extract %c[%i] : tensor<3xf32>
      return %e : f32
    }"""
    assert evaluated(text, np.float32([7, 7, 7]), 1000) == [7]
    with pytest.raises(CheckFailed, match=r"shape \(4,\) is not a tensor<3xf32>"):
        evaluated(text, ramp(4), 0)
