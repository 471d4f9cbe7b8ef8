"""Pseudo-instructions, and the instructions that they stand for."""

import difflib
from collections.abc import Iterator
from functools import cache

from snitch_isa.errors import AssemblyError
from snitch_isa.fields import FIELDS
from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.program import Label, Op, Operand, Ref

# `$n` is the pseudo-instruction's operand n.
_DEFINITIONS = [
    ("nop", "addi zero zero 0"),
    ("mv", "addi $0 $1 0"),
    ("not", "xori $0 $1 -1"),
    ("neg", "sub $0 zero $1"),
    ("zext.b", "andi $0 $1 255"),
    ("seqz", "sltiu $0 $1 1"),
    ("snez", "sltu $0 zero $1"),
    ("sltz", "slt $0 $1 zero"),
    ("sgtz", "slt $0 zero $1"),
    ("sgt", "slt $0 $2 $1"),
    ("sgtu", "sltu $0 $2 $1"),
    ("beqz", "beq $0 zero $1"),
    ("bnez", "bne $0 zero $1"),
    ("blez", "bge zero $0 $1"),
    ("bgez", "bge $0 zero $1"),
    ("bltz", "blt $0 zero $1"),
    ("bgtz", "blt zero $0 $1"),
    ("bgt", "blt $1 $0 $2"),
    ("ble", "bge $1 $0 $2"),
    ("bgtu", "bltu $1 $0 $2"),
    ("bleu", "bgeu $1 $0 $2"),
    ("j", "jal zero $0"),
    ("jal", "jal ra $0"),
    ("jr", "jalr zero 0 $0"),
    ("jr", "jalr zero $0 $1"),
    ("jalr", "jalr ra 0 $0"),
    ("jalr", "jalr ra $0 $1"),
    ("ret", "jalr zero 0 ra"),
    ("unimp", "csrrw zero cycle zero"),
    ("csrr", "csrrs $0 $1 zero"),
    ("fmv.s.x", "fmv.w.x $0 $1"),
    ("fmv.x.s", "fmv.x.w $0 $1"),
]
for _kind in ("w", "s", "c", "wi", "si", "ci"):
    _DEFINITIONS.append((f"csr{_kind}", f"csrr{_kind} zero $0 $1"))
for _csr in ("cycle", "cycleh", "time", "timeh", "instret", "instreth"):
    _DEFINITIONS.append((f"rd{_csr}", f"csrrs $0 {_csr} zero"))
for _stem, _csr in {"csr": "fcsr", "rm": "frm", "flags": "fflags"}.items():
    _DEFINITIONS.append((f"fr{_stem}", f"csrrs $0 {_csr} zero"))
    for _i in ("", "i"):
        _DEFINITIONS.append((f"fs{_stem}{_i}", f"csrrw{_i} zero {_csr} $0"))
        _DEFINITIONS.append((f"fs{_stem}{_i}", f"csrrw{_i} $0 {_csr} $1"))
for _f in "sdhb":
    _DEFINITIONS += [
        (f"fmv.{_f}", f"fsgnj.{_f} $0 $1 $1"),
        (f"fneg.{_f}", f"fsgnjn.{_f} $0 $1 $1"),
        (f"fabs.{_f}", f"fsgnjx.{_f} $0 $1 $1"),
        (f"fgt.{_f}", f"flt.{_f} $0 $2 $1"),
        (f"fge.{_f}", f"fle.{_f} $0 $2 $1"),
    ]
for _f in "shb":
    _DEFINITIONS += [
        (f"vfneg.{_f}", f"vfsgnjn.{_f} $0 $1 $1"),
        (f"vfabs.{_f}", f"vfsgnjx.{_f} $0 $1 $1"),
    ]

_ALIASES = {
    (name, len({word for word in text.split() if word.startswith("$")})): text.split()
    for name, text in _DEFINITIONS
}
_COUNTS = {name: len(row.fields) for name, row in BY_MNEMONIC.items()}
_EXTENSIONS = {"sext.b": ("srai", 24), "sext.h": ("srai", 16), "zext.h": ("srli", 16)}
_SEQUENCES = {
    **{(name, 2): ("rd", "rs1") for name in _EXTENSIONS},
    ("li", 2): ("rd", "value"),
    ("la", 2): ("rd", "value"),
    ("lla", 2): ("rd", "value"),
    ("call", 1): ("value",),
    ("tail", 1): ("value",),
}


