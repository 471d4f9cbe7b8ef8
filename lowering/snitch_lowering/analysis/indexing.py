"""Which element of a tensor an iteration touches, followed through reshapes and slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpKind, AffineDimExpr

from snitch_lowering.analysis.layouts import kept_dimensions, row_major_strides
from snitch_lowering.analysis.operations import RESHAPES
from snitch_lowering.analysis.polynomial import (
    Atom,
    Divided,
    Expr,
    atoms,
    divide,
    dot,
    linear,
    loop,
    loops_in,
    never_negative,
    product,
    substitute,
    symbols_in,
    terms_of,
)
from snitch_lowering.analysis.shapes import Shapes, Sizes


@dataclass(frozen=True)
class Element:
    """The element of `tensor` at `indices`, which are in terms of a generic's loops."""

    tensor: SSAValue
    indices: tuple[Expr, ...]


@dataclass(frozen=True)
class Split:
    """An index would be linear if this loop were two, the inner of `inner_bound` iterations."""

    loop: int
    inner_bound: int


def plain_loops(op: GenericOp) -> Iterator[tuple[int, SSAValue, int]]:
    """Each loop, operand and dimension whose size is that loop's bound, the outputs first."""
    operands = list(zip(op.operands, op.indexing_maps, strict=True))
    inputs = len(op.inputs)
    for operand, indexing_map in operands[inputs:] + operands[:inputs]:
        for dim, expr in enumerate(indexing_map.data.results):
            if isinstance(expr, AffineDimExpr):
                yield expr.position, operand, dim


def split_loop(rank: int, position: int, inner_bound: int) -> list[Expr]:
    """Each of `rank` loops in terms of the loops that there are once one of them is two."""
    loops: list[Expr] = [loop(d if d < position else d + 1) for d in range(rank)]
    loops[position] = loop(position) * inner_bound + loop(position + 1)
    return loops


def _is_forward(step: Expr) -> bool:
    """Steps that are not constants are products of sizes, so their factors give their sign."""
    return step >= 0 if isinstance(step, int) else all(n > 0 for _, n in step.terms)


def extremes(index: Expr, bounds: Sequence[Expr]) -> tuple[Expr, Expr] | None:
    """The least and the greatest value of a linear index over loops that are not empty."""
    if (parts := linear(index)) is None:
        return None
    least = most = parts[0]
    for d, step in parts[1].items():
        if _is_forward(step):
            most = most + step * (bounds[d] - 1)
        elif isinstance(step, int):
            least = least + step * (bounds[d] - 1)
        else:
            return None
    return least, most


def static_extremes(index: Expr, counts: Sequence[object]) -> tuple[int, int] | None:
    """As `extremes`, if they are numbers. A trip count that is no number is not known."""
    if all(isinstance(counts[d], int) for d in loops_in([index])):
        least, most = extremes(index, cast(Sequence[int], counts)) or (None, None)
        if isinstance(least, int) and isinstance(most, int):
            return least, most
    return None


def is_in_range(index: Expr, size: Expr, bounds: Sequence[Expr]) -> bool:
    ends = extremes(index, bounds)
    return ends is not None and never_negative(ends[0]) and never_negative(size - 1 - ends[1])


def without_divisions(index: Expr, counts: Sequence[object]) -> Expr:
    """`index` with each division worked out that is linear over loops of these trip counts.

    It is where the terms that are no multiples stay within one divisor: for j below 4,
    `(4 * i + j) floordiv 4` is i.
    """
    values: dict[Atom, Expr] = {}
    for atom in atoms(index):
        if not isinstance(atom, Divided) or not isinstance(divisor := atom.divisor, int):
            continue
        rounds_up = atom.kind == AffineBinaryOpKind.CeilDiv
        quotient, rest = divide(
            substitute(atom.dividend, values) + rounds_up * (divisor - 1), divisor
        )
        if (ends := static_extremes(rest, counts)) and (n := ends[0] // divisor) == ends[
            1
        ] // divisor:
            values[atom] = (
                rest - n * divisor if atom.kind == AffineBinaryOpKind.Mod else quotient + n
            )
    return substitute(index, values) if values else index


