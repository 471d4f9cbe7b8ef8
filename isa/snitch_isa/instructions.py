"""The instruction table, shared by the assembler, the disassembler, the compiler and the emulator.

docs/hardware.md#instructions describes the Snitch extensions.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from snitch_isa.fields import FIELDS


class Instruction(NamedTuple):
    mnemonic: str
    match: int
    mask: int
    fields: tuple[str, ...]
    """Keys of `FIELDS`, in the order of the operands in assembly."""
    unit: str
    """What `Machine.latency` takes."""
    route: str
    """Who runs it: the `core`, a unit it can `offload` to, or the FPSS, `sequenced` or `bypass`."""
    extension: str
    reads_rd: bool
    arithmetic: bool
    """It counts toward FPU utilization, which moves, loads and stores do not."""
    access_bytes: int


_FPU_UNITS = ("fma", "fcmp", "fconv", "fdot", "fdiv")
_FPSS_UNITS = (*_FPU_UNITS, "fload", "fstore", "frep")
_OFFLOAD_UNITS = ("mul", "div", "ssr", "dma")
# Instructions between integer and FP registers bypass the sequencer, but for these.
_SEQUENCED = ("fmv.x.w", "fmv.w.x", "flt.d", "fcvt.w.d", "fcvt.wu.d", "fcvt.d.w", "fcvt.d.wu")
_MOVES = ("fsgnj", "vfsgnj", "fmv", "vfcpk")

# The `fmt` bits of each scalar format with its extension; funct3 of each packed format.
_SCALAR = {"s": (0, "F"), "d": (1, "D"), "h": (2, "Zfh"), "b": (3, "Xf8")}
_PACKED = {"s": 0, "h": 2, "b": 3}
FORMAT_BYTES = {"b": 1, "h": 2, "s": 4, "d": 8}


def _bits(opcode: int, funct3: int = 0, funct7: int = 0, rs2: int = 0) -> int:
    return funct7 << 25 | rs2 << 20 | funct3 << 12 | opcode


def _row(
    mnemonic: str,
    match: int,
    operands: str,
    unit: str,
    extension: str,
    *,
    reads_rd: bool = False,
    access_bytes: int = 0,
) -> Instruction:
    """Every bit outside the operands is fixed."""
    fields = tuple(operands.split())
    mask = 0xFFFF_FFFF - sum(FIELDS[name].mask for name in fields)
    if unit not in _FPSS_UNITS:
        route = "offload" if unit in _OFFLOAD_UNITS else "core"
    elif {"rd", "rs1"} & set(fields) and unit != "frep" and mnemonic not in _SEQUENCED:
        route = "bypass"
    else:
        route = "sequenced"
    arithmetic = unit in _FPU_UNITS and not mnemonic.startswith(_MOVES)
    return Instruction(
        mnemonic, match, mask, fields, unit, route, extension, reads_rd, arithmetic, access_bytes
    )


def _base_rows() -> Iterator[Instruction]:
    yield _row("lui", 0x37, "rd imm20", "alu", "I")
    yield _row("auipc", 0x17, "rd imm20", "alu", "I")
    yield _row("jal", 0x6F, "rd jump", "jump", "I")
    yield _row("jalr", 0x67, "rd imm12 base", "jump", "I")
    for name, funct3 in {"beq": 0, "bne": 1, "blt": 4, "bge": 5, "bltu": 6, "bgeu": 7}.items():
        yield _row(name, _bits(0x63, funct3), "rs1 rs2 branch", "branch", "I")
    for name, funct3 in {"lb": 0, "lh": 1, "lw": 2, "lbu": 4, "lhu": 5}.items():
        size = 1 << (funct3 & 3)
        yield _row(name, _bits(0x03, funct3), "rd imm12 base", "load", "I", access_bytes=size)
    for funct3, name in enumerate(("sb", "sh", "sw")):
        size = 1 << funct3
        yield _row(name, _bits(0x23, funct3), "rs2 store12 base", "store", "I", access_bytes=size)
    for name, funct3 in {"addi": 0, "slti": 2, "sltiu": 3, "xori": 4, "ori": 6, "andi": 7}.items():
        yield _row(name, _bits(0x13, funct3), "rd rs1 imm12", "alu", "I")
    for name, funct3, funct7 in (("slli", 1, 0), ("srli", 5, 0), ("srai", 5, 0x20)):
        yield _row(name, _bits(0x13, funct3, funct7), "rd rs1 shamt", "alu", "I")
    for funct3, name in enumerate(("add", "sll", "slt", "sltu", "xor", "srl", "or", "and")):
        yield _row(name, _bits(0x33, funct3), "rd rs1 rs2", "alu", "I")
    yield _row("sub", _bits(0x33, 0, 0x20), "rd rs1 rs2", "alu", "I")
    yield _row("sra", _bits(0x33, 5, 0x20), "rd rs1 rs2", "alu", "I")
    yield _row("fence", 0x0F, "pred succ", "system", "I")
    yield _row("fence.tso", 0x8330_000F, "", "system", "I")
    yield _row("fence.i", 0x100F, "", "system", "Zifencei")
    for name, funct12 in {"ecall": 0, "ebreak": 1, "mret": 0x302, "wfi": 0x105}.items():
        yield _row(name, funct12 << 20 | 0x73, "", "system", "I")
    for funct3, name in enumerate(("csrrw", "csrrs", "csrrc"), 1):
        yield _row(name, _bits(0x73, funct3), "rd csr rs1", "csr", "Zicsr")
        yield _row(name + "i", _bits(0x73, funct3 + 4), "rd csr zimm", "csr", "Zicsr")
    for funct3, name in enumerate(("mul", "mulh", "mulhsu", "mulhu", "div", "divu", "rem", "remu")):
        yield _row(name, _bits(0x33, funct3, 1), "rd rs1 rs2", "mul" if funct3 < 4 else "div", "M")


def _atomic_rows() -> Iterator[Instruction]:
    funct5s = {"amoadd": 0, "amoswap": 1, "lr": 2, "sc": 3, "amoxor": 4, "amoor": 8, "amoand": 12}
    funct5s |= {"amomin": 16, "amomax": 20, "amominu": 24, "amomaxu": 28}
    for name, funct5 in funct5s.items():
        operands = "rd base" if name == "lr" else "rd rs2 base"
        for ordering, suffix in enumerate(("", ".rl", ".aq", ".aqrl")):
            match = _bits(0x2F, 2, funct5 << 2 | ordering)
            yield _row(f"{name}.w{suffix}", match, operands, "atomic", "A", access_bytes=4)


def _scalar_fp_rows(f: str) -> Iterator[Instruction]:
    fmt, extension = _SCALAR[f]
    size = FORMAT_BYTES[f]
    width = "w" if f == "s" else f

    def row(
        name: str, funct5: int, operands: str, unit: str, funct3: int = 0, rs2: int = 0
    ) -> Instruction:
        return _row(name, _bits(0x53, funct3, funct5 << 2 | fmt, rs2), operands, unit, extension)

    load, store = _bits(0x07, size.bit_length() - 1), _bits(0x27, size.bit_length() - 1)
    yield _row(f"fl{width}", load, "frd imm12 base", "fload", extension, access_bytes=size)
    yield _row(f"fs{width}", store, "frs2 store12 base", "fstore", extension, access_bytes=size)
    for name, opcode in {"fmadd": 0x43, "fmsub": 0x47, "fnmsub": 0x4B, "fnmadd": 0x4F}.items():
        yield _row(f"{name}.{f}", _bits(opcode, 0, fmt), "frd frs1 frs2 frs3 rm", "fma", extension)
    for funct5, name in enumerate(("fadd", "fsub", "fmul")):
        yield row(f"{name}.{f}", funct5, "frd frs1 frs2 rm", "fma")
    yield row(f"fdiv.{f}", 3, "frd frs1 frs2 rm", "fdiv")
    yield row(f"fsqrt.{f}", 11, "frd frs1 rm", "fdiv")
    for funct3, name in enumerate(("fsgnj", "fsgnjn", "fsgnjx")):
        yield row(f"{name}.{f}", 4, "frd frs1 frs2", "fcmp", funct3)
    for funct3, name in enumerate(("fmin", "fmax")):
        yield row(f"{name}.{f}", 5, "frd frs1 frs2", "fcmp", funct3)
    for funct3, name in enumerate(("fle", "flt", "feq")):
        yield row(f"{name}.{f}", 20, "rd frs1 frs2", "fcmp", funct3)
    yield row(f"fclass.{f}", 28, "rd frs1", "fcmp", 1)
    for rs2, integer in enumerate(("w", "wu")):
        yield row(f"fcvt.{integer}.{f}", 24, "rd frs1 rm", "fconv", rs2=rs2)
        rm = "rm_exact" if f == "d" else "rm"
        yield row(f"fcvt.{f}.{integer}", 26, f"frd rs1 {rm}", "fconv", rs2=rs2)
    if f != "d":
        yield row(f"fmv.x.{width}", 28, "rd frs1", "fcmp")
        yield row(f"fmv.{width}.x", 30, "frd rs1", "fcmp")


def _format_conversion_rows() -> Iterator[Instruction]:
    for result, source in product(_SCALAR, repeat=2):
        if result == source:
            continue
        # Of the widening conversions, the hardware takes a rounding mode only on the standard one.
        narrows = FORMAT_BYTES[result] < FORMAT_BYTES[source]
        rm = "rm" if narrows else "rm_exact" if source == "s" else ""
        match = _bits(0x53, 0, 8 << 2 | _SCALAR[result][0], _SCALAR[source][0])
        extension = max(_SCALAR[result], _SCALAR[source])[1]
        yield _row(f"fcvt.{result}.{source}", match, f"frd frs1 {rm}", "fconv", extension)
    # Between f16 and bf16, when CSR `fmode` gives the source and the result different formats.
    yield _row("fcvt.h.h", _bits(0x53, 0, 0x22, 2), "frd frs1 rm", "fconv", "Zfh")


def _packed(
    name: str, funct3: int, funct7: int, unit: str, rs2: int | None = None, reads_rd: bool = False
) -> Instruction:
    """`rs2` is the fixed value of that field in an instruction with one source."""
    operands = "frd frs1 frs2" if rs2 is None else "frd frs1"
    match = _bits(0x33, funct3, funct7, rs2 or 0)
    return _row(name, match, operands, unit, "Xfvec", reads_rd=reads_rd)


def _lanewise_rows(f: str) -> Iterator[Instruction]:
    funct7s_by_unit = {
        "fma": {"vfadd": 0x41, "vfsub": 0x42, "vfmul": 0x43, "vfmac": 0x48, "vfmre": 0x49},
        "fcmp": {"vfmin": 0x45, "vfmax": 0x46, "vfsgnj": 0x4D, "vfsgnjn": 0x4E, "vfsgnjx": 0x4F},
        "fdiv": {"vfdiv": 0x44},
    }
    for suffix, funct3 in ((f, _PACKED[f]), (f"r.{f}", _PACKED[f] + 4)):
        for unit, funct7s in funct7s_by_unit.items():
            for name, funct7 in funct7s.items():
                reads_rd = name in ("vfmac", "vfmre")
                yield _packed(f"{name}.{suffix}", funct3, funct7, unit, reads_rd=reads_rd)
        for funct7, name in enumerate(("vfeq", "vfne", "vflt", "vfge", "vfle", "vfgt"), 0x50):
            match = _bits(0x33, funct3, funct7)
            yield _row(f"{name}.{suffix}", match, "rd frs1 frs2", "fcmp", "Xfvec")
    yield _packed(f"vfsqrt.{f}", _PACKED[f], 0x47, "fdiv", 0)


def _cross_lane_rows() -> Iterator[Instruction]:
    for f, pairs in {"s": "a", "h": "ab", "b": "abcd"}.items():
        for (pair, letter), (source, funct7) in product(
            enumerate(pairs), (("s", 0x58), ("d", 0x5A))
        ):
            name, funct3 = f"vfcpk{letter}.{f}.{source}", _PACKED[f] + 4 * (pair & 1)
            yield _packed(name, funct3, funct7 + pair // 2, "fconv", reads_rd=f != "s")
    for formats in ("d.s", "s.h", "h.s", "s.b", "b.s", "h.b", "b.h", "h.h", "b.b"):
        funct3 = _PACKED.get(formats[0], 1)
        rs2 = 5 if formats == "h.h" else 4 + _PACKED[formats[2]]
        yield _packed(f"vfcvt.{formats}", funct3, 0x4C, "fconv", rs2)
        yield _packed(f"vfcvtu.{formats}", funct3 + 4, 0x4C, "fconv", rs2)
    sums = {"sum.s": (0, 28), "sum.h": (2, 30), "sum.b": (3, 7)}
    sums |= {"sumex.s.h": (0, 22), "sumex.h.b": (2, 23)}
    for name, (funct3, rs2) in sums.items():
        yield _packed(f"vf{name}", funct3, 0x47, "fdot", rs2, reads_rd=True)
        yield _packed(f"vfn{name}", funct3, 0x57, "fdot", rs2, reads_rd=True)
    for formats, funct3 in {"s.h": 0, "h.b": 2, "s.r.h": 4, "h.r.b": 6}.items():
        yield _packed(f"vfdotpex.{formats}", funct3, 0x4B, "fdot", reads_rd=True)
        yield _packed(f"vfndotpex.{formats}", funct3, 0x5D, "fdot", reads_rd=True)


def _packed_integer_rows(f: str) -> Iterator[Instruction]:
    """Too narrow an integer register makes these useless. They are here to be refused by name."""
    to_integer = {f"vfmv.x.{f}": (0, 0), f"vfclass.{f}": (0, 1)}
    to_integer |= {f"vfcvt.x.{f}": (0, 2), f"vfcvt.xu.{f}": (4, 2)}
    from_integer = {f"vfmv.{f}.x": (4, 0), f"vfcvt.{f}.x": (0, 3), f"vfcvt.{f}.xu": (4, 3)}
    for operands, rows in (("rd frs1", to_integer), ("frd rs1", from_integer)):
        for name, (funct3, rs2) in rows.items():
            match = _bits(0x33, _PACKED[f] + funct3, 0x4C, rs2)
            yield _row(name, match, operands, "fconv", "Xfvecint")


def _snitch_rows() -> Iterator[Instruction]:
    yield _row("frep.o", 0x8B, "rs1 body stagger_max stagger_mask", "frep", "Xfrep")
    yield _row("frep.i", 0x0B, "rs1 body stagger_max stagger_mask", "frep", "Xfrep")
    yield _row("scfgwi", 0x202B, "rs1 uimm12", "ssr", "Xssr")
    yield _row("scfgw", 0x20AB, "rs1 rs2", "ssr", "Xssr")
    yield _row("scfgri", 0x102B, "rd uimm12", "ssr", "Xssr")
    yield _row("scfgr", 0x902B, "rd rs2", "ssr", "Xssr")
    dma = {
        "dmsrc": "rs1 rs2",
        "dmdst": "rs1 rs2",
        "dmcpyi": "rd rs1 uimm5",
        "dmcpy": "rd rs1 rs2",
        "dmstati": "rd uimm5",
        "dmstat": "rd rs2",
        "dmstr": "rs1 rs2",
        "dmrep": "rs1",
        "dmuser": "rs1 rs2",
    }
    for funct7, (name, operands) in enumerate(dma.items()):
        yield _row(name, _bits(0x2B, 0, funct7), operands, "dma", "Xdma")
    yield _row("flt.d.copift", _bits(0x2B, 1, 0x51), "frd frs1 frs2", "fcmp", "Xcopift")
    yield _row("fcvt.d.w.copift", _bits(0x2B, 0, 0x69), "frd frs1 rm", "fconv", "Xcopift")
    yield _row("fcvt.d.wu.copift", _bits(0x2B, 0, 0x69, 1), "frd frs1 rm", "fconv", "Xcopift")


INSTRUCTIONS = (
    *_base_rows(),
    *_atomic_rows(),
    *(row for f in _SCALAR for row in _scalar_fp_rows(f)),
    *_format_conversion_rows(),
    *(row for f in _PACKED for row in _lanewise_rows(f)),
    *_cross_lane_rows(),
    *(row for f in _PACKED for row in _packed_integer_rows(f)),
    *_snitch_rows(),
)
BY_MNEMONIC = {row.mnemonic: row for row in INSTRUCTIONS}
