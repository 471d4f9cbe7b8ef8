"""Keep in a register the element that a loop with bounds from data updates again and again.

C code and MLIR's sparsifier write a sparse product so, the second with the columns innermost:

    for p in low .. high:  for f in 0 .. n:  y[i, f] += values[p] * x[columns[p], f]

With the loops exchanged and the sum carried, `raise-loop-nests` can make a generic of the rest.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import ModuleOp, ShapedType
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import all_ops, code_ops, find_ops, functions_of, is_pure
from snitch_lowering.analysis.payloads import needed_for
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.nest_builder import NestBuilder, hoist_invariants


def _carry(loop: scf.ForOp) -> None:
    (_, *inner), stores = find_ops(loop, scf.ForOp), find_ops(loop, memref.StoreOp)
    ops = [op for op in all_ops(loop)[1:] if op not in (*inner, *stores)]
    if loop.results or len(inner) > 1 or len(stores) != 1 or any(op.regions for op in ops):
        return
    (store,), counters = stores, [op.body.block.args[0] for op in inner]
    loads = [op for op in ops if isinstance(op, memref.LoadOp)]
    if not all(is_pure(op) or op in loads for op in ops) or any(op.results for op in inner):
        return
    own = [load for load in loads if roots(load.memref) & roots(store.memref)]
    same = all([*load.operands] == [*store.operands][1:] for load in own)
    fixed = [*store.indices, *(value for op in inner for value in (op.lb, op.ub, op.step))]
    needed, used = needed_for(fixed, loop)
    moves = loop.body.block.args[0] in used or any(op in own for op in needed)
    distinct = layout_of(memref_type(store.memref)) is None and all(
        c in store.indices for c in counters
    )
    innermost = all(op.parent_op() is (inner or [loop])[0] for op in (store, *own))
    shaped = any(isinstance(of, ShapedType) for op in ops for of in op.result_types)
    if not (own and same and distinct and innermost) or moves or shaped:
        return
    b = NestBuilder(loop)

    def column(indices: list[SSAValue], _: Values) -> Values:
        renamed = dict[SSAValue, SSAValue](zip(counters, indices, strict=True))
        at = b.computed(store.indices, loop, renamed)

        def step(counter: list[SSAValue], carried: Values) -> Values:
            given = {loop.body.block.args[0]: counter[0]} | {load.res: carried[0] for load in own}
            return b.computed([store.value], loop, renamed | given)

        (total,) = b.loops([(loop.lb, loop.ub, loop.step)], [b.load(store.memref, at)], step)
        b.store(total, store.memref, at)
        return []

    ranges = [b.computed([op.lb, op.ub, op.step], loop, {}) for op in inner]
    b.loops([(start, stop, step) for start, stop, step in ranges], [], column)
    Rewriter.erase_op(loop)


@dataclass(frozen=True)
class CarrySumsPass(ModulePass):
    name = "carry-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in (each for function in functions_of(op) for each in code_ops(function)):
            outer = enclosing(loop, scf.ForOp) if isinstance(loop, scf.ForOp) else None
            if isinstance(loop, scf.ForOp) and outer is not None:
                sources, _ = needed_for((loop.lb, loop.ub), outer)
                if any(isinstance(source, memref.LoadOp) for source in sources):
                    hoist_invariants(outer)
                    _carry(loop)
