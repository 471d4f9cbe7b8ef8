"""Give nests of dynamic size a version for the sizes and strides that deserve a plan of their own.

One plan cannot suit a thousand rows and a single one, nor any stride and the stride 1. A version is
a copy of the nests that knows more, behind a test at run time. Reports count them as one dispatch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, BlockArgument, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.operations import code_blocks, is_arithmetic, move
from snitch_lowering.analysis.polynomial import Expr
from snitch_lowering.analysis.ranges import INDEX_MAX, facts
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.dialects.cluster import VERSIONS_ATTRIBUTE, CheckOp
from snitch_lowering.dialects.nest import NestOp, Size
from snitch_lowering.dispatch.split_reductions import LEAST_SPLIT_CYCLES
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.rewrite.reindex import kept_loops, nest_from
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import Target, target_of

_SHAPES_OF_PRODUCTS = (0, 1), (1, 8), (0, 24)
"""The rows (0) or the columns (1) of the result, and the most of them that a version takes."""


class Limit(NamedTuple):
    """What a version knows of a size."""

    size: Size
    least: int
    most: int


class Product(NamedTuple):
    """A version knows that a stride is the product of these sizes."""

    size: Size
    factors: Sequence[Size]


def _dynamic(nest: NestOp) -> set[Expr]:
    return set(map(polynomial, nest.dynamic_sizes))


def _runs(block: Block, target: Target) -> Iterator[list[NestOp]]:
    """Neighbouring nests that share a dynamic size or a result, with at most one product."""
    run: list[NestOp] = []
    for op in list(block.ops):
        if isinstance(op, NestOp):
            sizes, outputs = _dynamic(op), tuple(op.output_buffers)
            linked = any(
                sizes & _dynamic(nest) or outputs == tuple(nest.output_buffers) for nest in run
            )
            if not linked or sum(NestSummary(n, target).is_contraction for n in (*run, op)) > 1:
                yield run
                run = []
            run.append(op)
        elif not (is_arithmetic(op) or type(op) in (memref.AllocOp, memref.GetGlobalOp, CheckOp)):
            yield run
            run = []
    yield run


def _layouts(run: Sequence[NestOp]) -> list[list[Product]]:
    """For the operands whose strides are all arguments: no gaps at all, or none within a row."""
    strides: dict[Size, Product] = {}
    for nest in run:
        for access in nest.accesses:
            given = {s: n for s, n in zip(access.strides, nest.bounds, strict=True) if s != 0}
            if all(isinstance(stride, BlockArgument) for stride in given):
                inward = sorted(given, key=lambda stride: -cast(BlockArgument, stride).index)
                for n, stride in enumerate(inward):
                    strides[stride] = Product(stride, [given[inner] for inner in inward[:n]])
    rows = [product for product in strides.values() if not product.factors]
    has_gaps = len(rows) < len(strides)
    mergeable = has_gaps and all(all(nest.parallel) for nest in run)
    return [*[list(strides.values())] * mergeable, *[rows] * bool(rows)]


def _few(bounds: Sequence[Size], most: int) -> list[Limit]:
    """At most so many iterations together. All but the last of the dynamic loops have one."""
    dynamic = [bound for bound in bounds if not isinstance(bound, int)]
    most //= prod(bound for bound in bounds if isinstance(bound, int))
    return [Limit(bound, 1, most if bound is dynamic[-1] else 1) for bound in dynamic]


def _few_rows(nest: NestSummary, rows: Sequence[Size]) -> list[Limit]:
    """Of a long reduction: too few for the harts to share, so that they have to share each row."""
    harts, each_row = nest.target.compute_harts, nest.work_cycles / prod(map(nominal, rows))
    if not nest.is_reorderable or prod(n for n in rows if isinstance(n, int)) >= harts:
        return []
    if each_row >= LEAST_SPLIT_CYCLES:
        return _few(rows, harts - 1)
    steps = [n for n, parallel in zip(nest.bounds, nest.parallel, strict=True) if not parallel]
    if isinstance(longest := max(steps[::-1], key=nominal), int):
        return []
    least = ceil(nominal(longest) * LEAST_SPLIT_CYCLES / each_row)
    return [*_few(rows, harts - 1), Limit(longest, least, INDEX_MAX)]


def _shapes(run: Sequence[NestOp], target: Target) -> list[list[Limit]]:
    """Each deserves a version, unless an earlier one has taken it."""
    for nest in (NestSummary(op, target) for op in run if op.dynamic_sizes):
        rows = [n for n, parallel in zip(nest.bounds, nest.parallel, strict=True) if parallel]
        sides = [n for n in rows[-2:] if not isinstance(n, int)]
        if nest.is_contraction and len(set(map(polynomial, sides))) == 2:
            return [[Limit(sides[side], 1, most)] for side, most in _SHAPES_OF_PRODUCTS]
        if not nest.is_contraction and (limits := _few_rows(nest, rows)):
            return [limits]
    return []


def _versioned(run: Sequence[NestOp], limits: Sequence[Limit | Product]) -> list[NestOp]:
    """Put the run behind a test of the limits. Gives its copy that knows them to hold."""
    build = IndexBuilder(InsertPoint.after(run[-1]))
    tests: list[Condition] = []
    for limit in limits:
        if isinstance(limit, Product):
            tests.append(build.equal(limit.size, build.mul(*limit.factors)))
        else:
            tests.append(build.less(limit.least - 1, limit.size))
            tests.append(limit.most == INDEX_MAX or build.less(limit.size, limit.most + 1))
    holds = build.flag(build.all(*tests))
    special, general = Block([scf.YieldOp()]), Block([end := scf.YieldOp()])
    branch = build.insert(scf.IfOp(holds, [], Region(special), Region(general)))
    branch.attributes[VERSIONS_ATTRIBUTE] = UnitAttr()
    build.point = InsertPoint.at_start(special)
    known = {
        polynomial(n.size): build.mul(*n.factors) if isinstance(n, Product) else build.assume(*n)
        for n in limits
    }
    own: dict[SSAValue, SSAValue] = {}
    for buffer in dict.fromkeys(buffer for nest in run for buffer in nest.output_buffers):
        if type(alloc := buffer.owner) is memref.AllocOp and all(
            use.operation in run for use in buffer.uses
        ):
            build.insert(alloc.clone(own))
            move(alloc, InsertPoint.before(end))

    def sized(size: Size) -> Size:
        return known.get(polynomial(size), size)

    copies: list[NestOp] = []
    for nest in run:
        loops = [loop._replace(bound=sized(loop.bound)) for loop in kept_loops(nest)]
        accesses = [
            replace(a, buffer=own.get(a.buffer, a.buffer), strides=tuple(map(sized, a.strides)))
            for a in nest.accesses
        ]
        copies.append(build.insert(nest_from(nest, loops, [0] * nest.rank, accesses, own)))
        move(nest, InsertPoint.before(end))
    return copies


def _are_news(limits: Sequence[Limit]) -> bool:
    """Whether they may hold, and are not known to."""
    known = [(facts(size), least, most) for size, least, most in limits]
    possible = all(max(n.least, least) <= min(n.most, most) for n, least, most in known)
    return possible and any(n.least < least - 1 or n.most > most for n, least, most in known)


@dataclass(frozen=True)
class SpecializeSizesPass(ModulePass):
    """Version nests for contiguous operands, narrow products, and a few long rows."""

    name = "specialize-sizes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for block in () if target.trace else list(code_blocks(entry_function(op))):
            for run in _runs(block, target):
                best = [_versioned(run, layout) for layout in _layouts(run)][-1:] or [run]
                for limits in filter(_are_news, _shapes(best[0], target)):
                    _versioned(best[0], limits)
