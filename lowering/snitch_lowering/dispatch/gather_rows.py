"""Have the DMA fetch the rows that a payload gathers, such as an embedding's.

For `table[index[i] * 64 + j]`, a nest of its own stores where each row starts. The rows are then an
ordinary operand, `cluster.rows`, whose tiles the DMA hart puts together one row at a time.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.payloads import loads_of, loops_behind, needed_for, steps_along
from snitch_lowering.analysis.polynomial import symbols_in
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.buffers import in_tcdm, size_bytes, static_bytes
from snitch_lowering.dialects.cluster import RowsOp
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.rewrite.nest_builder import NestBuilder
from snitch_lowering.rewrite.reindex import builder_before, with_input
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_ROW_BYTES, _LEAST_ITERATIONS = 16, 128
_SMALL_TABLE_BYTES, _LEAST_ELEMENTS = 16 << 10, 12
"""A small table can be kept in the TCDM, where the harts load shorter rows sooner themselves."""


def _row_loops(nest: NestOp, load: memref.LoadOp) -> dict[int, int]:
    """The loops that walk a row, which does not depend on them, each with its stride."""
    index = polynomial(load.indices[0])
    found = steps_along(index, nest.index_arguments)
    if found is None:
        return {}
    others = loops_behind(nest, symbols_in([found[0]]))
    row: dict[int, int] = {}
    width = 1
    while width in found[1]:
        d = found[1].index(width)
        if d in others or d in row or not isinstance(bound := nest.bounds[d], int):
            break
        row[d], width = width, width * bound
    size = size_bytes(load.res.type)
    small = in_tcdm(load.memref) or 0 < static_bytes(load.memref) <= _SMALL_TABLE_BYTES
    return (
        row if width * size >= _LEAST_ROW_BYTES and (width >= _LEAST_ELEMENTS or not small) else {}
    )


def _gather(nest: NestOp, load: memref.LoadOp, row: dict[int, int]) -> NestOp:
    inside = NestBuilder(load)
    index = polynomial(load.indices[0])
    for d, stride in row.items():
        index -= polynomial(nest.index_arguments[d], stride)
    start = inside.value(inside.mul(inside.size(index), size_bytes(load.res.type)))
    b, loops = NestBuilder(nest, builder_before(nest).point), sorted(loops_behind(nest, [start]))
    starts = b.dense(INDEX, [nest.bounds[d] for d in loops])
    b.tabulate(nest, loops, [start], [starts])
    width = max(stride * n for d, stride in row.items() if isinstance(n := nest.bounds[d], int))
    rows = b.insert(RowsOp(load.memref, starts.buffer, width))
    strides = row | {d: b.mul(s, rows.pitch) for d, s in zip(loops, starts.strides, strict=True)}
    access = Access(rows.result, 0, tuple(strides.get(d, 0) for d in range(nest.rank)))
    return with_input(nest, access, load.res)


def _next_gather(nest: NestOp) -> tuple[memref.LoadOp, dict[int, int]] | None:
    summary = NestSummary(nest, target_of(nest))
    state: set[SSAValue] = {*nest.element_arguments[summary.input_count :]}
    for load in () if summary.iterations < _LEAST_ITERATIONS else reversed(loads_of(nest)):
        ops, used = needed_for([load.res], nest)
        read = {root for op in ops if type(op) is memref.LoadOp for root in roots(op.memref)}
        steady = read.isdisjoint(summary.effects.writes) and used.isdisjoint(state)
        if steady and not any(op.regions for op in ops) and (row := _row_loops(nest, load)):
            return load, row
    return None


@dataclass(frozen=True)
class GatherRowsPass(ModulePass):
    name = "gather-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in () if target_of(op).trace else find_ops(op, NestOp):
            while loads_of(nest) and (found := _next_gather(nest)) is not None:
                nest = _gather(nest, *found)
