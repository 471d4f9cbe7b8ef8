"""A sum of products of carriers that is exact for every input.

An f32 holds the integers up to 2^24. If the types, or else the weights, show that no partial sum is
larger, one dot product does. Otherwise the sum is cut into pieces that are, which f64 adds up.
"""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import LocationAttr, f32, f64
from xdsl.ir import Attribute

from snitch_lowering.analysis.indexing import Element, is_expressible
from snitch_lowering.analysis.multiply_adds import peak_lanes
from snitch_lowering.analysis.polynomial import Expr, at_loops, loop, loops_in
from snitch_lowering.analysis.shapes import Sizes
from snitch_lowering.graph.carriers import UNIT, identity
from snitch_lowering.graph.composer import Composer
from snitch_lowering.graph.formulas import (
    Formula,
    Number,
    at,
    call,
    constant_values,
    converted,
    emit,
    tensor_from,
    type_of,
)
from snitch_lowering.graph.structured import Structured
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_EXACT_IN_F32 = 1 << 24


class Factor(NamedTuple):
    carrier: Element
    largest: int


def _summed(
    builder: TensorBuilder,
    bounds: Sizes,
    term: Formula,
    start: Formula,
    sizes: Sizes,
    indices: Sizes,
) -> Element:
    """A tensor of `sizes` in which each iteration adds its term at `indices`."""
    composer = Composer(builder, bounds, [d in loops_in(indices) for d in range(len(bounds))])
    value = emit(composer, term)
    total = composer.update(Element(tensor_from(builder, start, sizes), indices))
    (result,) = composer.finish([composer.body.scalar("arith.addf", total, value)])
    return Element(result, identity(sizes))


class ExactSum:
    def __init__(
        self, generic: Structured, factors: list[Factor], location: LocationAttr | None
    ) -> None:
        """`location` is that of the multiplication, by which reports find it."""
        self.generic, self.factors, self.location = generic, factors, location
        self.builder = TensorBuilder(generic.shapes, generic.op)
        (self.output,) = generic.outputs
        self.sizes = generic.shapes.sizes(self.output.tensor)
        reduced = set(range(len(generic.bounds))) - loops_in(self.output.indices)
        self.counts = {d: n for d in reduced if isinstance(n := generic.bounds[d], int)}
        self.each = prod(factor.largest for factor in factors)
        self.largest = (
            self.each * prod(self.counts.values()) if len(self.counts) == len(reduced) else np.inf
        )
        """A bound on every partial sum."""
        for factor, other in (
            (factors, factors[::-1]) if _EXACT_IN_F32 < self.largest < np.inf else ()
        ):
            self.largest = min(self.largest, other.largest * self._weight(factor.carrier))

    def _weight(self, carrier: Element) -> float:
        """The largest sum of magnitudes that one result takes of a constant."""
        indices, plain = carrier.indices, identity(self.generic.bounds)
        along = [plain.index(index) for index in indices if index in plain]
        if len(set(along)) != sum(not isinstance(index, int) for index in indices):
            return np.inf
        if (values := constant_values(self.builder, carrier, self.generic.bounds)) is None:
            return np.inf
        axes = tuple(n for n, index in enumerate(indices) if loops_in([index]) & self.counts.keys())
        repeats = prod(count for d, count in self.counts.items() if d not in along)
        return np.abs(values.astype(float)).sum(axes).max() / UNIT * repeats

    def _products(
        self, wide: Attribute, bounds: Sizes, loops: Sizes, pieces: tuple[int, ...] = ()
    ) -> Element:
        term = call("mulf", *(converted(at(f.carrier, loops), wide) for f in self.factors))
        indices = (*[loop(0)] * len(pieces), *at_loops(self.output.indices, loops))
        term = replace(term, location=self.location)
        return _summed(self.builder, bounds, term, Number(0, wide), (*pieces, *self.sizes), indices)

    def build(self) -> Element:
        """In terms of the result's indices. It is the sum times the square of `UNIT`."""
        bounds, loops = self.generic.bounds, identity(self.generic.bounds)
        if self.largest <= _EXACT_IN_F32:
            return self._products(f32, bounds, loops)
        d = max(self.counts, key=self.counts.__getitem__, default=0)
        lanes, length = peak_lanes(type_of(self.factors[0].carrier)), self.counts.get(d, 1)
        most = _EXACT_IN_F32 * length // (self.each * prod(self.counts.values())) // lanes * lanes
        if self.largest == np.inf or not most:
            return self._products(f64, bounds, loops)
        size = -(-length // (-(-length // most) * lanes)) * lanes
        pieces, rest = divmod(length, size)

        def changed(values: Sizes, value: Expr) -> Sizes:
            return (*values[:d], value, *values[d + 1 :])

        inner = identity((0, *bounds))[1:]
        cut, cut_bounds = (
            changed(inner, loop(0) * size + inner[d]),
            (pieces, *changed(bounds, size)),
        )
        if not all(
            is_expressible(at_loops(f.carrier.indices, cut), cut_bounds) for f in self.factors
        ):
            return self._products(f64, bounds, loops)
        start: Formula = Number(0, f64)
        if rest:
            last = changed(loops, loops[d] + pieces * size)
            start = converted(self._products(f32, changed(bounds, rest), last), f64)
        parts = self._products(f32, cut_bounds, cut, (pieces,))
        own = parts.indices[1:]
        return _summed(
            self.builder, (pieces, *self.sizes), converted(parts, f64), start, self.sizes, own
        )
