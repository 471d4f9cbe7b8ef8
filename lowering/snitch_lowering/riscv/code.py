"""The back end's working form: instructions inside branches and loops.

These are plain objects, which `convert` turns into xDSL ops and back. After allocation every value
is a register, and nothing is carried or yielded. A node's `sources` are the values that it reads
itself, apart from those that its `blocks` yield.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from snitch_lowering.riscv.instructions import Instruction
from snitch_lowering.riscv.registers import Place, Value

NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "ltu": "geu", "geu": "ltu"}


@dataclass(slots=True, eq=False)
class Test:
    """What a branch instruction decides. `condition` is a key of `NEGATED`."""

    condition: str
    left: Value
    right: Value

    def negated(self) -> Test:
        return Test(NEGATED[self.condition], self.left, self.right)


@dataclass(slots=True, eq=False)
class Block:
    nodes: list[Node] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    @property
    def returns(self) -> bool:
        """Control never reaches the end of the block."""
        last = self.nodes[-1] if self.nodes else None
        if isinstance(last, If):
            return last.then.returns and last.otherwise.returns
        return isinstance(last, Return)

    def walk(self) -> list[Node]:
        """Every node in program order, each before those inside it."""
        nodes: list[Node] = []
        for node in self.nodes:
            nodes.append(node)
            for inner in node.blocks:
                nodes += inner.walk()
        return nodes

    def all_blocks(self) -> list[Block]:
        inner = (block for node in self.nodes if node.blocks for block in node.blocks)
        return [self, *(each for block in inner for each in block.all_blocks())]

    def straight_runs(self) -> Iterator[tuple[int, list[Instruction]]]:
        """Each longest run of instructions, with its index. The last is first, to be replaced."""
        run: list[Instruction] = []
        for index in range(len(self.nodes) - 1, -2, -1):
            if index >= 0 and type(node := self.nodes[index]) is Instruction:
                run.append(node)
            elif run:
                yield index + 1, run[::-1]
                run = []


@dataclass(slots=True, eq=False)
class If:
    test: Test
    then: Block
    otherwise: Block
    results: list[Value] = field(default_factory=list)
    unlikely: bool = False
    divides_harts: bool = False

    @property
    def sources(self) -> tuple[Value, ...]:
        return self.test.left, self.test.right

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise


@dataclass(slots=True, eq=False)
class RvLoop:
    """A loop that runs at least once.

    What the body yields becomes the `results`. If `control` is a test, of those and of values from
    outside, they are the next `parameters` for as long as it holds. Otherwise the loop is an FREP,
    and `control` is its trip count less one.
    """

    body: Block
    control: Test | Value
    parameters: list[Value] = field(default_factory=list)
    initial: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    line: int | None = None

    @property
    def is_frep(self) -> bool:
        return isinstance(self.control, Value)

    @property
    def control_values(self) -> tuple[Value, ...]:
        control = self.control
        return (control,) if isinstance(control, Value) else (control.left, control.right)

    @property
    def sources(self) -> tuple[Value, ...]:
        return *self.initial, *self.control_values

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(slots=True, eq=False)
class _Passing:
    arguments: list[tuple[Value, Place]] = field(default_factory=list)
    blocks = ()

    @property
    def sources(self) -> tuple[Value, ...]:
        return tuple(value for value, _ in self.arguments)


@dataclass(slots=True, eq=False)
class Call(_Passing):
    symbol: str = ""
    results: list[tuple[Value, Place]] = field(default_factory=list)
    clobbers: frozenset[Value] = frozenset()
    """The registers that do not survive it. They are known once the callee has its own."""


class Return(_Passing):
    """Its `arguments` are the function's results."""


Node = Instruction | If | RvLoop | Call | Return


@dataclass(slots=True, eq=False)
class RvFunction:
    name: str
    arguments: list[tuple[Value, Place]]
    body: Block
    is_internal: bool = False
    """The module calls it, by our own convention."""
