"""The module's globals as data sections."""

from math import prod

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IndexType, ModuleOp, i1

from snitch_isa.machine import Machine
from snitch_isa.program import Align, Data, Label, Program, Zeros
from snitch_lowering.dialects.buffers import size_bytes

ALIGNMENT_BYTES = Machine.dma_beat_bytes
"""A row that starts on a beat of the DMA touches the fewest."""
UNINITIALIZED = ".dram"
"""snRuntime clears `.bss` before `main`, at worst byte by byte, but leaves this section alone."""


def _device_bytes(value: DenseIntOrFPElementsAttr) -> bytes:
    data, element = value.data.data, value.get_element_type()
    if isinstance(element, IndexType):
        return np.frombuffer(data, "<i8").astype("<i4").tobytes()
    return (np.frombuffer(data, np.uint8) & 1).tobytes() if element == i1 else data


def add_globals(program: Program, module: ModuleOp) -> int:
    """Constants go to .rodata, state to .data and temporaries to .dram. Gives their bytes."""
    total = 0
    for op in module.ops:
        if not isinstance(op, memref.GlobalOp):
            continue
        size = prod(op.type.get_shape()) * size_bytes(op.type.element_type)
        if isinstance(op.initial_value, DenseIntOrFPElementsAttr):
            section = program.section(".data" if op.constant is None else ".rodata")
            content = Data(_device_bytes(op.initial_value))
        else:
            section, content = program.section(UNINITIALIZED, "bss"), Zeros(size)
        alignment = max(ALIGNMENT_BYTES, 0 if op.alignment is None else op.alignment.value.data)
        section.extend([Align(alignment), Label(op.sym_name.data, size), content])
        total += size + -size % alignment
    return total
