"""Any control-flow graph to `scf.if` and `scf.while`.

A variable holds the number of the block to run next. The blocks are laid out in order, each under
a test of that variable where it might not be next, and each cycle becomes a loop that runs while
the next block is in it. No block is copied, and irreducible graphs need no special case.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.operations import move
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read import limits
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.lower_memref_ops import strided_view
from snitch_lowering.read.source_op import as_integers, require
from snitch_lowering.rewrite.builder import Builder, Values

NEXT = "next"
Variable = str | SSAValue | tuple[Block, int]
"""`NEXT`, a value that another block uses, or an argument on its way to a block."""
State = dict[Variable, SSAValue]


def _postorder(start: Block, edges: dict[Block, list[Block]], seen: set[Block]) -> list[Block]:
    order: list[Block] = []
    stack = [(start, iter(edges[start]))]
    seen.add(start)
    while stack:
        _, successors = stack[-1]
        if (following := next((s for s in successors if s not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(edges[following])))
    return order


def _components(blocks: Sequence[Block], edges: dict[Block, list[Block]]) -> list[list[Block]]:
    """Strongly connected components, in an order in which edges lead forward (Kosaraju)."""
    seen: set[Block] = set()
    order = [b for root in blocks if root not in seen for b in _postorder(root, edges, seen)]
    backward: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in edges[block]:
            backward[successor].append(block)
    seen = set()
    return [_postorder(b, backward, seen)[::-1] for b in reversed(order) if b not in seen]


def _undefined(b: Builder, of: Attribute) -> SSAValue:
    """Any value of the type, for a variable that is not read before it is set."""
    if isinstance(of, TensorType):
        return b.empty_of(cast(Attribute, of), [b.value(0)] * of.get_shape().count(DYNAMIC_INDEX))
    if not isinstance(of, MemRefType):
        return b.constant(0, of)
    zeros = [0] * of.get_num_dims()
    return strided_view(b, of, b.empty([1], of.element_type, tensors=False), 0, zeros, zeros)


def _block_in(region: Region, op: Operation) -> Block | None:
    return next((o.parent for o in (op, *ancestors(op)) if o.parent_region() is region), None)


def _jumps(op: Operation) -> list[tuple[Block, Values]]:
    match op:
        case cf.BranchOp():
            return [(op.successor, op.arguments)]
        case cf.ConditionalBranchOp():
            return [(op.else_block, op.else_arguments), (op.then_block, op.then_arguments)]
        case cf.SwitchOp():
            cases = zip(op.case_blocks, op.case_operand, strict=True)
            return [(op.default_block, op.default_operands), *cases]
        case _:
            return []


class _Structurer:
    def __init__(self, region: Region, b: Builder) -> None:
        self.b = b
        self.region = region
        self.terminators: dict[Block, Operation] = {}
        for block in region.blocks:
            last = block.last_op
            require(last and last.has_trait(IsTerminator), "each block to end in a terminator")
            self.terminators[block] = last = cast(Operation, last)
        endings = [op for op in self.terminators.values() if not op.successors]
        require(endings, "a block that returns")
        self.ending = endings[0]
        self.exit = Block(arg_types=self.ending.operand_types)
        self.edges = {
            block: list(dict.fromkeys(op.successors)) or [self.exit]
            for block, op in self.terminators.items()
        }
        self.edges[self.exit] = []
        self.blocks = _postorder(region.blocks[0], self.edges, {self.exit})[::-1]
        self.numbers = {block: n for n, block in enumerate((*self.blocks, self.exit))}
        self.users: dict[SSAValue, set[Block]] = {}
        """For each value that other blocks use, those blocks."""
        self.defined: dict[Block, list[SSAValue]] = {}
        for block in self.blocks:
            values = [*block.args, *(result for op in block.ops for result in op.results)]
            for value in values:
                users = {_block_in(region, use.operation) for use in value.uses}
                if others := {user for user in users if user not in (block, None)}:
                    self.users[value] = cast(set[Block], others)
            self.defined[block] = [value for value in values if value in self.users]

    def type_of(self, variable: Variable) -> Attribute:
        if isinstance(variable, tuple):
            return variable[0].args[variable[1]].type
        return INDEX if isinstance(variable, str) else variable.type

    def get(self, state: State, variables: Iterable[Variable]) -> list[SSAValue]:
        return [state.get(v) or _undefined(self.b, self.type_of(v)) for v in variables]

    def is_next(self, state: State, blocks: Sequence[Block]) -> SSAValue:
        tests = [self.b.flag(self.b.equal(state[NEXT], self.numbers[block])) for block in blocks]
        return reduce(lambda x, y: self.b.scalar("arith.ori", x, y), tests)

    def arguments(self, blocks: Iterable[Block]) -> list[Variable]:
        return [(block, n) for block in blocks for n in range(len(block.args))]

    def run_block(self, block: Block, state: State) -> None:
        b, terminator = self.b, self.terminators[block]
        passed = dict[SSAValue, SSAValue](
            zip(block.args, self.get(state, self.arguments([block])), strict=True)
        )
        for op in block.walk():
            for position, operand in enumerate(op.operands):
                if operand in passed:
                    op.operands[position] = passed[operand]
                elif block in self.users.get(operand, ()):
                    require(operand in state, f"%{operand.name_hint} to be defined before its use")
                    op.operands[position] = state[operand]
        state |= {value: passed.get(value, value) for value in self.defined[block]}
        for op in list(block.ops)[:-1]:
            move(op, b.point)

        conditions: list[SSAValue] = []
        if isinstance(terminator, cf.ConditionalBranchOp):
            conditions = [terminator.cond]
        elif isinstance(terminator, cf.SwitchOp) and terminator.case_values is not None:
            flag = terminator.flag
            cases = [b.constant(case, flag.type) for case in as_integers(terminator.case_values)]
            conditions = [b.emit(arith.CmpiOp(flag, case, "eq")) for case in cases]
        jumps = _jumps(terminator) or [(self.exit, terminator.operands)]
        chosen: dict[Variable, Size] = {}
        for condition, (target, values) in zip([True, *conditions], jumps, strict=True):
            require(tuple(v.type for v in values) == target.arg_types, "the types of a block")
            updates = {NEXT: self.numbers[target]} | dict(
                zip(self.arguments([target]), values, strict=True)
            )
            for variable, value in updates.items():
                chosen[variable] = b.select(condition, value, chosen.get(variable, value))
        state |= {variable: b.value(value) for variable, value in chosen.items()}

    def run_guarded(self, block: Block, state: State) -> None:
        variables = [NEXT, *self.defined[block], *self.arguments(self.edges[block])]

        def taken() -> Values:
            inner = dict(state)
            self.run_block(block, inner)
            return self.get(inner, variables)

        types = [self.type_of(variable) for variable in variables]
        condition = self.is_next(state, [block])
        results = self.b.branch(condition, types, taken, lambda: self.get(state, variables))
        state |= zip(variables, results, strict=True)

    def run_loop(self, cycle: list[Block], entries: list[Block], state: State, depth: int) -> None:
        """With one entry, a value that is used only in the loop is set in the same iteration."""
        inside = set(cycle)
        exits = [
            s for s in dict.fromkeys(s for b in cycle for s in self.edges[b]) if s not in inside
        ]
        values = [value for block in cycle for value in self.defined[block]]
        if len(entries) == 1:
            values = [value for value in values if self.users[value] - inside]
        variables = [NEXT, *values, *self.arguments(entries + exits)]
        types = [self.type_of(variable) for variable in variables]

        def test(*carried: SSAValue) -> Values:
            return [self.is_next({NEXT: carried[0]}, entries), *carried]

        def body(*carried: SSAValue) -> Values:
            inner = state | dict(zip(variables, carried, strict=True))
            self.run(cycle, entries, inner, depth + 1, header=entries[0])
            return self.get(inner, variables)

        first = self.get(state, variables)
        regions = self.b.block(types, test, scf.ConditionOp), self.b.block(types, body)
        loop = self.b.insert(scf.WhileOp(first, types, *regions))
        state |= zip(variables, loop.results, strict=True)

    def run(
        self,
        blocks: list[Block],
        entries: list[Block],
        state: State,
        depth: int = 0,
        header: Block | None = None,
    ) -> None:
        """Run `blocks` until control leaves them, or returns to `header`."""
        require(depth < limits.NESTING, f"at most {limits.NESTING} nested loops")
        inside = set(blocks) - {header}
        edges = {block: [s for s in self.edges[block] if s in inside] for block in blocks}
        possible = set(entries)
        leaving: set[Block] = set()
        for component in _components(blocks, edges):
            first = component[0]
            if len(component) > 1 or first in edges[first]:
                self.run_loop(component, [b for b in component if b in possible], state, depth)
            elif possible == {first} and not leaving:
                self.run_block(first, state)
            else:
                self.run_guarded(first, state)
            following = {successor for block in component for successor in self.edges[block]}
            leaving |= following - inside
            possible = (possible | (following & inside)) - set(component)

    def structure(self) -> None:
        entry = self.blocks[0]
        require(all(entry not in each for each in self.edges.values()), "no branch to the entry")
        flat = Block(arg_types=entry.arg_types)
        state: State = dict(zip(self.arguments([entry]), flat.args, strict=True))
        with self.b.at(InsertPoint.at_end(flat)):
            self.run(self.blocks, [entry], state)
            results = self.get(state, self.arguments([self.exit]))
            self.b.insert(type(self.ending).create(operands=results))
        for block in list(self.region.blocks):
            self.region.detach_block(block).drop_all_references()
        self.region.add_block(flat)


@dataclass(frozen=True)
class StructureBranchesPass(ModulePass):
    """Give every region one block."""

    name = "structure-branches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for owner in [each for each in op.walk(region_first=True) if each.regions]:
            for region in owner.regions:
                if region.first_block is not region.last_block:
                    with blaming(owner):
                        _Structurer(region, Builder(owner)).structure()
