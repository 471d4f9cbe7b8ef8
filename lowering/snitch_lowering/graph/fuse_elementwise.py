"""Compute elementwise generics inside the payloads of their consumers.

Groups are formed from the last op backwards and each is built once, so a chain takes linear time.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Block, SSAValue

from snitch_lowering.analysis.indexing import (
    Element,
    Split,
    as_progression,
    is_expressible,
    split_loop,
    through_views,
)
from snitch_lowering.analysis.operations import code_blocks, erase, under_views
from snitch_lowering.analysis.polynomial import at_loops, divide, loop, product
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.composer import Composer
from snitch_lowering.graph.structured import (
    COSTLY,
    Structured,
    covers,
    is_library_function,
    uses_through_views,
)
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_CHEAP = 4
_MOST_COPIES = 4
_MOST_PRODUCT_OPS = 4
_NEST_COST = 4096
"""Simple instructions, over all harts, that take as long as starting another loop nest."""
_ASSUMED_SIZE = 8
"""Stands in for a dynamic size in estimates."""


@dataclass(eq=False)
class _Member:
    """A generic computed in a group, at the iteration `loops` in terms of the group's loops."""

    generic: Structured
    group: _Group
    loops: Sizes
    producers: dict[int, _Member] = field(default_factory=dict)
    """The members that stand in for inputs."""


_Demand = tuple[_Member, int]
"""A member and one of its inputs."""


@dataclass(eq=False)
class _Group:
    bounds: Sizes
    parallel: tuple[bool, ...]
    members: list[_Member] = field(default_factory=list)
    """The root, then producers, each before its own."""
    operands: set[SSAValue] = field(default_factory=set)
    ops: int = 0
    has_integer_work: bool = False
    has_library_function: bool = False

    def add(self, generic: Structured, loops: Sizes) -> _Member:
        self.members.append(member := _Member(generic, self, loops))
        self.operands.update(generic.inputs[k].tensor for k in generic.read_inputs)
        self.ops += len(generic.work)
        self.has_integer_work |= generic.has_integer_work
        self.has_library_function |= any(map(is_library_function, generic.work))
        return member


@dataclass(frozen=True)
class _Space:
    """The loops of a group after some splits."""

    bounds: Sizes
    parallel: tuple[bool, ...]
    old_loops: Sizes

    def split(self, split: Split) -> _Space:
        d, inner = split.loop, split.inner_bound
        return _Space(
            (*self.bounds[:d], divide(self.bounds[d], inner)[0], inner, *self.bounds[d + 1 :]),
            self.parallel[: d + 1] + self.parallel[d:],
            at_loops(self.old_loops, split_loop(len(self.bounds), d, inner)),
        )


@dataclass(frozen=True)
class _Placement:
    """Where in one group a producer is wanted: the demands on each of its iterations."""

    group: _Group
    space: _Space
    demands: dict[Sizes, list[_Demand]]


def _identity(rank: int) -> Sizes:
    return tuple(map(loop, range(rank)))


def _estimate(bounds: Sizes) -> int:
    count = product(bound if isinstance(bound, int) else _ASSUMED_SIZE for bound in bounds)
    assert isinstance(count, int)
    return count


def _place(producer: Structured, group: _Group, demands: list[_Demand]) -> _Placement | None:
    """Split the group's loops until every demand is a linear function of them."""
    space = _Space(group.bounds, group.parallel, _identity(len(group.bounds)))
    while True:
        by_iteration: dict[Sizes, list[_Demand]] = defaultdict(list)
        for member, k in demands:
            wanted = member.generic.input_at(k, at_loops(member.loops, space.old_loops))
            access, split = through_views(producer.shapes, wanted, space.bounds)
            if access.tensor is not producer.op.results[0]:
                if split is None:
                    return None
                space = space.split(split)
                break
            loops = producer.loops_for(access.indices)
            inputs = (producer.input_at(k, loops) for k in producer.read_inputs)
            if not all(is_expressible(access.indices, space.bounds) for access in inputs):
                return None
            by_iteration[loops].append((member, k))
        else:
            return _Placement(group, space, by_iteration)


