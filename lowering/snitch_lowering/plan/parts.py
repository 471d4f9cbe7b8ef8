"""The function for one cluster's part of a dispatch, and the code that finds and runs that part.

A part is an ordinary dispatch with shorter loops, so all that can plan a dispatch can plan a part.
For 10 rows of 4 on three clusters, with `a` and `y` walked by rows:

    chip.divide 3 { ^(%c):
      if %c < 2 { cluster.run @rows_4(chip.part %a [%c * 16], %x, chip.part %y [%c * 4]) }
      else      { cluster.run @rows_2(chip.part %a [2 * 16],  %x, chip.part %y [2 * 4]) }
    }
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.calls import facts_of
from snitch_lowering.analysis.operations import find_ops, is_memref
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects import chip
from snitch_lowering.dialects.buffers import WORD_BYTES, buffer_type, element_type, in_tcdm
from snitch_lowering.dialects.cluster import FACTS_ATTRIBUTE, FactsAttr, RunOp
from snitch_lowering.dialects.nest import Access, NestOp, Size
from snitch_lowering.plan.partitions import Cut, Partition, cluster_count
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import kept_loops, nest_from


class Part(NamedTuple):
    function: func.FuncOp
    """It takes the dispatch's arguments, then each cut's start, then each dynamic cut's extent."""
    steps: dict[int, list[int]]
    """For a buffer that is passed from the part's first element on: elements for each cut."""


def _bounds(function: func.FuncOp, partition: Partition) -> list[Size]:
    bounds = find_ops(function, NestOp)[0].bounds
    return [bounds[cut.loop] for cut in partition]


def _steps(function: func.FuncOp, partition: Partition, buffer: SSAValue) -> list[int] | None:
    """None unless one move of the pointer serves all that the function does with the buffer."""
    nests = find_ops(function, NestOp)
    accesses = [access for nest in nests for access in nest.accesses if access.buffer is buffer]
    strides = {tuple(access.strides[cut.loop] for cut in partition) for access in accesses}
    only_operand = all(isinstance(use.operation, NestOp) for use in buffer.uses)
    if len(strides) != 1 or not only_operand or any(access.padding for access in accesses):
        return None
    unit = WORD_BYTES // accesses[0].element_bytes if in_tcdm(buffer) else 1
    steps: list[int] = []
    for cut, bound, stride in zip(partition, _bounds(function, partition), *strides, strict=True):
        is_static = stride == 0 or isinstance(bound, int)
        if not (is_static and isinstance(stride, int)) or stride < 0 or stride * cut.size % unit:
            return None
        steps.append(stride * cut.size)
    return steps


class Parts:
    """Adds functions to the module. Equal parts of one function share theirs."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self._made: dict[Hashable, Part] = {}

    def of(
        self,
        function: func.FuncOp,
        types: Sequence[Attribute],
        partition: Partition,
        extents: Sequence[int | None],
    ) -> Part:
        """`types` are those of the arguments. An extent of None is one that only the run tells."""
        key = function, tuple(types), partition, tuple(extents)
        if key not in self._made:
            self._made[key] = self._build(*key)
        return self._made[key]

    def largest(
        self, function: func.FuncOp, types: Sequence[Attribute], partition: Partition
    ) -> func.FuncOp:
        bounds = zip(partition, _bounds(function, partition), strict=True)
        extents = [cut.size if isinstance(bound, int) else None for cut, bound in bounds]
        return self.of(function, types, partition, extents).function

    def _build(
        self,
        function: func.FuncOp,
        types: Sequence[Attribute],
        partition: Partition,
        extents: Sequence[int | None],
    ) -> Part:
        body = Block(arg_types=types)
        values = dict[SSAValue, SSAValue](zip(function.args, body.args, strict=True))
        body.add_ops(op.clone(values) for op in function.body.ops)
        name = f"{function.sym_name.data}_part_{len(self._made)}"
        part = func.FuncOp(name, (types, ()), Region(body), "private")
        part.location, given = function.location, facts_of(function)
        grid = {cut.loop: cut.parts for cut in partition}
        clusters = tuple(grid.get(d, 1) for d in range(given.shared_loops)) if grid else ()
        part.attributes |= function.attributes
        part.attributes[FACTS_ATTRIBUTE] = FactsAttr(replace(given, clusters=clusters))
        self.module.body.block.add_op(part)
        if not partition:
            return Part(part, {})
        found = ((argument.index, _steps(part, partition, argument)) for argument in body.args)
        steps = {position: each for position, each in found if each is not None}
        _shorten(part, partition, extents, {body.args[position] for position in steps})
        return Part(part, {position: each for position, each in steps.items() if any(each)})

    def replace(self, run: RunOp, function: func.FuncOp, partition: Partition) -> None:
        """With a `chip.divide`. Without cuts, only the function's types follow its arguments'."""
        builder = IndexBuilder(InsertPoint.before(run), run.location)
        if partition:
            divide = builder.insert(chip.DivideOp(cluster_count(partition)))
            builder.point = InsertPoint.at_end(divide.body.block)
            number = builder.assume(divide.body.block.args[0], most=cluster_count(partition) - 1)
            coordinates: list[Size] = []
            for cut in reversed(partition):
                coordinates.insert(0, builder.rem(number, cut.parts))
                number = builder.div(number, cut.parts)
            _Caller(self, builder, run, function, partition).choose(coordinates, [])
        else:
            _Caller(self, builder, run, function, partition).choose([], [])
        Rewriter.erase_op(run)


def _shorten(
    part: func.FuncOp,
    partition: Partition,
    extents: Sequence[int | None],
    moved: set[BlockArgument],
) -> None:
    """Operands whose pointer is not `moved` find the part by their offset."""
    body, nests = part.body.block, find_ops(part, NestOp)
    builder, bounds = IndexBuilder(InsertPoint.at_start(body)), _bounds(part, partition)
    starts: dict[int, Size] = {}
    lengths: dict[int, Size] = {}
    for cut, bound in zip(partition, bounds, strict=True):
        most = (cut.parts - 1) * cut.size if isinstance(bound, int) else facts(bound).most
        start = body.insert_arg(INDEX, len(body.args))
        starts[cut.loop] = builder.assume(start, most=most, multiple=cut.size)
    for cut, bound, extent in zip(partition, bounds, extents, strict=True):
        lengths[cut.loop] = extent or builder.assume(
            body.insert_arg(INDEX, len(body.args)), 1, facts(bound).most
        )
    part.update_function_type()
    builder.point = InsertPoint.before(nests[0])

    def shifted(access: Access) -> Access:
        if access.buffer in moved or not isinstance(access.buffer, BlockArgument):
            return access
        skipped = builder.dot(starts.values(), (access.strides[d] for d in starts))
        return replace(access, offset=builder.add(access.offset, skipped))

    for nest, accesses in [(nest, list(map(shifted, nest.accesses))) for nest in nests]:
        loops = [n._replace(bound=lengths.get(n.source, n.bound)) for n in kept_loops(nest)]
        first = [starts.get(d, 0) for d in range(nest.rank)]
        Rewriter.replace_op(nest, nest_from(nest, loops, first, accesses))


class _Piece(NamedTuple):
    """A cluster's part of one cut loop."""

    coordinate: Size
    start: Size
    extent: Size


