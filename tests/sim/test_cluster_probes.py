"""The emulator against the RTL of four clusters, and races between clusters."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from snitch_isa.machine import Machine
from snitch_sim.emulator import Emulator
from snitch_sim.errors import Deadlock, Misuse
from tests.support.assembly import DMA_WAIT, TCDM, read, run, transfer

PROBES = Path(__file__).parents[1] / "probes" / "clusters"
EXPECTED = json.loads((PROBES / "expected.json").read_text())
HAZARDS = {
    "hazard_busy_then_flag": "before a DMA transfer",
    "hazard_busy_then_read": "read DRAM while it is still writing DRAM",
    "hazard_neighbour_window": "accelerator window",
    "hazard_push_and_pull": "pushed to and pulled from at once",
    "hazard_remote_to_remote": "neither end is in its own",
}


def load(name):
    return Emulator((PROBES / f"{name}.elf").read_bytes(), Machine.load(PROBES / "machine.toml"))


def by_step(labels, timings):
    """Which cluster finishes first follows the past of the RTL's arbiters."""
    steps = (re.sub(r"\.c\d+\.", ".", label) for label in labels)
    return np.array([cycles for _, cycles in sorted(zip(steps, timings, strict=True))])


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in HAZARDS])
def test_timings_and_results_are_the_rtls(name):
    expected, emulator = EXPECTED[name], load(name)
    assert emulator.run() == expected["exit"]
    assert emulator.read("results").hex() == expected["results"]
    labels = list(expected["timings"])
    wanted = by_step(labels, expected["timings"].values())
    found = by_step(labels, np.frombuffer(emulator.read("timings"), "<u4").tolist())
    assert abs(found - wanted).sum() <= 0.0025 * wanted.sum()


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_named(name):
    with pytest.raises(Misuse, match=HAZARDS[name]):
        load(name).run()


THREE = Machine(clusters=3)
OWN = [THREE.tcdm_base_of(cluster) + 4096 for cluster in range(3)]
FLAG = TCDM + 2048
VALUES = {OWN[1]: np.arange(1, 33), OWN[2]: np.arange(101, 133)}


def push(cluster):
    return f"{transfer(OWN[cluster], OWN[0], 256)}\n{DMA_WAIT}\n"


def arrive():
    return f"li t0, {FLAG}; li t1, 1; amoadd.w t1, t1, (t0); mv t1, t1\n"


def await_arrivals(count):
    return f"li t0, {FLAG}; li t2, {count}; 5: lw t1, 0(t0); bltu t1, t2, 5b\n"


LOAD = f"li t0, {OWN[0]}; lw t1, 0(t0); mv t1, t1"


def test_two_pushes_in_no_order_are_reported_once_their_bytes_are_read():
    pushes = {17: push(1) + arrive(), 26: push(2) + arrive()}
    run({0: await_arrivals(2), **pushes}, machine=THREE, memory=VALUES)
    with pytest.raises(Misuse, match="a DMA transfer overwrote"):
        run({0: await_arrivals(2) + LOAD, **pushes}, machine=THREE, memory=VALUES)


def test_a_flag_puts_two_pushes_in_order():
    code = {0: await_arrivals(2) + LOAD, 17: push(1) + arrive()}
    code[26] = await_arrivals(1) + push(2) + arrive()
    assert read(run(code, machine=THREE, memory=VALUES), OWN[0], "<i8")[0] == 101


def test_a_load_that_only_time_puts_behind_a_push_is_reported():
    delay = "li t0, 300; 5: addi t0, t0, -1; bnez t0, 5b\n"
    with pytest.raises(Misuse, match="before a DMA transfer"):
        run({0: delay + LOAD, 17: push(1)}, machine=THREE, memory=VALUES)


def test_a_cluster_that_never_arrives_is_a_deadlock():
    with pytest.raises(Deadlock):
        run({0: await_arrivals(2), 17: arrive()}, machine=THREE)
