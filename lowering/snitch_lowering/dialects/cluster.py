"""The `cluster` dialect: dispatches, addresses, harts, the barrier and the DMA engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import NoTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from snitch_lowering.dialects.buffers import buffer_type, element_type
from snitch_lowering.dialects.fields import FieldsAttr
from snitch_lowering.dialects.scheme import PlanAttr

INDEX = IndexType()

BEGIN_MARK, END_MARK = "__snitch_begin_", "__snitch_end_"
"""With the number of a dispatch, the symbols that hart 0 passes before and after it."""

FACTS_ATTRIBUTE = "cluster.facts"
"""Marks a function as a dispatch."""

VERSIONS_ATTRIBUTE = "cluster.versions"
"""A unit attribute on an op that holds several ways to tile one dispatch, or its parts for several
clusters. All the dispatches in it have the label of the first."""

INDEPENDENT_ATTRIBUTE = "cluster.independent"
"""A unit attribute on a loop: no trip touches memory that another trip writes."""


@irdl_op_definition
class DispatchOp(IRDLOperation):
    """Nests that share one loop over tiles. Its meaning is that of the nests in order.

    The first `shared_loops` loops of every nest have the same bounds, and no iteration of them
    depends on another, in any nest. The `in_place` buffers are reached in more than one way, so the
    harts may not work on copies of their tiles. A `memref.alloc` in the body exists only as tiles.
    At the end of its stage it becomes a function and a `cluster.run`.
    """

    name = "cluster.dispatch"

    in_place = var_operand_def(MemRefType)
    label = prop_def(StringAttr)
    nodes = opt_prop_def(ArrayAttr[StringAttr])
    """The ONNX nodes, or the named locations, that it computes."""
    shared_loops = prop_def(IntegerAttr)
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    def __init__(self, shared_loops: int, nests: Block) -> None:
        properties = {"label": StringAttr(""), "shared_loops": IntegerAttr(shared_loops, i64)}
        super().__init__(operands=[()], properties=properties, regions=[Region(nests)])


@dataclass(frozen=True)
class DispatchFacts:
    """What planning must know of a dispatch once it is a function."""

    shared_loops: int = 0
    in_place: tuple[int, ...] = ()
    constants: tuple[int, ...] = ()
    """Like `in_place`, positions of arguments. Every caller passes a constant global for these."""
    tiles: tuple[int, ...] = ()
    """The user's tile sizes for the loops of the main nest, if there are any."""
    clusters: tuple[int, ...] = ()
    """For one cluster's part of a dispatch: among how many each shared loop was divided."""


@irdl_attr_definition
class FactsAttr(FieldsAttr[DispatchFacts]):
    name = FACTS_ATTRIBUTE
    default = DispatchFacts()


@irdl_op_definition
class RunOp(IRDLOperation):
    """Run the dispatch that a function holds. Buffers may be longer than its type says."""

    name = "cluster.run"

    arguments = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    label = prop_def(StringAttr)
    nodes = opt_prop_def(ArrayAttr[StringAttr])

    assembly_format = "$label $callee `(` $arguments `)` attr-dict `:` `(` type($arguments) `)`"
    irdl_options = (ParsePropInAttrDict(),)


@irdl_op_definition
class LinkedCallOp(IRDLOperation):
    """Call a function that the model only declares, on every hart (docs/kernels.md).

    It may read and write all of its buffers. Its results are tensors, which bufferization turns
    into further arguments. In hart form it stands between barriers, and takes the scratch space.
    """

    name = "cluster.call"

    arguments = var_operand_def()
    symbol = prop_def(StringAttr)
    tensors = var_result_def()

    def __init__(
        self, symbol: str, arguments: Sequence[SSAValue], results: Sequence[Attribute] = ()
    ) -> None:
        properties = {"symbol": StringAttr(symbol)}
        super().__init__(operands=[arguments], result_types=[results], properties=properties)


@irdl_op_definition
class PlaceOp(IRDLOperation):
    """A temporary that has been given `bytes` of the buffer `memory`, from `offset` on. No code."""

    name = "cluster.place"

    memory = operand_def(MemRefType)
    offset = prop_def(IntegerAttr[I64])
    bytes = prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = (
        "$bytes `bytes` `at` $offset `in` $memory attr-dict `:` type($memory) `->` type($result)"
    )

    def __init__(self, memory: SSAValue, offset: int, size: int, type_: Attribute) -> None:
        properties = {"offset": IntegerAttr(offset, i64), "bytes": IntegerAttr(size, i64)}
        super().__init__(operands=[memory], result_types=[type_], properties=properties)