class _Caller:
    def __init__(
        self,
        parts: Parts,
        builder: IndexBuilder,
        run: RunOp,
        function: func.FuncOp,
        partition: Partition,
    ) -> None:
        self.parts, self.builder, self.run = parts, builder, run
        self.function, self.partition = function, partition
        self.bounds = _bounds(function, partition)

    def _outside(self, value: SSAValue) -> SSAValue:
        """A size that the function computes from its arguments."""
        if isinstance(value, BlockArgument):
            return self.run.arguments[value.index]
        op = value.owner
        assert not isinstance(op, Block)
        return self.builder.emit(op.clone({each: self._outside(each) for each in op.operands}))

    def choose(self, coordinates: Sequence[Size], chosen: list[_Piece]) -> None:
        """Branch on the cuts that are left, to the run for this cluster's extents."""
        if len(chosen) == len(self.partition):
            self._call(chosen)
            return
        builder, at = self.builder, len(chosen)
        cut, bound, coordinate = self.partition[at], self.bounds[at], coordinates[at]

        def go_on(coordinate: Size, extent: int) -> None:
            piece = _Piece(coordinate, builder.mul(coordinate, cut.size), extent)
            self.choose(coordinates, [*chosen, piece])

        if not isinstance(bound, int):
            piece = self._dynamic(cut, builder.assume(self._outside(bound)), coordinate)
            with builder.when(builder.less(0, piece.extent)):
                self.choose(coordinates, [*chosen, piece])
        elif bound % cut.size == 0:
            go_on(coordinate, cut.size)
        else:
            full, last = Block([scf.YieldOp()]), Block([scf.YieldOp()])
            is_full = builder.flag(builder.less(coordinate, cut.parts - 1))
            builder.insert(scf.IfOp(is_full, [], Region(full), Region(last)))
            with builder.at(InsertPoint.at_start(full)):
                go_on(builder.assume(coordinate, most=cut.parts - 2), cut.size)
            with builder.at(InsertPoint.at_start(last)):
                go_on(cut.parts - 1, bound % cut.size)

    def _dynamic(self, cut: Cut, bound: Size, coordinate: Size) -> _Piece:
        builder = self.builder
        size = builder.mul(builder.ceil_div(bound, cut.parts * cut.size), cut.size)
        start = builder.mul(coordinate, size)
        return _Piece(coordinate, start, builder.min(builder.sub(bound, start), size))

    def _call(self, pieces: Sequence[_Piece]) -> None:
        builder, arguments = self.builder, list(self.run.arguments)
        static = [isinstance(bound, int) for bound in self.bounds]
        extents = [
            piece.extent if is_static and isinstance(piece.extent, int) else None
            for piece, is_static in zip(pieces, static, strict=True)
        ]
        types = argument_types(self.run, self.function)
        part = self.parts.of(self.function, types, self.partition, extents)
        for position, steps in part.steps.items():
            moving = [(p.coordinate, step) for p, step in zip(pieces, steps, strict=True) if step]
            coordinates = [builder.value(coordinate) for coordinate, _ in moving]
            moved = chip.PartOp(arguments[position], coordinates, [step for _, step in moving])
            arguments[position] = builder.emit(moved)
        arguments += (builder.value(piece.start) for piece in pieces)
        arguments += (
            builder.value(p.extent) for p, n in zip(pieces, extents, strict=True) if not n
        )
        properties = self.run.properties | {"callee": SymbolRefAttr(part.function.sym_name)}
        builder.insert(RunOp.create(operands=arguments, properties=properties))


def argument_types(
    run: RunOp, function: func.FuncOp, in_dram: bool = False
) -> tuple[Attribute, ...]:
    """The function's, with each buffer in the memory that the run has it in, or else in DRAM."""
    return tuple(
        buffer_type(element_type(given), tcdm=in_tcdm(given) and not in_dram)
        if is_memref(given)
        else argument.type
        for argument, given in zip(function.args, run.arguments, strict=True)
    )
