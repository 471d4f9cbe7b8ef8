"""`linalg.generic` and `nest.loops`: a payload over a box of iterations.

The payload runs once for a whole block of iterations, on arrays with one axis for each loop. Loops
whose order matters are stepped one by one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Block, Operation
from xdsl.ir.affine import AffineDimExpr

from snitch_lowering.analysis.arrays import Array
from snitch_lowering.dialects.nest import NestOp, Padding, Size
from snitch_lowering.reference.reductions import Fold, contract, find_folds
from snitch_lowering.reference.values import Buffer, CheckFailed, Value

if TYPE_CHECKING:
    from snitch_lowering.reference.interpreter import Interpreter

_BLOCK_ITERATIONS = 1 << 20
"""Iterations that are evaluated at once, which bounds the memory in use."""

Selection = tuple[slice | int, ...]


@dataclass(frozen=True)
class _Elements:
    elements: Array
    positions: Array
    """The element of each iteration. An axis has size 1 where the loop makes no difference."""

    def at(self, selection: Selection) -> Array:
        if not selection:
            return self.positions
        pairs = zip(selection, self.positions.shape, strict=True)
        return self.positions[
            tuple(part if n > 1 else 0 if isinstance(part, int) else slice(1) for part, n in pairs)
        ]

    def read(self, selection: Selection) -> Array:
        return np.asarray(self.elements[self.at(selection)])


def _operand(op: Operation, elements: Array, positions: Array, loops: int) -> _Elements:
    if not 0 <= positions.min() <= positions.max() < len(elements):
        raise CheckFailed(op, f"{op.name} reaches outside a buffer of {len(elements)} elements")
    return _Elements(elements, positions.reshape(positions.shape or [1] * loops))


def _overlap(a: _Elements, b: _Elements) -> bool:
    """Whether some iteration touches through `a` what another touches through `b`."""
    if not np.may_share_memory(a.elements, b.elements):
        return False
    x, y = (each.elements.ctypes.data + each.positions * each.elements.itemsize for each in (a, b))
    return not np.array_equal(x, y) and bool(np.isin(x, y).any())


def _blocks(bounds: Sequence[int], stepped: set[int], most: int) -> Iterator[Selection]:
    """Stepped loops one by one, in order; the others in blocks of up to `most` iterations."""
    choices: list[Sequence[slice | int]] = []
    for loop in reversed(range(len(bounds))):
        step = min(bounds[loop], most)
        if loop in stepped:
            choices.append(range(bounds[loop]))
        else:
            choices.append([slice(n, n + step) for n in range(0, bounds[loop], step)])
            most //= step
    return product(*choices[::-1])


@dataclass
class _Nest:
    interpreter: Interpreter
    payload: Block
    bounds: Sequence[int]
    parallel: Sequence[bool]
    inputs: list[_Elements]
    outputs: list[_Elements]

    def must_step(self) -> bool:
        """Whether iterations see each other's writes, or each makes a tensor or view of its own."""
        operands = (*self.inputs, *self.outputs)
        if any(_overlap(a, b) for a in self.outputs for b in operands if a is not b):
            return True
        for op in self.payload.walk():
            if op.operands and any(isinstance(of, ShapedType) for of in op.result_types):
                return True
            if op.name == "memref.alloc":
                return True
            if op.name == "memref.load" and not self.payload.is_ancestor(op.operands[0].owner):
                base = cast(Buffer, self.interpreter.values[op.operands[0]]).base
                if any(np.may_share_memory(base, output.elements) for output in self.outputs):
                    return True
        return False

    def enter(self, selection: Selection) -> list[Array]:
        """Set the loop indices, and give the payload's arguments."""
        ranges = [range(n)[part] for n, part in zip(self.bounds, selection, strict=True)]
        grids = iter(
            np.ix_(
                *(
                    np.arange(r.start, r.stop, dtype=np.int32)
                    for r in ranges
                    if isinstance(r, range)
                )
            )
        )
        indices = [
            next(grids).astype(np.int32) if isinstance(r, range) else np.array(r, np.int32)
            for r in ranges
        ]
        self.interpreter.loop_indices[self.payload] = indices
        elements = [operand.read(selection) for operand in (*self.inputs, *self.outputs)]
        return indices + elements if len(self.payload.args) > len(elements) else elements

    def run_folds(self, folds: list[Fold], axes: list[int]) -> None:
        values, skipped = self.interpreter.values, {fold.op for fold in folds}
        multiply = folds[0].product
        large = prod(self.bounds) > _BLOCK_ITERATIONS
        others = [op for op in self.payload.ops if op not in (multiply, *skipped)][:-1]
        if large and len(folds) == 1 and multiply and all(len(op.operands) <= 1 for op in others):
            self.interpreter.run(
                self.payload, self.enter((slice(None),) * len(self.bounds)), {multiply, *skipped}
            )
            (output,) = self.outputs
            x, y = (cast(Array, values[factor]) for factor in multiply.operands)
            output.elements[output.positions] = contract(output.read(()), x, y, self.bounds)
            return
        for selection in _blocks(self.bounds, set(), _BLOCK_ITERATIONS):
            self.interpreter.run(self.payload, self.enter(selection), skipped)
            shape = [index.size for index in self.interpreter.loop_indices[self.payload]]
            for fold, output in zip(folds, self.outputs, strict=True):
                terms = np.broadcast_to(cast(Array, values[fold.term]), shape)
                output.elements[output.at(selection)] = fold.apply(
                    output.read(selection), terms, axes
                )

    def run(self) -> None:
        loops = range(len(self.bounds))
        shared = [
            {d for d in loops if out.positions.shape[d] < self.bounds[d]} for out in self.outputs
        ]
        stepped = {d for d in loops if not self.parallel[d] and self.bounds[d] > 1}.union(*shared)
        if self.must_step():
            stepped = set(loops)
        elif stepped and shared and all(each == stepped for each in shared):
            stores = any(op.name == "memref.store" for op in self.payload.walk())
            aliased = any(
                np.may_share_memory(a.elements, b.elements)
                for a in self.inputs
                for b in self.outputs
            )
            if (
                not stores
                and not aliased
                and (folds := find_folds(self.payload, len(self.outputs)))
            ):
                self.run_folds(folds, sorted(stepped))
                return
        for selection in _blocks(self.bounds, stepped, _BLOCK_ITERATIONS):
            yielded = self.interpreter.run(self.payload, self.enter(selection))
            for output, value in zip(self.outputs, yielded, strict=True):
                output.elements[output.at(selection)] = value


