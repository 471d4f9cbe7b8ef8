import gc
import random
import signal
import weakref
from dataclasses import replace

import pytest

from snitch_isa.elf_writer import write_executable
from snitch_isa.machine import Machine
from snitch_sim.emulator import Emulator
from snitch_sim.errors import BadProgram, Deadlock, EmulationError, Runaway, Unsupported
from snitch_sim.models import PAGE_BYTES
from tests.support.assembly import (
    DMA_WAIT,
    TCDM,
    frep,
    program,
    read,
    run,
    stream,
    streaming,
    transfer,
)

COUNT_FOR_EVER = {5: "spin: addi t0, t0, 1; j spin"}


def test_a_pause_lets_the_host_read_and_write():
    image = program({0: "la a0, x; here: nop; nop; lw t0, 0(a0); sw t0, 4(a0)"}, "x: .word 0, 0")
    here = image.symbols["here"].address
    emulator = Emulator(write_executable(image), marks=[here])

    def pause(mark):
        assert mark == (0, emulator.cycles - 1, here)
        emulator.write("x", b"\x2a")

    assert emulator.run(pause) == 0
    assert read(emulator, "x", "<u4", 2).tolist() == [42, 42]


def test_counters_between_marks():
    work = stream(0, TCDM, [50]) + streaming(frep(25, "fadd.d fa0, fa0, ft0", "fmv.d fa1, ft0"))
    image = program(
        {
            0: f"first: {work}\nfmv.x.w t0, fa0; mv t0, t0; last: nop",
            8: transfer("x", TCDM + 4096, 640) + DMA_WAIT,
        },
        "x: .zero 640",
    )
    emulator = Emulator(image, marks=[image.symbols[name].address for name in ("first", "last")])
    seen = []
    assert emulator.run(lambda mark: seen.append((mark, emulator.counters()))) == 0
    (first, before), (last, after) = seen
    interval = after - before
    assert before + interval == after
    hart = interval.harts[0]
    assert interval.cycles == last.cycle - first.cycle == sum(hart.cycles_by_cause.values())
    assert (hart.fp_arithmetic, hart.stream_jobs, hart.frep_loops) == (25, 1, 1)
    assert hart.cycles_by_cause["dependency"] >= 2 * 24
    assert emulator.counters().dma_bytes == 640 and emulator.counters().dma_busy_cycles >= 10


def test_conflicts_are_told_from_other_stalls():
    def conflicts(hart_stride_bytes):
        loop = streaming(frep(200, "fmv.d fa1, ft1", "fmv.d fa2, ft1"))
        code = {h: stream(1, TCDM + h * hart_stride_bytes, [400], [0]) + loop for h in range(4)}
        return run(code).counters().harts[0].cycles_by_cause["bank_conflict"]

    assert conflicts(8) == 0
    assert conflicts(256) > 1000


def test_the_host_serves_writes():
    code = """
        la t0, call; la t1, tohost; sw t0, 0(t1); la t1, fromhost
        1: lw t0, 0(t1); beqz t0, 1b
    """
    data = 'call: .word {}, 0, 1, 0, text, 0, 3, 0\ntext: .ascii "hi\\n"'
    assert run({0: code}, data.format(64)).output == b"hi\n"
    with pytest.raises(Unsupported, match="system call 93"):
        run({0: code}, data.format(93))


def test_a_runaway_ends_with_its_place():
    with pytest.raises(Runaway, match=r"cycle 30000: .*\n  hart 5 at 0x\w+ <spin"):
        run(COUNT_FOR_EVER, max_cycles=30_000)


def test_polling_for_ever_is_a_deadlock_but_a_long_wait_is_not():
    poll = f"li a0, {TCDM}; 1: lw t0, 0(a0); beqz t0, 1b"
    with pytest.raises(
        Deadlock, match=r"(?s)hart 1 never reaches it.*hart 1: (polls|waits for loads)"
    ):
        run({1: poll})
    late = f"li t0, 20000; 1: addi t0, t0, -1; bnez t0, 1b; li a0, {TCDM}; sw a0, 0(a0)"
    assert run({1: poll, 2: late}).cycles > 40_000


def test_progress_is_reported_and_an_interrupt_gets_through(request):
    # A process that a script starts in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    seen = []

    def interrupt(cycles):
        seen.append(cycles)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run(COUNT_FOR_EVER, progress=interrupt)
    assert len(seen) == 1 and seen[0] > 100_000


def test_memory_spans_pages_and_goes_with_the_emulator():
    emulator = run({})
    address = 0xF000_0000 + PAGE_BYTES - 3
    emulator.write(address, b"across")
    assert emulator.read(address - 1, 8) == b"\0across\0"
    page = weakref.ref(emulator._memory.page(address))
    del emulator
    gc.collect()
    assert page() is None


def test_programs_that_cannot_be_loaded():
    image = program({}, ".zero 2000000")
    elf = write_executable(program({}))
    cases = [
        (b"#!/bin/sh", None, "not an ELF file"),
        (elf[:200], None, "truncated"),
        (replace(image, symbols={}), None, "no symbol `tohost`"),
        (replace(image, entry=0x1000), None, "entry point 0x1000"),
        (image, Machine(dram_bytes=1 << 20), "is not within the 1048576 B of DRAM"),
    ]
    for content, machine, message in cases:
        with pytest.raises(BadProgram, match=message):
            Emulator(content, machine)


@pytest.mark.parametrize("lenient", [False, True])
def test_damaged_code_ends_in_an_exit_or_a_report(lenient):
    work = stream(0, TCDM, [8, 2], [8, 64]) + stream(2, TCDM + 512, [16], write=True)
    work += streaming(frep(8, "fmadd.d ft2, ft0, fa0, fa1", "vfmac.s fa2, ft0, fa1") * 2)
    image = program({0: work, 8: transfer("x", TCDM + 4096, 100, 3, (8, 200))}, "x: .zero 640")
    start, end = image.symbols["hart0"].address, image.symbols["end"].address
    rng, reports = random.Random(0), set()
    for _ in range(150):
        emulator = Emulator(image, lenient=lenient, max_cycles=1500)
        for _ in range(3):
            address = rng.randrange(start, end)
            emulator.write(address, bytes([emulator.read(address, 1)[0] ^ 1 << rng.randrange(8)]))
        try:
            emulator.run()
        except EmulationError as error:
            assert error.hart is not None and f"{error.pc:#x}" in str(error)
            reports.add(type(error))
    assert len(reports) > 1
