"""Lays out the stack frame of allocated code, and adds prologues and epilogues.

A block that returns sets up the frame and saves registers only if its own code needs that. Slots
that do not fit the stack lie in DRAM, in an area for each hart.
"""

from collections import Counter
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count

from snitch_isa.registers import CSRS
from snitch_lowering.analysis.ranges import wrap
from snitch_lowering.riscv.abi import FAR_BASE, FAR_SCRATCH, ILP32D, INTERNAL
from snitch_lowering.riscv.code import Block, Call, Node, Return, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import (
    HART_ON_CHIP,
    HIGH_WORD,
    JOIN,
    POLL,
    Instruction,
    memory_fence,
)
from snitch_lowering.riscv.liveness import LOOP_WEIGHT
from snitch_lowering.riscv.register_file import load, store
from snitch_lowering.riscv.registers import RA, SP, ZERO, StackSlot, Value
from snitch_lowering.riscv.relax import JUMP_REACH_BYTES
from snitch_lowering.riscv.words import fits_immediate

_NEAR_ARGUMENT_BYTES = 1024
"""Stack arguments that end further up may be out of an offset's reach, across our own frame."""
_MOST_BYTES = 320, 32
"""Of a branch with two padded jumps or a return with its epilogue, and of an instruction."""

_Cell = list[StackSlot]
"""Slots of one kind that are never in use together, and share their storage."""


def _size_bytes(cells: list[_Cell]) -> int:
    return sum(8 if cell[0].is_float else 4 for cell in cells)


def _round_up(size_bytes: int) -> int:
    return size_bytes + -size_bytes % 8


class Frame:
    def __init__(self, function: RvFunction, budget_bytes: int, clusters: int = 1) -> None:
        self._read_hart = HART_ON_CHIP if clusters > 1 else "csrrs"
        self._body, self.far_symbol = function.body, f"__snitch_spills_{function.name}"
        self._expand_casts()
        nodes = self._body.walk()
        instructions = [node for node in nodes if isinstance(node, Instruction)]
        slots = {node.root for node in instructions if isinstance(node.root, StackSlot)}
        passed = [(slot.incoming, slot.offset + 4) for slot in slots if slot.offset is not None]
        outgoing_bytes = _round_up(max((end for ours, end in passed if not ours), default=0))
        cells = self._share_cells()
        convention, written = INTERNAL if function.is_internal else ILP32D, _written(nodes)
        passed_in = (place for _, place in function.arguments if isinstance(place, Value))
        self.clobbers = frozenset({*written, *passed_in, RA, FAR_SCRATCH} - {FAR_BASE})
        saves = {each: StackSlot(each.is_float) for each in convention.preserved if each in written}
        needed = outgoing_bytes + _size_bytes([*cells, *([slot] for slot in saves.values())])
        code_bytes = sum(_MOST_BYTES[type(node) is Instruction] for node in nodes)
        far_arguments = any(end > _NEAR_ARGUMENT_BYTES for _, end in passed)
        self.is_large = far_arguments or needed > budget_bytes or code_bytes > JUMP_REACH_BYTES
        self._saves = saves | {FAR_BASE: StackSlot(False)} if self.is_large else saves
        near, far = [[slot] for slot in self._saves.values()], list[_Cell]()
        free_bytes = budget_bytes - outgoing_bytes - _size_bytes(near)
        for cell in cells:
            free_bytes -= _size_bytes([cell])
            (near if free_bytes >= 0 else far).append(cell)
        self._near, self.stack_bytes = _offsets(near, outgoing_bytes)
        self._far, self.far_bytes = _offsets(far, 0)
        # The next callee may keep a float where this one stored an integer.
        self._fenced = function.is_internal and any(not slot.is_float for slot in self._near)

    def _expand_casts(self) -> None:
        """Only FP stores fill the slot, since FP loads are not ordered after integer stores."""
        for block in self._body.all_blocks():
            nodes: list[Node] = []
            for node in block.nodes:
                if not isinstance(node, Instruction) or node.mnemonic not in (JOIN, HIGH_WORD):
                    nodes.append(node)
                    continue
                assert node.result is not None
                slot = StackSlot(True)
                if node.mnemonic == JOIN:
                    for at, half in zip((0, 4), node.sources, strict=True):
                        nodes.append(replace(store(half, slot), mnemonic="fsw", immediates=(at,)))
                    nodes.append(load(node.result, slot))
                else:
                    high = replace(load(node.result, slot), mnemonic="lw", immediates=(4,))
                    nodes += store(node.sources[0], slot), high
            block.nodes = nodes

    def _share_cells(self) -> list[_Cell]:
        """The most used first. A slot is busy until its last access, or that one's loop ends."""
        spans: dict[StackSlot, tuple[int, int]] = {}
        weights: Counter[StackSlot] = Counter()
        clock = count()

        def visit(block: Block, weight: int) -> set[StackSlot]:
            reached: set[StackSlot] = set()
            for node, now in zip(block.nodes, clock, strict=False):
                slot = getattr(node, "root", None)
                if isinstance(slot, StackSlot) and slot.offset is None:
                    spans[slot] = spans.get(slot, (now,))[0], now
                    weights[slot] += weight
                    reached.add(slot)
                elif isinstance(node, RvLoop):
                    reached |= (inside := visit(node.body, weight * LOOP_WEIGHT))
                    end = next(clock)
                    spans.update({s: (spans[s][0], end) for s in inside if spans[s][0] < now})
                else:
                    reached.update(*(visit(inner, weight) for inner in node.blocks))
            return reached

        visit(self._body, 1)
        cells: list[_Cell] = []
        by_end: tuple[list[tuple[int, int]], list[tuple[int, int]]] = [], []
        for slot, (first, last) in spans.items():
            heap = by_end[slot.is_float]
            index = heappop(heap)[1] if heap and heap[0][0] < first else len(cells)
            cells += [[]] * (index == len(cells))
            cells[index].append(slot)
            heappush(heap, (last, index))
        return sorted(cells, key=lambda cell: -sum(weights[slot] for slot in cell))

    def finish(self) -> Block:
        """Add the code that enters and leaves the frame, and give each slot its address."""
        if self.far_bytes:
            self._body.nodes[:0] = [
                Instruction(self._read_hart, FAR_SCRATCH, (ZERO,), (CSRS["mhartid"],)),
                Instruction("li", FAR_BASE, (), (self.far_bytes,)),
                Instruction("mul", FAR_SCRATCH, (FAR_SCRATCH, FAR_BASE)),
                Instruction("la", FAR_BASE, (), (self.far_symbol, 0)),
                Instruction("add", FAR_BASE, (FAR_BASE, FAR_SCRATCH)),
            ]
        self._finish(self._body, [], entered=False)
        return self._body

    def _finish(self, block: Block, saved: list[Value], entered: bool) -> None:
        nodes: list[Node] = []
        if block.returns:
            own = _own_nodes(block)
            written = _written(own)
            new = [each for each in self._saves if each in written and each not in saved]
            roots = (node.root for node in own if isinstance(node, Instruction))
            slots = [root for root in roots if isinstance(root, StackSlot) and not root.incoming]
            if not entered and (new or slots):
                entered = True
                nodes += _offset_from(SP, SP, -self.stack_bytes)
            saved = [*saved, *new]
            for register in new:
                index = _first_use(block.nodes, register)
                block.nodes.insert(index, store(register, self._saves[register]))
        if block.nodes and isinstance(block.nodes[-1], Return):
            for register in saved:
                index = _idle_after_last_use(block.nodes, register)
                block.nodes.insert(index, load(register, self._saves[register]))
        for node in block.nodes:
            if isinstance(node, Return) and entered:
                nodes += [memory_fence()] * self._fenced + _offset_from(SP, SP, self.stack_bytes)
            for inner in node.blocks:
                self._finish(inner, saved, entered)
            nodes += self._addressed(node, entered) if isinstance(node, Instruction) else [node]
        block.nodes = nodes

    def _addressed(self, access: Instruction, entered: bool) -> list[Instruction]:
        if not isinstance(slot := access.root, StackSlot):
            return [access]
        base = FAR_BASE if slot in self._far else SP
        if slot.offset is None:
            offset = (self._far if slot in self._far else self._near)[slot]
        else:
            offset = slot.offset + (self.stack_bytes if slot.incoming and entered else 0)
        offset += sum(map(int, access.immediates))
        setup = _offset_from(FAR_SCRATCH, base, offset - wrap(offset, 12))
        sources = *access.sources[:-1], FAR_SCRATCH if setup else base
        return [*setup, replace(access, sources=sources, immediates=(wrap(offset, 12),))]


