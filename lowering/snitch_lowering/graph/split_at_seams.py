"""Read the parts of a concatenation where they lie, instead of copying them together first.

A decoder appends one token's keys to its cache, and reads the result once. The copy would move
twice the bytes that the product does. So the product is split where the parts meet:

    k = concat(cache, new)              s[:127] = cache q
    s = k q                             s[127:] = new q

Along a reduction, each piece goes on from the sums of the one before.
"""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.dialects import func, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue, Use

from snitch_lowering.analysis.indexing import Element, is_expressible, through_views
from snitch_lowering.analysis.layouts import tensor_of
from snitch_lowering.analysis.operations import element_of, rank_of, under_views
from snitch_lowering.analysis.polynomial import Expr, loop, loops_in
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.composer import Composer
from snitch_lowering.graph.structured import Structured, covers, uses_through_views
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_ASSUMED_SIZE = 128
"""Stands in for a dynamic size."""


class _Part(NamedTuple):
    tensor: SSAValue
    start: Expr
    length: Expr


class _Concatenation(NamedTuple):
    whole: SSAValue
    axis: int
    parts: list[_Part]


def _replaced(values: Sizes, position: int, value: Expr) -> Sizes:
    return (*values[:position], value, *values[position + 1 :])


def _corner(sizes: Sizes, axis: int, start: Expr) -> Sizes:
    return _replaced((0,) * len(sizes), axis, start)


def _slab(
    builder: TensorBuilder, whole: SSAValue, axis: int, start: Expr, length: Expr
) -> SSAValue:
    sizes = _replaced(builder.shapes.sizes(whole), axis, length)
    to, corner = tensor_of(element_of(whole), sizes), _corner(sizes, axis, start)
    return builder.slice(whole, to, corner, sizes, (1,) * len(sizes))


def _estimate(sizes: Sizes) -> int:
    return prod(size if isinstance(size, int) else _ASSUMED_SIZE for size in sizes)


def _concatenation(shapes: Shapes, last: tensor.InsertSliceOp) -> _Concatenation | None:
    """The insertions that end with `last`, if they fill the tensor in order along one axis."""
    sizes, offsets = shapes.sizes(last.result), shapes.box(last)[0]
    axis = next((d for d, offset in enumerate(offsets) if offset != 0), None)
    if axis is None:
        return None
    op, end, parts = last, sizes[axis], list[_Part]()
    while end != 0:
        if not isinstance(op, tensor.InsertSliceOp) or rank_of(op.source) != len(sizes):
            return None
        length = shapes.sizes(op.source)[axis]
        corner = _corner(sizes, axis, end := end - length)
        if shapes.box(op) != (corner, _replaced(sizes, axis, length), (1,) * len(sizes)):
            return None
        parts.insert(0, _Part(op.source, end, length))
        op = op.dest.owner
    return _Concatenation(last.result, axis, parts)


