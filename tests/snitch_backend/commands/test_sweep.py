import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import snitch_backend
from snitch_backend import sweeps
from snitch_backend.errors import InputError
from tests.support.command import fail, snitchc, succeed
from tests.support.networks import matrix_product

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

TEXT, ARGUMENTS = matrix_product(8, 16, 8)


@pytest.fixture
def model(in_scratch_folder):
    Path("model.mlir").write_text(TEXT)
    return "model.mlir"


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_each_point_has_the_cycles_of_a_run_on_its_machine(model):
    Path("base.toml").write_text("tcdm_banks = 16\n")
    sets = "--set", "latency_cycles.fma=6", "--set", "dram_latency_cycles=4,0x32"
    points = succeed("sweep", model, *sets, "--machine", "base.toml", "--json").report["points"]
    assert [point["settings"]["dram_latency_cycles"] for point in points] == [4, 50]
    machine = {"tcdm_banks": 16, "dram_latency_cycles": 50, "latency_cycles": {"fma": 6}}
    run = snitch_backend.compile(TEXT, machine=machine).run(*ARGUMENTS)
    assert points[0]["cycles"] < points[1]["cycles"] == run.cycles


def test_a_point_that_fails_is_a_row_with_its_reason(model):
    sets = "--set", "compute_harts=0,8,12"
    output = succeed("sweep", model, *sets, "--harts", 10, "--check", "-o", "out.csv").output
    impossible, too_few, good = rows_of("out.csv")
    assert "`compute_harts` must be" in impossible["error"] and not impossible["cycles"]
    assert "cannot use 10 harts" in too_few["error"] and too_few["error"] in output
    assert f"{int(good['cycles']):,}" in output and not good["error"]


def test_wrong_results_and_too_many_cycles_fail_a_point(model):
    np.savez("data.npz", in0=ARGUMENTS[0], in1=ARGUMENTS[1], out0=np.zeros((8, 8)))
    flags = "--set", "dram_latency_cycles=4,1000", "--max-cycles", 5000, "--data", "data.npz"
    wrong, slow = succeed("sweep", model, *flags, "--check", "--json").report["points"]
    assert "differ from the data file" in wrong["error"] and "cycles" not in wrong
    assert "5000" in slow["error"].replace(",", "")


def test_the_page_plots_each_key_that_varies_and_keeps_names_as_text(model):
    Path(model).rename("<b>.mlir")
    sets = "--set", "compute_harts=1,2,0", "--set", "has_divider=true"
    succeed("sweep", "<b>.mlir", *sets, "-o", "out.html")
    page = Path("out.html").read_text()
    assert (page.count("<svg"), page.count("<circle"), page.count("<tr")) == (1, 2, 4)
    assert "Cycles by compute_harts" in page and "<b>" not in page


def test_an_interrupted_sweep_keeps_its_finished_points(model, monkeypatch):
    at, on_disk = sweeps.Trial.at, []

    def interrupted(trial, settings):
        if settings["compute_harts"] == 2:
            on_disk.extend(rows_of("out.csv"))
            raise KeyboardInterrupt
        return at(trial, settings)

    monkeypatch.setattr(sweeps.Trial, "at", interrupted)
    outcome = snitchc("sweep", model, "--set", "compute_harts=1,2,4", "-o", "out.csv", "--json")
    assert (outcome.status, outcome.report["error"]) == (130, "interrupted after 1 of 3 points")
    (point,) = outcome.report["points"]
    assert on_disk == rows_of("out.csv") and int(on_disk[0]["cycles"]) == point["cycles"]


def test_local_processes_give_the_same_points(model):
    command = "sweep", model, "--set", "compute_harts=2,0,1", "--json"
    assert succeed(*command, "-j", 2).report == succeed(*command).report


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--set", "tcdm_bank=16"], 1, "did you mean `tcdm_banks`?"),
        (["--set", "tcdm_banks"], 2, "expected KEY=V,V"),
        (["--set", "tcdm_banks=16,,32"], 2, "expected 32, 0x20"),
        (["--set", "tcdm_banks=16", "--set", "tcdm_banks=32"], 2, "twice"),
        (["--set", "tcdm_banks=16", "-o", "model.mlir"], 2, "would overwrite"),
        (["--set", "tcdm_banks=16", "--harts", 9], 1, "cannot use 9 harts"),
        (["--set", "tcdm_banks=16", "--input", "f64=1"], 1, "takes 2 arguments"),
        (["--set", "tcdm_banks=16", "--scheduler", " "], 2, "needs an address"),
    ],
)
def test_a_wrong_call_runs_nothing(model, flags, status, message):
    assert message in fail("sweep", model, *flags, status=status)


def test_a_fault_of_the_model_is_not_blamed_on_the_machines():
    Path("bad.mlir").write_text("func.func @f() {\n  arith.frobnicate\n}")
    assert "bad.mlir:2" in fail("sweep", "bad.mlir", "--set", "tcdm_banks=16,32")


def test_the_api_tells_of_each_point():
    seen, counts = [], []
    with ThreadPoolExecutor(1) as executor:
        points = snitch_backend.sweep(
            TEXT,
            {"compute_harts": np.array([1, 2])},
            arguments=ARGUMENTS,
            executor=executor,
            on_point=seen.append,
            progress=lambda *numbers: counts.append(numbers),
        )
    assert seen == points and counts == [(1, 2), (2, 2)]
    assert points[0].cycles > points[1].cycles > points[1].floor_cycles


def test_the_api_refuses_wrong_settings():
    for settings in {"tcdm_banks": 16}, {"tcdm_banks": []}, {"dram_bytes": range(1 << 40)}, [1]:
        with pytest.raises(InputError):
            snitch_backend.sweep(TEXT, settings)
    with pytest.raises(TypeError, match="'hart'"):
        snitch_backend.sweep(TEXT, {"tcdm_banks": [16]}, hart=1)
