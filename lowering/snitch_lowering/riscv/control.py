"""Branches and loops. Loops test at the bottom, and have a guard only if they may not run."""

from collections.abc import Callable, Sequence
from math import gcd
from typing import Any, TypeVar, cast

from snitch_lowering.analysis.ranges import INDEX_MAX, INDEX_MIN
from snitch_lowering.riscv import words
from snitch_lowering.riscv.builder import Scope
from snitch_lowering.riscv.code import If, RvLoop, Test
from snitch_lowering.riscv.instructions import Instruction
from snitch_lowering.riscv.integers import Comparison, Integers, either
from snitch_lowering.riscv.registers import ZERO, Value
from snitch_lowering.riscv.words import Inductions, Word, fits_immediate, number

Part = Word | Value
"""What fits one register: an integer, or a value that is taken as it is."""

PartT = TypeVar("PartT", Word, Part)
Parts = list[Part]
Bounds = tuple[Word, Word, Word]
Body = Callable[[Word, Parts], Parts]


class Control:
    def __init__(self, integers: Integers) -> None:
        self._integers = integers
        self._builder = integers.builder

    def registers(self, parts: Sequence[Part]) -> list[Value]:
        return [self._integers.register(p) if isinstance(p, Word) else p for p in parts]

    def _fresh(self, like: Sequence[Part]) -> list[Value]:
        return [self._builder.fresh(isinstance(part, Value) and part.is_float) for part in like]

    @staticmethod
    def _parts(values: Sequence[Value]) -> list[Any]:
        return [value if value.is_float else Word.of(value) for value in values]

    def branch(
        self,
        comparison: Comparison,
        then: Callable[[], list[PartT]],
        otherwise: Callable[[], list[PartT]],
        harts: tuple[range, range] | tuple[None, None] = (None, None),
    ) -> list[PartT]:
        """What one of the two functions builds. `harts` are those that may take each side."""
        if (answer := comparison.decided()) is not None:
            return then() if answer else otherwise()
        test = self._integers.test(comparison)
        sides = []
        for build, side_harts in zip((then, otherwise), harts, strict=True):
            with self._builder.nested(harts=side_harts) as scope:
                parts = build()
                scope.block.yields = self.registers(parts)
            sides.append((scope.block, parts))
        (then_block, then_parts), (else_block, else_parts) = sides
        results = self._fresh(then_parts)
        divides = harts[0] != harts[1]
        self._builder.append(If(test, then_block, else_block, results, divides_harts=divides))
        merged = [
            either(result, a, b) if isinstance(a, Word) and isinstance(b, Word) else result
            for result, a, b in zip(results, then_parts, else_parts, strict=True)
        ]
        return cast(list[PartT], merged)

    def repeat(
        self, initial: list[PartT], body: Callable[[list[PartT]], tuple[list[PartT], Comparison]]
    ) -> list[PartT]:
        """Run `body` on what it last gave, for as long as the comparison that it gives holds."""
        builder = self._builder
        with builder.nested(loop=True) as scope:
            parameters = self._fresh(initial)
            parts, again = body(self._parts(parameters))
            scope.block.yields = yields = self.registers(parts)
            test = self._integers.test(again)
        results = self._fresh(initial)
        loop = RvLoop(scope.block, test, parameters, self.registers(initial), list(results))

        def after_the_body(value: Value) -> Value:
            if builder.home(value) is not scope:
                return value
            if value not in yields:
                yields.append(value)
                parameters.append(Value())
                loop.initial.append(builder.undefined())
                loop.results.append(Value())
            return loop.results[yields.index(value)]

        test.left, test.right = after_the_body(test.left), after_the_body(test.right)
        builder.append(loop)
        return self._parts(results)

    def count(
        self, bounds: Bounds, initial: Parts, body: Body, frep: bool, line: int | None
    ) -> Parts:
        """A loop from a start to a stop in positive steps."""
        start, stop, step = bounds
        span = words.subtract(stop, start)
        exact = stop.most - start.least <= INDEX_MAX and stop.least - start.most >= INDEX_MIN
        runs = Comparison("lt", start, stop)
        if not span.terms and abs(span.constant) < 1 << 16:
            # Bounds a small constant apart could only disagree with that by overflowing.
            runs, exact = Comparison("lt", number(0), span), True

        def loop() -> list[Part]:
            if exact and span.most <= step.least:
                return body(start, initial)
            trips = span.within(1, INDEX_MAX) if exact else span
            return self._counted_loop(bounds, trips, initial, body, frep, line)

        return self.branch(runs, loop, lambda: initial)

    def _counted_loop(
        self, bounds: Bounds, span: Word, initial: Parts, body: Body, frep: bool, line: int | None
    ) -> Parts:
        integers, builder = self._integers, self._builder
        start, stop, step = bounds
        with builder.nested(loop=True) as scope:
            index = integers.induction(scope, lambda: start, lambda: step)
            parameters = self._fresh(initial)
            multiple = gcd(start.multiple, step.multiple)
            last = stop.most - 1
            if not start.terms and not step.terms and step.constant > 0:
                last -= (last - start.constant) % step.constant
            position = Word.of(index, start.least, max(start.least, last), multiple)
            scope.block.yields = self.registers(body(position, self._parts(parameters)))
        loop = RvLoop(scope.block, ZERO, parameters, self.registers(initial), line=line)
        loop.results = self._fresh(initial)
        results = self._parts(loop.results)
        inductions = integers.inductions[scope]
        trips = self._trips(span, step)
        if frep and trips is not None:
            loop.control = integers.register(words.add(trips, number(-1)))
            self._step_inductions(loop, scope, inductions)
        else:
            condition, tested, limit = self._exit_test(scope, index, stop, trips)
            stepped = self._step_inductions(loop, scope, inductions, tested)
            loop.control = Test(condition, stepped[tested], integers.register(limit))
        builder.append(loop)
        return results

    def _trips(self, span: Word, step: Word) -> Word | None:
        """The trip count as an unsigned number, if it is cheap to find."""
        if step.terms or step.constant <= 0:
            return None
        if step.constant == 1:
            return span
        if not span.terms and span.constant > 0:
            return number(-(-span.constant // step.constant))
        return None

    def _exit_test(
        self, scope: Scope, index: Value, stop: Word, trips: Word | None
    ) -> tuple[str, Value, Word]:
        """Test a variable that the loop steps anyway, or else count down to zero."""
        inductions = self._integers.inductions[scope]
        if trips is None or index in inductions.used:
            return "lt", index, stop
        for value, induction in inductions.variables.items():
            step = induction.step().known if value in inductions.used else None
            if not step:
                continue
            # Its values repeat after this many steps, and it must not meet its last one early.
            period = (1 << 32) // (step & -step)
            if value in inductions.addresses or 0 < trips.least <= trips.most <= period:
                first = induction.start()
                return "ne", value, words.add(first, words.scale(trips, step))
        return "ne", self._integers.induction(scope, lambda: trips, lambda: number(-1)), number(0)

    def _step_inductions(
        self, loop: RvLoop, scope: Scope, inductions: Inductions, tested: Value | None = None
    ) -> dict[Value, Value]:
        """Carry the induction variables that are used. Gives the loop's result for each."""
        integers, builder = self._integers, self._builder
        results: dict[Value, Value] = {}
        for value, induction in inductions.variables.items():
            if value is not tested and value not in inductions.used:
                continue
            step, stepped = induction.step(), builder.fresh(scope=scope)
            if not step.terms and fits_immediate(step.constant):
                stepping = Instruction("addi", stepped, (value,), (step.constant,))
            else:
                stepping = Instruction("add", stepped, (value, integers.register(step)))
            loop.body.nodes.append(stepping)
            results[value] = builder.fresh()
            loop.parameters.append(value)
            loop.initial.append(integers.register(induction.start()))
            loop.body.yields.append(stepped)
            loop.results.append(results[value])
        return results
