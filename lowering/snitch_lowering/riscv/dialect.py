"""Allocated code as xDSL ops, and those as the assembler's objects.

A function is one block with labels, as in xDSL's own last stages. Each operand's type names its
register, and its value comes from the last instruction since a label to write that register.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import cast

from xdsl.dialects import riscv, riscv_func, riscv_snitch, rv32
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    i32,
)
from xdsl.dialects.riscv.attrs import i12, si12, ui5
from xdsl.dialects.riscv.ops import GetFloatRegisterOp, LabelOp
from xdsl.dialects.riscv.registers import FloatRegisterType, IntRegisterType, RISCVRegisterType
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    opt_result_def,
    prop_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.program import Item, Label, Op, Operand, Ref
from snitch_isa.registers import FP_REGISTERS, INT_REGISTERS
from snitch_lowering.errors import CompileError
from snitch_lowering.riscv.code import MARK, REGISTERS, Instruction, Value

_PSEUDO_FIELDS = {
    "li": ("rd", "imm32"),
    "la": ("rd", "symbol"),
    "mv": ("rd", "rs1"),
    "fmv.d": ("frd", "frs1"),
    "j": ("jump",),
    "call": ("jump",),
    "ret": (),
}
_FIELDS = {name: row.fields for name, row in BY_MNEMONIC.items()} | _PSEUDO_FIELDS
_RESULT_FIELDS = ("rd", "frd")
_SOURCE_FIELDS = ("rs1", "rs2", "base", "frs1", "frs2", "frs3")


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """Any row of the instruction table, for those that xDSL lacks or has wrong.

    Sources and immediates are each in assembly order. A destination that is read comes last.
    """

    name = "riscv_snitch.instruction"

    sources = var_operand_def(RISCVRegisterType)
    mnemonic = prop_def(StringAttr)
    immediates = opt_prop_def(ArrayAttr)
    result = opt_result_def(RISCVRegisterType)

    assembly_format = (
        "$mnemonic `(` $sources `)` ($immediates^)? attr-dict"
        " `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        mnemonic = self.mnemonic.data
        if mnemonic not in _FIELDS:
            raise VerifyException(f"`{mnemonic}` is not in the instruction table")
        fields = [field for field in _FIELDS[mnemonic] if field in _RESULT_FIELDS + _SOURCE_FIELDS]
        fields.sort(key=lambda field: field not in _RESULT_FIELDS)
        values = [*self.results, *self.operands]
        accumulates = mnemonic in BY_MNEMONIC and BY_MNEMONIC[mnemonic].reads_rd
        if accumulates and values and values.pop().type not in self.result_types:
            raise VerifyException("the last source must be in the destination register")
        kinds = [isinstance(value.type, FloatRegisterType) for value in values]
        if kinds != [field.startswith("f") for field in fields]:
            raise VerifyException(f"`{mnemonic}` takes the registers {', '.join(fields)}")


def snitch_dialect() -> Dialect:
    upstream = riscv_snitch.RISCV_Snitch
    return Dialect(upstream.name, [*upstream.operations, InstructionOp], [*upstream.attributes])


def _upstream_ops() -> dict[str, tuple[type[Operation], str, IntegerType]]:
    """By mnemonic: xDSL's op, and the name and type of its one immediate if it has any."""
    classes = {
        op.name.partition(".")[2]: op
        for dialect in (riscv_snitch.RISCV_Snitch, rv32.RV32, riscv.RISCV)
        for op in dialect.operations
    }
    groups = {
        ("immediate", si12): "addi slti sltiu andi ori xori lb lbu lh lhu lw scfgwi",
        ("immediate", i12): "flw fld",
        ("immediate", ui5): "slli srli srai",
        ("immediate", i32): "li",
        ("offset", si12): "beq bne blt bge bltu bgeu",
        ("", i32): "mv add sub and or xor sll srl sra slt sltu mul mulh mulhu div divu rem remu"
        " dmsrc dmdst dmstr dmrep fmv.d fmv.w.x fmv.x.w fmadd.d fmadd.s fmsub.d fmsub.s",
    }
    return {name: (classes[name], *key) for key, names in groups.items() for name in names.split()}


_UPSTREAM = _upstream_ops()
_MNEMONICS = {op_type: mnemonic for mnemonic, (op_type, _, _) in _UPSTREAM.items()}
_TYPES = dict(
    zip(
        REGISTERS,
        (
            *map(IntRegisterType.from_name, INT_REGISTERS),
            *map(FloatRegisterType.from_name, FP_REGISTERS),
        ),
        strict=True,
    )
)


