"""The `fpu` dialect: floating-point instructions that are selected but have no registers yet."""

from collections.abc import Sequence
from functools import cache
from typing import get_args

from xdsl.dialects.builtin import AnyFloat, IntegerAttr, StringAttr, UnitAttr, VectorType, i64
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from snitch_isa.instructions import BY_MNEMONIC, Instruction

_mnemonic_attribute = cache(StringAttr)
_FP_TYPES = frozenset((*get_args(AnyFloat), VectorType))

STANDARD_MODE, ALTERNATE_MODE = 0, 3
ALL_MODES = frozenset(range(4))
"""Of CSR `fmode`. Bit 0 makes results, and bit 1 sources, bf16 for f16 and f8E4M3 for f8E5M2."""
_ALTERNATES = {"ah": "h", "ab": "b"}


@cache
def row_of(mnemonic: str) -> Instruction | None:
    """The hardware's instruction. In our mnemonics `ah` stands for bf16, and `ab` for f8E4M3."""
    return BY_MNEMONIC.get(".".join(_ALTERNATES.get(part, part) for part in mnemonic.split(".")))


@cache
def modes_of(mnemonic: str) -> frozenset[int]:
    """The values of `fmode` under which the hardware's instruction does what the mnemonic says."""
    formats = [part for part in mnemonic.split(".")[1:] if part != "r"] or [""]
    modes = ALL_MODES
    for bit, suffix in enumerate((formats[0], formats[-1])):
        if suffix in _ALTERNATES or suffix in _ALTERNATES.values():
            modes = frozenset(mode for mode in modes if mode >> bit & 1 == (suffix in _ALTERNATES))
    return modes


def in_fp_register(value: SSAValue | Attribute) -> bool:
    """Of a value or its type."""
    return type(getattr(value, "type", value)) in _FP_TYPES


@irdl_op_definition
class InstructionOp(IRDLOperation):
    """One FP instruction of the instruction table, other than a load or a store.

    The operands are its sources in assembly order and then, if it reads its destination
    (`vfmac.s`, `vfsum.s`), that value. Floats and vectors live in FP registers, whose bits the
    instruction takes as they are whatever their type; i32 and i1 live in integer registers.
    `rounding` is the value of the rm field, where the table's default is not wanted.
    """

    name = "fpu.instruction"

    sources = var_operand_def()
    mnemonic = prop_def(StringAttr)
    rounding = opt_prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = (
        "$mnemonic `(` $sources `)` (`rounding` $rounding^)? attr-dict"
        " `:` `(` type($sources) `)` `->` type($result)"
    )

    def __init__(
        self,
        mnemonic: str,
        sources: Sequence[SSAValue],
        result_type: Attribute,
        rounding: int | None = None,
    ) -> None:
        properties: dict[str, Attribute] = {"mnemonic": _mnemonic_attribute(mnemonic)}
        if rounding is not None:
            properties["rounding"] = IntegerAttr(rounding, i64)
        # Expansions make these by the thousand, and IRDL's general constructor is slow.
        Operation.__init__(
            self, operands=sources, result_types=[result_type], properties=properties
        )

    @property
    def row(self) -> Instruction:
        found = row_of(self.mnemonic.data)
        assert found is not None
        return found


@irdl_op_definition
class BitsOp(IRDLOperation):
    """An FP register that holds these 64 bits: a packed constant, or a NaN with a payload."""

    name = "fpu.bits"

    bits = prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "$bits attr-dict `:` type($result)"

    def __init__(self, bits: int, result_type: Attribute) -> None:
        super().__init__(result_types=[result_type], properties={"bits": IntegerAttr(bits, i64)})


@irdl_op_definition
class RetypeOp(IRDLOperation):
    """The same FP register under another type. No code."""

    name = "fpu.retype"

    value = operand_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value) `to` type($result)"

    def __init__(self, value: SSAValue, result_type: Attribute) -> None:
        super().__init__(operands=[value], result_types=[result_type])


@irdl_op_definition
class RegroupOp(IRDLOperation):
    """In a payload that is being lowered: an operand of several words as those, or the reverse."""

    name = "fpu.regroup"

    values = var_operand_def()
    regrouped = var_result_def()

    def __init__(self, values: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
        super().__init__(operands=[values], result_types=[types])


@irdl_op_definition
class WatchOp(IRDLOperation):
    """In a payload that is being lowered: the code is right only if these values are no NaN.

    With `infinite`, infinities are ordinary among them.
    """

    name = "fpu.watch"

    values = var_operand_def()
    infinite = opt_prop_def(UnitAttr)

    def __init__(self, values: Sequence[SSAValue], infinite: bool) -> None:
        super().__init__(
            operands=[values], properties={"infinite": UnitAttr() if infinite else None}
        )


@irdl_op_definition
class SetModeOp(IRDLOperation):
    """Write CSR `fmode`. No instruction that depends on it moves past this op."""

    name = "fpu.set_mode"

    mode = prop_def(IntegerAttr)

    assembly_format = "$mode attr-dict"

    def __init__(self, mode: int) -> None:
        super().__init__(properties={"mode": IntegerAttr(mode, i64)})


Fpu = Dialect("fpu", [InstructionOp, BitsOp, RetypeOp, RegroupOp, WatchOp, SetModeOp])
