"""Keeps FREP within the sequencer's rules (docs/hardware.md#frep)."""

import math
from collections.abc import Callable
from functools import cache

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.machine import Machine
from snitch_isa.registers import CSRS
from snitch_lowering.riscv.code import Block, Call, If, Node, RvLoop, Test
from snitch_lowering.riscv.instructions import SELECT, Instruction
from snitch_lowering.riscv.registers import IDLE_FLOAT, ZERO, Value

_ROUTES = {name: row.route for name, row in BY_MNEMONIC.items()} | {"fmv.d": "sequenced"}

Note = Callable[..., None]
"""Is told the `line` of each loop that cannot be an FREP, and the `reason`."""


def give_up_freps(forms: dict[RvLoop, RvLoop], machine: Machine, note: Note) -> bool:
    """Make each FREP whose form breaks a rule count down instead. Says whether there was one."""
    changed = False
    for loop, form in forms.items():
        if isinstance(loop.control, Value) and (reason := _why_not(form, machine.frep_depth)):
            note(reason=reason, line=loop.line)
            counter, stepped, left = Value(), Value(), Value()
            loop.parameters.append(counter)
            loop.initial.append(loop.control)
            loop.body.nodes.append(Instruction("addi", stepped, (counter,), (-1,)))
            loop.body.yields.append(stepped)
            loop.results.append(left)
            loop.control, changed = Test("ge", left, ZERO), True
    return changed


def _why_not(loop: RvLoop, depth: int) -> str | None:
    """`depth` is the number of entries in the sequencer's buffer."""
    for node in loop.body.nodes:
        if not isinstance(node, Instruction):
            return "the body has control flow"
        if node.unit in ("fload", "fstore"):
            return "the body reaches memory, or its values do not fit the registers"
        if _route(node) != "sequenced" or node.result is None or not node.result.is_float:
            return f"the sequencer cannot repeat `{node.mnemonic}`"
    if not 0 < (length := len(loop.body.nodes)) <= depth:
        return f"the body has {length} instructions, and the sequencer holds 1 to {depth}"
    return None


def _route(instruction: Instruction) -> str:
    route = _ROUTES.get(instruction.mnemonic, "core")
    writes_csr = route == "core" and instruction.mnemonic in ("csrrsi", "csrrci")
    return "bypass" if writes_csr and instruction.immediates[0] == CSRS["ssr"] else route


def avoid_full_buffer(body: Block, depth: int) -> None:
    """Drain the sequencer before each `frep` that could find it full, in allocated code.

    Any instruction that bypasses the buffer waits for it to drain, and with no result to wait for,
    the core carries on. Nothing is known of the buffer on entry or after a call.
    """

    @cache
    def at_loop_start(loop: RvLoop) -> float:
        """The count that going round can bring. It has no bound if some path only adds to it."""
        added = queued_after(loop.body, 0, insert=False)
        unbounded = added and queued_after(loop.body, math.inf, insert=False) == math.inf
        return math.inf if unbounded else added

    def queued_after(block: Block, queued: float, insert: bool) -> float:
        """The most FP instructions since the last loop or drain."""
        nodes: list[Node] = []
        for node in block.nodes:
            if isinstance(node, Instruction):
                queued = _queued_after(node, queued)
            elif isinstance(node, If):
                queued = max(queued_after(side, queued, insert) for side in node.blocks)
            elif isinstance(node, RvLoop) and node.is_frep:
                if queued >= depth:
                    nodes.append(Instruction("fclass.d", ZERO, (IDLE_FLOAT,)))
                queued = 0
            elif isinstance(node, RvLoop):
                queued = queued_after(node.body, max(queued, at_loop_start(node)), insert)
            else:
                queued = math.inf if isinstance(node, Call) else 0
            nodes.append(node)
        if insert:
            block.nodes = nodes
        return queued

    if any(isinstance(node, RvLoop) and node.is_frep for node in body.walk()):
        queued_after(body, math.inf, insert=True)


def _queued_after(instruction: Instruction, queued: float) -> float:
    route = _route(instruction)
    if route == "core" and instruction.mnemonic != SELECT:
        return queued
    if route == "bypass" or instruction.is_fpu_fence:
        return 0
    moves_a_float = instruction.mnemonic == SELECT and instruction.sources[-1].is_float
    return queued + (2 if moves_a_float else route == "sequenced")
