"""Where each element of a tile lies in the TCDM, chosen so that streams and DMA miss each other.

The DMA takes eight adjacent banks at a time, moves on to the next eight in each cycle and always
wins (docs/hardware.md#timing). A stream that also advances by 64 B in each cycle falls in step
behind it and is not hit again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from snitch_isa.machine import Machine
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.dialects.nest import Size
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.tiles.forms import Form, Roles

BEAT_WORDS = Machine.dma_beat_bytes // WORD_BYTES

_OWN_WORDS = 4
"""The banks that there usually are for each hart."""

HART = -1
"""Stands for the number of the hart among the digits of a loop."""


class Dimension(NamedTuple):
    length: int
    source_stride: Size
    stride: int
    """In the tile. Both strides are in elements."""


@dataclass
class Layout:
    dimensions: list[Dimension]
    """Outermost first: one for each axis or, if prepacked, for each digit."""
    size_bytes: int
    origin: int = 0
    """Where the first iteration's element is; a halo or a backward loop moves it from the start."""
    loop_strides: dict[int, int] = field(default_factory=dict)
    copy_stride: int = 0
    """From an element of one shifted copy to the next element, in the next copy."""
    digit_strides: dict[tuple[int, int], int] = field(default_factory=dict)
    """In place of `loop_strides` for a prepacked tile, by loop and digit."""


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def lay_out(form: Form, roles: Roles, scheme: Scheme, extents: Sequence[int]) -> Layout:
    """For a tile with room for `extents` iterations of each loop."""
    if form.busy and scheme.prepacked_words:
        return _prepacked(form, scheme, extents)
    size = form.operand.element_bytes
    layout = Layout([], 0)
    pitch_bytes = WORD_BYTES if form.spread else size
    for position, axis in enumerate(reversed(form.axes)):
        if position > 0:
            pitch_bytes = _pitch(form, roles, scheme, position, pitch_bytes)
        count = 1
        for d, step in axis.steps.items():
            before, after = form.operand.reach(d)
            count += abs(step) * (before + extents[d] + after - 1)
            layout.loop_strides[d] = stride = step * pitch_bytes // size
            layout.origin += max(stride * before, -stride * (extents[d] + after - 1))
        layout.dimensions.insert(0, Dimension(count, axis.stride, pitch_bytes // size))
        pitch_bytes *= count
    if form.copies > 1:
        # The gap makes room for the shift, and puts the copies into different banks.
        apart_bytes = round_up(pitch_bytes + size, Machine.dma_beat_bytes)
        apart_bytes += Machine.dma_beat_bytes * (apart_bytes % (4 * Machine.dma_beat_bytes) == 0)
        layout.copy_stride, pitch_bytes = apart_bytes // size, apart_bytes * form.copies
    layout.size_bytes = round_up(pitch_bytes, Machine.dma_beat_bytes)
    return layout


def _pitch(form: Form, roles: Roles, scheme: Scheme, position: int, least_bytes: int) -> int:
    """Bytes between neighbours along the axis that is `position` from the innermost."""
    if scheme.lanes == 1 and least_bytes % WORD_BYTES:
        return least_bytes
    words = -(-least_bytes // WORD_BYTES)
    steps = form.axes[-1 - position].steps
    if form.busy and roles.loop_of(form.operand, scheme.interleaved) in steps:
        # An odd number of beats keeps the DMA's rows aligned; where it hardly runs, of words.
        read_once = len(form.operand.strides) == len(roles.workload.main.loops)
        unit = BEAT_WORDS if read_once and words > 2 * BEAT_WORDS else 1
        return WORD_BYTES * unit * (-(-words // unit) | 1)
    unwalked = scheme.interleaved is not None and position == 1 and len(form.axes) > 2
    if (form.busy and scheme.cyclic) or unwalked:
        return WORD_BYTES * words
    sharing = prod(scheme.harts[d] for d in form.axes[len(form.axes) - 1].steps)
    if position == 1 and sharing == scheme.hart_count and words <= _OWN_WORDS * sharing:
        return WORD_BYTES * words  # Each hart has its own banks in every row.
    # Rows that start in the same few banks collide when harts or chains walk them side by side.
    return WORD_BYTES * (words + (words % (2 * BEAT_WORDS) == 0))


def _prepacked(form: Form, scheme: Scheme, extents: Sequence[int]) -> Layout:
    """A constant in the order in which the harts stream it, so that each has banks of its own.

    For 8 harts with 4 rows each, hart h reads word h of every 64 B, and its rows take turns:

        bytes   0 to  63:  w[0][0]  w[4][0]  w[8][0] ... w[28][0]
        bytes  64 to 127:  w[1][0]  w[5][0]  w[9][0] ... w[29][0]
        bytes 256 to 319:  w[0][1]  w[4][1]  w[8][1] ... w[28][1]

    The lanes of a word come first. Fewer harts fill the 64 B with `fold` steps of the sum each.
    """
    strides, size = form.operand.strides, form.operand.element_bytes
    shares = {d: scheme.share(d, extents[d]) for d in strides}
    layout = Layout([], 0)
    stride = 1

    def place(loop: int, digit: int) -> None:
        nonlocal stride
        step, count = (
            (shares[loop], scheme.harts[loop]) if digit == HART else scheme.digits(loop)[digit]
        )
        count = count or shares[loop] // step
        source = strides[loop]
        assert isinstance(source, int)
        layout.dimensions.insert(0, Dimension(count, step * source, stride))
        layout.digit_strides[loop, digit] = stride
        stride *= count

    if scheme.packed in strides:
        place(scheme.packed, len(scheme.digits(scheme.packed)) - 1)
    stride = WORD_BYTES // size
    for d in strides:
        place(d, HART)
    group = scheme.prepacked_words * WORD_BYTES // size
    if scheme.folded is not None and scheme.fold > 1:
        stride = group // scheme.fold
        place(scheme.folded, 1)
    stride = group
    assert scheme.interleaved is not None
    for d in sorted(strides, key=lambda d: (d != scheme.interleaved, -d)):
        if d == scheme.shifted and (d, 1) not in layout.digit_strides:
            place(d, 1)
        place(d, 0)
    layout.size_bytes = round_up(stride * size, Machine.dma_beat_bytes)
    return layout
