"""The back end's working form: instructions inside branches and loops.

These are plain objects, which `convert` turns into xDSL ops and back. Before allocation the code is
in SSA form. After it, every value is one of `REGISTERS`, and nothing is carried or yielded.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import count

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.registers import CSRS, FP_REGISTERS, INT_REGISTERS

FIRST_FLOAT = 32
"""Registers are numbered across both files, the integer ones first."""
LOOP_WEIGHT = 8
"""How many times as often a loop's body is taken to run as the code around it."""
_ALL_ACCESSES = 0b1111


@dataclass(slots=True, eq=False)
class Value:
    is_float: bool = False
    register: int | None = None
    """Set for a machine register."""
    remat: Instruction | None = None
    """Set for a constant, which has no definition in the code: the allocator rematerializes it."""
    number: int = field(default_factory=count().__next__)
    """Orders values by age, since the output must not depend on their addresses."""


NAMES = (*INT_REGISTERS, *FP_REGISTERS)
REGISTERS = tuple(Value(n >= FIRST_FLOAT, n) for n in range(2 * FIRST_FLOAT))


def register_named(name: str) -> Value:
    return REGISTERS[NAMES.index(name)]


ZERO, RA, SP = map(register_named, ("zero", "ra", "sp"))
STREAMS = tuple(map(register_named, ("ft0", "ft1", "ft2")))
IDLE_FLOAT = register_named("fs11")
"""Read by instructions that only wait. It is allocated last, so its write is seldom pending."""


class Effect(Enum):
    NONE = None
    LOAD = "load"
    STORE = "store"
    ORDERED = "ordered"
    """It keeps its place among all instructions that have an effect or use a stream."""


@dataclass(slots=True, eq=False)
class StackSlot:
    """A place in the stack frame. Slots with an `offset` hold arguments passed on the stack."""

    is_float: bool
    offset: int | None = None
    incoming: bool = False


# Pseudo-instructions, besides the assembler's `li`, `la`, `mv` and `fmv.d`.
SELECT = "select"
"""`sources[2] if sources[0] <condition> sources[1] else sources[3]`; the condition is immediate."""
JOIN = "join"
"""The 64 bits whose halves are the low words of two FP registers."""
HIGH_WORD = "high_word"
"""The upper 32 bits of an FP register, as an integer."""
POLL = "poll"
"""Repeats the instruction `immediates[1:]` while its result is `immediates[0]` zero. With two
sources, the result less the first is compared with the second."""
PRELOAD = "preload"
"""Asks for a constant to be in a register from here on."""
MARK = "mark"
"""A label, whose name is the immediate."""
UNDEFINED = "undefined"
"""Rematerializes a constant that nothing reads, and that therefore takes no instruction."""


@dataclass(slots=True, eq=False)
class Instruction:
    """Sources and immediates are each in assembly order. A destination that is read comes last."""

    mnemonic: str
    result: Value | None = None
    sources: tuple[Value, ...] = ()
    immediates: tuple[int | str, ...] = ()
    effect: Effect = Effect.NONE
    root: int | str | StackSlot | None = None
    """The argument, global or `StackSlot` that a load or store lies in, if that is known."""

    def on(self, result: Value | None, sources: tuple[Value, ...]) -> Instruction:
        """The same instruction with other operands."""
        return Instruction(self.mnemonic, result, sources, self.immediates, self.effect, self.root)

    @property
    def reads_result(self) -> bool:
        return self.mnemonic in _READS_RESULT

    @property
    def uses_stream(self) -> bool:
        return self.result in STREAMS or not _STREAM_SET.isdisjoint(self.sources)

    @property
    def is_fpu_fence(self) -> bool:
        return self.effect is Effect.ORDERED and self.mnemonic == "fmv.x.w"

    @property
    def is_barrier(self) -> bool:
        return self.mnemonic == "csrrs" and self.immediates[0] == CSRS["barrier"]

    @property
    def waits(self) -> bool:
        """It may hold the hart for long."""
        return self.mnemonic == POLL or self.is_fpu_fence or self.is_barrier

    @property
    def copied_sources(self) -> tuple[Value, ...]:
        """The last sources, where it only copies them. A constant among them is made in place."""
        if self.mnemonic == SELECT:
            return self.sources[2:]
        return self.sources if self.mnemonic in _MOVES and self.result not in STREAMS else ()

    @property
    def unit(self) -> str:
        return _UNITS.get(self.mnemonic, "alu")