def _only_widens(generic: Structured) -> bool:
    return len(generic.work) == 1 and isinstance(generic.work[0], arith.ExtFOp)


def _suits_contraction(producer: Structured, placement: _Placement) -> bool:
    """Work on an operand that is used again would take the place of a multiply-add each time."""
    group, space = placement.group, placement.space
    reads = [producer.inputs[k] for k in producer.read_inputs]
    if len(space.bounds) != len(group.bounds):
        # Shorter loops pay only if they show that an operand is shared, as by grouped queries.
        broadcasts = not producer.work and not all(map(producer.visits_once, reads))
        return broadcasts and space.parallel.count(False) == group.parallel.count(False)
    if _only_widens(producer) or not producer.work:
        return True
    # The matrix of a matrix-vector product is read once, so here its work spares a trip to DRAM.
    types = {value.type for op in producer.work for value in (*op.operands, *op.results)}
    return (
        len(reads) == 1
        and types in ({f32}, {f64})
        and group.ops + producer.cost <= _MOST_PRODUCT_OPS
        and not any(_is_repeated(loops, space.bounds) for loops in placement.demands)
    )


def _suits(producer: Structured, placement: _Placement, limits: FuseElementwisePass) -> bool:
    """The group would run no worse with the producer in it."""
    group, bounds = placement.group, placement.space.bounds
    if group.members[0].generic.is_contraction:
        return _suits_contraction(producer, placement)
    added = {producer.inputs[k].tensor for k in producer.read_inputs} - group.operands
    if len(added) > 1 and len(group.operands) + len(added) - 1 > limits.max_operands:
        return False
    if group.ops + len(producer.work) > limits.max_ops:
        return False
    if (
        producer.has_integer_work == group.has_integer_work
        or _estimate(bounds) <= _NEST_COST // COSTLY
    ):
        return True
    # Library functions on floats alone run from streams, several times faster than beside integers.
    if producer.has_integer_work:
        return not group.has_library_function
    return not any(map(is_library_function, producer.work))


def _is_repeated(loops: Sizes, bounds: Sizes) -> bool:
    runs = [as_progression(index, bounds) for index in loops]
    return len({d for run in runs if run is not None for d in run.loops}) < len(bounds)


def _is_worthwhile(producer: Structured, placements: list[_Placement]) -> bool:
    iterations = [(loops, p.space.bounds) for p in placements for loops in p.demands]
    if producer.has_checks:
        # Each check has to run, also those of elements that nobody reads.
        result = producer.op.results[0]
        if not any(
            covers(producer.shapes, Element(result, producer.output_at(0, loops).indices), bounds)
            and all(isinstance(n, int) for n in bounds if _is_repeated(loops, bounds))
            for loops, bounds in iterations
        ):
            return False
    if len(iterations) > 1:
        light = _only_widens(producer) or not producer.read_inputs
        if not light or len(iterations) > _MOST_COPIES:
            return False
    elif not _is_repeated(*iterations[0]):
        return True
    if _only_widens(producer) and all(
        p.group.members[0].generic.is_contraction
        or not any(_is_repeated(loops, p.space.bounds) for loops in p.demands)
        for p in placements
    ):
        return True
    if producer.cost == 1 and all(p.group.has_integer_work for p in placements):
        # One more instruction hardly shows in a loop that loads and stores each element.
        return True
    redone = sum(_estimate(bounds) for _, bounds in iterations) - _estimate(producer.bounds)
    return producer.cost <= _CHEAP and producer.cost * redone <= _NEST_COST


def _plan(
    producer: Structured, demands: list[_Demand], limits: FuseElementwisePass
) -> list[_Placement] | None:
    """Where to compute the producer, if that makes its result unnecessary."""
    if not demands or not producer.is_elementwise:
        return None
    if len({(member.generic, k) for member, k in demands}) != len(
        uses_through_views(producer.op.results[0])
    ):
        return None
    by_group: dict[_Group, list[_Demand]] = defaultdict(list)
    for demand in demands:
        by_group[demand[0].group].append(demand)
    placements: list[_Placement] = []
    for group, its_demands in by_group.items():
        placement = _place(producer, group, its_demands)
        if placement is None or not _suits(producer, placement, limits):
            return None
        placements.append(placement)
    return placements if _is_worthwhile(producer, placements) else None


