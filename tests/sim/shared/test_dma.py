import numpy as np
import pytest

from snitch_isa.machine import Machine
from snitch_sim.errors import Deadlock, Misuse, Unsupported
from tests.support.assembly import DMA_WAIT, TCDM, read, run, timed, transfer

SIZE = 16384
DATA = f"source: .zero {SIZE}\ntarget: .zero {SIZE}"


@pytest.mark.parametrize("seed", range(12))
def test_rows_of_any_alignment_arrive_and_nothing_else_changes(seed):
    random = np.random.default_rng(seed)
    machine = Machine(
        tcdm_banks=int(random.choice([8, 32, 64])),
        dram_latency_cycles=int(random.choice([4, 5, 60])),
        dram_bytes_per_cycle=int(random.choice([5, 16, 64])),
    )
    memories = [random.integers(0, 256, SIZE, np.uint8), *np.zeros((3, SIZE), np.uint8)]
    places = ["source+{}".format, TCDM.__add__, (TCDM + SIZE).__add__, "target+{}".format]
    code = ""
    for step in range(3):
        rows = int(random.choice([1, 2, 9]))
        row_bytes = int(random.integers(1, random.choice([70, 8000 // rows])))
        starts = random.integers(0, 4096, 2).tolist()
        strides = (row_bytes + random.integers(0, 200, 2)).tolist()
        ends = places[step](starts[0]), places[step + 1](starts[1])
        code += transfer(*ends, row_bytes, rows, strides) + DMA_WAIT
        for row in range(rows):
            source, destination = (
                start + row * s for start, s in zip(starts, strides, strict=True)
            )
            memories[step + 1][destination:][:row_bytes] = memories[step][source:][:row_bytes]
    emulator = run({8: code}, DATA, machine, {"source": memories[0]})
    for place, expected in zip((TCDM, TCDM + SIZE, "target"), memories[1:], strict=True):
        assert (read(emulator, place, "u1", SIZE) == expected).all()


def test_dram_latency_and_bandwidth_follow_the_machine():
    def cycles(size_bytes, **settings):
        return timed(transfer("buffer", TCDM, size_bytes) + DMA_WAIT, 8, Machine(**settings))

    # The poll takes 5 cycles.
    assert cycles(64, dram_latency_cycles=104) - cycles(64) == 100
    assert cycles(8192, dram_bytes_per_cycle=16) - cycles(8192) == pytest.approx(3 * 128, abs=5)


def test_an_empty_transfer_counts_as_completed():
    code = transfer("source", TCDM, 64, rows=0) + "nop; dmstati t0, 0; la t1, target; sw t0, 0(t1)"
    assert read(run({8: code}, DATA), "target", "<u4") == 2


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        (transfer(0x4000, TCDM, 8), Misuse, "source, 0x4000 to 0x4007, reaches unmapped"),
        (transfer("source", TCDM + 0x1FFF8, 16), Misuse, "destination.* reaches unmapped"),
        (transfer("source", TCDM + 64, 8, 2, (8, -8)), Misuse, "strides cannot be negative"),
        ("dmstati t0, 4", Unsupported, "DMA channel 1"),
    ],
)
def test_bad_transfers(code, error, message):
    with pytest.raises(error, match=message):
        run({8: code}, DATA)


def test_a_stuck_dma_is_a_deadlock_although_its_hart_polls():
    with pytest.raises(Deadlock, match="the DMA is stuck"):
        run({8: transfer("source", "target", 4096) + DMA_WAIT}, DATA, lenient=True)
