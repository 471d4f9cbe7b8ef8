"""Keeps FREP within the sequencer's rules (docs/hardware.md#frep)."""

import math
from functools import cache

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.registers import CSRS
from snitch_lowering.riscv.code import (
    IDLE_FLOAT,
    SELECT,
    ZERO,
    Block,
    Call,
    If,
    Instruction,
    Node,
    RvLoop,
    Test,
    Value,
    inner_blocks,
    walk,
)


def why_not_frep(loop: RvLoop, depth: int) -> str | None:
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


def make_plain(loop: RvLoop) -> None:
    """Turn an FREP into a loop that counts down."""
    assert isinstance(loop.control, Value)
    counter, stepped, left = Value(), Value(), Value()
    loop.parameters.append(counter)
    loop.initial.append(loop.control)
    loop.body.nodes.append(Instruction("addi", stepped, (counter,), (-1,)))
    loop.body.yields.append(stepped)
    loop.results.append(left)
    loop.control = Test("ge", left, ZERO)


def _route(instruction: Instruction) -> str:
    if instruction.unit == "csr" and instruction.immediates[0] == CSRS["ssr"]:
        return "bypass"
    if instruction.mnemonic in BY_MNEMONIC:
        return BY_MNEMONIC[instruction.mnemonic].route
    return "sequenced" if instruction.mnemonic == "fmv.d" else "core"


def avoid_full_buffer(body: Block, depth: int) -> None:
    """Drain the sequencer before each `frep` that could find it full, in allocated code.

    Any instruction that bypasses the buffer waits for it to drain, and with no result to wait for,
    the core carries on. Nothing is known of the buffer on entry or after a call.
    """

    @cache
    def at_loop_start(loop: RvLoop) -> float:
        """The count that going round can bring. It has no bound if some path only adds to it."""
        if queued_after(loop.body, math.inf, insert=False) == math.inf:
            return math.inf if queued_after(loop.body, 0, insert=False) else 0
        return queued_after(loop.body, 0, insert=False)

    def queued_after(block: Block, queued: float, insert: bool) -> float:
        """The most FP instructions since the last loop or drain."""
        nodes: list[Node] = []
        for node in block.nodes:
            if isinstance(node, Instruction):
                queued = _queued_after(node, queued)
            elif isinstance(node, If):
                queued = max(queued_after(side, queued, insert) for side in inner_blocks(node))
            elif isinstance(node, RvLoop) and node.is_frep:
                if queued >= depth:
                    nodes.append(_drain())
                queued = 0
            elif isinstance(node, RvLoop):
                if insert and at_loop_start(node) == math.inf:
                    _drain_where_skipped(node.body)
                    at_loop_start.cache_clear()
                queued = queued_after(node.body, max(queued, at_loop_start(node)), insert)
            else:
                queued = math.inf if isinstance(node, Call) else 0
            nodes.append(node)
        if insert:
            block.nodes = nodes
        return queued

    if _has_frep(body):
        queued_after(body, math.inf, insert=True)


def _has_frep(block: Block) -> bool:
    return any(isinstance(node, RvLoop) and node.is_frep for node in walk(block))


def _drain() -> Instruction:
    return Instruction("fclass.d", ZERO, (IDLE_FLOAT,))


def _drain_where_skipped(body: Block) -> None:
    """Drain on the side of a guard that skips an FREP, which spares the side that runs it."""
    for node in walk(body):
        if (
            isinstance(node, If)
            and not node.unlikely
            and _has_frep(node.then)
            and not _has_frep(node.otherwise)
        ):
            last = node.otherwise.nodes[-1] if node.otherwise.nodes else None
            if not isinstance(last, Instruction) or _route(last) != "bypass":
                node.otherwise.nodes.append(_drain())


def _queued_after(instruction: Instruction, queued: float) -> float:
    route = _route(instruction)
    if route == "bypass" or instruction.is_fpu_fence:
        return 0
    moves_a_float = instruction.mnemonic == SELECT and instruction.sources[-1].is_float
    return queued + (2 if moves_a_float else route == "sequenced")
