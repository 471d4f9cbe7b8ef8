import io
import random
from itertools import combinations

import pytest
from elftools.elf.elffile import ELFFile

from snitch_isa.assembler import assemble
from snitch_isa.disassembler import disassemble
from snitch_isa.encoding import decode
from snitch_isa.fields import FIELDS
from snitch_isa.instructions import BY_MNEMONIC, INSTRUCTIONS
from snitch_isa.linker import link
from snitch_isa.parser import parse_assembly
from tests.support.assembly import encode

STANDARD = ("I", "M", "A", "F", "D", "Zicsr", "Zifencei", "Zfh")

# From upstream's opcode tables and programs that ran on the RTL.
SNITCH_EXAMPLES = """
003e008b frep.o t3, 4, 0, 0
0002cf8b frep.o t0, 1, 4, 15
003e000b frep.i t3, 4, 0, 0
3002a02b scfgwi t0, 768
0062a0ab scfgw t0, t1
002012ab scfgri t0, 2
006092ab scfgr t0, t1
0062802b dmsrc t0, t1
0262802b dmdst t0, t1
042302ab dmcpyi t0, t1, 2
067302ab dmcpy t0, t1, t2
082002ab dmstati t0, 2
0a6002ab dmstat t0, t1
0c62802b dmstr t0, t1
0e02802b dmrep t0
1062802b dmuser t0, t1
821001b3 vfadd.s ft3, ft0, ft1
841001b3 vfsub.s ft3, ft0, ft1
861001b3 vfmul.s ft3, ft0, ft1
8a1001b3 vfmin.s ft3, ft0, ft1
8c1001b3 vfmax.s ft3, ft0, ft1
901001b3 vfmac.s ft3, ft0, ft1
921001b3 vfmre.s ft3, ft0, ft1
9a1001b3 vfsgnj.s ft3, ft0, ft1
9c1001b3 vfsgnjn.s ft3, ft0, ft1
9e1001b3 vfsgnjx.s ft3, ft0, ft1
a0100533 vfeq.s a0, ft0, ft1
821021b3 vfadd.h ft3, ft0, ft1
821041b3 vfadd.r.s ft3, ft0, ft1
901061b3 vfmac.r.h ft3, ft0, ft1
b01001b3 vfcpka.s.s ft3, ft0, ft1
b41001b3 vfcpka.s.d ft3, ft0, ft1
b01021b3 vfcpka.h.s ft3, ft0, ft1
b01061b3 vfcpkb.h.s ft3, ft0, ft1
b41021b3 vfcpka.h.d ft3, ft0, ft1
b41061b3 vfcpkb.h.d ft3, ft0, ft1
8fc001b3 vfsum.s ft3, ft0
8fe021b3 vfsum.h ft3, ft0
8f6001b3 vfsumex.s.h ft3, ft0
961001b3 vfdotpex.s.h ft3, ft0, ft1
986001b3 vfcvt.s.h ft3, ft0
986041b3 vfcvtu.s.h ft3, ft0
984021b3 vfcvt.h.s ft3, ft0
984011b3 vfcvt.d.s ft3, ft0
984051b3 vfcvtu.d.s ft3, ft0
402001d3 fcvt.s.h ft3, ft0
a21011ab flt.d.copift ft3, ft0, ft1
d20071ab fcvt.d.w.copift ft3, ft0
d21071ab fcvt.d.wu.copift ft3, ft0
7c00e073 csrrsi zero, 0x7c0, 1
"""

PSEUDO_INSTRUCTIONS = """
nop; mv a0, a1; not a0, a1; neg a0, a1; seqz a0, a1; snez a0, a1; sltz a0, a1; sgtz a0, a1
sgt a0, a1, a2; sgtu a0, a1, a2; zext.b a0, a1; unimp; fence; ret
sext.b a0, a1; sext.h a0, a1; zext.h a0, a1
1: beqz a0, 1b; bnez a0, 1f; blez a0, 1b; bgez a0, 1b; bltz a0, 1b; bgtz a0, 1b
bgt a0, a1, 1b; ble a0, a1, 1b; bgtu a0, a1, 1b; 1: bleu a0, a1, 1b; j 1b; jal 1b
jr a0; jr 4(a0); jalr a0; jalr 8(a0); jalr a0, a1; jalr a0, a1, 4
la a0, 1b; lla a0, 1b+4; lw a0, 1b; sw a0, 1b, t0; fld fa0, 1b, t0; lw a0, (a1)
csrr a0, mhartid; csrw mie, a0; csrs mie, a0; csrc mie, a0; csrw mie, 3; csrsi 0x7c0, 1
frcsr a0; fscsr a0; fscsr a0, a1; frrm a0; fsrm a0; fsrmi 1; fsrmi a0, 1; fsflags a0, zero
rdcycle a0; fmv.d fa0, fa1; fneg.s fa0, fa1; fabs.h fa0, fa1; fgt.d a0, fa0, fa1
fge.s a0, fa0, fa1; fmv.x.s a0, fa0; add a0, a1, 4; sltu a0, a1, 4; ADD a0, x1, fp
li a0, -2048; li a0, 0xffffffff; li a0, 0x7ffff800; li a0, 0x80000000; li a0, 0x12345fff
li a0, 1 + 2 * 3 << 1 | 1; li a0, -7 / 2; li a0, 'a' + 010 + 0b11; lui a0, %hi(0x12345800)
.insn r 0x2b, 0, 1, x0, a0, a1; .insn i 0x2b, 2, x0, a0, 95; .insn s 0x27, 1, fa0, 2(a0)
.insn r4 0x43, 7, 2, fa0, fa1, fa2, fa3; .insn i 0x07, 1, fa0, 2(a0)
"""


