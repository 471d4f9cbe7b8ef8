"""Chooses the outside values that stay in registers all through a loop."""

from snitch_lowering.riscv.code import RvLoop
from snitch_lowering.riscv.liveness import LoopFacts
from snitch_lowering.riscv.register_file import RegisterFile
from snitch_lowering.riscv.registers import Value

_MARGIN = 1
"""Registers left free for reloads, and for constants that are made on the spot."""


def values_to_pin(file: RegisterFile, loop: RvLoop, facts: LoopFacts) -> list[Value]:
    """Those that its control reads, those that it uses most, then those needed soonest after it."""
    required = [value for value in dict.fromkeys(loop.control_values) if value in facts.weights]
    used = [value for value, _ in facts.weights.most_common() if value not in required]
    idle = [v for v in file.where if v not in facts.weights and (v in facts.through or v.remat)]
    idle.sort(key=lambda value: (value.remat is not None, file.next_use(value, facts.end + 1)))
    pinned = list(required)
    for is_float in False, True:
        taken = facts.pressure[is_float] + (0 if is_float else len(required))
        room = file.capacity(is_float) - taken
        unsaved_room = len(file.cheap[is_float]) - taken - _MARGIN
        chosen = [value for value in used if value.is_float == is_float]
        if not facts.innermost:
            # Outside the innermost loops, an integer constant is not worth saving a register for.
            # A float is: it is made by the FPU, which is the busy one.
            chosen = _limit_constants(chosen, room - _MARGIN if is_float else unsaved_room)
            room -= 0 if is_float else _MARGIN
        if len(chosen) > room:
            room -= _MARGIN
        own_idle = [value for value in idle if value.is_float == is_float]
        cached = [value for value in own_idle if value.remat and value not in file.loop.pinned]
        chosen += [value for value in own_idle if value not in cached]
        chosen += cached[: max(unsaved_room - len(chosen), 0)]
        pinned += chosen[: max(room, 0)]
    return pinned


def _limit_constants(values: list[Value], room: int) -> list[Value]:
    """All the variables, and as many of the first constants as fit beside them."""
    constants = [value for value in values if value.remat is not None]
    dropped = set(constants[max(room - (len(values) - len(constants)), 0) :])
    return [value for value in values if value not in dropped]
