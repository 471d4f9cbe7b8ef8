"""The sizes of tensors and the values of indices, as polynomials that can be compared."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import arith, memref, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, i32, i64
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, blocks_of
from snitch_lowering.analysis.layouts import box_of, groups_of, kept_dimensions, mixed
from snitch_lowering.analysis.operations import is_tensor, shape_of
from snitch_lowering.analysis.polynomial import (
    ARITHMETIC,
    Expr,
    LoopIndex,
    Monomial,
    Symbol,
    atoms,
    divide,
    is_natural,
    loop,
    never_negative,
    product,
    terms_of,
    variable,
)
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX

Sizes = tuple[Expr, ...]

_MOST_TERMS = 16
_MOST_DEGREE = 8
_MOST_SIZE_PRODUCT = 1 << 42
_MOST_STEP = 1 << 16
_MOST_FACTOR = 1 << 24
_FOLLOWED: tuple[type[Operation], ...] = (
    *ARITHMETIC,
    arith.DivSIOp,
    arith.DivUIOp,
    arith.MinSIOp,
    arith.MaxSIOp,
    arith.IndexCastOp,
    arith.TruncIOp,
    arith.ExtSIOp,
)
_INTEGERS = (INDEX, i64, i32)


def _greatest(monomial: Monomial) -> int:
    """Each atom fits in an index. Different sizes count data together, and so stay far smaller."""
    sizes = {
        atom
        for atom in monomial
        if isinstance(atom, Symbol) and isinstance(atom.value.owner, tensor.DimOp | memref.DimOp)
    }
    together = min(INDEX_MAX ** len(sizes), _MOST_SIZE_PRODUCT)
    return together * INDEX_MAX ** (len(monomial) - len(sizes))


def _mixes_loops(monomial: Monomial, factor: int) -> bool:
    """A term of a hash, which is meant to wrap, rather than of a position."""
    loops = sum(isinstance(atom, LoopIndex) for atom in monomial)
    return loops > 1 or (loops == 1 and abs(factor) > _MOST_STEP)


def _is_exact(expr: Expr, of: Attribute) -> bool:
    """The polynomial is worth keeping, and an integer of this type holds it without wrapping."""
    terms = terms_of(expr)
    if len(terms) > _MOST_TERMS or any(
        len(monomial) > _MOST_DEGREE or abs(factor) > INDEX_MAX for monomial, factor in terms
    ):
        return False
    if of == i32 and not (isinstance(expr, int) or expr == variable(next(atoms(expr)))):
        return False
    if of == INDEX:
        return not any(_mixes_loops(monomial, factor) for monomial, factor in terms)
    greatest = sum(abs(factor) * _greatest(monomial) for monomial, factor in terms)
    return greatest < 1 << 63 and all(map(is_natural, atoms(expr)))


class Shapes:
    """Answers for one function, valid while a pass replaces values only by equal ones.

    A size that does not follow from other values gets a `tensor.dim` right after its tensor's
    definition, to stand for it. Arithmetic on sizes alone is taken not to overflow. Symbols are
    numbered in the order of their definitions.
    """

    def __init__(self) -> None:
        self._sizes: dict[SSAValue, Sizes] = {}
        self._values: dict[SSAValue, Expr | None] = {}
        self._symbol_count = 0
        self._last_measurement: dict[Operation | Block, Operation] = {}

    def walk(self, within: Operation | Region) -> Iterator[Operation]:
        """The ops outside payloads in program order, each before those in its regions.

        The caller may replace the op that it is given. What is left is then answered for, which
        numbers the symbols in order and keeps the recursion shallow.
        """
        for block in within.blocks if isinstance(within, Region) else blocks_of(within):
            self._ask(block.args)
            current = block.first_op
            while current is not None:
                following = current.next_op
                yield current
                if current.parent is not None:
                    if type(current) in CONTROL_FLOW:
                        yield from self.walk(current)
                    self._ask(current.results)
                    following = current.next_op
                current = following

    def survey(self, function: Operation) -> list[Operation]:
        """Walk to the end, after which questions may come in any order."""
        return list(self.walk(function))

    def after(self, value: SSAValue) -> InsertPoint:
        """The first point at which `value`, those defined with it and their sizes are known."""
        last = self._last_measurement.get(value.owner, value.owner)
        return InsertPoint.at_start(last) if isinstance(last, Block) else InsertPoint.after(last)

    def _ask(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            if is_tensor(value):
                self.sizes(value)
            else:
                self.integer(value)

    def _symbol(self, value: SSAValue, natural: bool) -> Expr:
        self._symbol_count += 1
        self._values[value] = expr = variable(Symbol(self._symbol_count, value, natural))
        return expr

    def index(self, value: SSAValue) -> Expr:
        expr = self.integer(value)
        assert expr is not None
        return expr

    def mixed(self, static: Iterable[int], dynamic: Iterable[SSAValue]) -> Sizes:
        return mixed(static, map(self.index, dynamic))

    def box(self, op: Operation) -> tuple[Sizes, Sizes, Sizes]:
        """The offsets, sizes and strides of a slice or a view."""
        dynamic = (value for value in op.operands if value.type == INDEX)
        offsets, sizes, strides = box_of(op, map(self.index, dynamic))
        return offsets, sizes, strides

    def integer(self, value: SSAValue) -> Expr | None:
        """The value of any index, or of an integer that is computed from sizes and loops alone."""
        if value in self._values:
            return self._values[value]
        if value.type not in _INTEGERS:
            return None
        self._ask_operands_first(value)
        expr = self._derive_integer(value)
        if expr is not None and not _is_exact(expr, value.type):
            expr = None
        if expr is None and value.type == INDEX:
            return self._symbol(value, self._is_natural(value))
        self._values[value] = expr
        return expr

    def _is_natural(self, value: SSAValue) -> bool:
        owner = value.owner
        if isinstance(owner, Block):
            op = owner.parent_op()
            if not isinstance(op, scf.ForOp) or value is not owner.args[0]:
                return False
            return never_negative(self.index(op.lb))
        if isinstance(owner, arith.MaxSIOp):
            return any(never_negative(self.index(operand)) for operand in owner.operands)
        return isinstance(owner, tensor.DimOp | memref.DimOp)

    def _ask_operands_first(self, value: SSAValue) -> None:
        """Answer for a long chain from its far end, so that Python's stack does not limit it."""

        def unanswered(of: SSAValue) -> list[SSAValue]:
            operands = of.owner.operands if isinstance(of.owner, _FOLLOWED) else ()
            return [v for v in operands if v not in self._values and v.type in _INTEGERS]

        pending = unanswered(value)
        while pending:
            if more := unanswered(pending[-1]):
                pending += more
            else:
                self.integer(pending.pop())

    def _derive_integer(self, value: SSAValue) -> Expr | None:
        op = value.owner
        if isinstance(op, arith.ConstantOp):
            return op.value.value.data if isinstance(op.value, IntegerAttr) else None
        if isinstance(op, IndexOp):
            return loop(op.dim.value.data)
        if isinstance(op, tensor.DimOp):
            sizes, dim = self.sizes(op.source), self.index(op.index)
            return sizes[dim] if isinstance(dim, int) and 0 <= dim < len(sizes) else None
        if isinstance(op, arith.IndexCastOp | arith.TruncIOp | arith.ExtSIOp):
            inner = op.input.owner
            wide = value.type == INDEX and op.input.type in _INTEGERS
            if wide and isinstance(inner, arith.IndexCastOp):
                return self.integer(inner.input)
            expr = self.integer(op.input)
            if expr is None or (value.type, op.input.type) != (INDEX, i64):
                return expr
            # The cast saturates, where the same arithmetic on indices would wrap.
            may_overflow = any(abs(factor) > _MOST_FACTOR for _, factor in terms_of(expr))
            return None if may_overflow and not isinstance(expr, int) else expr
        if not isinstance(op, _FOLLOWED):
            return None
        a, b = map(self.integer, op.operands)
        if a is None or b is None:
            return None
        match op:
            case _ if type(op) in ARITHMETIC:
                return ARITHMETIC[type(op)](a, b)
            case arith.MinSIOp():
                return a if never_negative(b - a) else b if never_negative(a - b) else None
            case arith.MaxSIOp():
                return b if never_negative(b - a) else a if never_negative(a - b) else None
            case _:
                if b == 0 or not (never_negative(a) and never_negative(b)):
                    return None
                quotient, remainder = divide(a, b)
                return quotient if remainder == 0 else None

    def sizes(self, value: SSAValue) -> Sizes:
        if (sizes := self._sizes.get(value)) is None:
            sizes = shape = shape_of(value)
            if DYNAMIC_INDEX in shape:
                derived = self._derive_sizes(value) or self._measure(value)
                pairs = zip(shape, derived, strict=True)
                sizes = tuple(size if n == DYNAMIC_INDEX else n for n, size in pairs)
            self._sizes[value] = sizes
        return sizes

    def _derive_sizes(self, value: SSAValue) -> Sizes | None:
        match op := value.owner:
            case tensor.EmptyOp():
                return self.mixed(shape_of(value), op.dynamic_sizes)
            case GenericOp():
                assert isinstance(value, OpResult)
                return self.sizes(op.outputs[value.index])
            case tensor.InsertOp() | tensor.InsertSliceOp():
                return self.sizes(op.dest)
            case tensor.CastOp():
                return self.sizes(op.source)
            case tensor.ExpandShapeOp():
                return self.mixed(op.static_output_shape.get_values(), op.dynamic_output_shape)
            case tensor.CollapseShapeOp():
                source = self.sizes(op.src)
                return tuple(product(source[d] for d in group) for group in groups_of(op))
            case tensor.ExtractSliceOp():
                sizes = self.box(op)[1]
                return tuple(sizes[d] for d in kept_dimensions(op))
            case arith.SelectOp() if self.sizes(op.lhs) == self.sizes(op.rhs):
                return self.sizes(op.lhs)
            case _:
                return None

    def _measure(self, value: SSAValue) -> Sizes:
        sizes: list[Expr] = list(shape_of(value))
        for dim, size in enumerate(shape_of(value)):
            if size == DYNAMIC_INDEX:
                position = arith.ConstantOp(IntegerAttr(dim, INDEX))
                measured = tensor.DimOp(value, position)
                Rewriter.insert_op([position, measured], self.after(value))
                self._last_measurement[value.owner] = measured
                sizes[dim] = self._symbol(measured.result, natural=True)
        return tuple(sizes)
