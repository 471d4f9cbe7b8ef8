"""Each option of a pass changes its choice, and not the result."""

import numpy as np
import pytest

from snitch_lowering.reference import Evaluator
from tests.support.command import succeed
from tests.support.running import lowered

MODEL = """
#id = affine_map<(i) -> (i)>
func.func @f(%x: tensor<8xf32>, %z: tensor<8xf32>, %m: memref<8xf32>)
    -> (tensor<10xf32>, f32) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %e = tensor.empty() : tensor<8xf32>
  %scaled = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %f = arith.sitofp %n : i32 to f32
    %root = math.sqrt %f : f32
    %y = arith.mulf %a, %root : f32
    linalg.yield %y : f32
  } -> tensor<8xf32>
  %sum = arith.addf %scaled, %z : tensor<8xf32>
  %padded = tensor.pad %sum low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<8xf32> to tensor<10xf32>
  %squares = arith.mulf %x, %x : tensor<8xf32>
  %one = tensor.extract %squares[%c1] : tensor<8xf32>
  scf.for %i = %c0 to %c8 step %c1 {
    memref.store %one, %m[%i] : memref<8xf32>
  }
  return %padded, %one : tensor<10xf32>, f32
}"""

PASSES = [
    "clean-up",
    "expand-tensor-ops",
    "detensorize",
    "fold-scalars",
    "simplify-generics",
    "extract-tables",
    "fold-constants",
    "fuse-elementwise",
    "raise-loop-nests",
]


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize(
    "chosen",
    [
        "expand-tensor-ops{max_guarded_elements=0}",
        "detensorize{max_cost=0}",
        "extract-tables{max_tables=0}",
        "fold-constants{free_elements=0}",
        "fuse-elementwise{max_ops=1}",
        "fuse-elementwise{max_operands=1}",
        "raise-loop-nests{max_scalar_iterations=0}",
    ],
)
def test_an_option_changes_the_ir_and_not_its_meaning(chosen, tmp_path):
    (model := tmp_path / "m.mlir").write_text(MODEL)
    changed = [chosen if chosen.startswith(name) else name for name in PASSES]
    texts = [
        succeed("opt", model, "-p", ",".join(["read-stage", *p])).output for p in (PASSES, changed)
    ]
    assert texts[0] != texts[1]
    outcomes = []
    for text in texts:
        x, m = np.arange(8, dtype=np.float32) + 2, np.zeros(8, np.float32)
        outcomes.append([*Evaluator(lowered(text, "read")).call(x, x + 1, m), m])
    np.testing.assert_equal(*outcomes)
