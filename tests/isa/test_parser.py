import random
import struct
from pathlib import Path

import pytest

from snitch_isa.disassembler import disassemble_image
from snitch_isa.elf_reader import read_elf
from snitch_isa.elf_writer import write_executable
from snitch_isa.errors import AssemblyError
from snitch_isa.linker import link
from snitch_isa.object_writer import write_object
from snitch_isa.parser import load_assembly, parse_assembly

PROBES = Path(__file__).parents[1] / "probes"

SOURCE = r"""
    .equ N, 2 /* a comment
    of two lines */
    .macro accumulate to, by=1
    addi \to, \to, \by  # a comment; not a statement
    .endm
_start:
    .rept N
    accumulate a0
    .endr
    .irp r, 3, 4
    fmv.d ft\r, ft0
    .endr
    .if N > 2
    nop
    .elseif N == 2
    accumulate a1, LATER
    .else
    nop
    .endif
    lui a0, %hi(table + 4); lw a0, %lo(table + 4)(a0)
    .pushsection .rodata.table, "a", @progbits
table: .word _start, end - table
    .asciz "a#;,\n\101"
    .balign 4
    .float 1.5
    .fill 2, 2, -2
end:
    .popsection
    .size table, end - table
    .comm buffer, 100, 128
    call _start@plt
    LATER = 7
"""


def code(image):
    return [text for _, text in disassemble_image(image)]


def test_directives_and_macros():
    image = link(parse_assembly(SOURCE))
    assert code(image) == [
        *["addi a0, a0, 1"] * 2,
        "fsgnj.d ft3, ft0, ft0",
        "fsgnj.d ft4, ft0, ft0",
        "addi a1, a1, 7",
        "lui a0, 0x80000",
        "lw a0, 68(a0)",
        "auipc ra, 0x0",
        "jalr ra, -28(ra)",
    ]
    table = struct.pack("<II8sfhh", 0x8000_0000, 24, b"a#;,\nA", 1.5, -2, -2)
    assert image.read(*image.symbols["table"][:2]) == table
    assert image.symbols["buffer"][:2] == (0x8000_0080, 100)


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "a.s").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    assert link(load_assembly(tmp_path / "a.s")) == link(parse_assembly(SOURCE))


@pytest.mark.parametrize("name", ["kernel_c_float", "kernel_xdsl_matmul", "values_simd_pack_sum"])
def test_probes_assemble_to_what_ran_on_the_rtl(name):
    """Their data lie elsewhere, so addresses differ."""
    ours = link(load_assembly(PROBES / f"{name}.s"))
    theirs = read_elf((PROBES / f"{name}.elf").read_bytes())
    for mine, other in zip(code(ours), code(theirs), strict=True):
        assert mine == other or mine.split()[0] in ("auipc", "addi", "fld", "flw")
        assert mine.split()[0] == other.split()[0]


@pytest.mark.parametrize("model", ["medlow", "medany"])
def test_what_clang_writes(tool, tmp_path, model):
    (tmp_path / "a.c").write_text(
        'static double sums[4]; const char *name = "x"; int f(int), count;'
        "int f(int x) { switch (x) { case 0: return f(3); case 1: return *name; case 2: return 9;"
        "case 3: return count++; case 4: sums[count] += 1.25; } return sums[x]; }"
        "void _start(void) { f(count); }"
    )
    flags = "--target=riscv32", "-march=rv32imafd", "-mabi=ilp32d", "-mno-relax", "-O1"
    tool("clang", *flags, f"-mcmodel={model}", "-S", "-g", "a.c")
    tool("clang", *flags, "-c", "a.s")
    tool("ld.lld", "a.o", "-o", "a.elf")
    ours = link(load_assembly(tmp_path / "a.s"))
    theirs = read_elf((tmp_path / "a.elf").read_bytes())
    assert ours.symbols["f"].size == theirs.symbols["f"].size
    mnemonics = [[text.split()[0] for text in code(image)] for image in (ours, theirs)]
    assert mnemonics[0] == mnemonics[1][-len(mnemonics[0]) :]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("addi a0, a0, 2048", "from -2048 to 2047, not 2048"),
        ("frep.o t0, 0, 0, 0", "loop body must be from 1 to 4096"),
        ("li a0, 0x100000000", "32 bits"),
        ("fadd.d ft0, a0, ft1", "expected a floating-point register, not `a0`"),
        ("addi a0, a0, a1", "not the register `a1`"),
        ("fmad.d ft0, ft0, ft0, ft0", "did you mean `fmadd.d`"),
        ("c.nop", "no compressed"),
        ("fadd.d ft0, ft0", "takes 3 or 4 operands, not 2"),
        ("amoadd.w a0, a1, 4(a2)", "no offset"),
        ("j nowhere", "undefined symbol `nowhere`"),
        ("j 1b", "no label `1:`"),
        ("j 1f", "no label `1:`"),
        ("_start:", "defined twice"),
        (".byte 256", "does not fit in 8 bits"),
        (".word 1 / 0", "division by zero"),
        (".word " + "(" * 999, "nested"),
        (".word _start * 2", "cannot apply"),
        ('.ascii "a', "no closing quote"),
        (".balign 3", "power of two"),
        (".zero 1 << 30", "put zeros in .bss"),
        (".rept 1 << 40; .endr", "more than 250000 statements"),
        (".macro m; m; .endm; m", "nested"),
        (".rept 2", "has no `.endr`"),
        (".set a, b; .set b, a; .word a", "in terms of itself"),
        ('.include "x"', "not a supported directive"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_give_the_line_and_the_cause(line, message):
    with pytest.raises(AssemblyError, match=f"^a.s:2: .*{message}"):
        link(parse_assembly(f"_start:\n{line}", "a.s"))


def test_damaged_sources_are_assembled_or_refused():
    rng, refused = random.Random(0), 0
    pieces = [*"\"'\\(),:;%.-=\n\0²é", "", "a0", "1f", "9" * 30, "/*", ".insn i ", ".bss\n", "sw "]
    for _ in range(600):
        text = SOURCE
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(6) :]
        try:
            write_executable(link(program := parse_assembly(text)))
            write_object(program)
        except AssemblyError:
            refused += 1
    assert 300 < refused < 600
