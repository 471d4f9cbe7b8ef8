"""From an instruction word to an `Op`, once for each word, by `snitch_isa`'s table."""

from snitch_isa.encoding import decode
from snitch_isa.instructions import Instruction
from snitch_sim.fp.operation import is_wide_multiply_add, operation_of
from snitch_sim.models import (
    COMPUTE_HART,
    DMA_HART,
    FORMATS,
    NEVER_MET,
    UNITS,
    WITH_COPIFT,
    WITH_DIVIDER,
    Action,
    Engine,
    Kind,
    Op,
    Unit,
)

_KINDS_BY_MNEMONIC = {
    "auipc": Kind.AUIPC,
    "jal": Kind.JAL,
    "jalr": Kind.JALR,
    "fence": Kind.FENCE,
    "fence.tso": Kind.FENCE,
    "fence.i": Kind.FENCE_I,
    "ecall": Kind.ECALL,
    "ebreak": Kind.EBREAK,
    "mret": Kind.MRET,
    "wfi": Kind.WFI,
    "frep.i": Kind.ILLEGAL,
    "scfgr": Kind.STREAM_READ,
    "scfgri": Kind.SCFGRI,
}
_KINDS_BY_UNIT = {
    "alu": Kind.ALU,
    "branch": Kind.BRANCH,
    "load": Kind.MEMORY,
    "store": Kind.MEMORY,
    "atomic": Kind.MEMORY,
    "csr": Kind.CSR,
    "mul": Kind.MULTIPLY,
    "div": Kind.DIVIDE,
    "ssr": Kind.STREAM_WRITE,
    "dma": Kind.DMA,
    "frep": Kind.FREP,
    "fload": Kind.FP_MEMORY,
    "fstore": Kind.FP_MEMORY,
}
# The CSR accesses that go to the FPSS. Other forms on the same CSRs stay in the core.
_KINDS_BY_CSR = {
    ("csrrsi", 0x7C0): Kind.STREAM_SWITCH,
    ("csrrci", 0x7C0): Kind.STREAM_SWITCH,
    ("csrrs", 0x7C3): Kind.CHAINING,
    ("csrrc", 0x7C3): Kind.CHAINING,
}
_ON_EVERY_HART = ("I", "M", "A", "F", "D", "Zicsr", "Zifencei")
_IMMEDIATES = ("imm12", "store12", "branch", "jump", "uimm12", "uimm5", "zimm")
_DYNAMIC_ROUNDING = 7
# A long-lived process starts over with a new engine once it has met this many words.
_MAX_SHARED_WORDS = 1 << 16


class Decoder:
    """All runs in a process share one, because starting Unicorn and translating are slow."""

    _shared: "Decoder | None" = None

    def __init__(self) -> None:
        self.engine = Engine()
        self._ops: dict[int, Op] = {}

    @classmethod
    def shared(cls) -> "Decoder":
        if cls._shared is None or len(cls._shared._ops) > _MAX_SHARED_WORDS:
            cls._shared = cls()
        return cls._shared

    def op(self, word: int) -> Op:
        if word not in self._ops:
            op = Op()
            op.word = word
            op.needs = NEVER_MET
            op.rd = word >> 7 & 31
            op.waits_for = 1 << op.rd  # the core checks these bits of any instruction
            if (decoded := decode(word)) is not None:
                self._describe(op, *decoded)
            self._ops[word] = op
        return self._ops[word]

    def op_without_copift(self, word: int) -> Op:
        """Only Xcopift's decoder takes `scfgri` for one of its own."""
        op = self.op(word)
        if op.kind == Kind.SCFGRI:
            op = Op()
            op.word, op.rd, op.immediate = word, word >> 7 & 31, word >> 20
            op.kind, op.needs = Kind.STREAM_READ, COMPUTE_HART
            op.waits_for, op.writes_later = 1 << op.rd, True
        return op

    def _describe(self, op: Op, row: Instruction, operands: dict[str, int]) -> None:
        kind = _KINDS_BY_MNEMONIC.get(row.mnemonic, _KINDS_BY_UNIT.get(row.unit, Kind.FP_COMPUTE))
        if row.extension == "Xfvecint":
            kind = Kind.UNSUPPORTED
        op.kind = kind = _KINDS_BY_CSR.get((row.mnemonic, operands.get("csr", 0)), kind)
        op.needs = NEVER_MET if kind == Kind.ILLEGAL else _needs(row)
        op.rs1 = operands.get("rs1", operands.get("base", 0))
        op.rs2 = operands.get("rs2", 0)
        op.waits_for |= 1 << op.rs1 | 1 << op.rs2
        upper = operands.get("imm20", 0) << 12
        op.immediate = next((operands[f] for f in _IMMEDIATES if f in operands), upper) % 2**32
        if "rd" in operands and kind <= Kind.FP_COMPUTE:
            op.writes_later = kind == Kind.MEMORY or kind >= Kind.MULTIPLY
            op.writes_at_issue = not op.writes_later and op.rd != 0
        if kind in (Kind.ALU, Kind.MULTIPLY, Kind.DIVIDE):
            op.engine_pc = self.engine.add(op.word)
        elif kind == Kind.BRANCH:
            op.engine_pc = self.engine.add_branch(op.word)
        elif row.access_bytes:
            name = row.mnemonic.partition(".")[0] if row.unit == "atomic" else row.unit
            op.action = Action[name.removeprefix("f").upper()]
            op.size_bytes = row.access_bytes
            op.signed = row.mnemonic in ("lb", "lh")
        if kind > Kind.FREP:
            _describe_fp(op, row, operands)


def _needs(row: Instruction) -> int:
    if row.extension == "Xdma":
        return DMA_HART
    needs = 0 if row.extension in _ON_EVERY_HART else COMPUTE_HART
    return needs | WITH_DIVIDER * (row.unit == "fdiv") | WITH_COPIFT * (row.extension == "Xcopift")


def _pipeline(row: Instruction) -> int:
    if row.unit != "fcmp":
        return Unit[row.unit.upper()]
    suffixes = row.mnemonic.replace(".w", ".s").split(".")[1:]
    return UNITS + next(FORMATS.index(suffix) for suffix in suffixes if suffix in FORMATS)


def _describe_fp(op: Op, row: Instruction, operands: dict[str, int]) -> None:
    op.bypass = row.route == "bypass" or row.unit == "csr"
    sources = {operands[field] for field in ("frs1", "frs2", "frs3") if field in operands}
    op.third_source = operands.get("frs3", op.rd)
    op.fp_sources = sum(1 << register for register in sources) | row.reads_rd << op.rd
    op.fp_destination = ("frd" in operands) << op.rd
    op.takes_integer = row.unit != "csr" and ("rs1" in operands or "base" in operands)
    op.arithmetic = row.arithmetic
    if op.kind == Kind.FP_COMPUTE:
        op.pipeline = _pipeline(row)
        op.rounding = operands.get("rm", operands.get("rm_exact", _DYNAMIC_ROUNDING))
        op.operation = operation_of(row.mnemonic)
        op.multiply_add = is_wide_multiply_add(op.operation)
        op.is_plain = "frd" in operands and not (op.takes_integer or op.bypass)
