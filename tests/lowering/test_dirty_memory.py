"""The emulator's memory starts as zero, and a real cluster's does not."""

import numpy as np
import pytest

from snitch_backend.execution import Watch
from tests.support.running import compiled

SOFTMAX = """func.func @f(%x: tensor<MxNxf32>) -> tensor<MxNxf32> {
  %least = arith.constant dense<0xFF800000> : tensor<Mxf32>
  %zeros = arith.constant dense<0.0> : tensor<Mxf32>
  %e = tensor.empty() : tensor<MxNxf32>
  %max = linalg.reduce { arith.maximumf } ins(%x : tensor<MxNxf32>) outs(%least : tensor<Mxf32>)
    dimensions = [1]
  %maxes = linalg.broadcast ins(%max : tensor<Mxf32>) outs(%e : tensor<MxNxf32>) dimensions = [1]
  %shifted = arith.subf %x, %maxes : tensor<MxNxf32>
  %powers = math.exp %shifted : tensor<MxNxf32>
  %sum = linalg.reduce { arith.addf } ins(%powers : tensor<MxNxf32>) outs(%zeros : tensor<Mxf32>)
    dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<Mxf32>) outs(%e : tensor<MxNxf32>) dimensions = [1]
  %y = arith.divf %powers, %sums : tensor<MxNxf32>
  return %y : tensor<MxNxf32>
}"""


def among_nans(text, x):
    """The result, if the TCDM and the result's buffer start as all ones, which is a NaN."""
    execution = compiled(text)._start((x,), Watch())
    machine = execution.manifest.machine
    execution.emulator.write(machine.tcdm_base, b"\xff" * machine.tcdm_bytes)
    execution.emulator.write("out0", b"\xff" * x.nbytes)
    return execution.run().results[0]


@pytest.mark.parametrize("shape", [(1, 25), (3, 5), (17, 33), (9, 2)])
def test_a_softmax_as_importers_write_it(shape):
    x = np.random.default_rng(1).normal(0, 30, shape).astype(np.float32)
    x[-1, 1:] = -np.inf
    powers = np.exp(x - x.max(1, keepdims=True))
    text = SOFTMAX.replace("M", str(shape[0])).replace("N", str(shape[1]))
    want = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(among_nans(text, x), want, rtol=1e-5, atol=1e-30)


def test_a_sum_that_is_not_initialized_shows():
    text = SOFTMAX.replace("arith.constant dense<0.0>", "tensor.empty()")
    with pytest.warns(UserWarning, match="%zeros"):
        y = among_nans(text.replace("M", "17").replace("N", "33"), np.ones((17, 33), np.float32))
    assert np.isnan(y).all()