@cache
def fields_of(mnemonic: str, count: int) -> tuple[str, ...]:
    """The field of each of `count` operands; `value` where any 32 bits will do."""
    if sequence := _SEQUENCES.get((mnemonic, count)):
        return sequence
    if alias := _ALIASES.get((mnemonic, count)):
        fields = dict(zip(alias[1:], BY_MNEMONIC[alias[0]].fields, strict=False))
        return tuple(fields[f"${index}"] for index in range(count))
    forms = [*_ALIASES, *_SEQUENCES]
    counts = {number for name, number in forms if name == mnemonic}
    if row := BY_MNEMONIC.get(mnemonic):
        counts |= {len(row.fields), sum(FIELDS[name].default is None for name in row.fields)}
        if count in counts:
            return row.fields[:count]
    if counts:
        expected = " or ".join(map(str, sorted(counts)))
        raise AssemblyError(f"`{mnemonic}` takes {expected} operands, not {count}")
    if mnemonic.startswith("c."):
        raise AssemblyError(f"Snitch has no compressed instructions such as `{mnemonic}`")
    close = difflib.get_close_matches(
        mnemonic, [*BY_MNEMONIC, *(name for name, _ in forms)], 1, 0.8
    )
    hint = f"; did you mean `{close[0]}`?" if close else ""
    raise AssemblyError(f"unknown instruction `{mnemonic}`{hint}")


def split_address(value: int) -> tuple[int, int]:
    """The operands of `lui` and of the sign-extending instruction after it."""
    low = (value & 0xFFF ^ 0x800) - 0x800
    return value - low >> 12 & 0xF_FFFF, low


def pc_relative(
    register: Operand, target: Operand, label: str, mnemonic: str, first: Operand
) -> list[Op | Label]:
    """`auipc register`, then `mnemonic first` with the rest of the distance to `target`."""
    if not isinstance(target, Ref) or target.part or target.minus:
        raise AssemblyError("expected a symbol")
    low = Ref(label, part="pcrel_lo")
    operands = (first, register, low) if mnemonic == "addi" else (first, low, register)
    high = Op("auipc", (register, target._replace(part="pcrel_hi")))
    return [Label(label), high, Op(mnemonic, operands)]


def _load_immediate(rd: Operand, value: Operand) -> list[Op | Label]:
    if isinstance(value, Ref) and not value.part:
        high, low = value._replace(part="hi"), value._replace(part="lo")
    elif isinstance(value, int) and -(1 << 31) <= value < 1 << 32:
        high, low = split_address(value)
    else:
        raise AssemblyError(f"the immediate must fit in 32 bits, not {value}")
    if high == 0:
        return [Op("addi", (rd, "zero", low))]
    upper = Op("lui", (rd, high))
    return [upper, Op("addi", (rd, rd, low))] if low else [upper]


def expand(op: Op, labels: Iterator[str]) -> list[Op | Label]:
    """Rows of the instruction table with all of their operands. `labels` gives fresh names."""
    mnemonic, operands = op.mnemonic, op.operands
    if _COUNTS.get(mnemonic) == len(operands):
        return [op]
    fields = fields_of(mnemonic, len(operands))
    if alias := _ALIASES.get((mnemonic, len(operands))):
        arguments = [
            operands[int(word[1])] if word[0] == "$" else word if word[0].isalpha() else int(word)
            for word in alias[1:]
        ]
        return [Op(alias[0], tuple(arguments))]
    if mnemonic == "li" or (mnemonic in ("la", "lla") and isinstance(operands[1], int)):
        return _load_immediate(*operands)
    if mnemonic in ("la", "lla"):
        return pc_relative(operands[0], operands[1], next(labels), "addi", operands[0])
    if mnemonic in _EXTENSIONS:
        shift, bits = _EXTENSIONS[mnemonic]
        return [Op("slli", (*operands, bits)), Op(shift, (operands[0], operands[0], bits))]
    if mnemonic in ("call", "tail"):
        scratch, link = ("ra", "ra") if mnemonic == "call" else ("t1", "zero")
        return pc_relative(scratch, operands[0], next(labels), "jalr", link)
    omitted = BY_MNEMONIC[mnemonic].fields[len(fields) :]
    return [Op(mnemonic, (*operands, *(FIELDS[name].default or 0 for name in omitted)))]
