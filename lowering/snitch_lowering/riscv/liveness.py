"""Where values are live and used. Constants are never live, since they can be made again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from snitch_lowering.riscv.code import (
    LOOP_WEIGHT,
    Block,
    Call,
    If,
    Instruction,
    Node,
    RvFunction,
    RvLoop,
    Value,
    operands,
)


@dataclass
class LoopFacts:
    start: int
    end: int = 0
    weights: Counter[Value] = field(default_factory=Counter)
    """How often an iteration uses each value from outside, constants too."""
    through: set[Value] = field(default_factory=set)
    """Values from outside that are live all through the loop."""
    pressure: tuple[int, int] = (0, 0)
    """The most integers and floats of the loop's own that are live at once."""
    innermost: bool = True


class Liveness:
    def __init__(self, function: RvFunction) -> None:
        self.position: dict[Node | Block, int] = {}
        """Of each node, and of the end of each block."""
        self.uses: defaultdict[Value, list[int]] = defaultdict(list)
        self.defined: dict[Value, int] = {}
        self.loops: dict[RvLoop, LoopFacts] = {}
        self.dying: dict[Instruction, list[Value]] = {}
        """The sources, and the result, that are not live after an instruction."""
        self.before: dict[Block, set[Value]] = {}
        self.after: dict[Node, set[Value]] = {}
        self._clock = 0
        self._number(function.body, LoopFacts(0))
        self.pressure = self._scan(function.body, (set(), set()))
        """The most integers and floats that are live at once."""

    def _use(self, at: Node | Block, values: Sequence[Value], loop: LoopFacts) -> None:
        self._clock += 1
        self.position[at] = self._clock
        for value in values:
            if value.register is None:
                self.uses[value].append(self._clock)
                if self.defined.get(value, -1) < loop.start:
                    loop.weights[value] += 1

    def _copy(
        self, at: Node | Block, values: Sequence[Value], loop: LoopFacts, *used: Value
    ) -> None:
        """Making a constant in place is as cheap as copying it, so that is no use of it."""
        self._use(at, [*(value for value in values if value.remat is None), *used], loop)

    def _define(self, values: list[Value]) -> None:
        self.defined.update(dict.fromkeys(values, self._clock))

    def _number(self, block: Block, around: LoopFacts, also: tuple[Value, ...] = ()) -> None:
        for node in block.nodes:
            if isinstance(node, Instruction):
                copied = node.copied_sources
                self._copy(node, copied, around, *node.sources[: len(node.sources) - len(copied)])
                if node.result is not None:
                    self.defined[node.result] = self._clock
            elif isinstance(node, RvLoop):
                self._copy(node, node.initial, around)
                facts = self.loops[node] = LoopFacts(self._clock)
                self._define([*node.parameters, *node.results])
                self._number(node.body, facts, node.control_values)
                facts.end, around.innermost = self._clock, False
                for value, weight in facts.weights.items():
                    if self.defined.get(value, -1) < around.start:
                        around.weights[value] += LOOP_WEIGHT * weight
            elif isinstance(node, If):
                self._use(node, operands(node), around)
                self._number(node.then, around)
                self._number(node.otherwise, around)
                self._define(node.results)
            else:
                self._copy(node, operands(node), around)
                if isinstance(node, Call):
                    self._define([value for value, _ in node.results])
        self._copy(block, block.yields, around, *also)

    def _scan(self, block: Block, live: tuple[set[Value], set[Value]]) -> tuple[int, int]:
        """Take `live`, the integers and the floats, from the block's end to its start.

        Gives the largest size that each set reached.
        """

        def add(values: Sequence[Value], to: tuple[set[Value], set[Value]]) -> None:
            for value in values:
                if value.register is None and value.remat is None:
                    to[value.is_float].add(value)

        def remove(values: list[Value]) -> None:
            for value in values:
                live[value.is_float].discard(value)

        add(block.yields, live)
        peak = [len(live[0]), len(live[1])]
        for node in reversed(block.nodes):
            inner = [(0, 0)]
            if isinstance(node, Instruction):
                self._scan_instruction(node, live)
            else:
                self.after[node] = live[0] | live[1]
                if isinstance(node, If):
                    remove(node.results)
                    other = set(live[0]), set(live[1])
                    inner = [self._scan(node.then, live), self._scan(node.otherwise, other)]
                    add([*other[0], *other[1], *operands(node)], live)
                elif isinstance(node, RvLoop):
                    facts = self.loops[node]
                    remove(node.results)
                    add(list(facts.weights), live)
                    facts.through = live[0] | live[1]
                    inner = [most := self._scan(node.body, (set(live[0]), set(live[1])))]
                    carried = Counter(value.is_float for value in node.parameters)
                    integers, floats = (
                        max(most[k] - len(live[k]), carried[k]) for k in (False, True)
                    )
                    facts.pressure = integers, floats
                    add(node.initial, live)
                elif isinstance(node, Call):
                    remove([value for value, _ in node.results])
                    add(operands(node), live)
                else:
                    remove(list(self.after[node]))  # Nothing outlives a return.
                    add(operands(node), live)
                for kind in 0, 1:
                    peak[kind] = max(peak[kind], *(sizes[kind] for sizes in inner))
            peak[0], peak[1] = max(peak[0], len(live[0])), max(peak[1], len(live[1]))
        self.before[block] = live[0] | live[1]
        return peak[0], peak[1]

    def _scan_instruction(
        self, instruction: Instruction, live: tuple[set[Value], set[Value]]
    ) -> None:
        dying = self.dying[instruction] = []
        if (result := instruction.result) is not None and result.register is None:
            if result in live[result.is_float]:
                live[result.is_float].remove(result)
            else:
                dying.append(result)
        for source in instruction.sources:
            if (
                source.register is None
                and source.remat is None
                and source not in live[source.is_float]
            ):
                live[source.is_float].add(source)
                dying.append(source)
