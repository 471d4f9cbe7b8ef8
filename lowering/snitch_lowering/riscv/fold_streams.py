"""Lets instructions name stream registers in place of the moves that pop and push.

The rules are in docs/hardware.md#streams: an instruction takes one element however often it names
a stream, a destination that is read cannot be a stream, and results of different FPU units can
reach a stream out of order.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from snitch_lowering.riscv.code import Block, If, Node, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import Effect, Instruction, move
from snitch_lowering.riscv.registers import IDLE_FLOAT, STREAMS, Value

# An instruction of each unit that can write a stream, and how many sources it has.
_PROBES = {"fma": ("fadd.d", 2), "fcmp": ("fsgnj.d", 2), "fconv": ("fcvt.s.d", 1)}

Writers = frozenset[tuple[Value, str]]
"""Streams, each with a unit whose results may still be on their way to it."""


def fold_streams(function: RvFunction) -> None:
    blocks = function.body.all_blocks()
    nodes = [node for block in blocks for node in block.nodes]
    if not any(isinstance(node, Instruction) and node.uses_stream for node in nodes):
        return
    users = Counter(chain(*(b.yields for b in blocks), *(set(node.sources) for node in nodes)))
    for block in blocks:
        for start, run in block.straight_runs():
            block.nodes[start : start + len(run)] = _fold_pushes(_fold_pops(run, users), users)
    _keep_writes_in_order(function.body, frozenset())


def _is_pop(instruction: Instruction) -> bool:
    moves = instruction.mnemonic == "fmv.d"
    return moves and instruction.sources[0] in STREAMS and instruction.result not in STREAMS


def _fold_pops(run: list[Instruction], users: Counter[Value]) -> list[Instruction]:
    """Delay each pop until its first use, the stream's next pop or an ordered instruction."""
    if not any(map(_is_pop, run)):
        return run
    first_use: dict[Value, int] = {}
    limits = dict.fromkeys(STREAMS, len(run))
    before: list[list[Instruction]] = [[] for _ in range(len(run) + 1)]
    kept: list[Instruction | None] = list(run)
    for index in reversed(range(len(run))):
        instruction = run[index]
        if instruction.effect is Effect.ORDERED:
            limits = dict.fromkeys(STREAMS, index)
        if (value := instruction.result) is None or not _is_pop(instruction):
            first_use.update(dict.fromkeys(instruction.sources, index))
            continue
        stream, at = instruction.sources[0], first_use.get(value, len(run))
        kept[index] = None
        if at < limits[stream] and users[value] == 1 and _can_read_stream(run[at], value):
            run[at].sources = tuple(stream if s is value else s for s in run[at].sources)
            limits[stream] = at
        else:
            limits[stream] = min(at, limits[stream])
            before[limits[stream]].append(instruction)
    ordered = chain(*((*pops[::-1], own) for pops, own in zip(before, [*kept, None], strict=True)))
    return [instruction for instruction in ordered if instruction is not None]


def _can_read_stream(user: Instruction, value: Value) -> bool:
    accumulates_into_it = user.reads_result and user.sources[-1] is value
    return user.unit in (*_PROBES, "fdot", "fdiv", "fstore") and not accumulates_into_it


def _fold_pushes(run: list[Instruction], users: Counter[Value]) -> list[Instruction]:
    """Fold a stream's pushes in the run, unless that would mix units."""
    defined: dict[Value | None, int] = {}
    limits = dict.fromkeys(STREAMS, -1)
    pushes: dict[Value, list[tuple[Instruction, Instruction]]] = {stream: [] for stream in STREAMS}
    for index, instruction in enumerate(run):
        if instruction.effect is Effect.ORDERED:
            limits = dict.fromkeys(STREAMS, index)
        if (stream := instruction.result) is None or stream not in STREAMS:
            defined[instruction.result] = index
            continue
        value = instruction.sources[0]
        at = defined.get(value, -1)
        if at <= limits[stream] or users[value] != 1 or not _can_write_stream(run[at]):
            at = index
        limits[stream] = at
        pushes[stream].append((instruction, run[at]))
    folded: set[Instruction] = set()
    for stream, pairs in pushes.items():
        if len({writer.unit for _, writer in pairs}) == 1:
            for push, writer in pairs:
                if writer is not push:
                    writer.result = stream
                    folded.add(push)
    return [instruction for instruction in run if instruction not in folded]


def _can_write_stream(producer: Instruction) -> bool:
    return producer.unit in _PROBES and not producer.reads_result


def _writers(nodes: Iterable[Node]) -> Writers:
    return frozenset(
        (node.result, node.unit)
        for node in nodes
        if isinstance(node, Instruction) and node.result is not None and node.result in STREAMS
    )


def _keep_writes_in_order(block: Block, pending: Writers) -> Writers:
    """Wherever a stream changes unit, first wait for the unit that wrote it last."""
    nodes: list[Node] = []

    def settle(following: Writers) -> Writers:
        streams = {stream for stream, _ in following}
        stale = {writer for writer in pending - following if writer[0] in streams}
        for unit in sorted({unit for _, unit in stale}):
            nodes.extend(_drain(unit))
        return pending - stale | following

    for node in block.nodes:
        if isinstance(node, Instruction):
            if node.is_fpu_fence:
                pending = frozenset()
            elif node.result in STREAMS:
                pending = settle(_writers([node]))
        elif isinstance(node, If):
            sides = node.then, node.otherwise
            pending = frozenset().union(*(_keep_writes_in_order(side, pending) for side in sides))
        elif isinstance(node, RvLoop):
            pending = _keep_writes_in_order(node.body, settle(_last_writers(node.body)))
        nodes.append(node)
    block.nodes = nodes
    return pending


def _last_writers(body: Block) -> Writers:
    """What may be pending when a loop goes round: the writers after its last fence."""
    start = 0
    for index, node in enumerate(body.nodes):
        if isinstance(node, Instruction) and node.is_fpu_fence:
            start = index
    return _writers(Block(body.nodes[start:]).walk())


def _drain(unit: str) -> list[Instruction]:
    """A unit finishes in order, so reading one more result of it waits for the earlier ones."""
    mnemonic, sources = _PROBES[unit]
    probe = Instruction(mnemonic, token := Value(True), (IDLE_FLOAT,) * sources)
    wait = move(Value(True), token)
    probe.effect = wait.effect = Effect.ORDERED
    return [probe, wait]
