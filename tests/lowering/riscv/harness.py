"""Lowers stream form by itself and runs it on hart 0, with no other stage involved."""

import numpy as np

from snitch_isa.elf_writer import write_executable
from snitch_isa.linker import link
from snitch_isa.machine import Machine
from snitch_isa.program import Align, Label, Op, Program, Ref, Zeros
from snitch_lowering.link.data import add_globals
from snitch_lowering.read import make_context, parse
from snitch_lowering.riscv import PASSES
from snitch_lowering.riscv.passes import assembly_of
from snitch_sim.emulator import Emulator

STACK_TOP = Machine.tcdm_base + Machine().tcdm_bytes - 8


def lowered(text):
    module = parse(text, "test.mlir")
    module.verify()
    for lowering in PASSES:
        lowering.apply(make_context(), module)
        module.verify()
    return module


def run(text, *arrays):
    """Call `@f` on copies of the arrays in the TCDM. Gives its status, then the copies."""
    module, program = parse(text, "test.mlir"), Program()
    sizes = [array.nbytes + -array.nbytes % 8 for array in arrays]
    addresses = [Machine.tcdm_base + sum(sizes[:index]) for index in range(len(arrays))]
    program.section(".text").extend(
        [
            Label("_start"),
            Op("csrr", ("t0", "mhartid")),
            Op("bnez", ("t0", Ref(".Lpark"))),
            Op("li", ("sp", STACK_TOP)),
            *(Op("li", (f"a{index}", address)) for index, address in enumerate(addresses)),
            Op("call", (Ref("f"),)),
            Op("fence"),
            Op("slli", ("a0", "a0", 1)),
            Op("ori", ("a0", "a0", 1)),
            Op("la", ("t0", Ref("tohost"))),
            Op("sw", ("a0", 0, "t0")),
            Label(".Lspin"),
            Op("j", (Ref(".Lspin"),)),
            Label(".Lpark"),
            Op("csrr", ("zero", "barrier")),
            *assembly_of(module),
        ]
    )
    for name in "tohost", "fromhost":
        program.section(".data").extend([Align(64), Label(name), Zeros(8)])
    add_globals(program, module)
    emulator = Emulator(write_executable(link(program)), max_cycles=5_000_000)
    for array, address in zip(arrays, addresses, strict=True):
        emulator.write(address, array.tobytes())
    status = emulator.run()
    return status, *(
        np.frombuffer(emulator.read(address, array.nbytes), array.dtype).reshape(array.shape)
        for array, address in zip(arrays, addresses, strict=True)
    )
