"""Index arithmetic that stays in Python for as long as its operands are known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import gcd
from typing import TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, LocationAttr, i1
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.polynomial import (
    Atom,
    Expr,
    LoopIndex,
    Poly,
    Symbol,
    divide,
    terms_of,
    variable,
)
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX, facts, known, wrap
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

Condition = bool | SSAValue
OpT = TypeVar("OpT", bound=Operation)


@lru_cache(maxsize=4096)
def _constant(number: int) -> dict[str, Attribute]:
    return {"value": IntegerAttr(wrap(number), INDEX)}


class IndexBuilder:
    """Inserts ops at a point that moves into the loops and branches that it opens.

    Arithmetic takes and gives `Size`s, and emits nothing where the answer is known. Repeated and
    unused ops are left for the back end to remove.
    """

    def __init__(self, point: InsertPoint, location: LocationAttr | None = None) -> None:
        self.point = point
        self.location = location
        """If there is one, new ops get it."""

    def insert(self, op: OpT) -> OpT:
        if self.location is not None:
            op.location = self.location
        if (before := self.point.insert_before) is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, before)
        return op

    def emit(self, op: Operation) -> SSAValue:
        """Insert an op and give its only result."""
        return self.insert(op).results[0]

    def value(self, size: Size) -> SSAValue:
        if not isinstance(size, int):
            return size
        return self.emit(arith.ConstantOp.create(result_types=[INDEX], properties=_constant(size)))

    def flag(self, condition: Condition) -> SSAValue:
        if isinstance(condition, bool):
            return self.emit(arith.ConstantOp(IntegerAttr(int(condition), i1)))
        return condition

    def _binary(self, op: type[Operation], a: Size, b: Size) -> SSAValue:
        # `create` spares the sorting of arguments that makes an op's constructor slow.
        left, right = self.value(a), self.value(b)
        return self.emit(op.create(operands=(left, right), result_types=[left.type]))

    def add(self, *terms: Size) -> Size:
        """The constant part is added last, where it can become an address offset."""
        constant = 0
        total: Size = 0
        for term in map(known, terms):
            op = None if isinstance(term, int) else term.owner
            if type(op) is arith.AddiOp and isinstance(n := known(op.rhs), int):
                constant, term = constant + n, known(op.lhs)
            if isinstance(term, int):
                constant += term
            else:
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
            if type(op := factor.owner) is arith.MuliOp and isinstance(n := known(op.rhs), int):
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

    def affine(self, kind: AffineBinaryOpKind, a: Size, b: Size) -> Size:
        """An operator of MLIR's affine maps. A divisor is positive, and so is a remainder."""
        match kind:
            case AffineBinaryOpKind.Add:
                return self.add(a, b)
            case AffineBinaryOpKind.Mul:
                return self.mul(a, b)
            case AffineBinaryOpKind.CeilDiv if facts(a).most + facts(b).most > INDEX_MAX:
                return self._binary(arith.CeilDivSIOp, a, b)
            case AffineBinaryOpKind.CeilDiv:
                return self.affine(AffineBinaryOpKind.FloorDiv, self.add(a, b, -1), b)
            case _ if facts(a).least >= 0:
                return self.rem(a, b) if kind == AffineBinaryOpKind.Mod else self.div(a, b)
            case AffineBinaryOpKind.Mod:
                return self.sub(a, self.mul(self.affine(AffineBinaryOpKind.FloorDiv, a, b), b))
            case _ if isinstance(a, int) and isinstance(b, int):
                return a // b
            case _:
                return self._binary(arith.FloorDivSIOp, a, b)

    def size(self, expr: Expr | Size, loops: Sequence[Size] | None = None) -> Size:
        """Compute a polynomial, at the iteration `loops` or else at that of the generic around.

        Equal polynomials get equal ops, which `clean_up` then merges.
        """
        if not isinstance(expr, Poly):
            return expr

        def value(atom: Atom) -> Size:
            if isinstance(atom, Symbol):
                return atom.value
            if isinstance(atom, LoopIndex):
                return self.emit(IndexOp(atom.position)) if loops is None else loops[atom.position]
            return self.affine(atom.kind, *(self.size(side, loops) for side in atom[1:]))

        terms = terms_of(expr)
        shared = Counter(atom for monomial, _ in terms for atom in dict.fromkeys(monomial))
        atom, count = shared.most_common(1)[0]
        if count > 1:
            quotient, rest = divide(expr, variable(atom))
            return self.add(
                self.mul(value(atom), self.size(quotient, loops)), self.size(rest, loops)
            )
        added: list[Size] = []
        subtracted: list[Size] = []
        for monomial, factor in terms:
            (added if factor > 0 else subtracted).append(
                self.mul(*map(value, monomial), abs(factor))
            )
        total = self.add(*added)
        return self.sub(total, self.add(*subtracted)) if subtracted else total

    def index(self, expr: Expr | Size) -> SSAValue:
        return self.value(self.size(expr))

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
