"""Seeded random functions in the back end's working form, made to be hard to allocate."""

from random import Random

from xdsl.dialects.builtin import f64, i32

from snitch_isa.registers import CSRS
from snitch_lowering.riscv import code
from snitch_lowering.riscv.abi import (
    CALLEE_SAVED,
    CALLER_SAVED,
    FAR_BASE,
    ILP32D,
    INTERNAL,
    argument_places,
)
from snitch_lowering.riscv.code import Block, Call, If, Return, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import Effect, Instruction, move
from snitch_lowering.riscv.registers import RA, STREAMS, ZERO, Value


def constant(number):
    return Value(remat=Instruction("li", immediates=(number,)))


def places(values, incoming, convention=ILP32D):
    types = [f64 if value.is_float else i32 for value in values]
    return [place for (place,) in argument_places(types, incoming, convention)]


class RandomCode:
    """`width` is about how many values are live at once."""

    def __init__(self, seed, width):
        self.random, self.width = Random(seed), width
        self.calls = {}
        zero = Value(True, remat=Instruction("fcvt.d.w", sources=(ZERO,)))
        constants = [ZERO, zero, *(constant(number) for number in range(1, 6))]
        arguments = [Value() for _ in range(self.random.randint(1, 12))] + [
            Value(True),
            Value(True),
        ]
        body = self.block([*constants, *arguments], depth=0, size=25 + 2 * width)
        body.nodes.append(Return([(self.pick(False), ILP32D.integers[0])]))
        self.function = RvFunction(
            "f", list(zip(arguments, places(arguments, True), strict=True)), body
        )

    def pick(self, is_float):
        values = [value for value in self.visible if value.is_float == is_float]
        return self.random.choice(values[-self.width :] if self.random.random() < 0.85 else values)

    def observe(self, value):
        if value.is_float:
            return Instruction("vfadd.s", Value(True), (value, value), effect=Effect.ORDERED)
        return Instruction("scfgwi", None, (value,), (0,), Effect.ORDERED)

    def block(self, visible, depth, size, floats_only=False):
        self.visible, block = list(visible), Block()
        for _ in range(size):
            if floats_only or self.random.random() < 0.4:
                self.float_work(block.nodes)
            elif depth < 3 and self.random.random() < 4 / (size + 12):
                self.random.choice((self.branch, self.loop, self.loop, self.call, self.check))(
                    block.nodes, depth
                )
            else:
                self.integer_work(block.nodes)
        if not floats_only:
            own = self.visible[len(visible) :]
            block.nodes += map(self.observe, self.random.sample(own, len(own) // 2))
        return block

    def define(self, nodes, mnemonic, is_float, kinds, immediates=()):
        sources = tuple(self.pick(kind == "f") for kind in kinds)
        nodes.append(Instruction(mnemonic, Value(is_float), sources, immediates))
        self.visible.append(nodes[-1].result)

    def float_work(self, nodes):
        choice = self.random.random()
        if choice < 0.15:
            nodes.append(move(popped := Value(True), self.random.choice(STREAMS[:2])))
            self.visible.append(popped)
        elif choice < 0.25:
            nodes.append(move(STREAMS[2], self.pick(True)))
        else:
            forms = ("fmadd.d", "fff"), ("vfmac.s", "fff"), ("fmul.d", "ff"), ("fmax.d", "ff")
            mnemonic, kinds = self.random.choice(forms)
            self.define(nodes, mnemonic, True, kinds)

    def integer_work(self, nodes):
        forms = [
            *[("xor", False, "ii"), ("mulh", False, "ii"), ("slli", False, "i", (3,))] * 3,
            ("select", False, "iiii", ("lt",)),
            ("select", True, "iiff", ("geu",)),
            ("fmv.x.w", False, "f"),
            ("fmv.w.x", True, "i"),
            ("high_word", False, "f"),
            ("join", True, "ff"),
        ]
        self.define(nodes, *self.random.choice(forms))
        while (last := nodes[-1]).mnemonic == "select" and self.random.random() < 0.5:
            self.define(nodes, "select", False, "iiii", last.immediates)
            nodes[-1].sources = *last.sources[:2], *nodes[-1].sources[2:]
        if self.random.random() < 0.05:
            nodes.append(Instruction("csrrs", ZERO, (ZERO,), (CSRS["barrier"],), Effect.ORDERED))

    def test(self):
        return code.Test(
            self.random.choice(("lt", "geu", "ne")), self.pick(False), self.pick(False)
        )

    def kinds(self, floats_only=False):
        count = self.random.choice((0, 1, 2, 4, min(self.width, 70)))
        return [floats_only or self.random.random() < 0.5 for _ in range(count)]

    def branch(self, nodes, depth):
        test, outside, kinds, sides = self.test(), self.visible, self.kinds(), []
        for _ in range(2):
            sides.append(self.block(outside, depth + 1, self.random.choice((0, 3, 20))))
            sides[-1].yields = [self.pick(kind) for kind in kinds]
        nodes.append(If(test, *sides, [Value(kind) for kind in kinds]))
        self.visible = outside + nodes[-1].results

    def loop(self, nodes, depth):
        frep = self.random.random() < 0.4
        outside, kinds = self.visible, self.kinds(frep)
        initial = [self.pick(kind) for kind in kinds]
        parameters, results = ([Value(kind) for kind in kinds] for _ in range(2))
        body = self.block(outside + parameters, depth + 1, self.random.choice((2, 8, 30)), frep)
        # Yielding parameters makes the cycles that a parallel move has to break.
        body.yields = [
            self.random.choice([p for p in parameters if p.is_float == kind])
            if self.random.random() < 0.4
            else self.pick(kind)
            for kind in kinds
        ]
        self.visible = outside + results
        loop = RvLoop(body, constant(self.random.randint(1, 2)), parameters, initial, list(results))
        if not frep:
            counter, stepped, left = Value(), Value(), Value()
            body.nodes.append(Instruction("addi", stepped, (counter,), (1,)))
            for values, value in zip(
                (parameters, initial, body.yields, loop.results),
                (counter, ZERO, stepped, left),
                strict=True,
            ):
                values.append(value)
            loop.control = code.Test("lt", left, constant(self.random.randint(1, 3)))
        nodes.append(loop)

    def call(self, nodes, _):
        arguments = [self.pick(False) for _ in range(self.random.randint(0, 28))] + [
            self.pick(True)
        ]
        results = [Value(), Value(True)]
        symbol = f"callee{len(self.calls)}"
        passed, returned = places(arguments, False, INTERNAL), places(results, True)
        others = self.random.sample([*CALLER_SAVED, *CALLEE_SAVED], self.random.choice((5, 40, 59)))
        clobbers = frozenset(p for p in (RA, *passed, *returned, *others) if isinstance(p, Value))
        clobbers -= {FAR_BASE}
        self.calls[symbol] = passed, returned, clobbers
        nodes.append(
            Call(
                list(zip(arguments, passed, strict=True)),
                symbol,
                list(zip(results, returned, strict=True)),
                clobbers,
            )
        )
        self.visible += results

    def check(self, nodes, _):
        leave = Block([Return([(self.pick(False), ILP32D.integers[0])])])
        test = code.Test("ltu", self.pick(False), constant(1 << 27))
        nodes.append(If(test, leave, Block(), unlikely=True))
