"""A check of a linked image for jumps that can starve instruction fetch."""

import numpy as np

from snitch_isa.encoding import decode

JAL, BRANCH = 0x6F, 0x63
LINE_BYTES, ALIAS_BYTES = 64, 4096


def aliasing_jumps(image):
    """The addresses of prefetched jumps whose target's line is a multiple of 4 KiB from theirs."""
    found = []
    for segment in (segment for segment in image.segments if segment.executable):
        words = np.frombuffer(segment.data, "<u4")
        prefetched = (words & 0x7F == JAL) | ((words & 0x7F == BRANCH) & (words >> 31 == 1))
        for index in np.flatnonzero(prefetched).tolist():
            address, operands = segment.address + 4 * index, decode(int(words[index])).operands
            target = address + operands.get("jump", operands.get("branch"))
            apart = (target // LINE_BYTES - address // LINE_BYTES) * LINE_BYTES
            if apart and apart % ALIAS_BYTES == 0:
                found.append(address)
    return found