def our_bytes(text):
    return link(parse_assembly(f"_start: {text}")).segments[0].data


def random_word(row, rng):
    def value(name):
        kind = FIELDS[name]
        if kind.default is not None:
            return 0 if name == "rm_exact" else rng.choice(list(kind.names.values()))
        return rng.choice((kind.values[0], kind.values[-1], *rng.choices(kind.values, k=3)))

    return encode(row, [value(name) for name in row.fields])


@pytest.fixture
def llvm_bytes(tool, tmp_path):
    def run(text):
        (tmp_path / "in.s").write_text(text)
        flags = "-triple=riscv32", "-mattr=+m,+a,+f,+d,+zfh", "-filetype=obj"
        tool("llvm-mc", *flags, "in.s", "-o", "out.o")
        return (
            ELFFile(io.BytesIO((tmp_path / "out.o").read_bytes()))
            .get_section_by_name(".text")
            .data()
        )

    return run


def test_no_two_rows_overlap_but_where_the_hardware_does():
    assert len(BY_MNEMONIC) == len(INSTRUCTIONS)
    overlaps = {
        (a.mnemonic, b.mnemonic)
        for a, b in combinations(INSTRUCTIONS, 2)
        if (a.match ^ b.match) & a.mask & b.mask == 0
    }
    conversions = ("fcvt.d.w.copift", "fcvt.d.wu.copift")
    expected = {(stream, name) for stream in ("scfgri", "scfgwi") for name in conversions}
    assert overlaps == expected | {("scfgri", "flt.d.copift")}


def test_standard_encodings_are_llvms(llvm_bytes):
    rng = random.Random(0)
    rows = [row for row in INSTRUCTIONS if row.extension in STANDARD and row.mnemonic != "fcvt.h.h"]
    words = [random_word(row, rng) for row in rows for _ in range(10)]
    theirs = memoryview(llvm_bytes("\n".join(map(disassemble, words)))).cast("I")
    assert [
        disassemble(ours) for ours, word in zip(words, theirs, strict=True) if ours != word
    ] == []


def test_pseudo_instructions_are_llvms(llvm_bytes):
    ours, theirs = our_bytes(PSEUDO_INSTRUCTIONS), llvm_bytes(PSEUDO_INSTRUCTIONS)
    assert [*map(disassemble, memoryview(ours).cast("I"))] == [
        *map(disassemble, memoryview(theirs).cast("I"))
    ]


def test_snitch_encodings():
    for line in SNITCH_EXAMPLES.strip().splitlines():
        word, text = int(line[:8], 16), line[9:]
        assert our_bytes(text) == word.to_bytes(4, "little"), text
        assert disassemble(word) == text


def test_every_word_survives_disassembling_and_assembling():
    rng = random.Random(0)
    words = [random_word(row, rng) for row in INSTRUCTIONS for _ in range(8)]
    assert {decode(word).instruction for word in words} == set(INSTRUCTIONS)
    words += [rng.getrandbits(32) | 3 for _ in range(3000)]
    (section,) = assemble(parse_assembly("\n".join(map(disassemble, words)))).sections
    assert memoryview(section.content).cast("I").tolist() == words


@pytest.mark.parametrize(
    ("mnemonic", "route", "reads_rd", "arithmetic"),
    [
        ("flt.d", "sequenced", False, True),
        ("flt.s", "bypass", False, True),
        ("fmv.h.x", "bypass", False, False),
        ("fld", "sequenced", False, False),
        ("fsgnj.d", "sequenced", False, False),
        ("vfmac.s", "sequenced", True, True),
        ("vfcpka.h.s", "sequenced", True, False),
        ("vfcpka.s.s", "sequenced", False, False),
        ("mul", "offload", False, False),
    ],
)
def test_routes(mnemonic, route, reads_rd, arithmetic):
    row = BY_MNEMONIC[mnemonic]
    assert (row.route, row.reads_rd, row.arithmetic) == (route, reads_rd, arithmetic)
