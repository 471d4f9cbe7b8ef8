"""Named locations, from the input to each report."""

import json

import pytest

import snitch_backend
from snitch_backend.cli import main

MODEL = """
#all = affine_map<(i, j) -> (i, j)>
!t = tensor<64x64xf32>
func.func @f(%a: !t loc("a"), %b: !t) -> !t {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !t
  %z = linalg.fill ins(%zero : f32) outs(%e : !t) -> !t loc("shared")
  %p = linalg.matmul ins(%a, %b : !t, !t) outs(%z : !t) -> !t loc(#first)
  %q = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%p : !t) outs(%e : !t) {
  ^bb0(%x: f32, %y: f32):
    %r = arith.maximumf %x, %zero : f32
    linalg.yield %r : f32
  } -> !t loc(fused<"note">["<b>relu", callsite("inner" at "frame"), "m.py":1:2])
  %s = linalg.add ins(%q, %a : !t, !t) outs(%e : !t) -> !t loc("add")
  %t = linalg.matmul ins(%s, %b : !t, !t) outs(%z : !t) -> !t loc("second")
  return %t : !t
} loc("function")
#frame = loc("forward"("m.py":3:4))
#first = loc("first"(#frame))
"""
NODES = [["first", "<b>relu", "inner", "add"], ["second"]]


def test_each_report_lists_the_names_of_a_dispatch(in_scratch_folder, tmp_path, capsys):
    (tmp_path / "m.mlir").write_text(MODEL)
    flags = ["--report", "r.html", "--timeline", "t.json", "--trace-dispatches"]
    assert main(["run", "m.mlir", "--json", *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [dispatch["nodes"] for dispatch in report["dispatches"]] == NODES
    assert [step["nodes"] for step in report["calls"][0]["trace"]] == NODES
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert {", ".join(nodes) for nodes in NODES} <= {event["name"] for event in events}
    page = (tmp_path / "r.html").read_text()
    assert "first, &lt;b&gt;relu" in page and "<b>relu" not in page
    assert main(["run", "m.mlir"]) == 0
    assert "first, <b>relu, inner, add" in capsys.readouterr().out


def test_an_error_names_the_location_and_the_line():
    with pytest.raises(snitch_backend.CompileError, match=r":15: in `add`: "):
        snitch_backend.compile(MODEL.replace("add ins(%q, %a : !t, !t)", "add ins(%q : !t)"))
