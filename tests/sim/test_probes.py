"""The emulator against the RTL's own measurements."""

import json
from pathlib import Path

import numpy as np
import pytest

from snitch_sim.emulator import Emulator
from snitch_sim.errors import Deadlock, Misuse, Trap

PROBES = Path(__file__).parents[1] / "probes"
EXPECTED = json.loads((PROBES / "expected.json").read_text())

HAZARDS = {
    "barrier_missing_hart": (Deadlock, "hart 8 never reaches it", "wfi"),
    "dma_dram_to_dram": (Misuse, "DRAM to DRAM in rows of 1152 B", "dmcpyi"),
    "dma_out_then_in": (Misuse, "read DRAM while it is still writing DRAM", "dmcpyi"),
    "dma_read_early": (Misuse, "before a DMA transfer", "lw"),
    "dma_shared_id": (Misuse, "can share an id", "lw"),
    "fdiv": (Trap, "no divider", "fdiv.d"),
    "frep_full_buffer": (Misuse, "full buffer", "frep.o"),
    "frep_inner": (Trap, "illegal instruction", "frep.i"),
    "frep_limits": (Misuse, "body of 40 instructions is truncated", "frep.o"),
    "misaligned": (Trap, "misaligned load of 8 B at 0x1000000c", "fld"),
    "no_fence_before_read": (Misuse, "before a queued FP store", "fsgnj.d"),
    "repeat_32": (Misuse, "repeat of 32 is truncated", "scfgwi"),
    "repeat_changed_early": (Misuse, "repeat changed too early", "fsgnj.d"),
    "scfgri": (Misuse, "use `scfgr`", "scfgri"),
    "stream_overread": (Deadlock, "ft0 is read more often", "fadd.d"),
    "stream_underused": (Misuse, "ft0 is left unfinished", "scfgwi"),
    "write_order": (Misuse, "unequal latency race to stream ft2", "fadd.d"),
}


def load(name, **options):
    return Emulator((PROBES / f"{name}.elf").read_bytes(), **options)


@pytest.mark.parametrize("name", EXPECTED)
def test_timings_and_results_are_the_rtls(name):
    expected = EXPECTED[name]
    emulator = load(name, lenient=name.startswith("hazard_"))
    if expected["exit"] == "hang":
        with pytest.raises(Deadlock):
            emulator.run()
    else:
        assert emulator.run() == expected["exit"]
        # The boot ROM is not run, so the start can be a few cycles off.
        assert abs(emulator.cycles - expected["total_cycles"]) <= 3
    timings = np.frombuffer(emulator.read("timings"), "<u4").tolist()
    assert dict(zip(expected["timings"], timings, strict=True)) == expected["timings"]
    assert emulator.read("results").hex() == expected["results"]
    for hart in emulator.counters().harts:
        assert sum(hart.cycles_by_cause.values()) == emulator.cycles


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("hazard_")])
def test_a_hazard_is_named_with_its_place(name):
    kind, words, mnemonic = HAZARDS[name.removeprefix("hazard_")]
    emulator = load(name)
    with pytest.raises(kind) as caught:
        emulator.run()
    error = caught.value
    reason, place = str(error).splitlines()[:2]
    assert words in reason and f"cycle {error.cycle}" in reason
    symbol = emulator.image.describe(error.pc)
    assert place.startswith(f"  hart {error.hart} at {error.pc:#x} <{symbol}> `{mnemonic}")