def _first_use(nodes: list[Node], register: Value) -> int:
    """Where to save a register: late, so as not to delay a first launch, but before any wait."""
    return next(
        index
        for index, node in enumerate(nodes)
        if not isinstance(node, Instruction) or node.result is register or node.waits
    )


def _idle_after_last_use(nodes: list[Node], register: Value) -> int:
    """Where to restore a register: before the last wait if it is free by then, else at the end."""
    best = len(nodes) - 1
    for index in reversed(range(best)):
        node = nodes[index]
        if not isinstance(node, Instruction) or register in (node.result, *node.sources):
            break
        # A far slot is reached through the base, though its access does not name it yet.
        if register is FAR_BASE and isinstance(node.root, StackSlot):
            break
        if node.is_barrier or node.mnemonic == POLL:
            best = index
            previous = nodes[index - 1] if index else None
            if not isinstance(previous, Instruction) or previous.mnemonic != POLL:
                break
    return best


def _offset_from(destination: Value, base: Value, offset: int) -> list[Instruction]:
    """No code for an offset of 0."""
    if fits_immediate(offset):
        return [Instruction("addi", destination, (base,), (offset,))] if offset else []
    constant = Instruction("li", FAR_SCRATCH, (), (offset,))
    return [constant, Instruction("add", destination, (base, FAR_SCRATCH))]


def _offsets(cells: list[_Cell], start: int) -> tuple[dict[StackSlot, int], int]:
    offsets: dict[StackSlot, int] = {}
    for cell in sorted(cells, key=lambda cell: not cell[0].is_float):
        offsets.update(dict.fromkeys(cell, start))
        start += _size_bytes([cell])
    return offsets, _round_up(start)


def _own_nodes(block: Block) -> list[Node]:
    """Those of the block and of the blocks in it, except for blocks that return."""
    nodes = list(block.nodes)
    for node in block.nodes:
        for inner in node.blocks:
            nodes += () if inner.returns else _own_nodes(inner)
    return nodes


def _written(nodes: list[Node]) -> set[Value]:
    results = {node.result for node in nodes if isinstance(node, Instruction) and node.result}
    return results.union(*(node.clobbers for node in nodes if isinstance(node, Call)))
