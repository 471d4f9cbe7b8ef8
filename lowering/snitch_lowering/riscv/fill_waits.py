"""Moves work from after a wait to before it, where the hart would be idle.

After a barrier every instruction delays the FPU or the DMA engine. Before the wait for the last
tile's work it is free, even if a branch then turns out not to need it.
"""

from dataclasses import dataclass, field

from snitch_lowering.riscv.code import Block, If, Node, RvLoop
from snitch_lowering.riscv.instructions import PRELOAD, Effect, Instruction
from snitch_lowering.riscv.registers import Value

_DMA_SETTINGS = ("dmsrc", "dmdst", "dmstr", "dmrep")
_LOOKED_AT = 200
# What is moved holds registers for longer. A float constant takes three instructions.
_MOVED_INTEGERS, _MOVED_FLOATS, _PRELOADS = 24, 60, 6


def fill_waits(body: Block) -> None:
    for block in body.all_blocks():
        nodes, index = block.nodes, 0
        while index < len(nodes):
            if not isinstance(first := nodes[index], Instruction) or not first.waits:
                index += 1
                continue
            waits = _waits_from(nodes, index)
            last = nodes[waits[-1]]
            # The FPU is idle only after the fences, and the last barrier is the long one.
            if isinstance(last, Instruction) and last.is_barrier:
                _Gap(True, block.yields).fill(nodes, waits[-1])
            # An FPU fence waits at the instruction that reads its result.
            _Gap(False, block.yields).fill(nodes, index + first.is_fpu_fence)
            index = nodes.index(last, index) + 1


def _starts_work(instruction: Instruction) -> bool:
    reaches_memory = instruction.effect in (Effect.LOAD, Effect.STORE)
    return reaches_memory or instruction.uses_stream or instruction.mnemonic == "dmcpyi"


def _waits_from(nodes: list[Node], start: int) -> list[int]:
    """The indices of the waits that follow one at `start` with no work between them."""
    waits: list[int] = []
    for index in range(start, len(nodes)):
        node = nodes[index]
        if isinstance(node, Instruction) and node.waits:
            waits.append(index)
        elif not isinstance(node, Instruction) or _starts_work(node):
            break
    return waits


@dataclass
class _Gap:
    is_float: bool
    yields: list[Value]
    """They stay late, to take over the registers of the values that they replace."""
    moved: list[Instruction] = field(default_factory=list)
    constants: dict[Value, None] = field(default_factory=dict)
    later: set[Value] = field(default_factory=set)
    """Values that are defined after the gap."""
    looked_at: int = 0
    working: bool = False

    def fill(self, nodes: list[Node], index: int) -> None:
        self._take_from(nodes, index)
        preloads = [Instruction(PRELOAD, None, (value,)) for value in self.constants]
        nodes[index:index] = [*self.moved, *preloads[:_PRELOADS]]

    def _take_from(self, nodes: list[Node], index: int) -> bool:
        """Says whether to look further."""
        while index < len(nodes) and self.looked_at < _LOOKED_AT:
            node = nodes[index]
            self.looked_at += 1
            if isinstance(node, Instruction) and self._can_move(node):
                self.moved.append(node)
                del nodes[index]
                continue
            if isinstance(node, Instruction):
                if node.waits and self.working:
                    return False
                self._note_constants(node.sources)
                if node.result is not None and node.result.register is None:
                    self.later.add(node.result)
                self.working |= _starts_work(node)
                if node.mnemonic == "dmcpyi":
                    return False
            elif isinstance(node, If) and not node.divides_harts:
                self._note_constants(node.sources)
                self.working = True
                if not node.unlikely and not self._take_from(node.then.nodes, 0):
                    return False
                if any(getattr(each, "unit", "") == "dma" for each in node.otherwise.walk()):
                    return False
                self.later.update(node.results)
            else:
                self._note_constants(node.control_values if isinstance(node, RvLoop) else ())
                return False
            index += 1
        return index == len(nodes)

    def _can_move(self, instruction: Instruction) -> bool:
        if instruction.mnemonic in _DMA_SETTINGS:
            # They take effect at the launch, and every launch follows its own settings.
            return not self.is_float and self.later.isdisjoint(instruction.sources)
        result = instruction.result
        return (
            instruction.effect is Effect.NONE
            and result is not None
            and result not in self.yields
            and result.is_float == self.is_float
            and len(self.moved) < (_MOVED_FLOATS if self.is_float else _MOVED_INTEGERS)
            and self.later.isdisjoint(instruction.sources)
            and not instruction.is_anchored
            and (self.is_float or not any(source.is_float for source in instruction.sources))
        )

    def _note_constants(self, values: tuple[Value, ...]) -> None:
        for value in values:
            if value.remat is not None and value.is_float == self.is_float:
                self.constants[value] = None
