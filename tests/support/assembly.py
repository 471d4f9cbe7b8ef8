"""Small assembly programs for tests of the emulator."""

import numpy as np

from snitch_isa.assembler import encode_op
from snitch_isa.linker import link
from snitch_isa.machine import Machine
from snitch_isa.parser import parse_assembly
from snitch_isa.program import Op
from snitch_sim.emulator import Emulator

TCDM = Machine.tcdm_base
BARRIER = "csrr zero, 0x7c2"
FPU_FENCE = "fmv.x.w t6, fa0; mv t6, t6"
DMA_WAIT = "9: dmstati t6, 2; dmstati t5, 1; bnez t6, 9b; addi t5, t5, -1\n"
DMA_WAIT += "9: dmstati t6, 0; bltu t6, t5, 9b"


def program(code_by_hart, data=""):
    """Harts without code of their own, or under the key "others", only meet the last barrier."""
    others = code_by_hart.get("others", "")
    own = {hart: code for hart, code in code_by_hart.items() if hart != "others"}
    branches = "\n".join(f"li t0, {hart}; beq s0, t0, hart{hart}" for hart in own)
    bodies = "\n".join(f"hart{hart}:\n{code}\nj end" for hart, code in own.items())
    source = f"""
        _start: csrw mie, zero; csrr s0, mhartid
            {branches}
            {others}
            j end
            {bodies}
        end: {FPU_FENCE}; fence; {BARRIER}; bnez s0, park
            li t0, 1; la t1, tohost; sw t0, 0(t1)
        park: wfi
        .data
        .balign 64
        tohost: .dword 0
        fromhost: .dword 0
        .balign 4096
        {data}
    """
    return link(parse_assembly(source))


def run(code_by_hart, data="", machine=None, memory=None, **options):
    """`memory` has what to write first, by symbol or address."""
    emulator = Emulator(program(code_by_hart, data), machine, **options)
    for place, content in (memory or {}).items():
        emulator.write(place, np.asarray(content).tobytes())
    assert emulator.run() == 0
    return emulator


def read(emulator, place, dtype, count=1):
    return np.frombuffer(emulator.read(place, np.dtype(dtype).itemsize * count), dtype)


def timed(code, hart=0, machine=None, before=""):
    """The cycles of `code` on its second pass, when the instruction cache has it."""
    loop = f"""
        {before}; li s2, 2
        8: {FPU_FENCE}; fence; csrr s3, mcycle
        {code}
        csrr s4, mcycle; addi s2, s2, -1; bnez s2, 8b
        sub s4, s4, s3; addi s4, s4, -1; la t0, cycles; sw s4, 0(t0)
    """
    emulator = run({hart: loop}, "buffer: .zero 8192\ncycles: .word 0", machine)
    return int(read(emulator, "cycles", "<u4")[0])


def configure(mover, register, value):
    return f"li t0, {value}; scfgwi t0, {register << 5 | mover}\n"


def stream(mover, address, trips, strides=(8,), write=False, repeat=1):
    """Launches a job. `trips` and ordinary `strides` start with the innermost dimension."""
    code, travelled = configure(mover, 1, repeat - 1), 0
    for dimension, (count, stride) in enumerate(zip(trips, strides, strict=True)):
        code += configure(mover, 2 + dimension, count - 1)
        code += configure(mover, 6 + dimension, stride - travelled)
        travelled += (count - 1) * stride
    return code + configure(mover, 24 + 4 * write + len(trips) - 1, address)


def streaming(code):
    return f"csrsi 0x7c0, 1\n{code}\ncsrci 0x7c0, 1\n"


def frep(trips, *body):
    return f"li t0, {trips - 1}; frep.o t0, {len(body)}, 0, 0\n" + "\n".join(body) + "\n"


def transfer(source, destination, row_bytes, rows=1, strides=(0, 0)):
    """Either end is an address or a symbol."""

    def address(place):
        return f"{'la' if isinstance(place, str) else 'li'} t0, {place}"

    return f"""
        {address(source)}; dmsrc t0, zero; {address(destination)}; dmdst t0, zero
        li t0, {strides[0]}; li t1, {strides[1]}; dmstr t0, t1; li t0, {rows}; dmrep t0
        li t0, {row_bytes}; dmcpyi t1, t0, 2
    """


def encode(row, numbers):
    return int.from_bytes(encode_op(Op(row.mnemonic, tuple(numbers))).content, "little")
