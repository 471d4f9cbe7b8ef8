"""A nest of `scf.for` as statements: runs of scalar code, each inside some of the loops.

A value that a loop carries is treated as an element of a buffer with one element for each iteration
of the loops around it. Then all that statements share is memory, and `check_independence` decides
from their accesses whether each may run through all of its iterations before the next starts.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations, product

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import BlockArgument, Operation, SSAValue

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import find_ops, used_values
from snitch_lowering.analysis.overlap import reach, told_apart
from snitch_lowering.analysis.polynomial import (
    ARITHMETIC,
    Expr,
    Symbol,
    linear,
    loop,
    loops_in,
    variable,
)
from snitch_lowering.analysis.ranges import INDEX, known

_MOST_ACCESSES = 64
"""To buffers that the nest writes, since every pair of them is compared."""


class NotRaisable(Exception):
    """The argument is the reason, for the report."""


@dataclass(frozen=True)
class Carried:
    """The buffer that stands for a carried value."""

    argument: SSAValue


Root = SSAValue | str | Carried
"""An argument or an allocation, the name of a global, or a carried value. No two overlap."""


@dataclass(frozen=True)
class ArrayRef:
    buffer: SSAValue | Carried
    indices: tuple[Expr, ...]
    """In terms of how many iterations each loop has made."""

    @property
    def root(self) -> Root:
        return self.buffer if isinstance(self.buffer, Carried) else root_of(self.buffer)


@dataclass(eq=False)
class Statement:
    loops: tuple[int, ...]
    ops: list[Operation] = field(default_factory=list[Operation])
    """In order: its stores, and what they need, which may be written in earlier statements."""
    carried_out: dict[ArrayRef, SSAValue] = field(default_factory=dict[ArrayRef, SSAValue])
    reads: dict[SSAValue, ArrayRef] = field(default_factory=dict[SSAValue, ArrayRef])
    writes: list[ArrayRef] = field(default_factory=list[ArrayRef])


def root_of(buffer: SSAValue) -> SSAValue | str:
    root, *others = roots(buffer)
    if others:
        raise NotRaisable("a buffer is chosen at run time")
    return root


def _is_scalar_code(op: Operation) -> bool:
    """It at most reads memory, and makes only scalars."""
    return all(
        (each.dialect_name() in ("arith", "math", "scf") or isinstance(each, memref.LoadOp))
        and not any(isinstance(of, ShapedType) for of in each.result_types)
        for each in op.walk()
    )


class LoopNest:
    """Raises `NotRaisable` if the loops are not rectangular, or do more than load and store."""

    def __init__(self, outermost: scf.ForOp) -> None:
        self.outermost = outermost
        self.loops: list[scf.ForOp] = []
        self.statements: list[Statement] = []
        self.carried: dict[SSAValue, ArrayRef] = {}
        """For each carried argument and each result of a loop, the element that holds it."""
        self._exprs: dict[SSAValue, Expr | None] = {}
        self._order = {op: number for number, op in enumerate(outermost.walk())}
        choices = (op for op in self._order if isinstance(op, arith.SelectOp | scf.IfOp))
        self._masks = any(not isinstance(op.cond.owner, arith.CmpfOp) for op in choices)
        """Whether it chooses by anything but a comparison of floats, as a test of bounds does."""
        self._add_loop(outermost, self._begin(()))
        self.statements = [each for each in self.statements if self._has_effect(each)]
        self.written = {root_of(store.memref) for store in find_ops(outermost, memref.StoreOp)}
        for statement in self.statements:
            self._complete(statement)

    def is_inside(self, value: SSAValue) -> bool:
        owner = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        return owner in self._order

    def trip_count(self, number: int) -> int | None:
        op = self.loops[number]
        start, stop, step = known(op.lb), known(op.ub), known(op.step)
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):
            return len(range(start, stop, step))
        return None

    def expr(self, value: SSAValue) -> Expr | None:
        if value not in self._exprs:
            self._exprs[value] = self._derive(value)
        return self._exprs[value]

    def _derive(self, value: SSAValue) -> Expr | None:
        if isinstance(number := known(value), int):
            return number
        if not self.is_inside(value):
            return variable(Symbol(len(self._exprs), value, natural=False))
        if not isinstance(op := value.owner, Operation) or type(op) not in ARITHMETIC:
            return None
        if None in (operands := [self._exprs.get(operand) for operand in op.operands]):
            return None
        result = ARITHMETIC[type(op)](*operands)
        # Repeated products could grow without bound.
        small = isinstance(result, int) or (
            len(result.terms) <= 16 and all(len(m) <= 4 for m, _ in result.terms)
        )
        return result if small and linear(result) is not None else None

    def access(self, op: memref.LoadOp | memref.StoreOp) -> ArrayRef | None:
        """None if an index is not linear in the loops, or if a view of it could leave the buffer.

        A load may be out of range where a select drops its value. A DMA transfer there would trap.
        """
        indices: list[Expr] = []
        may_stray = self._masks and isinstance(op, memref.LoadOp)
        assert isinstance(op.memref.type, ShapedType)
        for value, size in zip(op.indices, op.memref.type.get_shape(), strict=True):
            if (index := self.expr(value)) is None:
                return None
            inside = self._stays_inside(index, size)
            if inside is False or (inside is None and may_stray):
                return None
            indices.append(index)
        return ArrayRef(op.memref, tuple(indices))

    def _stays_inside(self, index: Expr, size: int) -> bool | None:
        """None if that depends on values known only at run time."""
        offset, steps = linear(index) or (0, {})
        if not isinstance(offset, int):
            return None
        counts = {number: self.trip_count(number) for number in steps}
        static = [
            (max(n, 1), s)
            for d, s in steps.items()
            if isinstance(s, int) and (n := counts[d]) is not None
        ]
        first, last = (offset + end for end in reach(static))
        if first < 0 or (size != DYNAMIC_INDEX and last >= size):
            return False
        return True if size != DYNAMIC_INDEX and len(static) == len(steps) else None

    def _begin(self, loops: tuple[int, ...]) -> Statement:
        self.statements.append(Statement(loops))
        return self.statements[-1]

    def _is_rectangular(self, op: scf.ForOp) -> bool:
        bounds = [known(bound) for bound in (op.lb, op.ub, op.step)]
        invariant = all(isinstance(bound, int) or not self.is_inside(bound) for bound in bounds)
        return invariant and op.lb.type == INDEX

    def _passed_through(self, op: scf.ForOp, position: int) -> bool:
        """The loop takes over a value that the loop around it carries, and hands it back."""
        first, result = op.iter_args[position], op.results[position]
        if not (
            isinstance(first, BlockArgument) and first.block is op.parent and first in self.carried
        ):
            return False
        handed_back = terminator(first.block).operands[first.index - 1] is result
        return handed_back and first.has_one_use() and result.has_one_use()

    def _add_loop(self, op: scf.ForOp, before: Statement) -> None:
        if not self._is_rectangular(op):
            raise NotRaisable("the bounds of a loop depend on another loop")
        if any(isinstance(of, ShapedType) for of in op.result_types):
            raise NotRaisable("a loop carries a tensor or a buffer")
        counter, *arguments = op.body.block.args
        start, step = self.expr(op.lb), self.expr(op.step)
        assert start is not None and step is not None
        self._exprs[counter] = start + step * loop(len(self.loops))
        loops = (*before.loops, len(self.loops))
        self.loops.append(op)
        for position, (first, argument) in enumerate(zip(op.iter_args, arguments, strict=True)):
            if self._passed_through(op, position):
                element = self.carried[first]
            else:
                element = ArrayRef(Carried(argument), tuple(map(loop, before.loops)))
                before.carried_out[element] = first
            self.carried[argument] = self.carried[op.results[position]] = element
        statement = self._begin(loops)
        *body, ending = op.body.block.ops
        for inner in body:
            if isinstance(inner, scf.ForOp) and (
                self._is_rectangular(inner) or not _is_scalar_code(inner)
            ):
                self._add_loop(inner, statement)
                statement = self._begin(loops)
            elif isinstance(inner, memref.StoreOp):
                statement.ops.append(inner)
            elif not _is_scalar_code(inner):
                raise NotRaisable(
                    f"the loop holds {inner.name}, which is or has more than scalar code"
                )
            elif isinstance(inner, memref.LoadOp):
                statement.ops.append(inner)
            # In order, so that no expression is derived by deep recursion.
            for value in (*inner.operands, *inner.results):
                if value.type == INDEX:
                    self.expr(value)
        for argument, value in zip(arguments, ending.operands, strict=True):
            if self.carried.get(value) != self.carried[argument]:
                statement.carried_out[self.carried[argument]] = value

    @staticmethod
    def _has_effect(statement: Statement) -> bool:
        return bool(statement.carried_out) or any(
            isinstance(op, memref.StoreOp) for op in statement.ops
        )

    def _complete(self, statement: Statement) -> None:
        """Find what its stores need. Scalar code and loads of unwritten buffers can be repeated."""
        own = set(statement.ops)
        stores = [op for op in statement.ops if isinstance(op, memref.StoreOp)]
        for store in stores:
            if (access := self.access(store)) is None:
                raise NotRaisable("the index of a store is not linear in the loops")
            statement.writes.append(access)
        statement.writes = list(dict.fromkeys([*statement.writes, *statement.carried_out]))
        needed: set[Operation] = set(stores)
        pending = [*(store.value for store in stores), *statement.carried_out.values()]
        while pending:
            value = pending.pop()
            if value in self.carried:
                statement.reads[value] = self.carried[value]
            elif (
                self.is_inside(value)
                and isinstance(op := value.owner, Operation)
                and op not in needed
            ):
                needed.add(op)
                if isinstance(op, memref.LoadOp) and (access := self.access(op)) is not None:
                    if op not in own and access.root in self.written:
                        raise NotRaisable("a loaded value is used across an inner loop")
                    statement.reads[value] = access
                    continue
                loads = find_ops(op, memref.LoadOp)
                if any(root_of(load.memref) in self.written for load in loads):
                    raise NotRaisable("a buffer is written, and read at places that depend on data")
                pending += used_values(op)
        statement.ops = sorted(needed, key=self._order.__getitem__)

    def check_independence(self) -> None:
        """The only iterations that may depend on each other are those that update one element."""
        counts = [self.trip_count(number) for number in range(len(self.loops))]
        written = {access.root for statement in self.statements for access in statement.writes}
        touching = {
            statement: [
                a
                for a in dict.fromkeys((*statement.reads.values(), *statement.writes))
                if a.root in written
            ]
            for statement in self.statements
        }
        if sum(map(len, touching.values())) > _MOST_ACCESSES:
            raise NotRaisable(f"it has over {_MOST_ACCESSES} accesses to buffers that it writes")
        for statement, accesses in touching.items():
            for write in statement.writes:
                if any(other.root == write.root and other != write for other in accesses):
                    raise NotRaisable("an iteration uses what another one writes")
                if loops_in(write.indices) - told_apart(write.indices, counts):
                    raise NotRaisable("different iterations may write one element")
        for first, second in combinations(self.statements, 2):
            shared = {*first.loops} & {*second.loops}
            for a, b in product(touching[first], touching[second]):
                if a.root != b.root or not (a in first.writes or b in second.writes) or not shared:
                    continue
                same = zip(a.indices, b.indices, strict=True) if a.buffer == b.buffer else ()
                if shared - told_apart((x for x, y in same if x == y), counts):
                    raise NotRaisable(
                        "an inner loop uses what another iteration of the outer one writes"
                    )
