"""Index arithmetic that stays in Python for as long as its operands are known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import gcd
from typing import TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX, INDEX_MIN, facts, known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

Condition = bool | SSAValue
OpT = TypeVar("OpT", bound=Operation)


class IndexBuilder:
    """Inserts ops at a point that moves into the loops and branches that it opens.

    Arithmetic takes and gives `Size`s, and emits nothing where the answer is known. Repeated and
    unused ops are left for the back end to remove.
    """

    def __init__(self, point: InsertPoint) -> None:
        self.point = point

    def insert(self, op: OpT) -> OpT:
        Rewriter.insert_op(op, self.point)
        return op

    def emit(self, op: Operation) -> SSAValue:
        """Insert an op and give its only result."""
        return self.insert(op).results[0]

    def value(self, size: Size) -> SSAValue:
        if not isinstance(size, int):
            return size
        wrapped = (size - INDEX_MIN) % (1 << 32) + INDEX_MIN
        return self.emit(arith.ConstantOp(IntegerAttr(wrapped, INDEX)))

    def flag(self, condition: Condition) -> SSAValue:
        if isinstance(condition, bool):
            return self.emit(arith.ConstantOp(IntegerAttr(int(condition), i1)))
        return condition

    def _binary(self, op: Callable[[SSAValue, SSAValue], Operation], a: Size, b: Size) -> SSAValue:
        return self.emit(op(self.value(a), self.value(b)))

    def add(self, *terms: Size) -> Size:
        """The constant part is added last, where it can become an address offset."""
        constant = 0
        total: Size = 0
        for term in map(known, terms):
            if isinstance(term, int):
                constant += term
                continue
            if isinstance(op := term.owner, arith.AddiOp) and isinstance(n := known(op.rhs), int):
                constant, term = constant + n, op.lhs
            total = term if total == 0 else self._binary(arith.AddiOp, total, term)
        if isinstance(total, int):
            return constant
        return self._binary(arith.AddiOp, total, constant) if constant else total

    def sub(self, a: Size, b: Size) -> Size:
        if isinstance(b := known(b), int):
            return self.add(a, -b)
        return 0 if a is b else self._binary(arith.SubiOp, a, b)

    def mul(self, *factors: Size) -> Size:
        constant = 1
        values: list[SSAValue] = []
        for factor in map(known, factors):
            if isinstance(factor, int):
                constant *= factor
                continue
            if isinstance(op := factor.owner, arith.MuliOp) and isinstance(n := known(op.rhs), int):
                constant, factor = constant * n, op.lhs
            values.append(factor)
        if constant == 0 or not values:
            return constant
        product = values[0]
        for value in values[1:]:
            product = self._binary(arith.MuliOp, product, value)
        return product if constant == 1 else self._binary(arith.MuliOp, product, constant)

    def dot(self, left: Iterable[Size], right: Iterable[Size]) -> Size:
        return self.add(*(self.mul(a, b) for a, b in zip(left, right, strict=True)))

    def div(self, a: Size, b: Size) -> Size:
        """The quotient of sizes that are not negative, rounded down."""
        a, b = known(a), known(b)
        if b == 1:
            return a
        if isinstance(b, int):
            least, most, _ = facts(a)
            if least >= 0 and least // b == most // b:
                return least // b
        return self._binary(arith.DivUIOp, a, b)

    def ceil_div(self, a: Size, b: Size) -> Size:
        if isinstance(b := known(b), int) and facts(a).multiple % b == 0:
            return self.div(a, b)
        return self.div(self.add(a, b, -1), b)

    def rem(self, a: Size, b: Size) -> Size:
        """The remainder of sizes that are not negative."""
        a, b = known(a), known(b)
        if isinstance(b, int):
            least, most, multiple = facts(a)
            if multiple % b == 0 or isinstance(a, int):
                return multiple % b
            if least >= 0 and most < b:
                return a
        return self._binary(arith.RemUIOp, a, b)

    def min(self, a: Size, b: Size) -> Size:
        if a is b or self._decide(b, a) is False:
            return known(a)
        return known(b) if self._decide(a, b) is False else self._binary(arith.MinSIOp, a, b)

    def max(self, a: Size, b: Size) -> Size:
        if a is b or self._decide(a, b) is False:
            return known(a)
        return known(b) if self._decide(b, a) is False else self._binary(arith.MaxSIOp, a, b)

    @staticmethod
    def _decide(a: Size, b: Size) -> bool | None:
        """Whether a < b, if that is known."""
        left, right = facts(a), facts(b)
        if left.most < right.least:
            return True
        return False if a is b or left.least >= right.most else None

    def less(self, a: Size, b: Size) -> Condition:
        """Signed a < b."""
        if (answer := self._decide(a, b)) is not None:
            return answer
        return self.emit(arith.CmpiOp(self.value(a), self.value(b), "slt"))

    def equal(self, a: Size, b: Size) -> Condition:
        if known(a) == known(b):
            return True
        if self._decide(a, b) or self._decide(b, a):
            return False
        return self.emit(arith.CmpiOp(self.value(a), self.value(b), "eq"))

    def all(self, *conditions: Condition) -> Condition:
        if False in conditions:
            return False
        result: Condition = True
        for condition in conditions:
            if not isinstance(condition, bool):
                both = not isinstance(result, bool)
                result = (
                    self.emit(arith.AndIOp(self.flag(result), condition)) if both else condition
                )
        return result

    def select(self, condition: Condition, a: Size, b: Size) -> Size:
        if isinstance(condition, bool) or known(a) == known(b):
            return a if condition else b
        return self.emit(arith.SelectOp(condition, self.value(a), self.value(b)))

    def assume(self, size: Size, least: int = 0, most: int = INDEX_MAX, multiple: int = 1) -> Size:
        """`size`, with what the caller knows of it added to what `facts` finds."""
        found = facts(size)
        least, most = max(least, found.least), min(most, found.most)
        if least == most or isinstance(size, int):
            return size if isinstance(size, int) else least
        multiple = multiple * found.multiple // gcd(multiple, found.multiple)
        if (least, most, multiple) == found:
            return size
        return self.emit(cluster.AssumeOp(size, least, most, multiple))

    @contextmanager
    def at(self, point: InsertPoint) -> Iterator[None]:
        outer, self.point = self.point, point
        try:
            yield
        finally:
            self.point = outer

    @contextmanager
    def loop(self, start: Size, stop: Size, step: Size = 1) -> Iterator[Size]:
        """Build the body of a loop that carries nothing. One that runs exactly once is no loop."""
        start, stop, step = known(start), known(stop), known(step)
        if isinstance(start, int) and isinstance(step, int):
            least, most, _ = facts(stop)
            if start < least and most <= start + step:
                yield start
                return
        body = Block([scf.YieldOp()], arg_types=[INDEX])
        self.insert(scf.ForOp(self.value(start), self.value(stop), self.value(step), [], body))
        with self.at(InsertPoint.at_start(body)):
            yield body.args[0]

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """Build code that runs only if `condition` holds. If it never does, the code is dropped."""
        if condition is True:
            yield
            return
        body = Block([scf.YieldOp()])
        branch = self.insert(scf.IfOp(self.flag(condition), [], Region(body)))
        with self.at(InsertPoint.at_start(body)):
            yield
        if condition is False:
            Rewriter.erase_op(branch)
