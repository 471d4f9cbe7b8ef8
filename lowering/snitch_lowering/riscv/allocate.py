"""Register allocation in one pass over the structured code.

When no register is free, the value that is used furthest ahead gives up its own. A loop decides on
entry which outside values stay in registers, and a branch keeps those that both sides kept.
"""

from collections.abc import Collection
from dataclasses import replace

from snitch_lowering.riscv.code import Block, Call, If, Node, Return, RvFunction, RvLoop, Test
from snitch_lowering.riscv.instructions import POLL, PRELOAD, SELECT, Instruction, move
from snitch_lowering.riscv.liveness import Liveness
from snitch_lowering.riscv.pinning import values_to_pin
from snitch_lowering.riscv.register_file import OpenLoop, RegisterFile, store
from snitch_lowering.riscv.registers import Place, StackSlot, Value

_WORKING_REGISTERS = 6
"""Never given to carried values: enough for any instruction, and for the loop's test."""
_RELOAD_LEAD = 4
"""Instructions between a reload and its use."""


class Allocator:
    """`run` gives new code, which names none of the `excluded` registers unless `function` does."""

    def __init__(
        self, function: RvFunction, liveness: Liveness, excluded: Collection[Value]
    ) -> None:
        self._function = function
        self._live = liveness
        self._file = RegisterFile(self._live, excluded)
        self.loops: dict[RvLoop, RvLoop] = {}
        """The allocated form of each loop."""
        self.spills = 0

    def run(self) -> Block:
        file, function = self._file, self._function
        self._find_partners()
        body = file.out
        for value, place in function.arguments:
            file.define(value, place)
            if isinstance(place, Value) and place in file.unopened[place.is_float]:
                file.touch(place)
        self._block(function.body, body)
        # From the end, and last to first, so that the offsets hold and the stores keep their order.
        for home, slot in sorted(file.stores, key=lambda each: each[0].offset)[::-1]:
            home.block.nodes.insert(home.offset, store(home.register, slot))
        self.spills += len(file.stores)
        return body

    def _find_partners(self) -> None:
        partners = self._file.partners
        for node in self._function.body.walk():
            if isinstance(node, Instruction):
                if node.reads_result and node.result is not None:
                    partners[node.sources[-1]] = node.result
            elif isinstance(node, If):
                for side in node.then, node.otherwise:
                    partners.update(zip(side.yields, node.results, strict=True))
            elif isinstance(node, RvLoop):
                partners.update(zip(node.initial, node.results, strict=True))
            elif isinstance(node, Return):
                returned = (pair for pair in node.arguments if pair[0].remat is None)
                self._file.wanted.update((v, p) for v, p in returned if isinstance(p, Value))
        for constant in [value for value in partners if value.remat is not None]:
            del partners[constant]

    def _block(self, block: Block, out: Block) -> None:
        file = self._file
        file.out = out
        file.keep_only(self._live.before[block])
        for index, node in enumerate(block.nodes):
            file.position = self._live.position[node]
            match node:
                case Instruction():
                    if file.slots:
                        self._reload_early(block.nodes[index : index + _RELOAD_LEAD + 1])
                    self._instruction(node)
                    continue
                case If():
                    self._if(node)
                case RvLoop():
                    self._loop(node)
                case Call():
                    self._call(node)
                case Return():
                    file.arrange({place: value for value, place in node.arguments})
                    out.nodes.append(Return())
            file.keep_only(self._live.after[node])
        file.position = self._live.position[block]

    def _use_all(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        file = self._file
        busy = [file.where[value] for value in values if value in file.where]
        if len(busy) == len(values):
            return tuple(busy)
        registers: list[Value] = []
        for value in values:
            registers.append(register := file.use(value, busy))
            busy.append(register)
        return tuple(registers)

    def _reload_early(self, upcoming: list[Node]) -> None:
        """Load what the last of these instructions needs, so that it need not wait."""
        file, last = self._file, upcoming[-1]
        sources = last.sources if isinstance(last, Instruction) else ()
        missing = [value for value in sources if value not in file.where and value in file.slots]
        if missing and all(isinstance(node, Instruction) for node in upcoming):
            needed = [value for node in upcoming for value in node.sources]
            for value in missing:
                file.use(value, [file.where[value] for value in needed if value in file.where])

    def _instruction(self, instruction: Instruction) -> None:
        file, result, dying = self._file, instruction.result, self._live.dying[instruction]
        if instruction.mnemonic == PRELOAD:
            if file.has_spare(instruction.sources[0].is_float):
                file.use(instruction.sources[0])
            return
        sources = self._use_sources(instruction)
        for value in dying:
            file.release(value)
        if result is None or result.register is not None:
            file.out.nodes.append(instruction.on(result, sources))
            return
        register = self._result_register(instruction, result, sources)
        is_remat = len(sources) == 1 and sources[0].remat is not None
        allocated = move(register, *sources) if is_remat else instruction.on(register, sources)
        file.out.nodes.append(allocated)
        if result not in dying:
            file.define(result, register)

    def _use_sources(self, instruction: Instruction) -> tuple[Value, ...]:
        """Their registers, but a constant that is only copied stays as it is."""
        sources, copied = instruction.sources, instruction.copied_sources
        if not copied:
            return self._use_all(sources)
        needed = *sources[: -len(copied)], *(value for value in copied if value.remat is None)
        registers = dict(zip(needed, self._use_all(needed), strict=True))
        return tuple(registers.get(source, source) for source in sources)

    def _result_register(
        self, instruction: Instruction, result: Value, sources: tuple[Value, ...]
    ) -> Value:
        file = self._file
        if instruction.reads_result:
            assert sources[-1] not in file.holder, "the accumulator was not copied"
            return sources[-1]
        if instruction.mnemonic == SELECT:
            choices = [source for source in sources[2:] if source in file.cheap[source.is_float]]
            return file.take(result, [s for s in sources[:2] if s not in choices], choices)
        return file.take(result, sources if instruction.mnemonic == POLL else ())

    def _call(self, call: Call) -> None:
        file = self._file
        kept = {v: register for v, register in file.where.items() if register not in call.clobbers}
        for value in [v for v in file.where if v not in kept and v in self._live.after[call]]:
            # Callees open their registers from the other end, so these may survive later calls.
            usable = *file.unopened[value.is_float][::-1], *file.cheap[value.is_float]
            safe = (r for r in usable if r not in call.clobbers and r not in kept.values())
            if (register := next(safe, None)) is None:
                file.back_up(value)
            else:
                file.touch(register)
                kept[value] = register
        arguments = {place: value for value, place in call.arguments}
        file.arrange(_targets(kept, [], []) | arguments)
        file.out.nodes.append(Call(symbol=call.symbol, clobbers=call.clobbers))
        file.reset(kept)
        for value, place in call.results:
            file.define(value, place)

    def _if(self, branch: If) -> None:
        file = self._file
        left, right = self._use_all((branch.test.left, branch.test.right))
        test = Test(branch.test.condition, left, right)
        allocated = replace(branch, test=test, then=Block(), otherwise=Block(), results=[])
        out, entry = file.out, dict(file.where)
        out.nodes.append(allocated)
        ends: list[tuple[Block, Block, dict[Value, Value]]] = []
        for side, side_out in zip(branch.blocks, allocated.blocks, strict=True):
            file.reset(entry)
            if side.returns:
                self._returning_block(side, side_out)
                continue
            self._block(side, side_out)
            ends.append((side, side_out, file.where))
            for result, value in zip(branch.results, side.yields, strict=True):
                handed_over = value in file.where and value not in self._live.after[branch]
                if handed_over and file.wish(result) is None:
                    file.wanted[result] = file.where[value]
        if ends:
            self._merge(branch, sorted(ends, key=lambda end: len(end[1].nodes)), out)
        file.out = out

    def _returning_block(self, block: Block, out: Block) -> None:
        """What it spills and saves concerns no other path, so that is done inside it."""
        file = self._file
        file.out = out
        homes = {v: file.homes[v] for v in file.where if v.remat is None and v not in file.slots}
        for value in homes:
            file.define(value, file.where[value])
        cheap, unopened = ((ints[:], floats[:]) for ints, floats in (file.cheap, file.unopened))
        self._block(block, out)
        file.cheap, file.unopened = cheap, unopened
        file.homes.update(homes)
        for value in homes:
            file.slots.pop(value, None)

    def _merge(
        self, branch: If, ends: list[tuple[Block, Block, dict[Value, Value]]], out: Block
    ) -> None:
        """Adopt the registers of the shortest side, so that an empty one stays empty."""
        file, live = self._file, self._live.after[branch]
        first, last = ends[0][2], ends[-1][2]
        kept = {
            value: register
            for value, register in first.items()
            if (value in live and value in last) or (value.remat and last.get(value) is register)
        }
        file.reset(kept)
        places: list[Place] = []
        for index, result in enumerate(branch.results):
            taken = [p for p in places if isinstance(p, Value) and p.is_float == result.is_float]
            if len(taken) >= file.capacity(result.is_float) - _WORKING_REGISTERS:
                places.append(self._carried_slot(result))
                continue
            like = [where.get(side.yields[index]) for side, _, where in ends]
            if (shared := like[0]) is not None and shared is like[-1] and shared not in file.holder:
                file.wanted[result] = shared
            places.append(file.take(result, taken, like))
        kept = file.where
        for side, side_out, where in ends:
            file.out = side_out
            file.reset(where)
            file.arrange(_targets(kept, places, side.yields))
        file.out = out
        file.reset(kept)
        for result, place in zip(branch.results, places, strict=True):
            file.define(result, place)

    def _carried_slot(self, value: Value) -> StackSlot:
        self.spills += 1
        return StackSlot(value.is_float)

    def _loop(self, loop: RvLoop) -> None:
        file, facts = self._file, self._live.loops[loop]
        staying = values_to_pin(file, loop, facts)
        for value in list(file.where):
            if value not in staying:
                if value in facts.through:
                    file.back_up(value)
                if value not in loop.initial:
                    file.release(value)
        busy = {file.where[value] for value in staying if value in file.where}
        for value in staying:
            busy.add(file.use(value, busy))
        pinned = {value: file.where[value] for value in staying}
        places = self._carried_places(loop, busy)
        file.arrange(_targets(pinned, places, loop.initial))

        out, outer = file.out, file.loop
        file.loop = OpenLoop(facts, pinned, dict(outer.reserved))
        file.out = body = Block()
        file.reset(pinned)
        carried = zip(loop.parameters, loop.body.yields, places, strict=True)
        for parameter, yielded, place in carried:
            file.define(parameter, place)
            if isinstance(place, Value) and self._live.defined.get(yielded, 0) > facts.start:
                file.wanted[yielded] = place
                file.loop.reserved[place] = self._live.defined[yielded]
        self._block(loop.body, body)
        file.arrange(_targets(pinned, places, loop.body.yields))

        file.out, file.loop = out, outer
        self.loops[loop] = allocated = RvLoop(body, loop.control)
        out.nodes.append(allocated)
        file.reset(pinned)
        for result, place in zip(loop.results, places, strict=True):
            file.define(result, place)
        test, control = loop.control, [file.where.get(v, v) for v in loop.control_values]
        allocated.control = Test(test.condition, *control) if type(test) is Test else control[0]

    def _carried_places(self, loop: RvLoop, busy: set[Value]) -> list[Place]:
        """A carried value takes over its initial value's register where that is free to go."""
        file = self._file
        places: dict[int, Place] = {}
        tested = loop.control_values
        tested_first = sorted(range(len(loop.results)), key=lambda i: loop.results[i] not in tested)
        counts = [0, 0]
        for index in tested_first:
            result = loop.results[index]
            counts[result.is_float] += 1
            register = file.where.get(loop.initial[index])
            if counts[result.is_float] > file.capacity(result.is_float) - _WORKING_REGISTERS:
                places[index] = self._carried_slot(result)
            elif register is not None and register not in busy:
                places[index] = register
                busy.add(register)
        for index in tested_first:
            if index not in places:
                places[index] = register = file.take(loop.results[index], busy)
                busy.add(register)
        return [places[index] for index in range(len(loop.results))]


def _targets(
    kept: dict[Value, Value], places: list[Place], values: list[Value]
) -> dict[Place, Value]:
    targets: dict[Place, Value] = {register: value for value, register in kept.items()}
    targets.update(zip(places, values, strict=True))
    return targets
