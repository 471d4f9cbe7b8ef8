"""Cluster cycles that the emulator runs in a second, with its checks on.

`cycles_per_second` in each result's `extra_info` comes from the fastest round.
"""

import time
from pathlib import Path

import pytest

from snitch_sim.emulator import Emulator
from tests.support.command import succeed

TESTS = Path(__file__).parents[1] / "tests"


def probe(folder):
    return TESTS / "probes" / "kernel_matvec_banked.elf"


def compiled_kernel(folder):
    """With seeded random inputs in place."""
    model = TESTS / "corpus" / "kernels" / "dispatch_1" / "model.mlir"
    succeed("run", model, "--keep", folder / "kernel.elf")
    return folder / "kernel.elf"


@pytest.mark.parametrize(
    "make_elf", [probe, compiled_kernel], ids=["kernel_matvec_banked", "dispatch_1"]
)
@pytest.mark.benchmark(group="emulator", timer=time.process_time)
def test_emulator_speed(benchmark, make_elf, tmp_path):
    elf = make_elf(tmp_path).read_bytes()

    def run(emulator):
        assert emulator.run() == 0
        return emulator.cycles

    cycles = benchmark.pedantic(run, setup=lambda: ((Emulator(elf),), {}), rounds=10)
    benchmark.extra_info["cycles"] = cycles
    benchmark.extra_info["cycles_per_second"] = round(cycles / benchmark.stats.stats.min)
