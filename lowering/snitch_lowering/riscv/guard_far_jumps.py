"""Keeps the instruction prefetcher from following a jump of a multiple of 4 KiB.

Harts that wait before such a jump fetch its target again and again, which can starve another
hart's fetch for ever (docs/hardware.md#timing). The prefetcher follows only the first jump or
backward branch in a line, so a backward branch that is never taken hides the jump from it.
"""

from itertools import accumulate

from snitch_isa.machine import Machine
from snitch_lowering.riscv.code import MARK, ZERO, Instruction

_ALIAS_BYTES = 4096
"""Lines this far apart look alike to the prefetcher. A branch reaches as far."""
_WORD_BYTES = 4


def _is_jump(instruction: Instruction) -> bool:
    return instruction.mnemonic == "j" or instruction.unit == "branch"


def _most_bytes(instruction: Instruction) -> int:
    """A far branch becomes two instructions, and any jump may gain a guard."""
    if _is_jump(instruction):
        return 3 * _WORD_BYTES
    is_pair = instruction.mnemonic in ("li", "la", "call")
    return 0 if instruction.mnemonic == MARK else _WORD_BYTES * (1 + is_pair)


def guard_far_jumps(code: list[Instruction], label_prefix: str) -> list[Instruction]:
    """Addresses are not known yet, so guard each jump whose length may come close."""
    least = [0, *accumulate(_WORD_BYTES * (each.mnemonic != MARK) for each in code)]
    most = [0, *accumulate(map(_most_bytes, code))]
    places = {each.immediates[0]: n for n, each in enumerate(code) if each.mnemonic == MARK}
    guarded: list[Instruction] = []
    for here, instruction in enumerate(code):
        if _is_jump(instruction):
            start, end = sorted((here, places[instruction.immediates[0]]))
            slack = Machine.icache_line_bytes + 3 * _WORD_BYTES
            shortest, longest = least[end] - least[start] - slack, most[end] - most[start] + slack
            if longest // _ALIAS_BYTES > max(shortest, 0) // _ALIAS_BYTES:
                label = f"{label_prefix}guard{here}"
                earlier = (n for n in reversed(range(len(guarded))) if guarded[n].mnemonic != MARK)
                guarded.insert(next(earlier, 0), Instruction(MARK, None, (), (label,)))
                guarded.append(Instruction("bne", None, (ZERO, ZERO), (label,)))
        guarded.append(instruction)
    return guarded
