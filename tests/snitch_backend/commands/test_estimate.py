"""`snitchc estimate`. `python -m bench.performance estimates` has its error on whole networks."""

from pathlib import Path

import pytest

import snitch_backend
from bench.samples import SLOW_DRAM
from snitch_sim.emulator import Emulator
from tests.corpus import awkward, generate, networks, onnx_net, science
from tests.support.command import fail, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

GEMM = generate.gemm(64, 64, 64, "f64").text


@pytest.mark.parametrize("machine", [{}, SLOW_DRAM], ids=["default", "slow"])
def test_a_network_that_the_fit_has_not_seen(machine):
    name = "networks/keyword_spotting_f32"
    onnx_net.write({name: networks.CASES[name]}, Path())
    model = Path(name, "model.onnx")
    (point,) = snitch_backend.sweep(model, {}, machine=machine)
    assert snitch_backend.estimate(model, machine=machine).cycles == pytest.approx(
        point.cycles, 0.05
    )


def test_it_gives_each_dispatch_and_emulates_nothing(monkeypatch):
    Path("m.mlir").write_text(GEMM)
    cycles = succeed("run", "m.mlir", "--json").report["calls"][0]["cycles"]
    monkeypatch.delattr(Emulator, "run")
    report = succeed("estimate", "m.mlir", "--json").report
    (dispatch,) = report["dispatches"]
    assert dispatch["name"] == "dispatch_0_product_64x64x64" and not report["left_out"]
    assert dispatch["cycles"] < report["cycles"] == pytest.approx(cycles, 0.05)
    points = succeed("sweep", "m.mlir", "--estimate", "--set=clusters=1,4", "--json").report[
        "points"
    ]
    assert points[0]["cycles"] == report["cycles"] > 2.5 * points[1]["cycles"]


def test_a_dispatch_in_a_counted_loop_counts_each_time():
    found = snitch_backend.estimate(science.jacobi(32, 6).text)
    assert {dispatch.runs for dispatch in found.dispatches} >= {6} and not found.left_out


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (awkward.CASES["awkward/sum_dynamic"], "a dynamic size"),
        (science.csr_matvec(40, 50, 5), "the data"),
    ],
)
def test_work_that_only_a_run_can_tell_is_marked(case, cause):
    Path("m.mlir").write_text(case.text)
    report = succeed("estimate", "m.mlir", "--json").report
    assert (None, cause) in [(each["cycles"], each["depends_on"]) for each in report["dispatches"]]
    assert cause in report["left_out"][-1] or cause in report["left_out"][0]
    assert f"which depends on {cause}" in succeed("estimate", "m.mlir").output
    (point,) = snitch_backend.sweep(case.text, {"tcdm_banks": [32]}, estimate=True)
    assert point.cycles is None and point.error.startswith("only a run can time")


def test_ir_from_after_planning_is_refused():
    Path("m.mlir").write_text(GEMM)
    succeed("compile", "m.mlir", "--emit=cluster", "-o", "late.mlir")
    assert "give the model" in fail("estimate", "late.mlir")
