"""Faults that do no harm with this timing, because the second access comes very late."""

import numpy as np
import pytest

from snitch_isa.machine import Machine
from snitch_sim.errors import Deadlock, Misuse
from tests.support.assembly import (
    BARRIER,
    DMA_WAIT,
    FPU_FENCE,
    TCDM,
    frep,
    run,
    stream,
    streaming,
    transfer,
)

DATA = "source: .zero 8192\ntarget: .zero 8192"
MEMORY = {TCDM: np.arange(1.0, 513.0), "source": -np.arange(1.0, 513.0)}
OUT, FLAG = TCDM + 8192, TCDM + 16384
LATER = "li t4, 300; 6: addi t4, t4, -1; bnez t4, 6b\n"
NOT_BUSY = "9: dmstati t6, 2; bnez t6, 9b\n"
ONE = "li t0, 1; fcvt.d.w fa0, t0\n"
LOAD = f"li a0, {OUT}; fld fa1, 0(a0); fence\n"
STORE = f"{ONE} li a0, {OUT}; fsd fa0, 0(a0); fence\n"
FETCH = transfer("source", OUT, 64)
AWAIT_FLAG = f"li a1, {FLAG}; 5: lw t0, 0(a1); beqz t0, 5b\n"


def until_id(number):
    return f"li t5, {number}; 9: dmstati t6, 0; bltu t6, t5, 9b\n"


def raise_flag(instruction="sw t0, 0(a1)"):
    return f"li a1, {FLAG}; li t0, 1; {instruction}\n"


def handed_over(hart, before, other, after):
    return {hart: f"{before}\n{BARRIER}", other: f"{BARRIER}\n{LATER}{after}", "others": BARRIER}


