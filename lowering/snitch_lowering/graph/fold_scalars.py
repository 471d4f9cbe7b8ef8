"""Work out what scalar code gives wherever constants and sizes decide it."""

from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith, cf, func, scf, tensor
from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.arrays import to_array, to_attribute
from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.operations import all_ops, erase, is_tensor
from snitch_lowering.analysis.polynomial import Symbol, atoms, loops_in, never_negative
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.elements import trace
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.reference import evaluate_op
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_NEUTRAL = {"arith.addi": 0, "arith.muli": 1, "arith.andi": -1, "arith.ori": 0, "arith.xori": 0}
_ABSORBING = {"arith.muli": 0, "arith.andi": 0, "arith.ori": -1}
_FOLDED = ("arith.", "math.", "tensor.")
_RESTATED = (tensor.DimOp, arith.IndexCastOp, arith.DivSIOp, arith.DivUIOp)


def _decide(shapes: Shapes, op: arith.CmpiOp) -> bool | None:
    a, b = (0, 0) if op.lhs is op.rhs else map(shapes.integer, op.operands)
    if a is None or b is None:
        return None
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    if predicate in ("eq", "ne"):
        differ = never_negative(a - b - 1) or never_negative(b - a - 1)
        return (predicate == "ne") == differ if differ or a == b else None
    if predicate[0] == "u" and not (never_negative(a) and never_negative(b)):
        return None
    low, high = (a, b) if predicate[1] == "l" else (b, a)
    slack = high - low - (predicate[2] == "t")
    return True if never_negative(slack) else False if never_negative(-slack - 1) else None


def _apply_identity(op: Operation) -> SSAValue | None:
    if op.name not in _NEUTRAL:
        return None
    for constant, other in (op.operands, op.operands[::-1]):
        if known(constant) == _NEUTRAL[op.name]:
            return other
        if op.name in _ABSORBING and known(constant) == _ABSORBING[op.name]:
            return constant
    return None


def _fold_extract(builder: TensorBuilder, op: tensor.ExtractOp) -> SSAValue | None:
    indices = tuple(map(builder.shapes.index, op.indices))
    if loops_in(indices):
        return None
    found = trace(builder, Element(op.tensor, indices), ())
    if not isinstance(found, Element):
        return found
    return None if found.tensor is op.tensor else builder.load(found.tensor, found.indices)


def _restate(builder: TensorBuilder, op: Operation) -> SSAValue | None:
    """An index, computed directly from the values that it depends on."""
    result = op.results[0]
    expr = builder.shapes.integer(result)
    if isinstance(expr, int):
        return builder.emit(arith.ConstantOp(IntegerAttr(expr, cast(IntegerType, result.type))))
    if expr is None or result.type != INDEX or not isinstance(op, _RESTATED):
        return None
    if any(isinstance(atom, Symbol) and atom.value is result for atom in atoms(expr)):
        return None
    return (
        None
        if loops_in([expr]) and not isinstance(op.parent_op(), GenericOp)
        else builder.index(expr)
    )


def _fold(builder: TensorBuilder, op: Operation) -> list[SSAValue] | None:
    if isinstance(op, arith.ConstantOp):
        return None
    if isinstance(op, arith.SelectOp):
        flag = 1 if op.lhs is op.rhs else known(op.cond)
        return [op.lhs if flag else op.rhs] if isinstance(flag, int) else None
    if any(map(is_tensor, op.results)) or not op.results:
        return None
    constants = {v: v.owner.value for v in op.operands if isinstance(v.owner, arith.ConstantOp)}
    if isinstance(op, tensor.ExtractOp):
        value = _fold_extract(builder, op)
    elif all(v in constants for v in op.operands) and not isinstance(op, tensor.DimOp):
        arrays = evaluate_op(op, lambda value: to_array(constants[value]))
        pairs = zip(arrays, op.result_types, strict=True)
        return [builder.emit(arith.ConstantOp(to_attribute(*pair))) for pair in pairs]
    elif isinstance(op, arith.CmpiOp):
        answer = _decide(builder.shapes, op)
        value = None if answer is None else builder.flag(answer)
    else:
        value = _apply_identity(op) or (_restate(builder, op) if len(op.results) == 1 else None)
    return None if value is None else [value]


def _rewrite(shapes: Shapes, op: Operation) -> None:
    if type(op) is cf.AssertOp and known(op.arg) in (1, -1):
        erase(op)
    elif type(op) is scf.IfOp and isinstance(flag := known(op.cond), int):
        taken = op.true_region if flag else op.false_region
        for inner in shapes.walk(taken):
            _rewrite(shapes, inner)
        Rewriter.replace_op(op, [], TensorBuilder(shapes, op).absorb(taken) if taken.blocks else ())
    elif type(op) is GenericOp:
        for inner in [inner for inner in all_ops(op) if not inner.regions]:
            _rewrite(shapes, inner)
    elif (
        op.name.startswith(_FOLDED)
        and (values := _fold(builder := TensorBuilder(shapes, op), op)) is not None
    ):
        builder.replace_origin(values)


@dataclass(frozen=True)
class FoldScalarsPass(TensorPass):
    """Fold constants, comparisons of sizes, decided branches and reads of known elements."""

    name = "fold-scalars"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.walk(function):
            _rewrite(shapes, op)
