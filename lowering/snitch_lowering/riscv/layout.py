"""Flattens allocated code into instructions, labels and branches, and those into `Op`s."""

from itertools import count
from typing import NamedTuple

from snitch_isa.program import Item, Label, Op, Ref
from snitch_isa.registers import CSRS
from snitch_lowering.riscv.code import Block, Call, If, Node, Return, RvLoop, Test
from snitch_lowering.riscv.instructions import HART_ON_CHIP, MARK, POLL, SELECT, Instruction, move
from snitch_lowering.riscv.registers import NAMES, ZERO, Value
from snitch_lowering.riscv.relax import relax

_FIRST_TRANSFER_CYCLES = 60
"""From the call until the smallest transfer has arrived."""
_LAST_SOURCE_LAST = ("load", "store", "fload", "fstore", "csr")


class HartIds(NamedTuple):
    """Up to here, `mhartid` stands for the index in the cluster: (`mhartid` - first) mod period."""

    first: int = 0
    period: int | None = None
    """The harts of a cluster, or None for code that runs on the first cluster only."""


def assembled(instruction: Instruction) -> Item:
    mnemonic, immediates = instruction.mnemonic, instruction.immediates
    sources = instruction.sources
    if immediates and isinstance(symbol := immediates[0], str):
        if mnemonic == MARK:
            return Label(symbol)
        immediates = (Ref(symbol, sum(map(int, immediates[1:]))),)
    if instruction.result is not None:
        sources = instruction.result, *(sources[:-1] if instruction.reads_result else sources)
    names = [NAMES[value.register or 0] for value in sources]
    if instruction.sources and instruction.unit in _LAST_SOURCE_LAST:
        return Op(mnemonic, (*names[:-1], *immediates, names[-1]))
    return Op(mnemonic, (*names, *immediates))


class Layout:
    def __init__(self, label_prefix: str, hart_ids: HartIds) -> None:
        self._hart_ids = hart_ids
        self._labels = (f"{label_prefix}{number}" for number in count())
        self._code: list[Instruction] = []
        self._unlikely: list[tuple[str, Block]] = []

    def run(self, body: Block) -> list[Instruction]:
        self._block(body)
        for label, block in self._unlikely:
            self._emit(MARK, label)
            self._block(block)
        return relax(self._code, self._labels)

    def _emit(self, mnemonic: str, *immediates: int | str, sources: tuple[Value, ...] = ()) -> None:
        self._code.append(Instruction(mnemonic, None, sources, immediates))

    def _branch(self, test: Test, label: str) -> None:
        self._emit("b" + test.condition, label, sources=(test.left, test.right))

    def _block(self, block: Block) -> None:
        for node in _group_selects(block.nodes):
            match node:
                case list():
                    self._selects(node)
                case Instruction():
                    self._instruction(node)
                case If():
                    self._if(node)
                case RvLoop():
                    self._loop(node)
                case Call():
                    self._emit("call", node.symbol)
                case Return():
                    self._emit("ret")

    def _instruction(self, instruction: Instruction) -> None:
        if instruction.mnemonic == POLL and (status := instruction.result) is not None:
            condition, mnemonic, *immediates = instruction.immediates
            sources, limit = instruction.sources, ZERO
            turn: list[Node] = []
            if mnemonic == "lw":
                turn.append(Instruction("xor", status, (status, sources[0])))
                sources = sources[1:]
            elif len(sources) == 2:
                (base, limit), sources = sources, ()
                turn.append(Instruction("sub", status, (status, base)))
            read = Instruction(str(mnemonic), status, sources, tuple(immediates))
            self._loop(RvLoop(Block([read, *turn]), Test(str(condition), status, limit)))
        else:
            self._code.append(instruction)
            if instruction.unit == "csr" and instruction.immediates == (CSRS["mhartid"],):
                self._number_hart(instruction.result or ZERO, instruction.mnemonic != HART_ON_CHIP)

    def _number_hart(self, hart: Value, in_cluster: bool) -> None:
        """Subtracting needs no second register, and all harts would queue for the one divider."""

        def add(amount: int) -> Instruction:
            return Instruction("addi", hart, (hart,), (amount,))

        first, period = self._hart_ids
        if first:
            self._code.append(add(-first))
        if period is not None and in_cluster:
            self._loop(RvLoop(Block([add(-period)]), Test("ge", hart, ZERO)))
            self._code.append(add(period))

    def _if(self, branch: If) -> None:
        test, first, second = branch.test, branch.then, branch.otherwise
        if branch.unlikely:
            self._unlikely.append((label := next(self._labels), first))
            self._branch(test, label)
            self._block(second)
            return
        if not first.nodes or _can_wait(branch):
            test, first, second = test.negated(), second, first
        if not first.nodes:
            return
        skip = next(self._labels)
        self._branch(test.negated(), skip)
        self._block(first)
        end = next(self._labels) if second.nodes and not first.returns else None
        if end:
            self._emit("j", end)
        self._emit(MARK, skip)
        self._block(second)
        if end:
            self._emit(MARK, end)

    def _loop(self, loop: RvLoop) -> None:
        if isinstance(loop.control, Value):
            self._emit("frep.o", len(loop.body.nodes), 0, 0, sources=(loop.control,))
            self._block(loop.body)
            return
        self._emit(MARK, top := next(self._labels))
        self._block(loop.body)
        self._branch(loop.control, top)

    def _selects(self, selects: list[Instruction]) -> None:
        """There is no conditional move, but a branch takes one cycle whether taken or not."""
        first, sides = selects[0], (Block(), Block())
        for select in selects:
            result = select.result
            assert result is not None
            for side, choice in zip(sides, select.sources[2:], strict=True):
                if choice is not result:
                    side.nodes.append(move(result, choice))
        if len(selects) == 1 and first.result not in first.sources:
            self._block(sides[1])
            sides[1].nodes.clear()
        self._if(If(Test(str(first.immediates[0]), *first.sources[:2]), sides[0], sides[1]))


def _group_selects(nodes: list[Node]) -> list[Node | list[Instruction]]:
    """Selects in a row that make the same test can share one branch."""
    grouped: list[Node | list[Instruction]] = []
    for node in nodes:
        if not isinstance(node, Instruction) or node.mnemonic != SELECT:
            grouped.append(node)
        elif grouped and isinstance(group := grouped[-1], list) and _same_test(group[-1], node):
            group.append(node)
        else:
            grouped.append([node])
    return grouped


def _same_test(earlier: Instruction, later: Instruction) -> bool:
    tested = earlier.sources[:2]
    same = earlier.immediates == later.immediates and tested == later.sources[:2]
    return same and earlier.result not in tested


def _can_wait(branch: If) -> bool:
    """Whether the first side should be the one jumped to, which costs it a miss in a cold cache.

    It should if it only returns, or if it soon waits for a transfer that the other side launches.
    """
    if branch.then.returns and branch.otherwise.returns and len(branch.then.nodes) <= 3:
        return True
    if not branch.divides_harts:
        return False
    start = branch.then.walk()[:_FIRST_TRANSFER_CYCLES]
    return any(isinstance(node, Instruction) and node.is_barrier for node in start) and any(
        isinstance(node, Instruction) and node.unit == "dma" for node in branch.otherwise.walk()
    )