@lru_cache(maxsize=4096)
def _attribute(immediate: int | str, bits: IntegerType = i32) -> Attribute:
    return StringAttr(immediate) if isinstance(immediate, str) else IntegerAttr(immediate, bits)


def function_op(
    name: str, visibility: StringAttr | None, code: list[Instruction]
) -> riscv_func.FuncOp:
    ops: list[Operation] = []
    current: dict[Value, SSAValue] = {}
    for instruction in code:
        if instruction.mnemonic == MARK:
            ops.append(LabelOp.create(attributes={"label": _attribute(instruction.immediates[0])}))
            current.clear()
            continue
        for source in instruction.sources:
            if source not in current:
                reader = GetFloatRegisterOp if source.is_float else rv32.GetRegisterOp
                ops.append(reader.create(result_types=[_TYPES[source]]))
                current[source] = ops[-1].results[0]
        ops.append(_op(instruction, [current[source] for source in instruction.sources]))
        if instruction.result is not None:
            current[instruction.result] = ops[-1].results[0]
        elif instruction.mnemonic == "call":
            current.clear()
    # The last `ret` is also the terminator of the block.
    ops[-1:] = [riscv_func.ReturnOp()]
    return riscv_func.FuncOp(name, Region(Block(ops)), ((), ()), visibility)


def _op(instruction: Instruction, sources: list[SSAValue]) -> Operation:
    mnemonic, immediates = instruction.mnemonic, instruction.immediates
    types = [] if instruction.result is None else [_TYPES[instruction.result]]
    if mnemonic in _UPSTREAM:
        op_type, name, bits = _UPSTREAM[mnemonic]
        if name or not immediates:
            attributes = {name: _attribute(immediates[0], bits)} if name else {}
            return op_type.create(operands=sources, result_types=types, attributes=attributes)
    properties = {"mnemonic": _attribute(mnemonic)}
    if immediates:
        properties["immediates"] = _immediates(immediates)
    return InstructionOp.create(operands=sources, result_types=types, properties=properties)


@lru_cache(maxsize=4096)
def _immediates(immediates: tuple[int | str, ...]) -> Attribute:
    return ArrayAttr(map(_attribute, immediates))


def assembly_of(module: ModuleOp) -> list[Item]:
    """The code of every function in the module, each after a label that is its name."""
    items: list[Item] = []
    for function in module.ops:
        if isinstance(function, riscv_func.FuncOp) and function.body.blocks:
            items += Label(function.sym_name.data), *_items(function)
    return items


def _items(function: riscv_func.FuncOp) -> Iterator[Item]:
    for op in function.body.ops:
        if isinstance(op, InstructionOp):
            yield _assembled(op, op.mnemonic.data, op.immediates.data if op.immediates else ())
        elif (mnemonic := _MNEMONICS.get(type(op))) is not None:
            name = _UPSTREAM[mnemonic][1]
            yield _assembled(op, mnemonic, (op.attributes[name],) if name else ())
        elif isinstance(op, LabelOp):
            yield Label(op.label.data)
        elif isinstance(op, riscv_func.ReturnOp):
            yield Op("ret")
        elif not isinstance(op, GetFloatRegisterOp | rv32.GetRegisterOp):
            raise CompileError.at(op, f"`{op.name}` is not an op that `lower-to-riscv` writes")


def _assembled(op: Operation, mnemonic: str, attributes: tuple[Attribute, ...]) -> Op:
    def register(value: SSAValue) -> str:
        return cast(RISCVRegisterType, value.type).register_name

    sources = iter(op.operands)
    immediates = [
        a.data if isinstance(a, StringAttr) else cast(IntegerAttr, a).value.data for a in attributes
    ]
    operands: list[Operand] = []
    for field in _FIELDS[mnemonic]:
        if field in _RESULT_FIELDS:
            operands.append(register(op.results[0]))
        elif field in _SOURCE_FIELDS:
            operands.append(register(next(sources)))
        elif field == "symbol":
            operands.append(Ref(str(immediates[0]), int(immediates[1])))
        elif immediates:
            immediate = immediates.pop(0)
            operands.append(Ref(immediate) if isinstance(immediate, str) else immediate)
    return Op(mnemonic, tuple(operands))
