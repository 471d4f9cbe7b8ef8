from pathlib import Path

import numpy as np
import pytest

from snitch_backend.tracing import Tracer
from tests.support.command import fail, succeed
from tests.support.corpus import CORPUS

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

TWO_PRODUCTS = """func.func @f(%a: tensor<24x24xf64>) -> tensor<24x24xf64> {
  %zero = arith.constant dense<0.0> : tensor<24x24xf64>
  %b = linalg.matmul ins(%a, %a : tensor<24x24xf64>, tensor<24x24xf64>)
      outs(%zero : tensor<24x24xf64>) -> tensor<24x24xf64>
  %c = linalg.matmul ins(%b, %b : tensor<24x24xf64>, tensor<24x24xf64>)
      outs(%zero : tensor<24x24xf64>) -> tensor<24x24xf64>
  return %c : tensor<24x24xf64>
}"""
TRACE = ("run", "m.mlir", "--input", "24x24xf64=0.5", "--trace-dispatches", "--check")


def test_each_dispatch_shows_what_it_read_and_wrote():
    Path("m.mlir").write_text(TWO_PRODUCTS)
    first, second = succeed(*TRACE, "--json").report["calls"][0]["trace"]
    assert first["inputs"][0] == "24x24xf64=0.5 0.5 0.5 ... 0.5 0.5 0.5"
    assert first["outputs"] == ["24x24xf64=6 6 6 ... 6 6 6"] == second["inputs"][:1]
    assert second["outputs"] == ["24x24xf64=864 864 864 ... 864 864 864"]


def test_the_first_wrong_dispatch_is_named_with_its_line(monkeypatch):
    at_mark = Tracer.at_mark

    def spoil_the_result(self, execution, number, begins):
        if number == 1 and not begins:
            execution.emulator.write("out0", np.float64(7).tobytes())
        at_mark(self, execution, number, begins)

    monkeypatch.setattr(Tracer, "at_mark", spoil_the_result)
    Path("m.mlir").write_text(TWO_PRODUCTS)
    message = fail(*TRACE)
    assert message.startswith("m.mlir:5: ") and "at [0, 0] it is 7.0, not 864.0" in message


@pytest.mark.parametrize("name", ["dynamic_shapes", "stateful_gru"])
def test_dynamic_sizes_and_state(name):
    folder = CORPUS / "models" / name
    data = ("--data", folder / "data.npz", "--data", folder / "data2.npz")
    output = succeed("run", folder / "model.mlir", *data, "--trace-dispatches", "--check").output
    assert "output 0:" in output and output.count("the results agree") == 2


def test_a_dispatch_in_a_loop_is_listed_once_and_traced_each_time():
    Path("m.mlir").write_text("""func.func @f(%a: tensor<40xi32>, %n: index) -> tensor<40xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> tensor<40xi32> {
        %y = arith.addi %x, %x : tensor<40xi32>
        scf.yield %y : tensor<40xi32>
      }
      return %r : tensor<40xi32>
    }""")
    arguments = ("run", "m.mlir", "--input", "40xi32=1", "--input", "index=3", "--json")
    assert 3 in [dispatch["runs"] for dispatch in succeed(*arguments).report["dispatches"]]
    trace = succeed(*arguments, "--trace-dispatches", "--check").report["calls"][0]["trace"]
    assert {"40xi32=2", "40xi32=4", "40xi32=8"} <= {step["outputs"][0][:8] for step in trace}
