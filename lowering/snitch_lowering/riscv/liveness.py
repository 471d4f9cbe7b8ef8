"""Where values are live and used. Constants are never live, since they can be made again."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from snitch_lowering.riscv.code import Block, Call, If, Node, Return, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import Instruction
from snitch_lowering.riscv.registers import Value

LOOP_WEIGHT = 8
"""How many times as often a loop's body is taken to run as the code around it."""

_Live = tuple[set[Value], set[Value]]
"""The integers and the floats."""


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

    def _use(
        self, at: Node | Block, loop: LoopFacts, used: Sequence[Value], copied: Sequence[Value] = ()
    ) -> None:
        """Making a constant in place is as cheap as copying it, so that is no use of it."""
        self.position[at] = self._clock = clock = self._clock + 1
        for value in [*(v for v in copied if v.remat is None), *used] if copied else used:
            if value.register is None:
                self.uses[value].append(clock)
                if self.defined.get(value, -1) < loop.start:
                    loop.weights[value] = loop.weights.get(value, 0) + 1

    def _define(self, values: list[Value]) -> None:
        self.defined.update(dict.fromkeys(values, self._clock))

    def _number(self, block: Block, around: LoopFacts, also: tuple[Value, ...] = ()) -> None:
        for node in block.nodes:
            if isinstance(node, Instruction):
                copied = node.copied_sources
                self._use(node, around, node.sources[: len(node.sources) - len(copied)], copied)
                if node.result is not None:
                    self.defined[node.result] = self._clock
            elif isinstance(node, RvLoop):
                self._use(node, around, (), node.initial)
                facts = self.loops[node] = LoopFacts(self._clock)
                self._define([*node.parameters, *node.results])
                self._number(node.body, facts, node.control_values)
                facts.end, around.innermost = self._clock, False
                for value, weight in facts.weights.items():
                    if self.defined.get(value, -1) < around.start:
                        around.weights[value] += LOOP_WEIGHT * weight
            elif isinstance(node, If):
                self._use(node, around, node.sources)
                self._number(node.then, around)
                self._number(node.otherwise, around)
                self._define(node.results)
            else:
                self._use(node, around, (), node.sources)
                if isinstance(node, Call):
                    self._define([value for value, _ in node.results])
        self._use(block, around, also, block.yields)

    def _scan(self, block: Block, live: _Live) -> tuple[int, int]:
        """Take `live` from the block's end to its start. Gives the largest size of each set."""
        integers, floats = live
        _add(block.yields, live)
        sizes = [(len(integers), len(floats))]
        for node in reversed(block.nodes):
            if not isinstance(node, Instruction):
                sizes += self._scan_control(node, live)
            elif (result := node.result) is None or result.register is not None:
                self.dying[node] = _add(node.sources, live)
            else:
                unused = [] if result in live[result.is_float] else [result]
                live[result.is_float].discard(result)
                self.dying[node] = unused + _add(node.sources, live)
            sizes.append((len(integers), len(floats)))
        self.before[block] = integers | floats
        return max(size[0] for size in sizes), max(size[1] for size in sizes)

    def _scan_control(
        self, node: If | RvLoop | Call | Return, live: _Live
    ) -> list[tuple[int, int]]:
        self.after[node] = ending = live[0] | live[1]  # Nothing outlives a return.
        if not isinstance(node, Return):
            ending = [value for value, _ in node.results] if type(node) is Call else node.results
        for values in live:
            values.difference_update(ending)
        peaks: list[tuple[int, int]] = []
        if isinstance(node, If):
            other = set(live[0]), set(live[1])
            peaks = [self._scan(node.then, live), self._scan(node.otherwise, other)]
            _add([*other[0], *other[1]], live)
        elif isinstance(node, RvLoop):
            facts = self.loops[node]
            _add(list(facts.weights), live)
            facts.through = live[0] | live[1]
            peaks = [most := self._scan(node.body, (set(live[0]), set(live[1])))]
            carried = Counter(value.is_float for value in node.parameters)
            integers, floats = (max(most[k] - len(live[k]), carried[k]) for k in (False, True))
            facts.pressure = integers, floats
        _add(node.initial if isinstance(node, RvLoop) else node.sources, live)
        return peaks


def _add(values: Sequence[Value], live: _Live) -> list[Value]:
    """Gives those that were not live yet."""
    new: list[Value] = []
    for value in values:
        if value.register is None and value.remat is None and value not in live[value.is_float]:
            live[value.is_float].add(value)
            new.append(value)
    return new
