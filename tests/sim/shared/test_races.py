"""Each race comes with the repair that makes it legal, which must raise no alarm."""

import numpy as np
import pytest

from snitch_sim.errors import Misuse
from tests.support.assembly import (
    BARRIER,
    DMA_WAIT,
    FPU_FENCE,
    TCDM,
    frep,
    read,
    run,
    stream,
    streaming,
    transfer,
)

VALUES = np.arange(1.0, 513.0)
SOURCE = "source: .zero 4096\ntarget: .zero 4096"
ONE = "li t0, 1; fcvt.d.w fa0, t0\n"
SLOW = ONE + frep(40, "fadd.d fa1, fa1, fa0")
OUT = TCDM + 8192


def wait_for_stream(mover):
    return f"{FPU_FENCE}; li t1, {mover}; 7: scfgr t0, t1; bgez t0, 7b\n"


def across_barrier(code_by_hart):
    return {**code_by_hart, "others": BARRIER}


RACES = {
    "another hart's queued store": (
        "a load read 0x10002000 before a queued FP store",
        "fence",
        lambda wait: across_barrier(
            {
                0: f"{SLOW} li a0, {OUT}; fsd fa1, 0(a0); {wait}; {BARRIER}",
                1: f"{BARRIER}; li a0, {OUT}; lw a1, 4(a0)",
            }
        ),
    ),
    "a write stream and a later load": (
        "an FP load read 0x10002000 before a write stream",
        wait_for_stream(2),
        lambda wait: {
            0: ONE
            + stream(2, OUT, [1], write=True)
            + streaming(f"li a0, {OUT}; fadd.d ft2, fa0, fa0")
            + f"{wait}\nfld fa2, 0(a0)"
        },
    ),
    "a write stream and the DMA": (
        "a DMA transfer read 0x10002",
        wait_for_stream(2),
        lambda wait: across_barrier(
            {
                0: stream(2, OUT, [8], write=True)
                + f"csrsi 0x7c0, 1\n{SLOW}"
                + "fmv.d ft2, fa1\n" * 8
                + f"csrci 0x7c0, 1\n{wait}\n{BARRIER}",
                8: f"{BARRIER}\n{transfer(OUT, 'target', 64)}\n{DMA_WAIT}",
            }
        ),
    ),
    "a transfer and another hart's stream": (
        "a stream read 0x10002f.. before a DMA transfer",
        DMA_WAIT,
        lambda wait: across_barrier(
            {
                8: f"{transfer('source', OUT, 4096)}\n{wait}\n{BARRIER}",
                0: f"{BARRIER}\n"
                + stream(0, OUT + 4064, [4])
                + streaming(frep(4, "fmv.d fa1, ft0")),
            }
        ),
    ),
    "a transfer to DRAM and a load": (
        "a load read 0x8.* before a DMA transfer",
        DMA_WAIT,
        lambda wait: {
            8: f"{transfer(TCDM, 'target', 4096)}\n{wait}\nla a0, target+4092; lw a1, 0(a0)"
        },
    ),
    "a buffer refilled under a lagging FPU": (
        "a DMA transfer overwrote 0x10000.* before a stream",
        FPU_FENCE,
        lambda wait: across_barrier(
            {
                0: stream(0, TCDM, [128])
                + streaming(frep(128, "fadd.d fa0, fa0, ft0"))
                + f"{wait}\n{BARRIER}",
                8: f"{BARRIER}\n{transfer(TCDM + 2048, TCDM, 1024)}\n{DMA_WAIT}",
            }
        ),
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_reported_and_its_repair_is_not(name):
    message, repair, code = RACES[name]
    memory = {TCDM: VALUES, "source": VALUES}
    with pytest.raises(Misuse, match=message) as caught:
        run(code(""), SOURCE, memory=memory)
    assert caught.value.other is not None
    run(code(repair), SOURCE, memory=memory)
    run(code(""), SOURCE, memory=memory, lenient=True)


def test_an_update_in_place_is_legal_whichever_job_is_launched_first():
    loop = frep(64, "fadd.d ft2, ft0, ft0")
    reads, writes = stream(0, TCDM, [64]), stream(2, TCDM, [64], write=True)
    for code in (reads + writes + streaming(loop), writes + streaming(loop + reads)):
        emulator = run({0: code + wait_for_stream(2)}, memory={TCDM: VALUES})
        assert (read(emulator, TCDM, "<f8", 64) == 2 * VALUES[:64]).all()


def test_neighbours_may_store_different_bytes_of_a_word():
    store = f"li a0, {TCDM}; add a0, a0, s0; addi t0, s0, 1; sb t0, 0(a0); {BARRIER}; lbu t1, 0(a0)"
    assert read(run({"others": store}), TCDM, "u1", 9).tolist() == list(range(1, 10))


def test_a_hart_may_compute_through_a_barrier_beside_an_interleaved_transfer():
    """The stream has the lower half of every 256 B, and the DMA fills the upper."""
    total = frep(256, "fadd.d fa0, fa0, ft0")
    emulator = run(
        {
            0: stream(0, TCDM, [16, 16], [8, 256])
            + f"csrsi 0x7c0, 1\n{total}{BARRIER}\ncsrci 0x7c0, 1; li a0, {OUT}; fsd fa0, 0(a0)",
            8: f"{BARRIER}\n{transfer('source', TCDM + 128, 128, 16, (128, 256))}\n{DMA_WAIT}",
            "others": BARRIER,
        },
        SOURCE,
        memory={TCDM: VALUES, "source": -VALUES},
    )
    assert read(emulator, OUT, "<f8") == VALUES.reshape(16, 32)[:, :16].sum()


def test_one_loop_may_use_jobs_that_are_launched_after_later_barriers():
    emulator = run(
        {
            0: f"csrsi 0x7c0, 1\n{frep(4, 'fadd.d fa0, fa0, ft0')}{BARRIER}\n{stream(0, OUT, [4])}"
            f"csrci 0x7c0, 1; li a0, {TCDM}; fsd fa0, 0(a0)",
            8: f"{transfer('source', OUT, 32)}\n{DMA_WAIT}\n{BARRIER}",
            "others": BARRIER,
        },
        SOURCE,
        memory={"source": VALUES},
    )
    assert read(emulator, TCDM, "<f8") == 10
