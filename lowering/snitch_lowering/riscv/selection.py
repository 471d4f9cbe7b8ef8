"""Instruction selection: walks a function and handles its control flow, memory and calls."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue
from xdsl.ir import Block as InputBlock

from snitch_lowering.analysis.ranges import INDEX_MAX
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type, size_bytes
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.dialects.stream import FREP_ATTRIBUTE
from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.riscv import words
from snitch_lowering.riscv.abi import ILP32D, INTERNAL, Convention, argument_places, bit_width
from snitch_lowering.riscv.builder import CodeBuilder
from snitch_lowering.riscv.code import Block, Call, If, Return, RvFunction
from snitch_lowering.riscv.control import Control, Part
from snitch_lowering.riscv.floats import Floats
from snitch_lowering.riscv.instructions import Effect, Instruction
from snitch_lowering.riscv.integers import Comparison, Integers
from snitch_lowering.riscv.operands import Operands, is_pair
from snitch_lowering.riscv.pairs import Pair, Pairs
from snitch_lowering.riscv.registers import Place, Value
from snitch_lowering.riscv.select_arith import ArithSelector, Handler
from snitch_lowering.riscv.select_snitch import SnitchSelector
from snitch_lowering.riscv.words import Word, number
from snitch_lowering.target import target_of

_STATUS = ILP32D.integers[0]
_RESULT_PLACES = (*ILP32D.integers[:2], *ILP32D.floats[:2])
_SIZE_LETTERS = {1: "b", 2: "h", 4: "w", 8: "d"}
_INTEGER_WIDTHS = (1, 8, 16, 32, 64)


class Selector:
    """Selects one function. `callers` has the harts that may call each function that is called."""

    def __init__(self, op: func.FuncOp, pool: dict[int, int], callers: dict[str, range]) -> None:
        self._op, self._callers, target = op, callers, target_of(op)
        self._is_internal = op.sym_name.data in callers
        harts = callers.get(op.sym_name.data, range(target.machine.harts))
        self._builder = builder = CodeBuilder(harts)
        self._integers = integers = Integers(builder)
        self._control = control = Control(integers)
        self._pairs = pairs = Pairs(integers, control)
        self._floats = floats = Floats(integers, target, pool)
        self._operands = operands = Operands(integers, pairs)
        self._snitch = SnitchSelector(operands, integers, floats)
        self._roots: dict[SSAValue, int | str] = {}
        self._handlers: dict[str, Handler] = {
            **ArithSelector(operands, integers, pairs, floats).handlers(),
            **self._snitch.handlers(),
            scf.IfOp.name: self._if,
            scf.ForOp.name: self._for,
            scf.WhileOp.name: self._while,
            memref.LoadOp.name: self._load,
            memref.StoreOp.name: self._store,
            memref.GetGlobalOp.name: self._get_global,
            func.CallOp.name: self._call,
            cluster.LinkedCallOp.name: self._linked_call,
            cluster.CheckOp.name: self._check,
        }

    def select(self) -> RvFunction:
        op, convention = self._op, INTERNAL if self._is_internal else ILP32D
        if len(op.body.blocks) != 1:
            raise CompileError.at(op, "the function has several blocks; use `scf` for control flow")
        block = op.body.block
        if not self._is_internal:  # Our own callers pass several views of one buffer.
            self._roots.update({argument: argument.index for argument in block.args})
        arguments = self._receive(block.args, convention)
        self._bind_received(block.args, arguments)
        returned = self._block(block)
        values = self._send(returned, convention)
        if not returned and not self._is_internal:
            values.append((self._builder.integer(0), _STATUS))
        if any(place not in _RESULT_PLACES for _, place in values):
            raise CompileError.at(op, "the results do not fit two registers of each kind")
        self._builder.append(Return(values))
        flat = [argument for places in arguments for argument in places]
        return RvFunction(op.sym_name.data, flat, self._builder.scope.block, self._is_internal)

    def _block(self, block: InputBlock) -> Sequence[SSAValue]:
        """Select the ops of a block, and give the operands of its terminator."""
        *ops, terminator = block.ops
        for op in ops:
            if (handler := self._handlers.get(op.name)) is None:
                raise CompileError.at(op, f"`{op.name}` cannot be lowered to RISC-V")
            for result in op.results:
                if type(result.type) is IntegerType and result.type.bitwidth not in _INTEGER_WIDTHS:
                    cause = f"`{result.type}` is not supported; use i1, i8, i16, i32 or i64"
                    raise CompileError.at(op, cause)
            handler(op)
        return terminator.operands

    def _region(
        self, block: InputBlock, arguments: Sequence[SSAValue], parts: list[Part]
    ) -> list[Part]:
        self._operands.bind(arguments, parts)
        return self._operands.parts(self._block(block))

    def _if(self, op: scf.IfOp) -> None:
        condition = self._operands.condition(op.cond)
        otherwise = op.false_region.first_block
        parts = self._control.branch(
            condition,
            lambda: self._region(op.true_region.block, (), []),
            lambda: [] if otherwise is None else self._region(otherwise, (), []),
            (self._harts_passing(condition), self._harts_passing(condition.negated())),
        )
        self._operands.bind(op.results, parts)

    def _harts_passing(self, comparison: Comparison) -> range:
        """The smallest range of the harts here that holds all for which the comparison may hold."""
        harts = self._builder.scope.harts
        condition, *sides = comparison
        if not any(value in self._snitch.hart_ids for side in sides for value, _ in side.terms):
            return harts

        def on(hart: int, word: Word) -> Word:
            if len(word.terms) == 1 and word.terms[0][0] in self._snitch.hart_ids:
                return number(word.terms[0][1] * hart + word.constant)
            return word

        tests = (Comparison(condition, *(on(hart, side) for side in sides)) for hart in harts)
        passing = [h for h, test in zip(harts, tests, strict=True) if test.decided() is not False]
        return range(passing[0], passing[-1] + 1) if passing else harts

    def _for(self, op: scf.ForOp) -> None:
        operands, block = self._operands, op.body.block
        index, *carried = block.args
        start, stop, step = (operands.pair(bound) for bound in (op.lb, op.ub, op.step))
        initial = operands.parts(op.iter_args)
        # The step that ends the loop must fit one register too, or the exit test would miss it.
        overshoots = is_pair(index.type) and stop.low.most - 1 + step.low.most > INDEX_MAX
        if overshoots or not start.high is stop.high is step.high is None:
            operands.bind(op.results, self._wide_for(block, (start, stop, step), initial))
            return

        def body(position: Word, parts: list[Part]) -> list[Part]:
            operands[index] = Pair(position, None) if is_pair(index.type) else position
            return self._region(block, carried, parts)

        frep = FREP_ATTRIBUTE in op.attributes
        line = position[1] if frep and (position := source_position(op)) else None
        bounds = start.low, stop.low, step.low
        operands.bind(op.results, self._control.count(bounds, initial, body, frep, line))

    def _wide_for(
        self, block: InputBlock, bounds: tuple[Pair, Pair, Pair], initial: list[Part]
    ) -> list[Part]:
        """A loop whose index needs 64 bits, and is carried like any other value."""
        pairs, control = self._pairs, self._control
        start, stop, step = bounds

        def body(state: list[Part]) -> tuple[list[Part], Comparison]:
            carried = self._region(block, block.args, state)
            position = pairs.add(self._operands.pair(block.args[0]), step)
            return [*pairs.halves(position), *carried], pairs.compare("lt", position, stop)

        def loop() -> list[Part]:
            return control.repeat([*pairs.halves(start), *initial], body)[2:]

        return control.branch(pairs.compare("lt", start, stop), loop, lambda: initial)

    def _while(self, op: scf.WhileOp) -> None:
        """It carries what the condition forwards, then its own arguments."""
        before, after = op.before_region.block, op.after_region.block
        forwarded = self._undefined([result.type for result in op.results])

        def body(state: list[Part]) -> tuple[list[Part], Comparison]:
            self._operands.bind(before.args, state[len(forwarded) :])
            flag, *values = self._block(before)
            condition, parts = self._operands.condition(flag), self._operands.parts(values)
            following = self._control.branch(
                condition,
                lambda: self._region(after, after.args, parts),
                lambda: self._undefined([value.type for value in op.arguments]),
            )
            return [*parts, *following], condition

        initial = [*forwarded, *self._operands.parts(op.arguments)]
        self._operands.bind(op.results, self._control.repeat(initial, body))

    def _undefined(self, types: Sequence[Attribute]) -> list[Part]:
        parts: list[Part] = []
        for value_type in types:
            if in_fp_register(value_type):
                parts.append(self._builder.undefined(is_float=True))
            else:
                parts += [Word.of(self._builder.undefined())] * (1 + is_pair(value_type))
        return parts

    def _check(self, op: cluster.CheckOp) -> None:
        if self._is_internal or self._op.function_type.outputs:
            raise CompileError.at(op, "a check needs an entry function that has no results")
        if (failed := self._operands.condition(op.condition).negated()).decided() is not False:
            leave = Block([Return([(self._builder.integer(op.number.value.data), _STATUS)])])
            self._builder.append(If(self._integers.test(failed), leave, Block(), unlikely=True))

    def _get_global(self, op: memref.GetGlobalOp) -> None:
        symbol = op.name_.string_value()
        address = self._builder.constant(Instruction("la", immediates=(symbol, 0)))
        self._operands[op.memref] = Word.of(address)
        self._roots[op.memref] = symbol

    def _address(self, op: memref.LoadOp | memref.StoreOp) -> Word:
        if len(op.indices) > 1:
            raise CompileError.at(op, "the buffer is not flat; run the `flatten` stage first")
        address = self._operands.word(op.memref)
        stride_bytes = size_bytes(element_type(op.memref))
        for index in op.indices:
            address = words.add(address, words.scale(self._operands.word(index), stride_bytes))
        return address

    def _load(self, op: memref.LoadOp) -> None:
        element = op.res.type
        address, width, root = self._address(op), bit_width(element), self._roots.get(op.memref)

        def load(mnemonic: str, offset: int = 0) -> Value:
            base, offset = self._integers.address(words.add(address, number(offset)))
            result = self._builder.fresh(in_fp_register(element))
            access = Instruction(mnemonic, result, (base,), (offset,), Effect.LOAD, root)
            self._builder.append(access)
            return result

        letter = _SIZE_LETTERS[_access_bytes(width)]
        if in_fp_register(element):
            self._operands[op.res] = load(f"fl{letter}")
        elif width > 16:
            offsets = range(0, _access_bytes(width), 4)
            self._operands.bind(op.results, [Word.of(load("lw", offset)) for offset in offsets])
        elif width == 1:
            self._operands[op.res] = Word.of(load("lbu"), 0, 1)
        else:
            span = 1 << 8 * _access_bytes(width)
            if any(isinstance(use.operation, arith.ExtUIOp) for use in op.res.uses):
                self._operands[op.res] = Word.of(load(f"l{letter}u"), 0, span - 1)
            else:
                self._operands[op.res] = Word.of(load(f"l{letter}"), -span // 2, span // 2 - 1)

    def _store(self, op: memref.StoreOp) -> None:
        element = op.value.type
        address, size = self._address(op), _access_bytes(bit_width(element))
        is_float, root = in_fp_register(element), self._roots.get(op.memref)
        mnemonic = f"fs{_SIZE_LETTERS[size]}" if is_float else f"s{_SIZE_LETTERS[min(size, 4)]}"
        for index, value in enumerate(self._control.registers(self._operands.parts([op.value]))):
            base, offset = self._integers.address(words.add(address, number(4 * index)))
            access = Instruction(mnemonic, None, (value, base), (offset,), Effect.STORE, root)
            self._builder.append(access)

    def _call(self, op: func.CallOp) -> None:
        symbol = op.callee.string_value()
        here = self._builder.scope.harts
        others = self._callers.get(symbol, here)
        self._callers[symbol] = range(min(here.start, others.start), max(here.stop, others.stop))
        call = Call(self._send(op.arguments, INTERNAL), symbol)
        self._builder.append(call)
        received = self._receive(op.results, INTERNAL)
        call.results = [result for places in received for result in places]
        self._bind_received(op.results, received)

    def _linked_call(self, op: cluster.LinkedCallOp) -> None:
        self._builder.append(Call(self._send(op.arguments, ILP32D), op.symbol.data))

    def _send(
        self, values: Sequence[SSAValue], convention: Convention
    ) -> list[tuple[Value, Place]]:
        sent: list[tuple[Value, Place]] = []
        all_places = argument_places((value.type for value in values), False, convention)
        for value, places in zip(values, all_places, strict=True):
            operand = self._operands[value]
            if isinstance(operand, Pair):
                parts = self._pairs.halves(operand)
            elif isinstance(operand, Value) and not places[0].is_float:
                parts = self._floats.to_words(operand, bit_width(value.type))
            else:
                parts = [self._operands.register(value)]
            sent += zip(self._control.registers(parts), places, strict=True)
        return sent

    def _receive(
        self, values: Sequence[SSAValue], convention: Convention
    ) -> list[list[tuple[Value, Place]]]:
        return [
            [(self._builder.fresh(place.is_float), place) for place in places]
            for places in argument_places((value.type for value in values), True, convention)
        ]

    def _bind_received(
        self, values: Sequence[SSAValue], received: list[list[tuple[Value, Place]]]
    ) -> None:
        for value, places in zip(values, received, strict=True):
            first = places[0][0]
            parts = [Word.of(part) for part, _ in places]
            if first.is_float:
                self._operands[value] = first
            elif in_fp_register(value.type):
                make = partial(self._floats.from_words, parts, bit_width(value.type))
                self._operands.deferred[value] = make
            else:
                self._operands.bind([value], parts)


def _access_bytes(width: int) -> int:
    return 1 << ((width - 1) // 8).bit_length()
