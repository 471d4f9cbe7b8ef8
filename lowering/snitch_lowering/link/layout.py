"""The lowered module as a program for the assembler: with start-up code, or for a C caller."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from snitch_isa.program import Align, Data, Item, Label, Program
from snitch_lowering.analysis.signature import signature_of
from snitch_lowering.errors import CompileError
from snitch_lowering.link import MANIFEST_SECTION
from snitch_lowering.link.c_names import LIBRARY_FUNCTION
from snitch_lowering.link.data import add_globals
from snitch_lowering.link.kernels import LinkedFile, add_kernels
from snitch_lowering.link.manifest import Manifest
from snitch_lowering.link.startup import add_startup

_RESERVED = re.compile(r"main|_start|cycles|tohost|fromhost|(in|out|mem)\d+|__snitch.*|global\..*")


def default_symbol(name: str) -> str:
    """The function's own name, unless a linker, the harness or a C caller cannot live with it."""
    symbol = re.sub(r"[^A-Za-z0-9_$]", "_", name)
    usable = re.match(r"[A-Za-z_]", symbol) and not _RESERVED.fullmatch(symbol)
    return symbol if usable else f"snitch_{symbol}"


def lay_out(
    module: ModuleOp,
    code: list[Item],
    executable: bool,
    symbol: str | None = None,
    linked: Sequence[LinkedFile] = (),
) -> tuple[Program, Manifest]:
    """`code` starts with the label of the entry function."""
    own = default_symbol(signature_of(module).name)
    clashes = not executable and LIBRARY_FUNCTION.fullmatch(own)
    manifest = Manifest.of(module, symbol or (f"snitch_{own}" if clashes else own))
    machine = manifest.machine
    program = Program()
    if executable:
        add_startup(program, manifest)
    # With lines of its own, no hart that waits in our code prefetches for a jump in another's.
    line = Align(machine.icache_line_bytes)
    program.section(".text").extend([line, Label(manifest.symbol), *code[1:], line])
    program.exported.add(manifest.symbol)
    if (data_bytes := add_globals(program, module)) > machine.dram_bytes:
        raise CompileError(
            f"weights and temporaries take {data_bytes:,} B but the DRAM has "
            f"{machine.dram_bytes:,} B; use a smaller model, or a machine with more `dram_bytes`"
        )
    add_kernels(program, code, linked, machine)
    if executable:
        program.section(MANIFEST_SECTION).append(Data(manifest.to_bytes()))
    return program, manifest