@irdl_op_definition
class RowsOp(IRDLOperation):
    """A buffer that exists nowhere, and that only a dispatch can read: rows picked from a table.

    Row n has the `width` elements from `starts[n]` bytes into the table on, and begins at element
    n times `pitch`. That is more than the width, so no walk runs from one row into the next.
    """

    name = "cluster.rows"

    table = operand_def(MemRefType)
    starts = operand_def(MemRefType)
    width = prop_def(IntegerAttr[I64])
    result = result_def(MemRefType)

    assembly_format = (
        "`of` $width `at` $starts `in` $table attr-dict"
        " `:` type($starts) `,` type($table) `->` type($result)"
    )

    def __init__(self, table: SSAValue, starts: SSAValue, width: int) -> None:
        super().__init__(
            operands=[table, starts],
            result_types=[buffer_type(element_type(table))],
            properties={"width": IntegerAttr(width, i64)},
        )

    @property
    def pitch(self) -> int:
        return max(16, 1 << self.width.value.data.bit_length())


@irdl_op_definition
class SegmentsOp(IRDLOperation):
    """In a dispatch: the sum of its one nest is cut into rows (docs/sparse.md).

    The nest's loops are parts, perhaps columns, and steps. `sizes` are the number of rows, the
    first position, a part's share and the last part's end. Step s of part h is position
    first + h * share + s, and adds to the output's row r if `lows[r]` <= position < `highs[r]`.
    In the part's first row it adds to row `astray` + h, which is where the nest's access points.

    `cursors[2 h]` is left as the part's first row and `cursors[2 h + 1]` as its last, or as
    `astray` if a row did not start where the one before it ended. The row after the last one starts
    where that ends, and has the largest index as its `highs`.
    """

    name = "cluster.segments"

    lows = operand_def(MemRefType)
    highs = operand_def(MemRefType)
    cursors = operand_def(MemRefType)
    sizes = var_operand_def(INDEX)
    astray = prop_def(IntegerAttr[I64])

    def __init__(
        self,
        lows: SSAValue,
        highs: SSAValue,
        cursors: SSAValue,
        sizes: Sequence[SSAValue],
        astray: int,
    ) -> None:
        properties = {"astray": IntegerAttr(astray, i64)}
        super().__init__(operands=[lows, highs, cursors, sizes], properties=properties)


def versions_of(dispatch: DispatchOp | RunOp) -> Operation | None:
    """The outermost op that chooses between this and other ways to do its work, if there is one."""
    found, parent = None, dispatch.parent_op()
    while parent is not None:
        found = parent if VERSIONS_ATTRIBUTE in parent.attributes else found
        parent = parent.parent_op()
    return found


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Unless `condition` holds, return `number` from the function. Numbers start at 1."""

    name = "cluster.check"

    condition = operand_def(i1)
    number = prop_def(IntegerAttr)
    message = prop_def(StringAttr)

    def __init__(self, condition: SSAValue, number: int, message: str) -> None:
        properties = {"number": IntegerAttr(number, i64), "message": StringAttr(message)}
        super().__init__(operands=[condition], properties=properties)


@irdl_op_definition
class AssumeOp(IRDLOperation):
    """Its operand, known to lie in [least, most] and to be a multiple of `multiple`. No code."""

    name = "cluster.assume"

    value = operand_def(INDEX)
    least = prop_def(IntegerAttr)
    most = prop_def(IntegerAttr)
    multiple = prop_def(IntegerAttr)
    result = result_def(INDEX)

    traits = traits_def(Pure())

    def __init__(self, value: SSAValue, least: int, most: int, multiple: int = 1) -> None:
        facts = {"least": least, "most": most, "multiple": multiple}
        properties = {key: IntegerAttr(fact, i64) for key, fact in facts.items()}
        super().__init__(operands=[value], result_types=[INDEX], properties=properties)


@irdl_op_definition
class AddressOfOp(IRDLOperation):
    """The byte address of a flat buffer's first element. No code."""

    name = "cluster.address_of"

    buffer = operand_def(MemRefType)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(operands=[buffer], result_types=[INDEX])