_STREAM_SET = frozenset(STREAMS)
_MOVES = ("mv", "fmv.d")
_READS_RESULT = frozenset(name for name, row in BY_MNEMONIC.items() if row.reads_rd)
_UNITS = {name: row.unit for name, row in BY_MNEMONIC.items()}
_UNITS |= {"fmv.d": "fcmp", JOIN: "fload", HIGH_WORD: "load"}


def move(destination: Value, source: Value) -> Instruction:
    """`fmv.d` copies all 64 bits, whatever they hold. A constant is made in a machine register."""
    if (
        (remat := source.remat) is not None
        and destination.register is not None
        and destination not in STREAMS
    ):
        return remat.on(destination, remat.sources)
    return Instruction("fmv.d" if destination.is_float else "mv", destination, (source,))


def memory_fence() -> Instruction:
    return Instruction("fence", immediates=(_ALL_ACCESSES, _ALL_ACCESSES), effect=Effect.ORDERED)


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


@dataclass(slots=True, eq=False)
class If:
    test: Test
    then: Block
    otherwise: Block
    results: list[Value] = field(default_factory=list)
    unlikely: bool = False
    divides_harts: bool = False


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


Place = Value | StackSlot
"""A machine register or a slot."""


@dataclass(slots=True, eq=False)
class Call:
    symbol: str
    arguments: list[tuple[Value, Place]] = field(default_factory=list)
    results: list[tuple[Value, Place]] = field(default_factory=list)
    clobbers: frozenset[Value] = frozenset()
    """The registers that do not survive it. They are known once the callee has its own."""


@dataclass(slots=True, eq=False)
class Return:
    values: list[tuple[Value, Place]] = field(default_factory=list)


Node = Instruction | If | RvLoop | Call | Return


@dataclass(slots=True, eq=False)
class RvFunction:
    name: str
    arguments: list[tuple[Value, Place]]
    body: Block
    is_internal: bool = False
    """The module calls it, by our own convention."""


def inner_blocks(node: Node) -> tuple[Block, ...]:
    if isinstance(node, If):
        return node.then, node.otherwise
    return (node.body,) if isinstance(node, RvLoop) else ()


def walk(block: Block) -> Iterator[Node]:
    """Every node in program order, each before those inside it."""
    pending = block.nodes[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Instruction):
            for inner in reversed(inner_blocks(node)):
                pending += reversed(inner.nodes)


def all_blocks(block: Block) -> list[Block]:
    nested = (node for node in walk(block) if type(node) is not Instruction)
    return [block, *(inner for node in nested for inner in inner_blocks(node))]


def operands(node: Node) -> tuple[Value, ...]:
    """The values that a node reads itself, apart from those that its blocks yield."""
    match node:
        case Instruction():
            return node.sources
        case If():
            return node.test.left, node.test.right
        case RvLoop():
            return *node.initial, *node.control_values
        case Call():
            return tuple(value for value, _ in node.arguments)
        case Return():
            return tuple(value for value, _ in node.values)


def straight_runs(block: Block) -> Iterator[tuple[int, list[Instruction]]]:
    """Each longest run of instructions in the block, with its index, from last to first.

    The caller may replace a run in the block before taking the next.
    """
    run: list[Instruction] = []
    for index in range(len(block.nodes) - 1, -2, -1):
        if index >= 0 and isinstance(node := block.nodes[index], Instruction):
            run.append(node)
        elif run:
            yield index + 1, run[::-1]
            run = []
