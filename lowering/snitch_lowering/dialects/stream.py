"""The `ssr` dialect: stream jobs whose bounds may be run-time values."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.builtin import IndexType, IntegerAttr, i64
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.traits import NoTerminator

FREP_ATTRIBUTE = "frep"
"""A unit attribute on an `scf.for` from 0 in steps of 1 that should become an FREP.

Its trip count is at most the hardware's, its index is unused and its body is FP work only. It
stays a plain loop if moves or spills make the body too long.
"""

STREAMS_ATTRIBUTE = "streams"
"""A unit attribute on a `func.call` that needs streams enabled, and leaves any settings behind."""

REPEAT, BOUND, STRIDE, LAUNCH_READ, LAUNCH_WRITE = 1, 2, 6, 24, 28
"""A mover's registers. All but the first are followed by those for further dimensions."""

INDEX_FORMAT, INDEX_BASE, LAUNCH_INDIRECT = 10, 11, 16
"""For an indirect job: log2 of an index's bytes, the table's address, and that of the indices."""

READ_ONLY = 12
"""A write to it changes nothing, but like any other it stalls while a job waits in the mover."""

ALL_MOVERS = 31
_number = cache(lambda number: IntegerAttr(number, i64))


@irdl_op_definition
class SectionOp(IRDLOperation):
    """The code of one nest, whose memory accesses need no fence among themselves.

    It exists only within the kernel stage, until the fences between sections are in place. If it
    has results, it ends in a `nest.yield` of them.
    """

    name = "ssr.section"

    outputs = var_result_def()
    body = region_def("single_block")

    traits = traits_def(NoTerminator())
    assembly_format = "$body attr-dict (`->` type($outputs)^)?"

    def __init__(self, body: Block, types: Sequence[Attribute] = ()) -> None:
        super().__init__(result_types=[types], regions=[Region(body)])


@irdl_op_definition
class ConfigureOp(IRDLOperation):
    """Write one configuration register of a mover, or of all three with mover 31."""

    name = "ssr.configure"

    value = operand_def(IndexType)
    mover = prop_def(IntegerAttr)
    register = prop_def(IntegerAttr)

    def __init__(self, mover: int, register: int, value: SSAValue) -> None:
        # Kernels make these by the thousand, and IRDL's general constructor is slow.
        properties = {"mover": _number(mover), "register": _number(register)}
        Operation.__init__(self, operands=[value], properties=properties)

    @property
    def launches(self) -> bool:
        return self.register.value.data >= LAUNCH_INDIRECT


@irdl_op_definition
class EnableOp(IRDLOperation):
    """Turn `ft0`-`ft2` into streams."""

    name = "ssr.enable"

    assembly_format = "attr-dict"


@irdl_op_definition
class DisableOp(IRDLOperation):
    """Turn `ft0`-`ft2` back into registers, once the FP instructions before it have issued."""

    name = "ssr.disable"

    assembly_format = "attr-dict"


@irdl_op_definition
class PopOp(IRDLOperation):
    """Take the next word of a read stream.

    It costs nothing if exactly one instruction uses it, in the order of the pops; else a move.
    """

    name = "ssr.pop"

    mover = prop_def(IntegerAttr)
    result = result_def()

    def __init__(self, mover: int, result_type: Attribute) -> None:
        Operation.__init__(self, result_types=[result_type], properties={"mover": _number(mover)})


@irdl_op_definition
class PushOp(IRDLOperation):
    """Give a word to a write stream.

    It costs nothing if the value is used only here and its instruction can name the stream as its
    destination; else a move. Words reach the stream in the order of the pushes.
    """

    name = "ssr.push"

    value = operand_def()
    mover = prop_def(IntegerAttr)

    def __init__(self, mover: int, value: SSAValue) -> None:
        Operation.__init__(self, operands=[value], properties={"mover": _number(mover)})


@irdl_op_definition
class FpuFenceOp(IRDLOperation):
    """Wait until every earlier FP instruction has issued."""

    name = "ssr.fpu_fence"

    assembly_format = "attr-dict"


@irdl_op_definition
class WaitOp(IRDLOperation):
    """Poll a mover's status until its job is done, so that what it wrote is in memory."""

    name = "ssr.wait"

    mover = prop_def(IntegerAttr)

    def __init__(self, mover: int) -> None:
        super().__init__(properties={"mover": _number(mover)})


Ssr = Dialect(
    "ssr", [SectionOp, ConfigureOp, EnableOp, DisableOp, PopOp, PushOp, FpuFenceOp, WaitOp]
)
