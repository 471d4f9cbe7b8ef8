"""Which bytes of DRAM the ops of the entry function may touch, and on which clusters."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.aliasing import Root, effects, roots
from snitch_lowering.analysis.calls import dispatch_functions
from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import all_ops, is_memref
from snitch_lowering.analysis.ranges import INDEX_MAX
from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import NestOp


class Touch(NamedTuple):
    root: Root
    bytes: range
    writes: bool
    first_only: bool
    """No cluster but the first does it."""


def conflict(earlier: Iterable[Touch], later: frozenset[Touch]) -> bool:
    """Whether one cluster may write what another reads or writes."""
    return any(
        a.root == b.root
        and (a.writes or b.writes)
        and not (a.first_only and b.first_only)
        and max(a.bytes.start, b.bytes.start) < min(a.bytes.stop, b.bytes.stop)
        for a in earlier
        for b in later
    )


def _bytes_of(buffer: SSAValue) -> range:
    while isinstance(buffer.owner, chip.PartOp):
        buffer = buffer.owner.buffer
    if not isinstance(place := buffer.owner, cluster.PlaceOp):
        return range(INDEX_MAX)
    return range(place.offset.value.data, place.offset.value.data + place.bytes.value.data)


class Touches:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = dispatch_functions(module)
        self._written = {f: effects(f).writes for f in dict.fromkeys(self.functions.values())}

    def _buffers(self, op: Operation) -> Iterator[tuple[SSAValue, bool]]:
        """Those that the op itself touches, and whether it writes them."""
        if isinstance(op, cluster.RunOp):
            function = self.functions[op]
            for argument, given in zip(function.args, op.arguments, strict=True):
                if is_memref(given):
                    yield given, argument in self._written[function]
        elif isinstance(op, memref.LoadOp | memref.StoreOp):
            yield op.memref, isinstance(op, memref.StoreOp)
        elif isinstance(op, NestOp):
            yield from ((buffer, False) for buffer in op.input_buffers)
            yield from ((buffer, True) for buffer in op.output_buffers)

    def of(self, op: Operation) -> frozenset[Touch]:
        """Of the op and all in it. Each cluster has a TCDM of its own, so that does not count."""
        return frozenset(
            Touch(root, _bytes_of(buffer), writes, enclosing(inner, chip.DivideOp) is None)
            for inner in all_ops(op)
            for buffer, writes in self._buffers(inner)
            if not in_tcdm(buffer)
            for root in roots(buffer)
        )

    def written_roots(self, op: Operation) -> frozenset[Root]:
        return frozenset(touch.root for touch in self.of(op) if touch.writes)