def _join(producer: Structured, placement: _Placement) -> list[_Member]:
    group, space = placement.group, placement.space
    if len(space.bounds) != len(group.bounds):
        group.bounds, group.parallel = space.bounds, space.parallel
        for member in group.members:
            member.loops = at_loops(member.loops, space.old_loops)
    added: list[_Member] = []
    for loops, demands in placement.demands.items():
        added.append(group.add(producer, loops))
        for consumer, k in demands:
            consumer.producers[k] = added[-1]
            group.operands.discard(consumer.generic.inputs[k].tensor)
    return added


def _build(group: _Group) -> None:
    root = group.members[0]
    builder = TensorBuilder(root.generic.shapes, root.generic.op)
    composer = Composer(builder, group.bounds, group.parallel)
    yielded: dict[_Member, list[SSAValue]] = {}
    for member in reversed(group.members):
        generic = member.generic
        arguments: list[SSAValue | None] = [None] * len(generic.payload.args)
        for k in generic.read_inputs:
            if k in member.producers:
                (arguments[k],) = yielded[member.producers[k]]
            else:
                arguments[k] = composer.read(generic.input_at(k, member.loops))
        for k in range(len(generic.outputs)) if member is root else ():
            arguments[len(generic.inputs) + k] = composer.update(generic.output_at(k, member.loops))
        yielded[member] = generic.inline(composer.body, member.loops, arguments)
    builder.replace_origin(composer.finish(yielded[root]))


def _epilogues(generics: list[Structured]) -> set[Structured]:
    """The elementwise generics that go over the result of a large contraction, and so on."""
    results: set[SSAValue] = set()
    found: set[Structured] = set()
    for generic in generics:
        inputs = (generic.inputs[k] for k in generic.read_inputs)
        follows = generic.is_elementwise and any(
            under_views(access.tensor) in results and generic.visits_once(access)
            for access in inputs
        )
        if follows:
            found.add(generic)
        if follows or (generic.is_contraction and _estimate(generic.bounds) > _NEST_COST):
            results.update(generic.op.results)
    return found


def _fuse_block(block: Block, shapes: Shapes, limits: FuseElementwisePass) -> None:
    demands: dict[SSAValue, list[_Demand]] = defaultdict(list)
    groups: list[_Group] = []
    absorbed: list[Structured] = []
    lifted = (Structured.of(shapes, op) for op in block.ops)
    generics = [generic for generic in lifted if generic is not None and not generic.touches_memory]
    epilogues = _epilogues(generics)
    for generic in reversed(generics):
        wanted = demands.get(generic.op.results[0], [])
        # An epilogue costs less in the dispatch of its own contraction than in the next reduction.
        stays = generic in epilogues and not all(all(m.group.parallel) for m, _ in wanted)
        if not stays and (placements := _plan(generic, wanted, limits)) is not None:
            members = [member for placement in placements for member in _join(generic, placement)]
            absorbed.append(generic)
        else:
            groups.append(_Group(generic.bounds, generic.parallel))
            members = [groups[-1].add(generic, _identity(len(generic.bounds)))]
        for member in members:
            for k in generic.read_inputs:
                demands[under_views(generic.inputs[k].tensor)].append((member, k))
    # Consumers first, while the values that their members name are still in place.
    for group in groups:
        if len(group.members) > 1:
            _build(group)
    for generic in absorbed:
        erase(generic.op)


@dataclass(frozen=True)
class FuseElementwisePass(TensorPass):
    """A producer is fused only if all its users take it, and only cheap work is ever repeated."""

    name = "fuse-elementwise"

    max_operands: int = 12
    """More would leave the tiles in the TCDM too small to be worth a transfer each."""
    max_ops: int = 256

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        shapes.survey(function)
        for block in list(code_blocks(function)):
            _fuse_block(block, shapes, self)