def _grids(bounds: Sequence[int]) -> tuple[Any, ...]:
    return np.ix_(*map(np.arange, bounds))


def generic(interpreter: Interpreter, op: linalg.GenericOp, *values: Value) -> tuple[Array, ...]:
    split = len(op.inputs)
    results = tuple(
        np.array(value, order="C") for value in values[split:] if not isinstance(value, Buffer)
    )
    buffers = [
        value if isinstance(value, Buffer) else Buffer.of(value)
        for value in (*values[:split], *(results or values[split:]))
    ]
    maps = [each.data.results for each in op.indexing_maps]
    sizes: dict[int, int] = {}
    for exprs, buffer in zip(maps, buffers, strict=True):
        for expr, size in zip(exprs, buffer.shape, strict=True):
            if isinstance(expr, AffineDimExpr):
                sizes.setdefault(expr.position, size)
    bounds = [sizes[loop] for loop in range(len(op.iterator_types))]
    if 0 in bounds:
        return results
    operands: list[_Elements] = []
    grids = _grids(bounds)
    for exprs, buffer in zip(maps, buffers, strict=True):
        indices = [np.asarray(expr.eval(grids, [])) for expr in exprs]
        if any(i.min() < 0 or i.max() >= n for i, n in zip(indices, buffer.shape, strict=True)):
            raise CheckFailed(
                op, f"{op.name}: loops of {bounds} leave an operand of {buffer.shape}"
            )
        operands.append(_operand(op, buffer.base, buffer.positions(indices), len(bounds)))
    parallel = [kind.data is IteratorType.PARALLEL for kind in op.iterator_types]
    _Nest(interpreter, op.body.block, bounds, parallel, operands[:split], operands[split:]).run()
    return results


def _padded(buffer: Buffer, padding: Padding) -> Array:
    value = np.frombuffer(bytes(padding.value), buffer.base.dtype)
    steps = (grid * n for grid, n in zip(_grids(padding.sizes), padding.strides, strict=True))
    array = np.full(padding.extents, value[0], value.dtype)
    inside = (slice(low, low + n) for low, n in zip(padding.low, padding.sizes, strict=True))
    array[tuple(inside)] = buffer.base[sum(steps, buffer.offset + padding.offset)]
    return array.ravel()


def nest(interpreter: Interpreter, op: NestOp, *_: Value) -> tuple[()]:
    def number(size: Size) -> int:
        return size if isinstance(size, int) else int(cast(Array, interpreter.values[size]))

    def run(payload: Block, bounds: list[int]) -> None:
        operands: list[_Elements] = []
        split = len(op.input_buffers)
        for position, access in enumerate(op.accesses):
            buffer = cast(Buffer, interpreter.values[access.buffer])
            steps = zip(_grids(bounds), map(number, access.strides), strict=True)
            first = buffer.offset + number(access.offset)
            positions = np.asarray(sum((grid * step for grid, step in steps if step), first))
            if access.padding is not None:
                elements = _padded(buffer, access.padding)
                operands.append(_operand(op, elements, positions - buffer.offset, len(bounds)))
            elif position < split and payload.args[op.rank + position].first_use is None:
                operands.append(_operand(op, np.zeros(1), np.array(0), len(bounds)))
            else:
                operands.append(_operand(op, buffer.base, positions, len(bounds)))
        _Nest(interpreter, payload, bounds, op.parallel, operands[:split], operands[split:]).run()

    every = [number(bound) for bound in op.bounds]
    once = [n if parallel else 1 for n, parallel in zip(every, op.parallel, strict=True)]
    for block, bounds in (op.ends.init, once), (op.payload, every), (op.ends.finish, once):
        if block is not None and min(bounds, default=1) > 0:
            run(block, bounds)
    return ()
