"""The names by which reports list dispatches, and by which users give them tile sizes."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from snitch_lowering.dialects.cluster import DispatchOp, versions_of
from snitch_lowering.dispatch.workload import Workload


@dataclass(frozen=True)
class NameDispatchesPass(ModulePass):
    """Name each dispatch by its number, and by the kind and the loops of its main nest."""

    name = "name-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        labels: dict[Operation, str] = {}
        for dispatch in (inner for inner in op.walk() if isinstance(inner, DispatchOp)):
            main = Workload.of(dispatch).main.nest
            kind = "product" if main.is_contraction else "map" if all(main.parallel) else "reduce"
            shape = "x".join(str(n) if isinstance(n, int) else "D" for n in main.bounds) or "1"
            label = f"dispatch_{len(labels)}_{kind}_{shape}"
            dispatch.label = StringAttr(labels.setdefault(versions_of(dispatch) or dispatch, label))
            dispatch.location = main.op.location
