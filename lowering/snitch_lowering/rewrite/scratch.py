"""The TCDM scratch space, which the caller passes as the function's last argument."""

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i8, i64
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.resident import resident_bytes
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import buffer_type, in_tcdm
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.target import target_of

SCRATCH_ATTRIBUTE = "snitch.scratch_bytes"
"""On a function that has the argument: how much it uses, once the cluster stage has counted."""


def available_bytes(module: ModuleOp) -> int:
    """What the stacks and any resident arguments leave."""
    return target_of(module).machine.scratch_bytes - resident_bytes(module)


def tile_area(module: ModuleOp) -> range:
    """The part of the scratch space above the buffers that stay there between dispatches."""
    kept = (op for op in find_ops(module, cluster.PlaceOp) if in_tcdm(op.result))
    end = max((op.offset.value.data + op.bytes.value.data for op in kept), default=0)
    start = end + -end % target_of(module).machine.bank_period_bytes
    return range(start, max(start, available_bytes(module)))


def scratch_bytes(module: ModuleOp) -> int:
    found = (op.attributes.get(SCRATCH_ATTRIBUTE) for op in module.ops)
    return max((n.value.data for n in found if isinstance(n, IntegerAttr)), default=0)


def scratch_argument(function: func.FuncOp) -> SSAValue:
    """The function gains it when it is first asked for."""
    entry = function.body.block
    if SCRATCH_ATTRIBUTE not in function.attributes:
        function.attributes[SCRATCH_ATTRIBUTE] = IntegerAttr(0, i64)
        entry.insert_arg(buffer_type(i8, tcdm=True), len(entry.args))
        function.update_function_type()
    return entry.args[-1]


def buffer_in(builder: IndexBuilder, base: SSAValue, offset: Size, element: Attribute) -> SSAValue:
    """The buffer that starts `offset` bytes into `base`, in the same memory."""
    address = builder.add(builder.emit(cluster.AddressOfOp(base)), offset)
    return builder.emit(
        cluster.BufferAtOp(builder.value(address), buffer_type(element, tcdm=in_tcdm(base)))
    )