# A message, the faulty and the right piece of code, and the program around it.
FAULTS = {
    "no wait for a transfer": (
        "an FP load read 0x10002000 before a DMA transfer",
        LATER,
        DMA_WAIT,
        lambda piece: handed_over(8, FETCH + piece, 0, LOAD),
    ),
    "a wait after the barrier": (
        "before a DMA transfer",
        f"{BARRIER}\n{NOT_BUSY}",
        NOT_BUSY + BARRIER,
        lambda piece: {8: FETCH + piece, 0: f"{BARRIER}\n{LATER}{LOAD}", "others": BARRIER},
    ),
    "a wait for the transfer before": (
        "before a DMA transfer",
        until_id(2),
        until_id(3),
        lambda piece: handed_over(8, transfer("source", FLAG, 8) + FETCH + LATER + piece, 0, LOAD),
    ),
    "a count from an id that may lag behind a write to DRAM": (
        "before a DMA transfer",
        NOT_BUSY,
        DMA_WAIT,
        lambda piece: handed_over(
            8,
            f"{transfer(TCDM, 'target', 64)}{piece}\n{LATER} dmstati s2, 0\n{FETCH}"
            "addi s2, s2, 1; 9: dmstati t6, 0; sub t6, s2, t6; bgtz t6, 9b",
            0,
            LOAD,
        ),
    ),
    "an empty transfer taken for an earlier one": (
        "before a DMA transfer",
        until_id(2),
        until_id(3),
        lambda piece: {8: FETCH + transfer("source", OUT, 0) + LATER + piece + LOAD},
    ),
    "a buffer reused while it is stored": (
        "a queued FP store overwrote 0x10002000 before a DMA transfer",
        LATER,
        DMA_WAIT,
        lambda piece: handed_over(8, transfer(OUT, "target", 64) + piece, 0, LOAD + STORE),
    ),
    "a result in DRAM": (
        "a load read 0x8.* before a DMA transfer",
        LATER,
        DMA_WAIT,
        lambda piece: handed_over(
            8, transfer(TCDM, "target", 4096) + piece, 0, "la a0, target; lw t0, 4(a0)"
        ),
    ),
    "a transfer of what a transfer brings": (
        "a DMA transfer read 0x10002000 before a DMA transfer",
        LATER,
        DMA_WAIT,
        lambda piece: {8: f"{FETCH}{piece}\n{transfer(OUT, 'target', 64)}{DMA_WAIT}"},
    ),
    "no barrier between harts": (
        "put a barrier between them",
        "",
        BARRIER,
        lambda piece: {0: STORE + piece, 1: f"{piece}\n{LATER}{LOAD}", "others": piece},
    ),
    "no barrier after another hart's read": (
        "overwrote 0x10002000 before an FP load.*put a barrier",
        "",
        BARRIER,
        lambda piece: {0: LOAD + piece, 1: f"{piece}\n{LATER}{LOAD}{STORE}", "others": piece},
    ),
    "no fence before a barrier": (
        "a DMA transfer read 0x8.* before a store.*use `fence`",
        "",
        "fence",
        lambda piece: handed_over(
            0, f"la a0, target; sw a0, 0(a0); {piece}", 8, transfer("target", OUT, 8) + DMA_WAIT
        ),
    ),
    "a stream that runs through a barrier": (
        "a DMA transfer overwrote 0x10000.* before a stream",
        "",
        FPU_FENCE,
        lambda piece: handed_over(
            0,
            stream(0, TCDM, [32]) + streaming(frep(32, "fadd.d fa0, fa0, ft0")) + piece,
            8,
            transfer("source", TCDM, 256) + DMA_WAIT,
        ),
    ),
    "a flag raised before the wait": (
        "before a DMA transfer",
        raise_flag() + DMA_WAIT,
        f"{DMA_WAIT}\n{raise_flag()}",
        lambda piece: {8: FETCH + piece, 0: AWAIT_FLAG + LATER + LOAD},
    ),
    "an atomic before the store": (
        "put a barrier between them",
        raise_flag("amoadd.w zero, t0, (a1)") + STORE,
        STORE + raise_flag("amoadd.w zero, t0, (a1)"),
        lambda piece: {1: piece, 0: AWAIT_FLAG + LATER + LOAD},
    ),
    "a read of DRAM behind a write": (
        "the DMA can deadlock",
        LATER,
        NOT_BUSY,
        lambda piece: {8: f"{transfer(TCDM, 'target', 512)}{piece}{FETCH}{DMA_WAIT}"},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_although_it_did_no_harm(name):
    message, faulty, right, code = FAULTS[name]
    with pytest.raises(Misuse, match=message):
        run(code(faulty), DATA, memory=MEMORY)
    assert run(code(faulty), DATA, memory=MEMORY, tolerate_luck=True).luck is not None
    for machine in Machine(), Machine(dram_latency_cycles=150, dram_bytes_per_cycle=8):
        assert run(code(right), DATA, machine, MEMORY, tolerate_luck=True).luck is None


def test_short_rows_can_outlast_busy_and_block_a_long_read():
    def code(wait):
        out, long_read = transfer(TCDM, "target", 20, 24, (64, 64)), transfer("source", OUT, 1024)
        return {8: f"li s2, 2; 8: {out}{wait}\n{long_read}{DMA_WAIT}; addi s2, s2, -1; bnez s2, 8b"}

    slow = Machine(dram_latency_cycles=100)
    with pytest.raises(Deadlock, match="the DMA is stuck"):
        run(code(NOT_BUSY), DATA, slow, lenient=True)
    with pytest.raises(Misuse, match="wait for its completed id"):
        run(code(NOT_BUSY), DATA)
    run(code(DMA_WAIT), DATA, slow)


def test_order_passes_through_a_chain_of_flags():
    second = f"li a1, {FLAG + 8}"
    code = {
        8: f"{FETCH}{DMA_WAIT}\n{raise_flag()}",
        1: f"{AWAIT_FLAG}{second}; amoswap.w zero, t0, (a1)",
        0: f"{second}; 5: lw t0, 0(a1); beqz t0, 5b\n{LOAD}",
    }
    assert run(code, DATA, memory=MEMORY, tolerate_luck=True).luck is None


def test_an_interrupt_orders_like_a_flag():
    clear, wake = (Machine().peripheral_base + offset for offset in (0x1A8, 0x1A0))
    code = {
        0: f"li a1, {clear}; li t0, 1; sw t0, 0(a1); fence; li t0, 1 << 19; csrw mie, t0\n"
        f"{BARRIER}; wfi; csrw mie, zero\n{LOAD}",
        1: f"{BARRIER}\n{STORE} li a1, {wake}; sw t0, 0(a1)",
        "others": BARRIER,
    }
    assert run(code, DATA, tolerate_luck=True).luck is None
