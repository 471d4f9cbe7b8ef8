"""The calling conventions: `ilp32d` (docs/hardware.md#calls-from-c), and our own.

Ours is for the functions that the module itself calls. They take more arguments in registers and
save next to none: each is allocated before its callers, which see what it overwrites.
"""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute

from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.riscv.registers import RA, Place, StackSlot, Value, register_named


def _registers(*groups: tuple[str, Iterable[int]]) -> tuple[Value, ...]:
    return tuple(register_named(f"{prefix}{n}") for prefix, numbers in groups for n in numbers)


CALLER_SAVED = _registers(("t", range(7)), ("a", range(8)), ("ft", range(12)), ("fa", range(8)))
CALLEE_SAVED = _registers(("s", range(12)), ("fs", range(12)))
FAR_BASE, FAR_SCRATCH = register_named("s11"), register_named("t1")
"""Code with a large frame, or too long for a `jal`, must leave these two alone."""


class Convention(NamedTuple):
    integers: tuple[Value, ...]
    floats: tuple[Value, ...]
    preserved: tuple[Value, ...]


ILP32D = Convention(_registers(("a", range(8))), _registers(("fa", range(8))), (RA, *CALLEE_SAVED))
INTERNAL = Convention(
    _registers(("a", range(8)), ("t", (0, 2, 3, 4, 5, 6)), ("s", range(11))),
    _registers(("fa", range(8)), ("ft", range(3, 12))),
    (RA, FAR_BASE),
)


def bit_width(value_type: Attribute) -> int:
    """An index and a buffer are 32 bits; a vector fills an FP register."""
    return 64 if type(value_type) is VectorType else getattr(value_type, "bitwidth", 32)


def argument_places(
    types: Iterable[Attribute], incoming: bool = True, convention: Convention = ILP32D
) -> list[list[Place]]:
    """For each argument its FP register, or else the places of its 32-bit words, low word first.

    A float is passed like an integer once the FP registers are used up. Results are placed like
    arguments.
    """
    integers, floats = list(convention.integers), list(convention.floats)
    stack_bytes = 0
    places: list[list[Place]] = []
    for value_type in types:
        if in_fp_register(value_type) and floats:
            places.append([floats.pop(0)])
            continue
        words = 2 if bit_width(value_type) > 32 else 1
        if not integers:
            stack_bytes += stack_bytes % (4 * words)
        places.append([])
        for _ in range(words):
            if integers:
                places[-1].append(integers.pop(0))
            else:
                places[-1].append(StackSlot(False, stack_bytes, incoming))
                stack_bytes += 4
    return places
