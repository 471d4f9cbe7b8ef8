"""What flattening knows as it walks the function in order."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Operation, SSAValue

from snitch_lowering.analysis.aliasing import Root, roots
from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.operations import all_ops, is_memref
from snitch_lowering.analysis.ranges import INDEX_MAX, facts, known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import size_bytes
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.flatten.views import FlatView
from snitch_lowering.rewrite.builder import Builder
from snitch_lowering.rewrite.index_builder import Condition, OpT


class State(Builder):
    """Inserts the flat form of `source` before it."""

    def __init__(self, source: Operation, may_overlap: bool) -> None:
        super().__init__(source)
        self.source = source
        self.may_overlap = may_overlap
        """Whether buffers chosen at run time can coincide. Bufferized tensors never do harm."""
        self.views: dict[SSAValue, FlatView] = {}
        values = (
            v
            for op in all_ops(source)
            for v in (*op.results, *(a for b in blocks_of(op) for a in b.args))
        )
        self._roots: dict[SSAValue, Set[Root]] = {
            value: roots(value) for value in values if is_memref(value)
        }
        """Found while the function is whole. A flat buffer takes those of its memref."""
        self.globals: set[str] = set()
        """The symbols that are used."""
        self.loop_bounds: dict[SSAValue, Size] = {}
        """For the index of a nest, the bound of its loop."""
        self.bounds: set[Size] = set()
        """Of the nests so far."""
        self._checks = 0
        self._equal: dict[Size | frozenset[Size], Size] = {}
        """What stands for a size that was checked, or for the product of two."""

    def insert(self, op: OpT) -> OpT:
        self.location = self.source.location
        return super().insert(op)

    def error(self, cause: str) -> CompileError:
        return CompileError.at(self.source, cause)

    def bind(self, old: SSAValue, new: FlatView | Size) -> None:
        if isinstance(new, FlatView):
            self.views[old] = new
            self._roots.setdefault(new.buffer, self._roots[old])
        elif old.first_use is not None:
            old.replace_all_uses_with(self.value(new))

    def may_meet(self, a: SSAValue, b: SSAValue) -> bool:
        """Whether two flat buffers may share memory."""
        first, second = (self._roots.get(buffer, {buffer}) for buffer in (a, b))
        return a is b or (self.may_overlap and not first.isdisjoint(second))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Around a nested block, whose checks say nothing about the code after it."""
        source, equal = self.source, dict(self._equal)
        with self.at(self.point):
            yield
        self.source, self._equal = source, equal

    def check(self, condition: Condition, message: str) -> None:
        if condition is not True:
            self._checks += 1
            self.insert(cluster.CheckOp(self.flag(condition), self._checks, message))

    def canonical(self, size: Size) -> Size:
        """One value for all sizes known to be equal here, so that later stages can tell."""
        size = known(size)
        op = None if isinstance(size, int) or size in self._equal else size.owner
        if isinstance(op, arith.MuliOp):
            a, b = self.canonical(op.lhs), self.canonical(op.rhs)
            if (factors := frozenset((a, b))) not in self._equal:
                unchanged = (a, b) == (known(op.lhs), known(op.rhs))
                self._equal[factors] = size if unchanged else self.mul(a, b)
            size = self._equal[factors]
        while size in self._equal:
            size = self._equal[size]
        return size

    def check_equal(self, a: Size, b: Size, message: str) -> None:
        """From here on, a number stands for both sizes or, without one, the one that `b` has."""
        a, b = self.canonical(a), self.canonical(b)
        if a != b:
            self.check(self.equal(a, b), message)
            if not isinstance(a, int):
                self._equal[a] = b
            elif not isinstance(b, int):
                self._equal[b] = a

    def allocate(self, element: Attribute, sizes: Sequence[Size], arena: bool = False) -> SSAValue:
        """A fresh buffer. With `arena`, it is a dynamic one even if its length is known."""
        most = INDEX_MAX // size_bytes(element)
        length = self.mul(*(size for size in sizes if isinstance(size, int)))
        assert isinstance(length, int)
        if length > most:
            raise self.error(f"a buffer of {length:,} elements overflows the device's 32-bit sizes")
        for size in sizes:
            if not isinstance(size, int):
                length = self._checked_product(length, size, most)
        return self.empty([self.value(length) if arena else length], element, tensors=False)

    def _checked_product(self, length: Size, size: Size, most: int) -> Size:
        """A product that wrapped would get a small buffer, which the nests would overrun."""
        if facts(size).least < 0 or facts(length).most * facts(size).most > most:
            a, b = (self.emit(arith.IndexCastOp(self.value(n), i64)) for n in (length, size))
            limit = self.constant(most, i64)
            fits = self.emit(arith.CmpiOp(self.emit(arith.MuliOp(a, b)), limit, "ule"))
            self.check(fits, "a buffer's size is negative, or overflows the device's 32-bit sizes")
        return self.assume(known(self.mul(length, size)), 0, most)
