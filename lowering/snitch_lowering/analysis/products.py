"""Which multiplications are a model's multiply-adds, and of what type their factors really are."""

from typing import NamedTuple

from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.multiply_adds import peak_lanes
from snitch_lowering.analysis.operations import VIEWS, element_of, rank_of

MULTIPLICATIONS = ("arith.mulf", "arith.muli", "math.fma")
_SUMS = ("arith.addf", "arith.subf", "arith.addi", "arith.subi", "math.fma")
_CASTS = ("arith.extf", "arith.extsi", "arith.extui", "arith.sitofp", "arith.uitofp")
_CASTS += ("arith.truncf", "arith.trunci")
_PASSING = (*_CASTS, "arith.negf")
_MOVES = ("tensor.extract", "tensor.insert_slice", "memref.load", *(op.name for op in VIEWS))
_SEARCH_DEPTH = 48


def _accumulates(term: SSAValue, result: SSAValue) -> bool:
    """Whether a term of a sum is what an earlier iteration left of it."""
    if isinstance(term, BlockArgument):
        owner = term.block.parent_op()
        if isinstance(owner, GenericOp):
            return term.index >= len(owner.inputs)
        return any(use.operation is term.block.last_op for use in result.uses) and (
            owner is not None and owner.name != "func.func"
        )
    return isinstance(load := term.owner, memref.LoadOp | tensor.ExtractOp) and any(
        isinstance(store := use.operation, memref.StoreOp | tensor.InsertOp)
        and store.operands[1] is load.operands[0]
        for use in result.uses
    )


def summed_products(block: Block) -> list[Operation]:
    """The multiplications whose results are added to an accumulator, or to one another.

    So a contraction and a stencil have them, but a scaling, a bias or an index does not.
    """
    found: dict[Operation, None] = {}
    seen: set[Operation] = set()
    for root in reversed(block.ops):
        if root.name not in (*_SUMS, *_PASSING) or root in seen:
            continue
        result, products, accumulates = root.results[0], list[Operation](), False
        pending: list[SSAValue] = [result]
        while pending:
            op = (term := pending.pop()).owner
            if not isinstance(op, Operation) or op.parent is not block or op in seen:
                accumulates |= _accumulates(term, result)
                continue
            products += [op] * (op.name in MULTIPLICATIONS)
            if op.name in (*_SUMS, *_PASSING):
                seen.add(op)
                pending += op.operands[2:] if op.name in MULTIPLICATIONS else op.operands
            accumulates |= _accumulates(term, result)
        is_float = isinstance(result.type, AnyFloat)
        if accumulates or (is_float and len(products) > 1):
            numbers = (AnyFloat, IntegerType)
            found |= {op: None for op in products if isinstance(op.results[0].type, numbers)}
    return list(found)


class Origin(NamedTuple):
    """What a value is a copy of, but for conversions, a zero point and a scale."""

    lanes: int
    """Of the narrowest type on the way."""
    rank: int = 0
    """Of the last tensor that it was in."""
    is_quantized: bool = False
    constant: arith.ConstantOp | None = None


class Origins:
    def __init__(self) -> None:
        self._known: dict[SSAValue, Origin] = {}

    def of(self, value: SSAValue, depth: int = _SEARCH_DEPTH) -> Origin:
        if value not in self._known:
            element = element_of(value)
            before = self._before(value, depth - 1) if depth else Origin(1)
            is_narrow_integer = isinstance(element, IntegerType) and element.bitwidth <= 16
            self._known[value] = Origin(
                max(before.lanes, peak_lanes(element)),
                rank_of(value) or before.rank,
                before.is_quantized or is_narrow_integer,
                before.constant,
            )
        return self._known[value]

    def _before(self, value: SSAValue, depth: int) -> Origin:
        if not isinstance(value, OpResult):
            assert isinstance(value, BlockArgument)
            owner = value.block.parent_op()
            is_input = isinstance(owner, GenericOp) and value.index < len(owner.inputs)
            return self.of(owner.operands[value.index], depth) if owner and is_input else Origin(1)
        op = value.op
        if isinstance(op, arith.ConstantOp):
            return Origin(1, constant=op)
        if op.name in _CASTS or op.name in _MOVES:
            return self.of(op.operands[0], depth)
        if isinstance(op, GenericOp):
            if all(kind.data == IteratorType.PARALLEL for kind in op.iterator_types):
                return self.of(terminator(op.body.block).operands[value.index], depth)
        elif op.name in (*_SUMS, *MULTIPLICATIONS):
            data, other = sorted(
                (self.of(each, depth) for each in op.operands[:2]),
                key=lambda origin: (-origin.rank, origin.constant is not None, -origin.lanes),
            )
            if data.is_quantized and (other.rank < data.rank or other.constant is not None):
                return data
        return Origin(1)