class _Reader(NamedTuple):
    """A generic of which one loop alone walks all along the concatenation."""

    generic: Structured
    position: int
    indices: Sizes
    along: int

    @staticmethod
    def of(shapes: Shapes, use: Use, joined: _Concatenation) -> "_Reader | None":
        generic = Structured.of(shapes, use.operation)
        if generic is None or use.index >= len(generic.inputs) or len(generic.outputs) != 1:
            return None
        access, _ = through_views(shapes, generic.inputs[use.index], generic.bounds)
        output, loops = generic.outputs[0], list[Expr](map(loop, range(len(generic.bounds))))
        if access.tensor is not joined.whole or access.indices[joined.axis] not in loops:
            return None
        d = loops.index(access.indices[joined.axis])
        if generic.bounds[d] != shapes.sizes(joined.whole)[joined.axis]:
            return None
        moving = loops_in(output.indices)
        if d in moving:
            apart = loop(d) in output.indices and covers(shapes, output, generic.bounds)
        else:
            apart = generic.is_contraction or moving.issuperset(range(d))
        reader = _Reader(generic, use.index, access.indices, d)
        reachable = all(
            is_expressible(generic.input_at(k, loops).indices, bounds)
            for bounds, loops in map(reader.piece, joined.parts)
            for k in generic.read_inputs
        )
        alone = d not in loops_in(_replaced(access.indices, joined.axis, 0))
        return reader if apart and alone and reachable and not generic.touches_memory else None

    def piece(self, part: _Part) -> tuple[Sizes, Sizes]:
        """The bounds for one part, and the generic's own loops in terms of those."""
        bounds, d = self.generic.bounds, self.along
        loops = _replaced(tuple(map(loop, range(len(bounds)))), d, loop(d) + part.start)
        return _replaced(bounds, d, part.length), loops

    def _in_pairs(self, builder: TensorBuilder, joined: _Concatenation) -> list[_Part]:
        """A packed sum of products takes its terms two at a time. So the odd term of a long first
        part goes ahead of it, where it becomes the start value of the sums."""
        first, *others = joined.parts
        if not isinstance(n := first.length, int) or n % 2 == 0 or n == 1:
            return joined.parts
        cut = list[_Part]()
        for start, length in (n - 1, 1), (0, n - 1):
            cut.append(
                _Part(_slab(builder, first.tensor, joined.axis, start, length), start, length)
            )
        return cut + others

    def split(self, joined: _Concatenation) -> None:
        generic, (output,) = self.generic, self.generic.outputs
        builder, element = TensorBuilder(generic.shapes, generic.op), element_of(output.tensor)
        sizes = generic.shapes.sizes(output.tensor)
        axis = next((n for n, at in enumerate(output.indices) if at == loop(self.along)), None)
        result = output.tensor if axis is None else builder.empty(sizes, element)
        reorders = axis is None and generic.is_contraction
        for part in self._in_pairs(builder, joined) if reorders else joined.parts:
            (bounds, loops), start = self.piece(part), result
            if axis is not None:
                start = _slab(builder, output.tensor, axis, part.start, part.length)
            composer = Composer(builder, bounds, generic.parallel)
            arguments: list[SSAValue | None] = [None] * len(generic.inputs)
            for k in generic.read_inputs:
                whole = k != self.position
                read = generic.input_at(k, loops) if whole else Element(part.tensor, self.indices)
                arguments[k] = composer.read(read)
            arguments.append(composer.update(Element(start, output.indices)))
            (piece,) = composer.finish(generic.inline(composer.body, loops, arguments))
            if axis is None:
                result = piece
            else:
                result = builder.insert_at(piece, result, _corner(sizes, axis, part.start))
        builder.replace_origin([result])


@dataclass(frozen=True)
class SplitAtSeamsPass(TensorPass):
    """Split the readers of a concatenation, if all can be and that costs less than the copy.

    A part that is computed costs nothing, since its producer writes straight into its place.
    """

    name = "split-at-seams"

    piece_elements: int = 2048
    """Copying so many elements takes as long as starting one more loop nest."""
    max_reads: int = 16
    """A reader that uses each element more often is bound by the FPUs, and wants round sizes."""

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.survey(function):
            joined = _concatenation(shapes, op) if isinstance(op, tensor.InsertSliceOp) else None
            if joined is None:
                continue
            uses = uses_through_views(joined.whole)
            readers = [found for use in uses if (found := _Reader.of(shapes, use, joined))]
            if len({use.operation for use in uses}) == len(readers) == len(uses) and self._pays(
                shapes, joined, readers
            ):
                for reader in readers:
                    reader.split(joined)

    def _pays(self, shapes: Shapes, joined: _Concatenation, readers: list[_Reader]) -> bool:
        given = (
            p.tensor for p in joined.parts if not isinstance(under_views(p.tensor).owner, GenericOp)
        )
        copied = sum(_estimate(shapes.sizes(part)) for part in given)
        reads = sum(_estimate(reader.generic.bounds) for reader in readers)
        pieces = len(readers) * (len(joined.parts) - 1)
        return pieces * self.piece_elements <= copied and reads <= self.max_reads * copied
