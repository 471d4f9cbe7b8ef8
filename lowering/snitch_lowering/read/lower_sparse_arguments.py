"""A CSR matrix as its three arrays, and the generics that read it as loops over its entries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType, i8, i16
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.arithmetic import combiner_of
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.layouts import integer_array
from snitch_lowering.analysis.operations import all_ops, element_of, is_tensor, shape_of
from snitch_lowering.analysis.polynomial import polynomial_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.analysis.signature import (
    UNSIGNED_ARGUMENTS,
    entry_function,
    unsigned_arguments,
)
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.sparse_encodings import csr_of, is_sparse
from snitch_lowering.rewrite.builder import Builder, Values, is_float
from snitch_lowering.target import record

SPARSE_ARGUMENTS = "sparse_argument"
"""The topic of a record: a matrix's `shape`, and the `position` of the first of its arguments."""

_KEEPING_ZERO = {"mulf", "muli", "negf", "extf", "truncf", "extsi", "extui", "sitofp", "uitofp"}


@dataclass
class _Matrix:
    positions: SSAValue
    coordinates: SSAValue
    values: SSAValue
    sizes: list[Size]

    def each_entry(
        self, b: Builder, start: SSAValue, body: Callable[[Values, SSAValue, SSAValue], SSAValue]
    ) -> SSAValue:
        """Update a tensor for each. `body` is given the row and the column, the value, and it."""

        def index(array: SSAValue, at: Size) -> SSAValue:
            return b.convert(b.load(array, [at]), INDEX, unsigned=element_of(array) in (i8, i16))

        def row(rows: list[SSAValue], carried: Values) -> Values:
            def entry(at: list[SSAValue], carried: Values) -> Values:
                place = rows[0], index(self.coordinates, at[0])
                return [body(place, b.load(self.values, at), carried[0])]

            low, high = (index(self.positions, b.add(rows[0], n)) for n in (0, 1))
            return b.loops([(low, high, 1)], carried, entry)

        return b.loops([(0, self.sizes[0], 1)], [start], row)[0]

    def dense(self, b: Builder) -> SSAValue:
        """Entries that are stored twice add up, as they do in SciPy."""
        element = element_of(self.values)
        add = "arith.addf" if is_float(element) else "arith.addi"

        def put(place: Values, value: SSAValue, into: SSAValue) -> SSAValue:
            at = place[0], _within(b, place[1], self.sizes[1])
            return b.store(b.scalar(add, b.load(into, at), value), into, at)

        return self.each_entry(b, b.copy(b.constant(0, element), b.empty(self.sizes, element)), put)


def _within(b: Builder, index: SSAValue, size: Size) -> SSAValue:
    """A column that is out of range must not lead to a store that is."""
    return b.emit(arith.MinUIOp(index, b.value(b.max(b.sub(size, 1), 0))))


def _is_factor(argument: SSAValue, term: SSAValue) -> bool:
    """Whether the term is 0 wherever the argument is."""
    op = term.owner
    if not isinstance(op, Operation) or op.name.removeprefix("arith.") not in _KEEPING_ZERO:
        return term is argument
    return any(_is_factor(argument, each) for each in op.operands)


