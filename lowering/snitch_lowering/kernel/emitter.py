"""Writing out a schedule: loops, and the routine's instructions interleaved op by op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import product

from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.possible_values import possible_values
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects import fpu, stream
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.dialects.nest import Size
from snitch_lowering.kernel.accumulators import Accumulator, Row
from snitch_lowering.kernel.operand_access import OperandAccess
from snitch_lowering.kernel.scopes import is_arithmetic
from snitch_lowering.kernel.watches import Checks
from snitch_lowering.rewrite.control import (
    Carried,
    Variables,
    carry_through,
    counted_loop,
    peel_first_trip,
    switch,
)
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule import lanes
from snitch_lowering.schedule.jobs import Role
from snitch_lowering.schedule.routine import Routine, is_fp_work, issue_slots, product_for, words_of
from snitch_lowering.schedule.schedule import Schedule

Positions = Mapping[int, Size]
"""Where the first chain of each argument is."""

UNROLLED_SLOTS = 32
"""A loop that the core must run is unrolled to about this many instructions."""


class Emitter:
    """What the loops carry is a flat list: for each accumulator, for each copy, a row."""

    def __init__(self, build: IndexBuilder, schedule: Schedule) -> None:
        self.build, self.schedule = build, schedule
        self.routine = schedule.routine
        self.operands = OperandAccess(build, schedule)
        self.values: dict[SSAValue, list[Row]] = {}
        """The latest copies of each value of the routine. A list of one stands for all."""
        self.accumulators: list[Accumulator] = []
        self.checks = Checks(build, schedule)
        self.used_frep = False

    def emit(self) -> None:
        build, schedule = self.build, self.schedule
        if not schedule.carried:
            self._set_up(*schedule.routines)
            self.operands.configure()
            self._enter(0, schedule.space.offsets, [])
            return
        # The nest is a single block of chains, of which only the steps are in the loop around it.
        nest = schedule.payload.nest
        positions = {a: access.offset for a, access in enumerate(nest.accesses, nest.rank)}
        loop = nest.parent_op()
        assert isinstance(loop, scf.ForOp)
        with build.at(InsertPoint.at_end(beginning := Block())):
            self._set_up(*schedule.routines[:-1])
            begun = self._begin(positions)
            for accumulator in self.accumulators:
                accumulator.old_values()
        self._set_up(self.routine)
        self.operands.configure()
        loop = carry_through(loop, begun, partial(self._enter, 0, schedule.space.offsets))
        point = InsertPoint.before(loop)
        at_once = {stream.job.launch_depth for stream in schedule.streams.values()} == {0}
        if at_once and any(type(op) is memref.LoadOp for op in beginning.ops):
            # The core stalls once eight FP accesses wait for the FPU. Behind the last block's
            # stores, these loads would delay the launches until the FPU has run dry.
            launches = [op for op in peel_first_trip(loop, nest) if type(op) is stream.ConfigureOp]
            point = InsertPoint.after(launches[-1])
        Rewriter.inline_block(beginning, point)
        with build.at(InsertPoint.after(loop)):
            self._end(positions, list(loop.results))

    def _set_up(self, *routines: Routine) -> None:
        copies: dict[SSAValue, SSAValue] = {}
        for op in (op for routine in routines for op in routine.setup):
            self.build.insert(op.clone(copies))
        self.values |= {value: [[copy]] for value, copy in copies.items()}

    def _moved(self, positions: Positions, strides: Positions, steps: Size) -> Positions:
        build = self.build
        moved = {a: build.add(positions[a], build.mul(steps, s)) for a, s in strides.items()}
        return {**positions, **moved}

    def _enter(self, level: int, positions: Positions, carried: Carried) -> Carried:
        """Everything inside the loops before `level`."""
        schedule = self.schedule
        depth = schedule.levels[level].outside
        self.operands.launch(depth, positions)
        for routine in schedule.routines if depth < schedule.block_depth else [self.routine]:
            self._run(routine, depth, [positions])
        if depth != schedule.block_depth or not schedule.accumulators or schedule.carried:
            return self._loop(level, positions, carried)
        self._end(positions, self._loop(level, positions, self._begin(positions)))
        return []

    def _begin(self, positions: Positions) -> Carried:
        build, schedule = self.build, self.schedule
        started = cache(partial(self._run_end, schedule.init, positions))
        self.accumulators = [
            Accumulator(build, schedule, a, partial(self._old, a, positions, started))
            for a in schedule.accumulators
        ]
        return [value for one in self.accumulators for row in one.begin() for value in row]

    def _end(self, positions: Positions, carried: Carried) -> None:
        held = zip(self.accumulators, self._rows(carried), strict=True)
        results = {accumulator.argument: accumulator.end(rows) for accumulator, rows in held}
        if (finish := self.schedule.finish) is not None:
            paired = self.schedule.width_of(finish) < self.schedule.chains
            for output, row in results.items():
                self.values[finish.block.args[output]] = [self._pairs(row) if paired else row]
            results = self._run_end(finish, positions)
        for output, row in results.items():
            self._deliver(output, positions, row)

    def _run_end(self, end: Routine | None, positions: Positions) -> dict[int, Row]:
        """What is left of an `init` or a `finish` for each block. Gives what it yields."""
        assert end is not None
        self._run(end, self.schedule.block_depth, [positions])
        return {output: self._row(end, value, 0) for output, value in end.results.items()}

    def _rows(self, carried: Carried) -> list[list[Row]]:
        values, schedule = iter(carried), self.schedule
        return [
            [[next(values) for _ in range(schedule.chains)] for _ in range(schedule.copies)]
            for _ in self.accumulators
        ]

    def _loop(self, level: int, positions: Positions, carried: Carried) -> Carried:
        loop = self.schedule.levels[level].loop
        if level + 1 == len(self.schedule.levels):
            return self._innermost(positions, carried)

        def body(index: Size, values: Carried) -> Carried:
            return self._enter(level + 1, self._moved(positions, loop.strides, index), values)

        outside = self.schedule.levels[level].outside < self.schedule.block_depth
        return self._repeat(loop.bound, carried, body, outside)

    def _peeled(self, least_trips: int) -> tuple[int, int]:
        """How many iterations run before the innermost loop, and after it, to save moves."""
        schedule, room = self.schedule, self.schedule.machine.frep_depth
        if schedule.levels[-1].outside != schedule.block_depth or 2 * schedule.body_slots > room:
            return 0, 0
        starts_in_step = any(one.starts_in_step for one in schedule.accumulations.values())
        if schedule.carried:
            # A plain step hides the gap between two FREPs, if it fits the sequencer's buffer
            # together with the end of one block and the start of the next.
            rows = 5 if self.routine.packing.across else 3
            starts_in_step = rows * schedule.body_slots < room
        first = schedule.copies if starts_in_step and least_trips >= schedule.copies else 0
        pushed = [
            one for a, one in schedule.accumulations.items() if self.operands.streams(a, True)
        ]
        return first, int(least_trips > first and any(one.ends_in_step for one in pushed))

    def _innermost(self, positions: Positions, carried: Carried) -> Carried:
        """A first step, whole groups of copies, the iterations left over, and a last step."""
        build, schedule = self.build, self.schedule
        level, copies = schedule.levels[-1], schedule.copies
        trips = level.loop.bound

        def steps(first: Size, count: int, values: Carried) -> Carried:
            for done in range(0, count, copies):
                indices = (build.add(first, i) for i in range(done, min(count, done + copies)))
                places = [self._moved(positions, level.loop.strides, i) for i in indices]
                values = self._step(places, values)
            return values

        first, last = self._peeled(facts(trips).least)
        group = copies
        if not schedule.fp_only and copies == 1 and schedule.width.most > 1:
            group = max(1, min(UNROLLED_SLOTS // schedule.body_slots, 8, facts(trips).most))
        middle = build.sub(trips, first + last)
        groups, left = build.div(middle, group), build.rem(middle, group)
        carried = steps(0, first, carried)
        carried = self._repeat(
            groups, carried, lambda i, v: steps(build.add(build.mul(i, group), first), group, v)
        )
        done = build.add(build.mul(groups, group), first)
        counts = {(n - first - last) % group for n in possible_values(trips) or range(group)}
        if isinstance(left, int):
            counts = {left}
        if len(counts - {0}) <= 1 or (copies > 1 and len(counts) <= 4):
            case = self.checks.side(partial(steps, done, values=carried))
            carried = self.checks.take(switch(build, left, sorted(counts), case))
        else:
            carried = self._repeat(left, carried, lambda i, v: steps(build.add(done, i), 1, v))
        return steps(build.sub(trips, 1), last, carried)

    def _repeat(
        self,
        trips: Size,
        carried: Carried,
        body: Callable[[Size, Carried], Carried],
        around_ends: bool = False,
    ) -> Carried:
        """A loop that also carries the checks, if something in it is watched."""
        checks = self.checks if around_ends or self.routine.watches else Variables([])

        def trip(index: Size, values: Carried) -> Carried:
            return [*body(index, checks.take(values)), *checks.values]

        return checks.take(self._hardware_loop(trips, [*carried, *checks.values], trip))

    def _hardware_loop(
        self, trips: Size, carried: Carried, body: Callable[[Size, Carried], Carried]
    ) -> Carried:
        """A loop that is an FREP if it can be, or several if it is too long for one."""
        build, machine = self.build, self.schedule.machine
        carried, loop = counted_loop(build, trips, carried, body)
        if loop is None or not self._fits_frep(loop):
            return carried
        loop.attributes[stream.FREP_ATTRIBUTE] = UnitAttr()
        self.used_frep = True
        limit = machine.frep_max_trips
        if facts(trips).most <= limit:
            return carried

        def chunk(index: Size, values: Carried) -> Carried:
            left = build.sub(trips, build.mul(index, limit))
            count = build.value(build.assume(build.min(left, limit), 1, limit))
            loop.detach()
            loop.operands = [loop.lb, count, loop.step, *values]
            return list(build.insert(loop).results)

        return counted_loop(build, build.ceil_div(trips, limit), list(loop.iter_args), chunk)[0]

    def _fits_frep(self, loop: scf.ForOp) -> bool:
        """Positions are ignored: if one is used, then by an op that is no FP work."""
        ops = [op for op in loop.body.block.ops if not _is_move_or_position(op)]
        fp_only = all(map(is_fp_work, ops)) and all(map(in_fp_register, loop.results))
        return fp_only and sum(map(issue_slots, ops)) <= self.schedule.machine.frep_depth

    def _step(self, copies: list[Positions], carried: Carried) -> Carried:
        """Iterations of the innermost loop, side by side."""
        arguments, rows = self.routine.block.args, self._rows(carried)
        for accumulator, held in zip(self.accumulators, rows, strict=True):
            self.values[arguments[accumulator.argument]] = held
        self._run(self.routine, self.schedule.innermost.depth, copies)
        results = {
            output: [self._row(self.routine, value, copy) for copy in range(len(copies))]
            for output, value in self.routine.results.items()
        }
        for output, new in results.items():
            if output not in self.schedule.accumulators:
                for positions, row in zip(copies, new, strict=True):
                    self._deliver(output, positions, row)
        for accumulator, held in zip(self.accumulators, rows, strict=True):
            held[: len(copies)] = results[accumulator.argument]
        return [value for held in rows for row in held for value in row]

    def _row(self, routine: Routine, value: SSAValue, copy: int) -> Row:
        """If the value takes several words, those of each chain follow each other."""
        words = words_of(value) if isinstance(value.owner, fpu.RegroupOp) else [value]
        chains = range(self.schedule.width_of(routine))
        return [self._copy_of(word, copy, u) for u in chains for word in words]

    def _copy_of(self, value: SSAValue, copy: int, chain: int) -> SSAValue:
        if (rows := self.values.get(value)) is None:
            return value
        row = rows[copy % len(rows)]
        return row[chain % len(row)]

    def _run(self, routine: Routine, depth: int, copies: list[Positions]) -> None:
        """The part of the routine that belongs at `depth`. Operands arrive as late as they can."""
        schedule, width = self.schedule, self.schedule.width_of(routine)
        due: dict[SSAValue, int] = {
            routine.block.args[a]: a
            for a in routine.read
            if schedule.fetched[a].depth == depth and a not in schedule.accumulators
        }
        roles = dict.fromkeys(due, Role.MAIN)

        def fetch(values: list[SSAValue]) -> None:
            for value in values:
                self.operands.launch_step_job(due[value], copies[0])
            for value in values:
                a, role = due.pop(value), roles[value]
                if role is Role.MAIN and self.operands.streams(a, False, Role.SECOND_USER):
                    due[value], roles[value] = a, Role.SECOND_USER
                chains, words = range(width if schedule.fetched[a].chained else 1), words_of(value)
                fetched = [
                    [
                        [self._fetch(a, at, u, word.type, role, n) for n, word in enumerate(words)]
                        for u in chains
                    ]
                    for at in copies
                ]
                for n, word in enumerate(words):
                    self.values[word] = [[each[n] for each in row] for row in fetched]

        if routine.payload.opaque:
            fetch(list(due))
        for bundle in routine.bundles:
            places = [schedule.places[op] for op in bundle]
            for ops in [bundle] if len(set(places)) == 1 else ([op] for op in bundle):
                if (place := schedule.places[ops[0]]).depth == depth:
                    used = (value for op in ops for value in routine.sources[op])
                    fetch([value for value in dict.fromkeys(used) if value in due])
                    self._copies_of(routine, ops, len(copies), width if place.chained else 1)
        fetch(list(due))

    def _copies_of(self, routine: Routine, ops: list[Operation], copies: int, chains: int) -> None:
        if isinstance(first := ops[0], fpu.WatchOp):
            words = product(range(copies), range(chains), first.operands)
            self.checks.watch(first, [self._copy_of(value, s, u) for s, u, value in words])
        elif not isinstance(first, fpu.RegroupOp):
            clones = [
                [[self._clone(op, routine.sources[op], s, u) for op in ops] for u in range(chains)]
                for s in range(copies)
            ]
            for n, op in enumerate(ops):
                for index, result in enumerate(op.results):
                    self.values[result] = [[one[n].results[index] for one in row] for row in clones]

    def _clone(self, op: Operation, values: Sequence[SSAValue], copy: int, chain: int) -> Operation:
        used = {value: self._copy_of(value, copy, chain) for value in values}
        if type(op) is fpu.InstructionOp and (multiply := product_for(op)):
            *factors, addend = (used[value] for value in op.operands)
            if any(addend is one.identity for one in self.accumulators):
                return self.build.insert(fpu.InstructionOp(multiply, factors, op.result.type))
        if type(op) is fpu.InstructionOp:  # Most are, and this is several times as fast.
            sources = [used[value] for value in op.operands]
            rounding = None if op.rounding is None else op.rounding.value.data
            return self.build.insert(
                fpu.InstructionOp(op.mnemonic.data, sources, op.result.type, rounding)
            )
        return self.build.insert(op.clone(used) if op.regions else op.clone_without_regions(used))

    def _fetch(
        self,
        argument: int,
        positions: Positions,
        chain: int,
        wanted: Attribute,
        role: Role = Role.MAIN,
        word: int = 0,
    ) -> SSAValue:
        if self.operands.streams(argument, False):
            return self.operands.pop(argument, chain, wanted, role)
        position = self.operands.position(argument, positions, chain, word)
        return self.operands.load(argument, position, wanted)

    def _old(self, output: int, positions: Positions, started: Callable[[], dict[int, Row]]) -> Row:
        """The start values. Those of a reduction across lanes are scalars."""
        schedule, payload = self.schedule, self.schedule.payload
        across = self.routine.packing.across
        wanted = payload.element(output) if across else self.routine.results[output].type
        if schedule.init is None:
            return [self._fetch(output, positions, u, wanted) for u in range(schedule.chains)]
        return started()[output]

    def _pairs(self, row: Row) -> Row:
        pairs = zip(row[::2], row[1::2], strict=True)
        return [lanes.instruction(self.build, "vfcpka.s.s", lanes.PAIR, *pair) for pair in pairs]

    def _deliver(self, output: int, positions: Positions, row: Row) -> None:
        chains = self.schedule.chains
        if not self.operands.streams(output, True):
            places = product(
                range(0, chains, max(1, chains // len(row))), range(max(1, len(row) // chains))
            )
            for place, value in zip(places, row, strict=True):
                self.operands.store(
                    output, self.operands.position(output, positions, *place), value
                )
            return
        unpaired = output in self.schedule.paired and len(row) == chains
        for value in self._pairs(row) if unpaired else row:
            self.operands.push(output, value)


def _is_move_or_position(op: Operation) -> bool:
    moves = isinstance(op, stream.PopOp | stream.PushOp | scf.YieldOp)
    return moves or (is_arithmetic(op) and op.result_types == (INDEX,))
