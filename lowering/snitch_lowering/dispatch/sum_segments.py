"""Share out by their elements the sums whose bounds come from data, as a sparse matrix's rows do.

    for row:  for p in low[row] .. high[row]:  y[row] += values[p] * x[columns[p]]

If each row starts where the last one ended, p runs through one range, which is cut into an equal
part for each hart. That is an ordinary nest, whose operands come in tiles whatever the rows'
lengths are. `cluster.segments` tells the harts to which row each piece of a tile adds. A part's
first row may have begun in the part before, so its sum is kept apart and added afterwards.

The harts test the bounds as they go, and the sums are in a temporary. So if the bounds turn out to
be anything else, the loops run as they are written.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.aliasing import effects
from snitch_lowering.analysis.arithmetic import combiner_of, neutral_of
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import find_ops, move, owners_in
from snitch_lowering.analysis.payloads import loops_behind, needed_for, safety_clamp, steps_along
from snitch_lowering.analysis.polynomial import Expr, substitute, symbols_in, terms_of
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX, facts, known
from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes, static_length
from snitch_lowering.dialects.nest import Access, NestOp, Size
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.index_builder import Condition
from snitch_lowering.rewrite.nest_builder import NestBuilder, along, hoist_invariants
from snitch_lowering.rewrite.reindex import copy_nest, kept_loops, reindex
from snitch_lowering.rewrite.scratch import available_bytes
from snitch_lowering.target import target_of

_BLOCK_FRACTION, _TABLE_FRACTION, _ROW_FRACTION = 5, 3, 56
"""Of the TCDM: the sums and bounds of one block of rows, a table of dynamic size, and one row."""
_LEAST_WORK = 256
"""Elements, or rows times columns. With fewer, sharing them out costs more than it saves."""


@dataclass
class _Ragged:
    """A nest over rows, and perhaps columns, whose payload has one such loop."""

    nest: NestOp
    loop: scf.ForOp
    combiner: Operation
    row: int
    columns: list[int]
    streamed: dict[memref.LoadOp, tuple[Expr, list[Expr]]]
    """Loads that follow the counter and the columns: the offset, and the step of each."""
    clamps: list[arith.MinUIOp]
    """Of the counter."""

    @property
    def width(self) -> int:
        return cast(int, self.nest.bounds[self.columns[0]]) if self.columns else 1

    @staticmethod
    def of(nest: NestOp) -> _Ragged | None:
        loop, *others = [op for op in nest.payload.ops if op.regions] or [None]
        if others or not isinstance(loop, scf.ForOp) or nest.rank > 2 or not all(nest.parallel):
            return None
        counter, *sums = loop.body.block.args
        *ops, _ = (*nest.payload.ops,)
        *body, end = loop.body.block.ops
        plain = all(op.results for op in ops) and all(op.results and not op.regions for op in body)
        touched = effects(nest, nest_operands=False)
        if not plain or not touched.reads.isdisjoint(effects(nest).writes) or nest.paddings:
            return None
        if len(sums) != 1 or known(loop.step) != 1 or counter.type != INDEX:
            return None
        row, *more = loops_behind(nest, (loop.lb, loop.ub)) or {None}
        combiner, columns = combiner_of(sums[0], end.operands[0]), [*{*range(nest.rank)} - {row}]
        if more or row is None or combiner is None or row in loops_behind(nest, end.operands):
            return None
        if not all(isinstance(nest.bounds[d], int) for d in columns):
            return None
        hoist_invariants(nest)
        inside = owners_in(nest)
        clamps = [
            op
            for op in find_ops(loop, arith.MinUIOp)
            if op.lhs is counter and op.rhs.owner not in inside
        ]
        plainly = {terms_of(polynomial(op.result))[0][0][0]: polynomial(counter) for op in clamps}
        counters = [counter, *(nest.index_arguments[d] for d in columns)]
        streamed: dict[memref.LoadOp, tuple[Expr, list[Expr]]] = {}
        for load in find_ops(loop, memref.LoadOp):
            walk = steps_along(substitute(polynomial(load.indices[0]), plainly), counters)
            if walk and all(v.owner not in inside for v in symbols_in([walk[0], *walk[1]])):
                streamed[load] = walk
        return _Ragged(nest, loop, combiner, row, columns, streamed, clamps) if streamed else None


class _Block:
    """Builds, before the nest, the code for rows that the TCDM has room for."""

    def __init__(self, ragged: _Ragged, capacity: int) -> None:
        self.ragged, self.nest, self.capacity = ragged, ragged.nest, capacity
        self.b = b = NestBuilder(self.nest)
        self.parts = target_of(self.nest).compute_harts
        self.rows, self.element = self.nest.bounds[ragged.row], ragged.loop.results[0].type
        lanes = WORD_BYTES // size_bytes(self.element)
        self.pitch = -(-ragged.width // lanes) * lanes
        self.sums = b.buffer(self.element, capacity + 1 + self.parts, self.pitch)
        """The rows, one that nothing reads, and each part's first row."""
        self.lows, self.highs = (b.buffer(INDEX, capacity + 2) for _ in range(2))
        self.cursors = b.buffer(INDEX, 2 * self.parts)
        self.renamed: dict[SSAValue, SSAValue] = {}

    def _in_sums(self, first_row: int) -> Access:
        strides = (self.pitch, *[1] * len(self.ragged.columns))
        return Access(self.sums, first_row * self.pitch, strides)

    def _prepare(self) -> None:
        b, nest, ragged = self.b, self.nest, self.ragged
        bounds = [Access(buffer, 0, (1,)) for buffer in (self.lows, self.highs)]
        b.tabulate(nest, [ragged.row], [ragged.loop.lb, ragged.loop.ub], bounds)
        b.tabulate(nest, [ragged.row, *ragged.columns], ragged.loop.iter_args, [self._in_sums(0)])
        sizes = [self.parts, *(nest.bounds[d] for d in ragged.columns)]
        b.fill(sizes, self._in_sums(self.capacity + 1), cast(float, neutral_of(ragged.combiner)))

    def _hold_tables(self) -> list[Condition]:
        """Copy each vector of dynamic size whose elements are gathered. Gives whether they fit."""
        b, fit = self.b, list[Condition]()
        for load in find_ops(self.ragged.loop, memref.LoadOp):
            clamp, element = safety_clamp(load.indices[0]), load.res.type
            if load in self.ragged.streamed or static_length(load.memref) or clamp is None:
                continue
            module = cast(ModuleOp, self.nest.get_toplevel_object())
            room = available_bytes(module) // _TABLE_FRACTION // size_bytes(element)
            if load.memref not in self.renamed and not self.nest.is_ancestor(clamp.rhs.owner):
                self.renamed[load.memref] = b.empty([room], element, tensors=False)
                ends = (Access(each, 0, (1,)) for each in (load.memref, self.renamed[load.memref]))
                b.insert(copy_nest([b.assume(b.min(b.add(clamp.rhs, 1), room), 1)], *ends))
                fit.append(b.less(clamp.rhs, room))
        return fit

    def _sum(self, begin: Size, total: Size) -> None:
        b, nest, ragged, parts = self.b, self.nest, self.ragged, self.parts
        share = b.div(total, parts)
        length = b.assume(b.sub(total, b.mul(share, parts - 1)), 0, facts(share).most + parts - 1)
        inputs = [along(access, [None, *ragged.columns, None]) for access in nest.accesses]
        for load, (offset, steps) in ragged.streamed.items():
            step, *across = map(b.size, steps)
            start = b.add(b.size(offset), b.mul(begin, step))
            inputs.append(Access(load.memref, start, (b.mul(share, step), *across, step)))

        def body(indices: Values, elements: Values) -> Values:
            counter, total = ragged.loop.body.block.args
            old = (*nest.element_arguments, *(load.res for load in ragged.streamed), total)
            renamed = self.renamed | dict(zip(old, elements, strict=True))
            renamed |= {nest.index_arguments[d]: indices[1] for d in ragged.columns}
            result = terminator(ragged.loop.body.block).operands
            if counter in needed_for(result, nest, renamed)[1]:
                renamed[counter] = b.value(b.add(begin, b.mul(indices[0], share), indices[-1]))
            return b.computed(result, nest, renamed)

        bounds = [parts, *(nest.bounds[d] for d in ragged.columns), length]
        output = along(self._in_sums(self.capacity + 1), [*range(nest.rank), None])
        sizes = [b.value(n) for n in (self.rows, begin, share, b.add(begin, total))]
        segments = cluster.SegmentsOp(self.lows, self.highs, self.cursors, sizes, self.capacity + 1)
        dispatch = b.insert(cluster.DispatchOp(1, Block([segments])))
        with b.at(InsertPoint.at_end(dispatch.body.block)):
            b.nest(bounds, inputs, [output], body, reductions=1)

    def _add_first_rows(self) -> None:
        b, combiner = self.b, self.ragged.combiner

        def body(columns: Values, _: Values) -> Values:
            rows = [b.load(self.cursors, [2 * part]) for part in range(self.parts)]
            for part, row in enumerate(rows, self.capacity + 1):
                into, apart = (b.add(b.mul(n, self.pitch), *columns) for n in (row, part))
                terms = (b.load(self.sums, [place]) for place in (into, apart))
                b.store(b.scalar(combiner.name, *terms), self.sums, [into])
            return []

        b.nest([self.nest.bounds[d] for d in self.ragged.columns], [], [], body)

    def _finish(self) -> None:
        """The rest of the payload, with each sum in its loop's place."""
        b, nest, ragged = self.b, self.nest, self.ragged
        order = [ragged.row, *ragged.columns]

        def body(indices: Values, elements: Values) -> Values:
            counters = (nest.index_arguments[d] for d in order)
            old = (*counters, *ragged.loop.results, *nest.element_arguments)
            return b.computed(
                nest.yielded, nest, dict(zip(old, (*indices, *elements), strict=True))
            )

        inputs = [self._in_sums(0), *(along(access, order) for access in nest.inputs)]
        b.nest(
            [nest.bounds[d] for d in order], inputs, [along(a, order) for a in nest.outputs], body
        )

    def build(self) -> None:
        b, rows = self.b, self.rows
        valid = self._hold_tables()
        self._prepare()
        begin, end = b.load(self.lows, [0]), b.load(self.highs, [b.sub(rows, 1)])
        b.store(end, self.lows, [rows])
        b.store(b.value(INDEX_MAX), self.highs, [rows])
        lengths = [b.add(clamp.rhs, 1) for clamp in self.ragged.clamps]
        valid += (b.less(-1, begin), b.less(b.sub(begin, 1), end))
        usable = b.all(*valid, *(b.less(b.sub(end, 1), length) for length in lengths))
        total = b.select(usable, b.sub(end, begin), 0)
        most = min((facts(n).most for n in lengths), default=_extent(self.ragged))
        self._sum(b.assume(b.select(usable, begin, 0)), b.assume(total, 0, most))
        self._add_first_rows()
        places = [*(b.load(self.cursors, [n]) for n in range(1, 2 * self.parts)), rows]
        met = b.all(usable, *map(b.equal, places[::2], places[1::2]))
        fast, plain = Block([scf.YieldOp()]), Block([scf.YieldOp()])
        branch = b.insert(scf.IfOp(b.flag(met), [], Region(fast), Region(plain)))
        branch.attributes[cluster.VERSIONS_ATTRIBUTE] = UnitAttr()
        with b.at(InsertPoint.at_start(fast)):
            self._finish()
        move(self.nest, InsertPoint.at_start(plain))


