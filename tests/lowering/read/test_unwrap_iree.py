import numpy as np
import pytest

from snitch_lowering.analysis.signature import unsigned_arguments, unsigned_results
from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from tests.support.reading import check, ramp, refusal


def test_buffer_views_with_dynamic_sizes_and_unsigned_elements():
    text = """util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view attributes
        {iree.abi.stub} {
      %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %x = hal.tensor.import %view "input0" : !hal.buffer_view -> tensor<?xui8> as tensor<?xi8>{%n}
      %y = arith.addi %x, %x : tensor<?xi8>
      %out = hal.tensor.export %y "output0" : tensor<?xui8> as tensor<?xi8>{%n} -> !hal.buffer_view
      util.return %out : !hal.buffer_view
    }"""
    function = Evaluator(read(text)).function
    assert unsigned_arguments(function) == unsigned_results(function) == {0}
    check(text, ([np.uint8([1, 2, 63])], [[2, 4, 126]]))


def test_flow_tensor_ops():
    text = """util.func public @main(%x: tensor<?x4xf32>, %n: index, %v: f32) -> (tensor<?xf32>,
        f32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %row = flow.tensor.slice %x[%c1, %c0 for %c1, %c4] : tensor<?x4xf32>{%n} -> tensor<1x4xf32>
      %all = flow.tensor.splat %v : tensor<?x4xf32>{%n}
      %set = flow.tensor.update %row, %all[%c0, %c0] : tensor<1x4xf32>
          -> %all as tensor<?x4xf32>{%n}
      %e = flow.tensor.load %x[%c0, %c1] : tensor<?x4xf32>{%n}
      %one = flow.tensor.store %e, %set[%c1, %c1] : tensor<?x4xf32>{%n}
      %kept = util.optimization_barrier %one : tensor<?x4xf32>
      %m = arith.muli %n, %c4 : index
      %flat = flow.tensor.reshape %kept : tensor<?x4xf32>{%n} -> tensor<?xf32>{%m}
      util.return %flat, %e : tensor<?xf32>, f32
    }"""
    x = ramp(2, 4)
    check(text, ([x, 2, np.float32(9)], [[*x[1], 9, x[0, 1], 9, 9], x[0, 1]]))


def test_an_update_in_place_is_never_dropped_without_a_word():
    text = """util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view {
      %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4xf32>
      %y = arith.negf %x : tensor<4xf32>
      %stored = hal.tensor.alias %y : tensor<4xf32> to %view : !hal.buffer_view
      %out = hal.tensor.export %RESULT : tensor<4xf32> -> !hal.buffer_view
      util.return %out : !hal.buffer_view
    }"""
    assert "m.mlir:4: hal.tensor.alias updates an argument" in refusal(text.replace("RESULT", "x"))
    with pytest.warns(UserWarning, match=":4: .* only returned"):
        check(text.replace("RESULT", "stored"), ([ramp(4)], [-ramp(4)]))


def test_an_import_at_an_offset_is_refused():
    text = """func.func @f(%b: !hal.buffer_view, %at: index) -> tensor<4xf32> {
      %x = "hal.tensor.import"(%b, %at) <{operandSegmentSizes = array<i32: 1, 0, 0, 1>,
        target_encoding = tensor<4xf32>}> : (!hal.buffer_view, index) -> tensor<4xf32>
      return %x : tensor<4xf32>
    }"""
    assert "m.mlir:2: an import at an offset" in refusal(text)
