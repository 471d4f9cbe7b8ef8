import numpy as np
import pytest

from tests.support.reading import check, refusal


def test_util_globals_persist():
    text = """util.global private mutable @count : i32
    util.global private @step {noinline} = 3 : i32
    util.func public @f() -> i32 {
      %c = util.global.load @count : i32
      %s = util.global.load immutable @step : i32
      %n = arith.addi %c, %s : i32
      util.global.store %n, @count : i32
      util.return %n : i32
    }"""
    check(text, ([], [3]), ([], [6]))


def test_ml_program_globals_persist():
    text = """ml_program.global private mutable @state(dense<[1, 2]> : tensor<2xi64>)
        : tensor<2xi64>
    ml_program.global private @factor(dense<3> : tensor<2xi64>) : tensor<2xi64>
    func.func @f() -> tensor<2xi64> {
      %old = ml_program.global_load @state : tensor<2xi64>
      %k = ml_program.global_load_const @factor : tensor<2xi64>
      %new = arith.muli %old, %k : tensor<2xi64>
      ml_program.global_store @state = %new : tensor<2xi64>
      return %old : tensor<2xi64>
    }"""
    check(text, ([], [[1, 2]]), ([], [[3, 6]]))


def test_memref_globals_persist():
    text = """memref.global @previous : memref<2xf32> = dense<[1.5, 2.5]> alignment = 64
    memref.global "private" @spare : memref<2xf32> = uninitialized
    func.func @f(%x: memref<2xf32>) {
      %g = memref.get_global @previous : memref<2xf32>
      %s = memref.get_global @spare : memref<2xf32>
      memref.copy %g, %s : memref<2xf32> to memref<2xf32>
      memref.copy %x, %g : memref<2xf32> to memref<2xf32>
      memref.copy %s, %x : memref<2xf32> to memref<2xf32>
      return
    }"""
    check(text, ([np.float32([7, 8])], [[1.5, 2.5]]), ([np.float32([0, 0])], [[7, 8]]))


@pytest.mark.parametrize(
    ("declaration", "use"),
    [
        (
            'util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xf32>',
            "util.global.load @w : tensor<2xf32>",
        ),
        (
            (
                "ml_program.global private mutable @w(#ml_program.extern<tensor<2xf32>>)"
                " : tensor<2xf32>"
            ),
            "ml_program.global_load @w : tensor<2xf32>",
        ),
        ('memref.global "private" @w : memref<2xf32>', "memref.get_global @w : memref<2xf32>"),
        (
            "memref.global constant @w : memref<2xf32> = uninitialized",
            "memref.get_global @w : memref<2xf32>",
        ),
    ],
)
def test_weights_kept_elsewhere_are_not_made_up(declaration, use):
    message = refusal(f"{declaration}\nfunc.func @f() {{ %w = {use}\n return }}")
    assert message.startswith("m.mlir:1: the value of @w is not in the file")
