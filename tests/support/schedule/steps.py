"""Hart form as lists of steps, which are quick to run and outlast the lowering of the module."""

import operator
from typing import NamedTuple

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType
from xdsl.ir import Block

from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import element_type, size_bytes, static_length
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.reference import evaluate_op

WORD, SIGN = (1 << 32) - 1, 1 << 31


def signed(n):
    return (n + SIGN & WORD) - SIGN


# A pointer has the number of its buffer in high bits (memory.py), so sums are not wrapped.
_INDEX_OPS = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: lambda a, b: signed(a * b),
    arith.AndIOp: lambda a, b: signed(a & b),
    arith.MinSIOp: lambda a, b: a if signed(a) < signed(b) else b,
    arith.MaxSIOp: lambda a, b: a if signed(a) > signed(b) else b,
    arith.DivUIOp: lambda a, b: (a & WORD) // (b & WORD or 1),
    arith.RemUIOp: lambda a, b: (a & WORD) % (b & WORD or 1),
}
_ORDERS = [operator.lt, operator.le, operator.gt, operator.ge]
_METHODS = {
    chip.HartIdOp: "hart_on_chip",
    cluster.AssumeOp: "assume",
    cluster.BufferAtOp: "buffer_at",
    cluster.CheckOp: "check",
    cluster.DmaCompletedOp: "dma_completed",
    cluster.DmaStartOp: "dma_start",
    cluster.DmaWaitOp: "dma_wait",
    cluster.HartIdOp: "hart_id",
    cluster.LinkedCallOp: "linked_call",
    memref.GetGlobalOp: "get_global",
    memref.LoadOp: "load",
    memref.StoreOp: "store",
    NestOp: "nest",
}
_PAUSING_METHODS = {
    chip.BarrierOp: "chip_barrier",
    cluster.BarrierOp: "barrier",
    cluster.RingBarrierOp: "ring_barrier",
    func.CallOp: "call",
    scf.ForOp: "for_loop",
    scf.IfOp: "branch",
    scf.WhileOp: "while_loop",
}
_COOPERATION = (cluster.BarrierOp, cluster.RingBarrierOp, cluster.DmaStartOp, func.CallOp)
_COOPERATION += (chip.BarrierOp, cluster.LinkedCallOp)


class Step(NamedTuple):
    """Values are places in a function's frame. Either `function` or the hart's `method` runs."""

    function: object
    method: str | None
    pauses: bool
    """The method is a generator, which yields at each barrier."""
    operands: list[int]
    results: list[int]
    detail: object = None


class Body(NamedTuple):
    arguments: list[int]
    steps: list[Step]
    results: list[int]


class Indexed(NamedTuple):
    """A load or store that counts as touching the whole buffer, which is a place or a symbol."""

    buffer: int | str
    size_bytes: int | None
    writes: bool


class Nest(NamedTuple):
    bounds: list[int]
    operands: list[tuple[int, int, list[int], int, bool]]
    """The places of the buffer, offset and strides, the element's bytes, and whether it writes."""
    indexed: list[Indexed]
    before_loop: list[int]
    after_loop: list[int]
    """The operands that a `carried` nest touches on either side of the loop around it."""
    first_trip_only: list[int]
    """Those that only its `init` reads."""


def _comparison(op):
    predicate = op.predicate.value.data
    order = _ORDERS[(predicate - 2) % 4] if predicate > 1 else (operator.eq, operator.ne)[predicate]
    bias = SIGN if predicate < 6 else 0
    return lambda a, b: order(a + bias & WORD, b + bias & WORD)


def _by_reference(op):
    """The ops that are too rare for their speed to matter."""
    inputs = Block(arg_types=op.operand_types).args
    copy = op.clone(dict(zip(op.operands, inputs, strict=True)))
    is_index = [isinstance(value.type, IndexType) for value in inputs]

    def evaluate(*values):
        values = [signed(v) if wraps else v for v, wraps in zip(values, is_index, strict=True)]
        return [result.item() for result in evaluate_op(copy, lambda v: values[v.index])]

    return evaluate


def _reads_a_float(op):
    """And gives an integer, which may decide an address or a branch."""
    sides = op.operand_types, op.result_types
    takes, gives = (any(isinstance(type_, AnyFloat) for type_ in types) for types in sides)
    return takes and not gives


def _function(op):
    if isinstance(op, cluster.AddressOfOp):
        return lambda pointer: pointer
    if isinstance(op, arith.SelectOp):
        return lambda condition, a, b: a if condition else b
    if op.operands and isinstance(op.operands[0].type, IndexType):
        return _comparison(op) if isinstance(op, arith.CmpiOp) else _INDEX_OPS.get(type(op))
    return None


def _argument_number(value):
    while isinstance(value.owner, cluster.AssumeOp):
        value = value.owner.value
    is_argument = isinstance(value.owner, Block) and isinstance(
        value.owner.parent_op(), func.FuncOp
    )
    return value.index if is_argument else None


