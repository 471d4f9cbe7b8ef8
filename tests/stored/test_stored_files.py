"""What users stored with release 682e551 gives the results and the cycles that it gave there."""

from pathlib import Path

import numpy as np
import pytest

import snitch_backend
from snitch_isa.machine import Latencies, Machine
from tests.support.command import fail, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

HERE = Path(__file__).parent
A, B = (
    np.arange(rows * columns).reshape(rows, columns) % 7.0 for rows, columns in [(24, 16), (16, 20)]
)
CYCLES = {"static": 1242, "resident": 1061, "small": 2193, "tiled": 1285, "stateful": 316}


def simulate(name, *symbols):
    dumps = (f"--dump={symbol}={symbol}" for symbol in ("cycles", *symbols))
    report = succeed("sim", HERE / f"{name}.kept.elf", *dumps, "--json").report
    assert np.fromfile("cycles", "<u4") == CYCLES[name]
    return report["cycles"]


@pytest.mark.parametrize("name", ["static", "resident", "small", "tiled"])
def test_an_executable(name):
    run = snitch_backend.load(HERE / f"{name}.elf").run(A, B)
    assert (run.results[0] == A @ B).all() and run.cycles == CYCLES[name]
    assert [dispatch.name for dispatch in run.dispatches] == ["dispatch_0_product_24x20x16"]


def test_an_executable_with_dynamic_shapes_state_and_a_check():
    program = snitch_backend.load(HERE / "stateful.elf")
    for call, rows in enumerate([20, 1000], 1):
        x, filled = np.arange(3 * rows, dtype=np.float32).reshape(rows, 3), np.zeros(4)
        y, calls = program(x, filled, 2.0)
        assert (y == 2 * x).all() and (filled == 2).all() and calls == call
    with pytest.raises(snitch_backend.CheckFailed, match="must be positive"):
        program(x, filled, -1.0)


@pytest.mark.parametrize(("name", "total"), [("static", 1978), ("resident", 2345), ("small", 2781)])
def test_a_kept_image(name, total):
    assert simulate(name, "in0", "in1", "out0") == total
    a, b, c = map(np.fromfile, ("in0", "in1", "out0"))
    np.testing.assert_allclose(c, (a.reshape(24, 16) @ b.reshape(16, 20)).ravel(), atol=1e-14)


def test_a_kept_image_with_state():
    assert simulate("stateful", "mem1", "out1") == 1171
    assert (np.fromfile("mem1") == 2).all() and np.fromfile("out1", "<i4") == 1


def test_a_fault_of_that_release_is_a_warning_where_it_does_no_harm():
    assert "the DMA is stuck" in fail("run", HERE / "pad.elf")
    elf = (HERE / "pad.elf").read_bytes().replace(b"cycles = 100", b"cycles =   4")
    Path("pad.elf").write_bytes(elf)
    x = np.arange(8000, dtype=np.float32).reshape(64, 25, 5)
    with pytest.warns(UserWarning, match="compile the model again.*can deadlock"):
        y = snitch_backend.load("pad.elf")(x)
    assert (y == np.pad(-x, [(0, 0), (1, 1), (1, 1)])).all()


def test_machine_descriptions():
    divisions = Latencies(fdiv_f64=18, fdiv_f32=18, fdiv_f16=18)
    assert Machine.load(HERE / "default.toml") == Machine(latency_cycles=divisions)
    assert Machine.load(HERE / "small.toml") == Machine(compute_harts=4, tcdm_bytes=65536)
    slow = Machine(dram_latency_cycles=100, dram_bytes_per_cycle=32)
    assert Machine.load(HERE / "slow-dram.toml") == slow


@pytest.mark.filterwarnings("error")
def test_a_tile_file_still_sets_the_tiles():
    tiled, untiled = (
        snitch_backend.compile(HERE / "product.mlir", tiles=tiles).run(A, B)
        for tiles in (HERE / "tiles.toml", None)
    )
    assert (tiled.results[0] == A @ B).all() and tiled.cycles != untiled.cycles
