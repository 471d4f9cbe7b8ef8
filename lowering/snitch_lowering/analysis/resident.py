"""Room in the TCDM for the operands of a `--resident` kernel."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from snitch_lowering.analysis.signature import Parameter, signature_of
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.errors import CompileError
from snitch_lowering.target import target_of

BANK_ROW_BYTES = 256
_STAGGER_BYTES = 72
"""Nine words: operands that are walked in step then keep to different banks."""


def resident_offsets(sizes: Sequence[int]) -> list[int]:
    """Where buffers of these byte sizes start, and then where the last one ends."""
    offsets: list[int] = []
    end = 0
    for position, size in enumerate(sizes):
        offsets.append(end + (position * _STAGGER_BYTES - end) % BANK_ROW_BYTES)
        end = offsets[-1] + size
    return [*offsets, end + -end % BANK_ROW_BYTES]


def _room_bytes(parameter: Parameter) -> int | None:
    """The first element starts a word, also where negative strides put others before it."""
    if (span := parameter.span) is None:
        return None
    lead_bytes = -span[0] * parameter.element_bytes
    return lead_bytes + -lead_bytes % WORD_BYTES + span[1] * parameter.element_bytes


def resident_bytes(module: ModuleOp) -> int:
    """0 without `--resident`. Operands of dynamic size get half of the TCDM between them."""
    if not (target := target_of(module)).resident:
        return 0
    usable, signature = target.machine.scratch_bytes, signature_of(module)
    sizes = [_room_bytes(p) for p in signature.arguments if p.kind != "scalar"]
    sizes += (p.static_bytes for p in signature.results if p.kind != "scalar" and p.span)
    needed = resident_offsets([size or 0 for size in sizes])[-1]
    if None in sizes:
        needed += (usable - needed) // (2 * BANK_ROW_BYTES) * BANK_ROW_BYTES * (needed < usable)
    if needed > usable:
        raise CompileError.at(
            module.ops.last or module,
            f"the operands take {needed:,} B but the TCDM has {usable:,} B; leave out --resident",
        )
    return needed
