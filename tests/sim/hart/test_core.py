import numpy as np
import pytest

from snitch_isa.machine import Latencies, Machine
from snitch_sim.errors import Deadlock, Misuse, Trap, Unsupported
from tests.support.assembly import BARRIER, FPU_FENCE, TCDM, read, run, timed

EDGES = [0, 1, 2, 31, 32, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFE, 0xFFFF_FFFF, 0x1234_5678]


def signed(x):
    return x - (x >> 31 << 32)


def quotient(a, b):
    if (a, b) == (-1, 1):
        return 0  # as the hardware's divider has it
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "sll": lambda a, b: a << b % 32,
    "sra": lambda a, b: signed(a) >> b % 32,
    "slt": lambda a, b: signed(a) < signed(b),
    "mul": lambda a, b: a * b,
    "mulh": lambda a, b: signed(a) * signed(b) >> 32,
    "mulhsu": lambda a, b: signed(a) * b >> 32,
    "div": lambda a, b: quotient(signed(a), signed(b)),
    "rem": lambda a, b: a - b * quotient(signed(a), signed(b)),
    "divu": quotient,
    "remu": lambda a, b: a - b * quotient(a, b),
    "blt": lambda a, b: signed(a) < signed(b),
    "bgeu": lambda a, b: a >= b,
    "beq": lambda a, b: a == b,
}


@pytest.mark.parametrize("mnemonic", MEANINGS)
def test_integer_arithmetic_at_the_edges(mnemonic):
    pairs = [(a, b) for a in EDGES for b in EDGES]
    compute = f"{mnemonic} a2, a0, a1"
    if mnemonic.startswith("b"):
        compute = f"li a2, 1; {mnemonic} a0, a1, 2f; li a2, 0; 2:"
    code = f"""
        li t0, {TCDM}; addi t1, t0, {8 * len(pairs)}
        1: lw a0, 0(t0); lw a1, 4(t0); {compute}
        sw a2, 0(t0); addi t0, t0, 8; bne t0, t1, 1b
    """
    emulator = run({0: code}, memory={TCDM: np.array(pairs, "<u4")})
    results = read(emulator, TCDM, "<u4", 2 * len(pairs))[::2]
    assert results.tolist() == [MEANINGS[mnemonic](a, b) % 2**32 for a, b in pairs]


@pytest.mark.parametrize("place", [f"li a0, {TCDM}", f"li a0, {Machine.alias_base}", "la a0, x"])
def test_atomics_lose_no_update(place):
    code = f"{place}; li a1, 5; 1: amoadd.w zero, s0, (a0); addi a1, a1, -1; bnez a1, 1b"
    emulator = run({"others": code}, "x: .word 0")
    assert read(emulator, TCDM, "<u4") + read(emulator, "x", "<u4") == 5 * sum(range(9))


def test_a_handler_takes_a_call_and_returns():
    code = f"""
        la t0, handler; csrw mtvec, t0; li a0, {TCDM}
        ecall; sw a1, 0(a0); j end
        handler: csrr a1, mcause; csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0; mret
    """
    assert read(run({0: code}), TCDM, "<u4") == 11


def test_a_hart_sleeps_until_another_interrupts_it():
    registers = f"li a0, {Machine().peripheral_base}; li a1, 2"
    emulator = run(
        {
            1: f"{registers}; sw a1, 0x1a8(a0); fence; li t0, 1 << 19; csrw mie, t0; {BARRIER}\n"
            f"wfi; csrw mie, zero; csrr t0, mcycle; li a0, {TCDM}; sw t0, 0(a0)",
            0: f"{registers}; {BARRIER}; li t0, 500; 1: addi t0, t0, -1; bnez t0, 1b\n"
            "sw a1, 0x1a0(a0)",
            "others": BARRIER,
        }
    )
    assert 1450 < read(emulator, TCDM, "<u4") < 1550


def test_rewritten_code_runs_after_a_fence():
    code = f"""
        li a0, {TCDM}; li a1, 2
        1: li a2, 1; sw a2, 0(a0); addi a0, a0, 4
        la t0, 1b; lw t1, new; sw t1, 0(t0); fence; fence.i
        addi a1, a1, -1; bnez a1, 1b; j end
        new: li a2, 7
    """
    assert read(run({0: code}), TCDM, "<u4", 2).tolist() == [1, 7]


def test_fp_latencies_and_the_divider_follow_the_machine():
    machine = Machine(has_divider=True, latency_cycles=Latencies(fma=7, fdiv_f64=30))
    fence = timed(FPU_FENCE, machine=machine)
    assert timed("fadd.d fa0, fa0, fa0\n" * 3 + FPU_FENCE, machine=machine) == fence + 3 * 7
    assert timed("fdiv.d fa0, fa0, fa0\n" * 2 + FPU_FENCE, machine=machine) == fence + 2 * 30
    code = f"li a0, {TCDM}; fld fa0, 0(a0); fsqrt.d fa0, fa0; fsd fa0, 0(a0)"
    assert read(run({8: code}, machine=machine, memory={TCDM: [9.0]}), TCDM, "<f8") == 3


@pytest.mark.parametrize(
    ("hart", "code", "error", "message"),
    [
        (0, ".word 0", Trap, "illegal instruction"),
        (0, "dmstati t0, 0", Trap, "only the DMA hart has it"),
        (8, "vfadd.s fa0, fa0, fa0", Trap, "only compute harts have it"),
        (3, "ebreak", Trap, "a breakpoint, with no handler"),
        (0, f"li a0, {TCDM}; sh a0, 1(a0)", Trap, "misaligned store of 2 B at 0x10000001"),
        (0, "la t0, end; jalr zero, 2(t0)", Trap, "jump to the misaligned address"),
        (2, "lw a0, 16(zero)", Misuse, "0x10, which is unmapped"),
        (0, "li a0, 0x10030000; fld fa0, 0(a0)", Misuse, "0x10030000, which is unmapped"),
        (0, "jalr zero, 0(zero)", Unsupported, "fetched from DRAM only"),
        (0, "li a0, 0x10021100; lw a0, 0(a0)", Unsupported, "performance counters"),
        (0, "csrwi frm, 5; fadd.d fa0, fa0, fa0", Unsupported, "rounding mode 5"),
        (0, "csrwi 0x7c4, 1", Unsupported, "bus user bits"),
    ],
)
def test_faults_name_their_hart(hart, code, error, message):
    with pytest.raises(error, match=message) as caught:
        run({hart: code})
    assert caught.value.hart == hart


@pytest.mark.parametrize("distance_bytes", [4096, 4096 + 64])
def test_prefetching_an_alias_of_the_current_line_starves_other_harts(distance_bytes):
    code = {
        "others": f".balign 64; {BARRIER}; j far; .zero {distance_bytes - 8}; far: nop",
        8: "li t0, 100; 1: addi t0, t0, -1; bnez t0, 1b\n" + "nop\n" * 64 + BARRIER,
    }
    if distance_bytes % 4096:
        run(code)
    else:
        with pytest.raises(Deadlock, match="instruction fetch is starved"):
            run(code)
