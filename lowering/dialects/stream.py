"""Our ops in the `snitch_stream` dialect: stream jobs whose bounds may be run-time values."""

from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

FREP_ATTRIBUTE = "frep"
"""A unit attribute on an `scf.for` from 0 in steps of 1 that should become an FREP.

Its trip count is within the hardware's range, its index is unused and its body is FP work only.
"""


@irdl_op_definition
class ConfigureOp(IRDLOperation):
    """Write one configuration register of a mover, or of all three with mover 31."""

    name = "snitch_stream.configure"

    value = operand_def(IndexType)
    mover = prop_def(IntegerAttr)
    register = prop_def(IntegerAttr)

    def __init__(self, mover: int, register: int, value: SSAValue) -> None:
        properties = {"mover": IntegerAttr(mover, i64), "register": IntegerAttr(register, i64)}
        super().__init__(operands=[value], properties=properties)


@irdl_op_definition
class EnableOp(IRDLOperation):
    """Turn `ft0`-`ft2` into streams."""

    name = "snitch_stream.enable"

    assembly_format = "attr-dict"


@irdl_op_definition
class DisableOp(IRDLOperation):
    """Turn `ft0`-`ft2` back into registers, once the FP instructions before it have issued."""

    name = "snitch_stream.disable"

    assembly_format = "attr-dict"


@irdl_op_definition
class PopOp(IRDLOperation):
    """Take the next word of a read stream.

    It costs nothing if exactly one instruction uses it, in the order of the pops; else a move.
    """

    name = "snitch_stream.pop"

    mover = prop_def(IntegerAttr)
    result = result_def()

    def __init__(self, mover: int, result_type: Attribute) -> None:
        super().__init__(result_types=[result_type], properties={"mover": IntegerAttr(mover, i64)})


@irdl_op_definition
class PushOp(IRDLOperation):
    """Give a word to a write stream.

    It costs nothing if the value is used only here and its instruction can name the stream as its
    destination; else a move. Words reach the stream in the order of the pushes.
    """

    name = "snitch_stream.push"

    value = operand_def()
    mover = prop_def(IntegerAttr)

    def __init__(self, mover: int, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"mover": IntegerAttr(mover, i64)})


@irdl_op_definition
class FpuFenceOp(IRDLOperation):
    """Wait until every earlier FP instruction has issued."""

    name = "snitch_stream.fpu_fence"

    assembly_format = "attr-dict"


@irdl_op_definition
class WaitOp(IRDLOperation):
    """Poll a mover's status until its job is done, so that what it wrote is in memory."""

    name = "snitch_stream.wait"

    mover = prop_def(IntegerAttr)

    def __init__(self, mover: int) -> None:
        super().__init__(properties={"mover": IntegerAttr(mover, i64)})


OPS = (ConfigureOp, EnableOp, DisableOp, PopOp, PushOp, FpuFenceOp, WaitOp)
