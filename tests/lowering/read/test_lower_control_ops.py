import numpy as np

from tests.support.reading import check, ramp


def test_forall_with_shared_outputs():
    text = """func.func @f(%x: tensor<4x6xf32>, %step: index) -> tensor<4x6xf32> {
      %r = scf.forall (%i, %j) = (0, 0) to (4, 6) step (%step, 3) shared_outs(%o = %x)
          -> tensor<4x6xf32> {
        %s = tensor.extract_slice %o[%i, %j] [1, 3] [1, 1] : tensor<4x6xf32> to tensor<3xf32>
        %n = arith.mulf %s, %s : tensor<3xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %n into %o[%i, %j] [1, 3] [1, 1] : tensor<3xf32>
              into tensor<4x6xf32>
        }
      }
      return %r : tensor<4x6xf32>
    }"""
    x = ramp(4, 6)
    check(text, ([x, 1], [x * x]), ([x, 2], [x * np.where([[1], [0], [1], [0]], x, 1)]))


def test_parallel_with_reductions():
    text = """func.func @f(%x: memref<3x4xi32>, %zero: i32) -> (i32, i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %r:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%c3, %c3) step (%c1, %c1) init (%zero, %zero)
          -> (i32, i32) {
        %v = memref.load %x[%i, %j] : memref<3x4xi32>
        scf.reduce(%v, %v : i32, i32) {
        ^bb0(%a: i32, %b: i32):
          %s = arith.addi %a, %b : i32
          scf.reduce.return %s : i32
        }, {
        ^bb0(%a: i32, %b: i32):
          %s = arith.maxsi %a, %b : i32
          scf.reduce.return %s : i32
        }
      }
      return %r#0, %r#1 : i32, i32
    }"""
    x = ramp(3, 4, dtype=np.int32)
    check(text, ([x, 0], [x[:, 1:3].sum(), x[:, 1:3].max()]))


def test_index_switch():
    cases = "".join(
        f"case {n} {{ %v = arith.constant {n * n} : i32\n scf.yield %v : i32 }}\n"
        for n in (5, -2, 9)
    )
    text = f"""func.func @f(%n: index, %other: i32) -> i32 {{
      %r = scf.index_switch %n -> i32 {cases} default {{ scf.yield %other : i32 }}
      return %r : i32
    }}"""
    check(text, *(([n, -1], [n * n if n in (5, -2, 9) else -1]) for n in (-3, -2, 0, 5, 9, 10)))
