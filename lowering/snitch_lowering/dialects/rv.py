"""The `rv` dialect: what xDSL's RISC-V dialects lack, above all branches that keep their structure.

A value whose type names a register stands for that register. `places` says where each argument,
and then each result, is passed: in a register, or at an offset on the stack.
"""

from xdsl.backend.register_type import RegisterAllocatedMemoryEffect
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.riscv.registers import FloatRegisterType, IntRegisterType, RISCVRegisterType
from xdsl.ir import Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import EffectInstance, IsTerminator, MemoryEffect

_TYPED = " attr-dict-with-keyword `:` functional-type(operands, results)"


class _FpuEffects(MemoryEffect):
    """Lets an FREP hold FP arithmetic. The effects of anything else are unknown."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance] | None:
        if not any(isinstance(result.type, FloatRegisterType) for result in op.results):
            return None
        effects = RegisterAllocatedMemoryEffect.get_effects(op)
        return {each for each in effects if each.kind.name == "WRITE"}


@irdl_op_definition
class AnyInstructionOp(IRDLOperation):
    """An instruction or pseudo-instruction for which xDSL has no op, or none with all its operands.

    Sources and immediates are each in assembly order. A destination that is read comes last.
    """

    name = "rv.instruction"

    sources = var_operand_def(RISCVRegisterType)
    mnemonic = prop_def(StringAttr)
    immediates = opt_prop_def(ArrayAttr)
    result = opt_result_def(RISCVRegisterType)

    traits = traits_def(_FpuEffects())
    assembly_format = "$mnemonic `(` $sources `)` ($immediates^)?" + _TYPED


@irdl_op_definition
class ConditionalOp(IRDLOperation):
    """Compares two registers as the branch `b<condition>` does, and runs one of its regions."""

    name = "rv.if"

    tested = var_operand_def(IntRegisterType)
    condition = prop_def(StringAttr)
    values = var_result_def(RISCVRegisterType)
    then = region_def("single_block")
    otherwise = region_def("single_block")

    assembly_format = "$condition `(` $tested `)`" + _TYPED + " $then `else` $otherwise"


@irdl_op_definition
class DoWhileOp(IRDLOperation):
    """Runs its body, and then again on what that yields for as long as `condition` holds.

    The last two values that the body yields are only compared.
    """

    name = "rv.do_while"

    initial = var_operand_def(RISCVRegisterType)
    condition = prop_def(StringAttr)
    values = var_result_def(RISCVRegisterType)
    body = region_def("single_block")

    assembly_format = "$condition `(` $initial `)`" + _TYPED + " $body"


@irdl_op_definition
class InternalCallOp(IRDLOperation):
    name = "rv.call"

    arguments = var_operand_def(RISCVRegisterType)
    callee = prop_def(StringAttr)
    values = var_result_def(RISCVRegisterType)

    assembly_format = "$callee `(` $arguments `)`" + _TYPED


class _BlockEnd(IRDLOperation):
    values = var_operand_def(RISCVRegisterType)

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


@irdl_op_definition
class BlockYieldOp(_BlockEnd):
    name = "rv.yield"


@irdl_op_definition
class EarlyReturnOp(_BlockEnd):
    """Returns from the function, from any depth."""

    name = "rv.return"


Rv = Dialect(
    "rv", [AnyInstructionOp, ConditionalOp, DoWhileOp, InternalCallOp, BlockYieldOp, EarlyReturnOp]
)
