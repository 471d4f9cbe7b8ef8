"""The `chip` dialect: dispatches that several clusters share, and the barrier of all clusters."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, MemRefType, UnitAttr, i64
from xdsl.ir import Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from snitch_lowering.dialects.cluster import INDEX, VERSIONS_ATTRIBUTE


@irdl_op_definition
class DivideOp(IRDLOperation):
    """Run the body once for each number below `clusters`, on the cluster that has that number.

    The body runs one part of a dispatch. No part depends on another, and no two touch the same
    element of a buffer in the TCDM, so each cluster may use its own TCDM for it.
    """

    name = "chip.divide"

    clusters = prop_def(IntegerAttr[I64])
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    def __init__(self, clusters: int) -> None:
        super().__init__(
            properties={"clusters": IntegerAttr(clusters, i64)},
            attributes={VERSIONS_ATTRIBUTE: UnitAttr()},
            regions=[Region(Block(arg_types=[INDEX]))],
        )

    def verify_(self) -> None:
        if list(self.body.block.arg_types) != [INDEX]:
            raise VerifyException("expected the number of the cluster as the only argument")


@irdl_op_definition
class PartOp(IRDLOperation):
    """A flat buffer from the element `sum(coordinates[n] * steps[n])` on.

    It keeps the steps apart, so that a constant can be cut into tiles for each part.
    """

    name = "chip.part"

    buffer = operand_def(MemRefType)
    coordinates = var_operand_def(INDEX)
    steps = prop_def(DenseArrayBase.constr(i64))
    result = result_def(MemRefType)

    traits = traits_def(Pure())

    def __init__(
        self, buffer: SSAValue, coordinates: Sequence[SSAValue], steps: Sequence[int]
    ) -> None:
        super().__init__(
            operands=[buffer, coordinates],
            result_types=[buffer.type],
            properties={"steps": DenseArrayBase.from_list(i64, steps)},
        )

    @property
    def moves(self) -> list[tuple[SSAValue, int]]:
        """Each coordinate with its step."""
        return list(zip(self.coordinates, self.steps.get_values(), strict=True))

    def verify_(self) -> None:
        if len(self.coordinates) != len(self.steps) or min(self.steps.get_values(), default=0) < 0:
            raise VerifyException("expected a step that is not negative for each coordinate")


@irdl_op_definition
class HartIdOp(IRDLOperation):
    """The hart's number among those of all clusters, from 0."""

    name = "chip.hart_id"

    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[INDEX])


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Wait for all clusters: add `weight` to `counter` atomically, and poll until its sign changes.

    The weights of all clusters add up to 2^31, so the sign changes with the last of them, and the
    counter never needs a reset. With three clusters, they are 2^31 - 2, 1 and 1.

    Before `apply-plans` it stands for all that a cluster does. In hart form only the DMA hart runs
    it, and it orders just what that hart has waited for.
    """

    name = "chip.barrier"

    counter = operand_def(MemRefType)
    weight = operand_def(INDEX)

    assembly_format = "$counter `by` $weight attr-dict `:` type($counter)"

    def __init__(self, counter: SSAValue, weight: SSAValue) -> None:
        super().__init__(operands=[counter, weight])


def first_weight(clusters: int) -> int:
    """What the first cluster adds at a barrier. Each of the others adds 1."""
    return (1 << 31) - (clusters - 1)


Chip = Dialect("chip", [DivideOp, PartOp, HartIdOp, BarrierOp])
