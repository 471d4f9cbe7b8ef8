"""Buffers of static size that only nests of static size touch, whose layout may so be changed."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.overlap import distinct
from snitch_lowering.dialects.buffers import static_length
from snitch_lowering.dialects.nest import Access, NestOp


class StaticAccess(NamedTuple):
    offset: int
    steps: dict[int, tuple[int, int]]
    """By loop that moves it: the trip count and the stride, which is positive."""

    @staticmethod
    def of(nest: NestOp, access: Access) -> "StaticAccess | None":
        steps = {
            d: s for d, s in enumerate(zip(nest.bounds, access.strides, strict=True)) if s[1] != 0
        }
        numbers = (n for step in steps.values() for n in step)
        if isinstance(access.offset, int) and all(isinstance(n, int) and n > 0 for n in numbers):
            return StaticAccess(access.offset, cast(dict[int, tuple[int, int]], steps))
        return None

    @property
    def elements(self) -> int:
        """How many it touches, if it touches none twice; else 0."""
        return prod(n for n, _ in self.steps.values()) if distinct(self.steps.values()) else 0


class BufferUse(NamedTuple):
    nest: NestOp
    position: int
    walk: StaticAccess

    @property
    def writes(self) -> bool:
        return self.position >= len(self.nest.input_buffers)


def _uses(nest: NestOp, buffer: SSAValue) -> Iterator[BufferUse | None]:
    for position, access in enumerate(nest.accesses):
        if access.buffer is buffer:
            walk = None if access.padding else StaticAccess.of(nest, access)
            yield walk and BufferUse(nest, position, walk)


def static_uses(buffer: SSAValue, order: dict[Operation, int]) -> list[BufferUse] | None:
    """In the program's `order`; None if anything else may touch the buffer."""
    users = {use.operation for use in buffer.uses}
    nests = [op for op in users if isinstance(op, NestOp)]
    if not static_length(buffer) or len(nests) < len(users):
        return None
    found = [use for nest in sorted(nests, key=order.__getitem__) for use in _uses(nest, buffer)]
    return None if None in found else cast(list[BufferUse], found)


def nest_order(root: Operation) -> dict[Operation, int]:
    return {nest: number for number, nest in enumerate(find_ops(root, NestOp))}