def _sum_over_entries(op: GenericOp, position: int, matrix: _Matrix) -> SSAValue | None:
    """If it adds up terms of which the matrix is a factor, so that only its entries count."""
    block, maps = op.body.block, [each.data.results for each in op.indexing_maps]
    sparse = [e.position for e in maps[position] if isinstance(e, AffineDimExpr)]
    add = (
        combiner_of(block.args[-1], terminator(block).operands[0]) if len(op.results) == 1 else None
    )
    if add is None or add.name not in ("arith.addf", "arith.addi") or len({*sparse}) != 2:
        return None
    if position >= len(op.inputs) or not any(
        _is_factor(block.args[position], v) for v in add.operands
    ):
        return None
    b, bounds = Builder(op), dict(zip(sparse, matrix.sizes, strict=True))
    for operand, indices in zip(op.operands, maps, strict=True):
        for axis, index in enumerate(indices if operand is not op.operands[position] else ()):
            if isinstance(index, AffineDimExpr):
                size = b.dim(operand, axis)
                if (same := b.equal(bounds.setdefault(index.position, size), size)) is not True:
                    cause = (
                        f"the operands of a linalg op differ in the size of loop {index.position}"
                    )
                    b.insert(cf.AssertOp(b.flag(same), cause))
    others = [d for d in range(len(op.iterator_types)) if d not in sparse]
    scatters = any(sparse[1] in index.used_dims() for index in maps[-1])

    def entry(place: Values, value: SSAValue, result: SSAValue) -> SSAValue:
        column = _within(b, place[1], matrix.sizes[1]) if scatters else place[1]

        def update(counters: list[SSAValue], carried: Values) -> Values:
            given = dict(zip((*sparse, *others), (place[0], column, *counters), strict=True))
            loops = [given[d] for d in sorted(given)]
            places = [[b.index(b.size(polynomial_of(e), loops)) for e in each] for each in maps]
            elements = [
                value if n == position else b.load(operand, at) if is_tensor(operand) else operand
                for n, (operand, at) in enumerate(zip((*op.inputs, *carried), places, strict=True))
            ]
            payload = op.body.clone()
            for index in (each for each in list(payload.walk()) if isinstance(each, IndexOp)):
                Rewriter.replace_op(index, [], [loops[index.dim.value.data]])
            return [b.store(b.absorb(payload, elements)[0], carried[0], places[-1])]

        return b.loops([(0, bounds[d], 1) for d in others], [result], update)[0]

    return matrix.each_entry(b, op.outputs[0], entry) if {*others} <= bounds.keys() else None


def _expand(function: func.FuncOp, argument: SSAValue, position: int) -> _Matrix:
    """Put the arrays in the argument's place, and the number of columns if that is dynamic."""
    block, (rows, columns) = function.body.block, shape_of(argument)
    csr = csr_of(cast(TensorType[Attribute], argument.type))
    assert csr is not None
    types = [
        TensorType(csr.positions, [rows if rows == DYNAMIC_INDEX else rows + 1]),
        TensorType(csr.coordinates, [DYNAMIC_INDEX]),
        TensorType(element_of(argument), [DYNAMIC_INDEX]),
        *[INDEX] * (columns == DYNAMIC_INDEX),
    ]
    positions, coordinates, values, *width = (
        block.insert_arg(of, place) for place, of in enumerate(types, position)
    )
    moved = len(types) - 1
    unsigned = [
        n + (2 if n == position else moved * (n > position)) for n in unsigned_arguments(function)
    ]
    if unsigned:
        function.attributes[UNSIGNED_ARGUMENTS] = integer_array(sorted(unsigned))
    shape = [None if n == DYNAMIC_INDEX else n for n in (rows, columns)]
    record(function, SPARSE_ARGUMENTS, position=position, shape=shape)
    b = Builder(function, InsertPoint.at_start(block))
    height = b.max(b.sub(b.dim(positions, 0), 1), 0)
    return _Matrix(positions, coordinates, values, [height, *(width or [columns])])


def _replace(argument: SSAValue, matrix: _Matrix) -> None:
    while (use := argument.first_use) is not None:
        op, b = use.operation, Builder(use.operation)
        with blaming(op):
            result, sparse = None, sum(map(is_sparse, op.operand_types))
            if isinstance(op, tensor.DimOp):
                result = b.value(b.select(b.equal(op.index, 0), *matrix.sizes))
            elif isinstance(op, GenericOp) and sparse == 1:
                result = _sum_over_entries(op, use.index, matrix)
            if result is not None:
                Rewriter.replace_op(op, [], [result])
            elif isinstance(op, GenericOp | tensor.ExtractOp):
                dense = TensorType(element_of(argument), shape_of(argument))
                op.operands[use.index] = b.as_type(matrix.dense(b), dense)
            else:
                raise _refusal(op)


def _refusal(op: Operation) -> CompileError:
    cause = "a sparse tensor can only be an argument that linalg ops read"
    return CompileError.at(op, f"{cause}; make this one dense")


@dataclass(frozen=True)
class LowerSparseArgumentsPass(ModulePass):
    """A generic for which the entries that are not stored matter gets a dense copy."""

    name = "lower-sparse-arguments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        for made in (each for each in all_ops(function) if any(map(is_sparse, each.result_types))):
            raise _refusal(made)
        for argument in [each for each in function.args if is_sparse(each.type)]:
            _replace(argument, _expand(function, argument, argument.index))
            function.body.block.erase_arg(argument)
            function.update_function_type()