@irdl_op_definition
class BufferAtOp(IRDLOperation):
    """The flat buffer that starts at a byte address. No code."""

    name = "cluster.buffer_at"

    address = operand_def(INDEX)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "$address attr-dict `:` type($result)"

    def __init__(self, address: SSAValue, buffer_type: Attribute) -> None:
        super().__init__(operands=[address], result_types=[buffer_type])


@irdl_op_definition
class HartIdOp(IRDLOperation):
    """`mhartid`: the compute harts count from 0, and the DMA hart comes last."""

    name = "cluster.hart_id"

    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[INDEX])


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Wait for every hart of the machine.

    In hart form it also means that this hart's earlier loads, stores and nests are done. The
    kernel stage adds the fences for that, after which it is the bare CSR access.
    """

    name = "cluster.barrier"

    assembly_format = "attr-dict"


@irdl_op_definition
class RingBarrierOp(IRDLOperation):
    """A barrier that lets the FPU run on, for passing tiles of a ring, which the harts only read.

    With `release` it means that this hart's nests, except for the latest, have read their inputs.
    Otherwise it means nothing about earlier work. The nest after it has no input that this hart
    wrote since its last barrier. The kernel stage makes it a barrier, with the fences it needs.
    """

    name = "cluster.ring_barrier"

    release = opt_prop_def(UnitAttr)

    def __init__(self, release: bool) -> None:
        super().__init__(properties={"release": UnitAttr() if release else None})


@irdl_op_definition
class FenceOp(IRDLOperation):
    """The `fence` instruction: wait until this hart's integer and FP stores are in memory."""

    name = "cluster.fence"

    assembly_format = "attr-dict"


@irdl_op_definition
class MarkOp(IRDLOperation):
    """A symbol at the next instruction, by which the emulator times dispatches. No code."""

    name = "cluster.mark"

    symbol = prop_def(StringAttr)

    assembly_format = "$symbol attr-dict"

    def __init__(self, symbol: str) -> None:
        super().__init__(properties={"symbol": StringAttr(symbol)})


@irdl_op_definition
class DmaStartOp(IRDLOperation):
    """Queue a transfer between byte addresses. Only the DMA hart can.

    `rows` is empty for a single row, else the source stride, the destination stride and the row
    count. Strides are not negative. It may not be empty: the completed id would run ahead.
    """

    name = "cluster.dma_start"

    source = operand_def(INDEX)
    destination = operand_def(INDEX)
    row_bytes = operand_def(INDEX)
    rows = var_operand_def(INDEX)

    assembly_format = "$source `to` $destination `bytes` $row_bytes (`rows` $rows^)? attr-dict"

    def __init__(
        self, source: SSAValue, destination: SSAValue, row_bytes: SSAValue, rows: Sequence[SSAValue]
    ) -> None:
        super().__init__(operands=[source, destination, row_bytes, rows])

    def verify_(self) -> None:
        if len(self.rows) not in (0, 3):
            raise VerifyException("expected two strides and a row count, or none of them")


@irdl_op_definition
class DmaWaitOp(IRDLOperation):
    """Wait until the completed id has reached `transfer_id`, or else covers every launch so far.

    An engine that is not busy may still have data on its way, so only that id tells of arrival.
    """

    name = "cluster.dma_wait"

    transfer_id = opt_operand_def(INDEX)

    assembly_format = "(`for` $transfer_id^)? attr-dict"

    def __init__(self, transfer_id: SSAValue | None = None) -> None:
        super().__init__(operands=[transfer_id])


@irdl_op_definition
class DmaCompletedOp(IRDLOperation):
    """The completed id, which rises by one as each transfer ends.

    Read after a wait for all transfers, it plus n is the id of the nth launch from there on.
    """

    name = "cluster.dma_completed"

    result = result_def(INDEX)

    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[INDEX])


Cluster = Dialect(
    "cluster",
    [
        DispatchOp,
        RunOp,
        LinkedCallOp,
        PlaceOp,
        RowsOp,
        SegmentsOp,
        CheckOp,
        AssumeOp,
        AddressOfOp,
        BufferAtOp,
        HartIdOp,
        BarrierOp,
        RingBarrierOp,
        FenceOp,
        MarkOp,
        DmaStartOp,
        DmaWaitOp,
        DmaCompletedOp,
    ],
    [FactsAttr, PlanAttr],
)