def _extent(ragged: _Ragged) -> int:
    """A bound on the counter."""
    return min([facts(ragged.loop.ub).most, *(facts(op.rhs).most + 1 for op in ragged.clamps)])


def _share_out(ragged: _Ragged, tcdm_bytes: int) -> None:
    nest, row = ragged.nest, ragged.row
    row_bytes = max(WORD_BYTES, ragged.width * size_bytes(ragged.loop.results[0].type))
    small = max(_extent(ragged), nominal(nest.bounds[row])) * ragged.width < _LEAST_WORK
    if small or row_bytes > tcdm_bytes // _ROW_FRACTION:
        return
    b, rows = NestBuilder(nest), nest.bounds[row]
    capacity = tcdm_bytes // _BLOCK_FRACTION // (row_bytes + 2 * size_bytes(INDEX))
    if isinstance(rows, int):
        capacity = -(-rows // -(-rows // capacity))
    with b.loop(0, rows, capacity) as first:
        loops = kept_loops(nest)
        loops[row] = loops[row]._replace(bound=b.assume(b.min(b.sub(rows, first), capacity), 1))
        if b.point.insert_before is not nest:
            move(nest, b.point)
        nest = reindex(nest, loops, [first if d == row else 0 for d in range(nest.rank)])
    if (block := _Ragged.of(nest)) is not None:
        _Block(block, capacity).build()


@dataclass(frozen=True)
class SumSegmentsPass(ModulePass):
    name = "sum-segments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in () if target_of(op).trace else find_ops(op, NestOp):
            if 0 not in nest.bounds and (ragged := _Ragged.of(nest)) is not None:
                _share_out(ragged, available_bytes(op))
