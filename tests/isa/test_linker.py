"""From objects to ELF files, by our linker and by LLVM's."""

import random

import pytest

from snitch_isa.disassembler import disassemble_at, disassemble_image
from snitch_isa.elf_reader import read_elf
from snitch_isa.elf_writer import write_executable
from snitch_isa.errors import AssemblyError, ElfError
from snitch_isa.image import Segment, Symbol
from snitch_isa.linker import link
from snitch_isa.object_writer import write_object
from snitch_isa.parser import parse_assembly
from snitch_isa.printer import print_program
from snitch_isa.program import Align, Data, Label, Op, Program, Ref, Word, Zeros

SCRIPT = """SECTIONS { . = 0x80000000; .text : { *(.text) } .rodata ALIGN(64) : { *(.rodata) }
.data ALIGN(64) : { *(.data) } .bss ALIGN(64) : { *(.bss) } }"""


def example(name="weights$0"):
    program = Program(exported={"_start"})
    program.section(".text").extend(
        [
            Label("_start"),
            Op("la", ("a0", Ref(name, 3))),
            Op("lui", (5, Ref("state", 2048, "hi")), comment="two\nlines"),
            Op("sw", ("a0", Ref("state", 2048, "lo"), 5)),
            Op("flh", ("fa0", Ref("state", 2048, "lo"), 5)),
            Op("csrsi", ("ssr", 1)),
            Label(".Lloop"),
            Op("frep.o", ("t0", 1, 0, 0)),
            Op("vfmac.s", (3, 0, 1)),
            Op("fcvt.d.w", ("fa0", "a0", "rne")),
            Op("bnez", ("a0", Ref(".Lloop"))),
            Op("call", (Ref("leaf"),)),
            Align(64),
            Label("leaf"),
            Op("ret"),
        ]
    )
    program.section(".rodata").extend([Align(64), Label(name), Data(bytes(range(75)))])
    program.section(".data").extend([Label("table"), Word(Ref("leaf", 4)), Zeros(4)])
    program.section(".bss").extend([Label("state"), Zeros(1 << 26)])
    program.section(".signature").append(Data(b"{}"))
    return program


def test_layout_and_symbols():
    image = link(example())
    sizes = {name: symbol.size for name, symbol in image.symbols.items()}
    assert sizes == {"_start": 48, "leaf": 4, "weights$0": 75, "table": 8, "state": 1 << 26}
    assert image.read(image.symbols["table"].address, 4) == (0x8000_0044).to_bytes(4, "little")
    assert disassemble_at(image, 0x8000_0024) == "bne a0, zero, _start+0x18"
    assert image.notes == {".signature": b"{}"}


def test_executables_round_trip_and_hold_no_zeros():
    data = write_executable(image := link(example()))
    assert read_elf(data) == image
    assert len(data) < 2000
    assert data == write_executable(link(example()))


def test_patching_an_image():
    image = link(example())
    state, extra = image.symbols["state"].address, Segment(".inputs", image.end + 3, 16, b"ab")
    image = image.with_bytes(state + 2, b"xy").with_segment(extra)
    image = read_elf(write_executable(image.with_symbols({"in0": Symbol(extra.address, 4)})))
    assert image.read(state, 6) == b"\0\0xy\0\0"
    assert image.read(*image.symbols["in0"][:2]) == b"ab\0\0"
    with pytest.raises(ElfError, match="overlaps"):
        image.with_segment(extra)


@pytest.mark.parametrize(("gap", "relaxed"), [(4088, False), (4092, True)])
def test_a_branch_is_relaxed_only_when_it_cannot_reach(gap, relaxed):
    image = link(parse_assembly(f"_start: blt a0, a1, far; .zero {gap}; far: ret"))
    expected = ["bge a0, a1, _start+0x8", "jal zero, far"] if relaxed else ["blt a0, a1, far"]
    assert [text for _, text in disassemble_image(image)][: len(expected)] == expected


def test_relaxing_one_branch_can_push_another_out_of_reach():
    text = "_start: beqz a0, near; beqz a0, far; .zero 4084; near: .zero 64; far: ret"
    assert link(parse_assembly(text)).symbols["near"].address == 0x8000_0000 + 16 + 4084


def test_a_program_past_32_bit_addresses_is_refused():
    program = example()
    program.section(".bss.more").append(Zeros((1 << 31) - 4096))
    with pytest.raises(AssemblyError, match="past the end"):
        link(program)


@pytest.mark.parametrize("stock", [False, True])
@pytest.mark.parametrize("name", ["w", "a0", "1f", 'a "b"\\\n; # é'])
def test_printed_text_assembles_to_the_same_image(name, stock):
    assert link(parse_assembly(print_program(example(name), stock))) == link(example(name))


@pytest.mark.parametrize("through", ["object", "stock assembly"])
def test_lld_links_the_same_bytes(tool, tmp_path, through):
    program = example("odd name; $0")
    if through == "object":
        (tmp_path / "a.o").write_bytes(write_object(program))
    else:
        (tmp_path / "a.s").write_text(print_program(program, stock=True))
        tool(
            "clang",
            "--target=riscv32",
            "-march=rv32imafd",
            "-mabi=ilp32d",
            "-mno-relax",
            "-c",
            "a.s",
        )
    (tmp_path / "a.ld").write_text(SCRIPT)
    tool("ld.lld", "-T", "a.ld", "a.o", "-o", "a.elf")
    ours, theirs = link(program), read_elf((tmp_path / "a.elf").read_bytes())
    for segment in ours.segments:
        assert theirs.read(segment.address, len(segment.data)) == segment.data
    assert theirs.symbols["odd name; $0"].address == ours.symbols["odd name; $0"].address


def patched(offset, value):
    data = write_executable(link(example()))
    return data[:offset] + value + data[offset + len(value) :]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"MZ\x90", "not an ELF file"),
        (patched(0, b"")[:30], "truncated"),
        (patched(0, b"")[:900], "truncated"),
        (patched(18, b"\x03"), "built for 32-bit x86"),
        (patched(36, b"\x05"), "compressed instructions"),
        (write_object(example()), "link it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_elf_files_are_named_with_the_cause(data, message):
    with pytest.raises(ElfError, match=f"^a.elf: .*{message}"):
        read_elf(data, "a.elf")


def test_damaged_elf_files_are_read_or_refused():
    rng, refused, whole = random.Random(0), 0, patched(0, b"")
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 6)):
            data[rng.randrange(len(data))] = rng.choice((0, 1, 0x7F, 0xFF, rng.randrange(256)))
        try:
            read_elf(bytes(data))
        except ElfError:
            refused += 1
    assert 10 < refused < 300