def _suggest_split(index: Expr, size: Expr, bounds: Sequence[Expr]) -> Split | None:
    if not isinstance(size, int) or (parts := linear(index)) is None:
        return None
    for d, step in parts[1].items():
        if isinstance(step, int) and 0 < step < size and size % step == 0:
            outer, rest = divide(bounds[d], size // step)
            if rest == 0 and outer != 1:
                return Split(d, size // step)
    return None


def delinearize(flat: Expr, sizes: Sizes, bounds: Sequence[Expr]) -> Sizes | Split | None:
    """The indices of the element at position `flat` in row-major order, if they are linear."""
    indices: list[Expr] = [0] * len(sizes)
    wide = [dim for dim, size in enumerate(sizes) if size != 1]
    for dim in reversed(wide[1:]):
        size = sizes[dim]
        if size == 0:
            return None
        flat, index = divide(flat, size)
        if isinstance(size, int):
            constant = dict(terms_of(index)).get((), 0)
            flat, index = flat + constant // size, index - constant // size * size
        if not is_in_range(index, size, bounds):
            return _suggest_split(index, size, bounds)
        indices[dim] = index
    if wide:
        indices[wide[0]] = flat
    return tuple(indices)


def reindex(
    indices: Sizes, sizes: Sizes, new_sizes: Sizes, bounds: Sequence[Expr]
) -> Sizes | Split | None:
    """The indices of the same element in another shape.

    Runs of dimensions with equal products are taken one by one, so that a dimension which the
    reshape leaves alone may have any index.
    """
    new_ends = {product(new_sizes[:end]): end for end in range(len(new_sizes) + 1)}
    if (total := product(sizes)) == 0 or new_ends.get(total) != len(new_sizes):
        return None
    found: list[Expr] = []
    start = 0
    for end in range(len(sizes) + 1):
        if (new_end := new_ends.get(product(sizes[:end]), 0)) <= len(found):
            continue
        run = [(i, n) for i, n in zip(indices[start:end], sizes[start:end], strict=True) if n != 1]
        flat = dot((i for i, _ in run), row_major_strides([n for _, n in run]))
        part = delinearize(flat, new_sizes[len(found) : new_end], bounds)
        if not isinstance(part, tuple):
            return part
        found += part
        start = end
    return tuple(found)


@dataclass(frozen=True)
class Progression:
    """An index that visits `start + step * k`, with k counting through `loops` in their order."""

    start: Expr
    step: Expr
    loops: tuple[int, ...]


def as_progression(index: Expr, bounds: Sequence[Expr]) -> Progression | None:
    if (parts := linear(index)) is None or not all(map(_is_forward, parts[1].values())):
        return None
    start, steps = parts
    if not steps:
        return Progression(start, 1, ())
    for innermost, step in steps.items():
        order = [innermost]
        while len(order) < len(steps):
            stride = steps[order[0]] * bounds[order[0]]
            outer = [d for d in steps if d not in order and steps[d] == stride]
            if not outer:
                break
            order.insert(0, outer[0])
        else:
            return Progression(start, step, tuple(order))
    return None


def is_affine(index: Expr) -> bool:
    return not symbols_in([index])


def is_expressible(indices: Sizes, bounds: Sequence[Expr]) -> bool:
    """An indexing map, on a view if need be, can say this."""
    return all(is_affine(index) or as_progression(index, bounds) is not None for index in indices)


def view_source(shapes: Shapes, access: Element, bounds: Sequence[Expr]) -> Element | Split | None:
    """The same element in the tensor that `access.tensor` is a view of."""
    op = access.tensor.owner
    if isinstance(op, tensor.ExtractSliceOp):
        offsets, _, strides = shapes.box(op)
        indices = list(offsets)
        for dim, index in zip(kept_dimensions(op), access.indices, strict=True):
            indices[dim] = indices[dim] + index * strides[dim]
        return Element(op.source, tuple(indices))
    sources: list[SSAValue] = []
    while isinstance(op, RESHAPES):
        sources.append(op.operands[0])
        op = op.operands[0].owner
    split = None
    for source in reversed(sources):
        found = reindex(access.indices, shapes.sizes(access.tensor), shapes.sizes(source), bounds)
        if isinstance(found, tuple) and is_expressible(found, bounds):
            return Element(source, found)
        if isinstance(found, Split) and split is None:
            split = found
    return split


def through_views(
    shapes: Shapes, access: Element, bounds: Sequence[Expr]
) -> tuple[Element, Split | None]:
    """The same element under as many views as possible, and a split that would go further."""
    while isinstance(found := view_source(shapes, access, bounds), Element):
        if not is_expressible(found.indices, bounds):
            return access, None
        access = found
    return access, found