class Function:
    def __init__(self, op):
        self.frame = []
        """With the constants in their places."""
        self._places = {}
        self.body = self._body(op.body.block)
        del self._places

    def _place(self, value):
        if value not in self._places:
            self._places[value] = len(self.frame)
            self.frame.append(value if isinstance(value, int) else None)
        return self._places[value]

    def _all(self, values):
        return [self._place(value) for value in values]

    def _body(self, block):
        *ops, terminator = block.ops
        steps = [step for op in ops if (step := self._step(op)) is not None]
        return Body(self._all(block.args), steps, self._all(terminator.operands))

    def _step(self, op):
        if isinstance(op, cluster.MarkOp | cluster.FenceOp):
            return None
        if isinstance(op, arith.ConstantOp):
            assert isinstance(op.result.type, IndexType | IntegerType | AnyFloat)
            self.frame[self._place(op.result)] = op.value.value.data
            return None
        places = self._all(op.operands), self._all(op.results)
        if (function := _function(op)) is not None:
            return Step(function, None, False, *places)
        if (method := _METHODS.get(type(op)) or _PAUSING_METHODS.get(type(op))) is not None:
            return Step(None, method, type(op) in _PAUSING_METHODS, *places, self._detail(op))
        if op.dialect_name() not in ("arith", "math"):
            raise NotImplementedError(f"the schedule checker does not know {op.name}")
        return Step(None, "evaluate", False, *places, (_by_reference(op), _reads_a_float(op)))

    def _detail(self, op):
        match op:
            case cluster.AssumeOp():
                return [fact.value.data for fact in (op.least, op.most, op.multiple)]
            case cluster.CheckOp():
                return self._equated_arguments(op.condition.owner)
            case cluster.RingBarrierOp():
                return op.release is not None
            case memref.GetGlobalOp():
                return op.name_.string_value()
            case memref.LoadOp() | memref.StoreOp():
                return element_type(op.memref)
            case func.CallOp():
                return op.callee.string_value()
            case scf.IfOp():
                return [self._body(r.block) if r.blocks else None for r in op.regions]
            case scf.ForOp() | scf.WhileOp():
                alone = not any(isinstance(inner, _COOPERATION) for inner in op.walk())
                indexed = self._indexed(op, nests=False) if alone else []
                return [self._body(region.block) for region in op.regions], indexed
            case NestOp():
                inputs = len(op.input_buffers)
                operands = [self._operand(a, n >= inputs) for n, a in enumerate(op.accesses)]
                ends = (_outside_loop(op, region) for region in (op.init, op.finish))
                indexed, once = self._indexed(op, nests=True), _only_for_init(op)
                return Nest(self._all(op.bounds), operands, indexed, *ends, once)
        return None

    def _operand(self, access, writes):
        buffer, offset, *strides = self._all([access.buffer, access.offset, *access.strides])
        return buffer, offset, strides, access.element_bytes, writes

    def _equated_arguments(self, test):
        """For a check that an argument equals a value: its number, and the value's place."""
        if not isinstance(test, arith.CmpiOp) or test.predicate.value.data != 0:
            return []
        sides = (test.lhs, test.rhs), (test.rhs, test.lhs)
        return [(n, self._place(b)) for a, b in sides if (n := _argument_number(a)) is not None]

    def _indexed(self, outer, nests):
        """The loads and stores in an op. Without `nests`, none if all of them are in payloads."""
        ops = [op for op in outer.walk() if isinstance(op, memref.LoadOp | memref.StoreOp)]
        payloads = [op for op in outer.walk() if isinstance(op, NestOp)] if ops else []
        if not nests and all(any(nest.is_ancestor(op) for nest in payloads) for op in ops):
            return []
        found = {}
        for op in ops:
            for root in _roots(op.memref, outer):
                length = static_length(root)
                size = None if length is None else length * size_bytes(element_type(root))
                is_global = isinstance(root.owner, memref.GetGlobalOp)
                buffer = root.owner.name_.string_value() if is_global else self._place(root)
                found[Indexed(buffer, size, isinstance(op, memref.StoreOp))] = None
        return list(found)


def _only_for_init(nest):
    later = [region.block for region in (nest.regions[1], nest.finish) if region.blocks]
    inputs = range(len(nest.input_buffers) if nest.carried is not None else 0)
    return [n for n in inputs if not any(block.args[nest.rank + n].first_use for block in later)]


def _outside_loop(nest, region):
    if nest.carried is None:
        return []
    inputs = len(nest.input_buffers)
    elements = region.block.args[nest.rank :][:inputs] if region.blocks else ()
    read = [n for n, element in enumerate(elements) if element.first_use is not None]
    return [*read, *range(inputs, len(nest.accesses))]


def _roots(buffer, outer):
    """The globals, and the buffers from outside `outer`, that `buffer` may be derived from."""
    pending, seen = [buffer], set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        owner = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
        inside = outer.is_ancestor(value.owner) and value.owner is not outer
        if not inside or isinstance(owner, memref.GetGlobalOp):
            if isinstance(value.type, MemRefType):
                yield value
        elif not isinstance(owner, memref.LoadOp | NestOp):
            ends = (block.last_op for region in owner.regions for block in region.blocks)
            pending += (operand for op in (owner, *ends) for operand in op.operands)
