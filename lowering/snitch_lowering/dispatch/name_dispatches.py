"""The names by which reports list dispatches, and by which users give them tile sizes."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.cluster import DispatchOp, versions_of
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.errors import source_names
from snitch_lowering.schedule.workload import Workload


def _nodes(dispatch: DispatchOp) -> list[str]:
    """Fusion keeps the location of each op in a payload, so the arithmetic tells.

    Nodes share equal constants and fills, so a fill counts only where there is nothing else.
    """
    nests = find_ops(dispatch, NestOp)
    working: list[Operation] = []
    for nest in nests:
        inside = (op for op in nest.walk() if op is not nest and op is not nest.payload.last_op)
        work = [op for op in inside if not isinstance(op, arith.ConstantOp)]
        working += (*work, nest) if work or nest.input_buffers else ()
    return list(dict.fromkeys(name for op in working or nests for name in source_names(op)))


@dataclass(frozen=True)
class NameDispatchesPass(ModulePass):
    """Name each dispatch by its number, and by the kind and the loops of its main nest."""

    name = "name-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        labels: dict[Operation, str] = {}
        for dispatch in find_ops(op, DispatchOp):
            main = Workload.of(dispatch).main.nest
            kind = "product" if main.is_contraction else "map" if all(main.parallel) else "reduce"
            shape = "x".join(str(n) if isinstance(n, int) else "D" for n in main.bounds) or "1"
            label = f"dispatch_{len(labels)}_{kind}_{shape}"
            dispatch.label = StringAttr(labels.setdefault(versions_of(dispatch) or dispatch, label))
            dispatch.location = main.op.location
            if nodes := _nodes(dispatch):
                dispatch.nodes = ArrayAttr(map(StringAttr, nodes))
