"""Turning each nest into loops, stream jobs and FREPs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.image import STRAYING_GATHERS
from snitch_lowering.analysis.calls import dispatch_numbers
from snitch_lowering.analysis.operations import find_ops, move
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.dialects.nest import NestOp, NestYieldOp
from snitch_lowering.errors import CompileError, source_line
from snitch_lowering.kernel.emitter import Emitter
from snitch_lowering.kernel.scopes import is_preparation
from snitch_lowering.rewrite.control import either
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.rewrite.reindex import end_alone
from snitch_lowering.schedule.nan_checks import Versions
from snitch_lowering.schedule.routine import Routines
from snitch_lowering.schedule.schedule import Schedule
from snitch_lowering.schedule.scheduler import Scheduler
from snitch_lowering.schedule.space import Space
from snitch_lowering.target import record


class NestLowering(Scheduler):
    """Writes the code of each part, and notes why streams or FREP did not apply."""

    def __init__(self, build: IndexBuilder, routines: Routines, dispatches: list[int]) -> None:
        super().__init__(build, routines, routines.payload.nest.carried is not None)
        self.outcomes: dict[str, str | None] = {}
        """By topic: None if it applied to some part of the nest, else why not."""
        self.in_registers = False
        self.dispatches = dispatches
        if self.payload.watches:
            self.variables.values.append(build.flag(True))

    def passed(self) -> Condition:
        """Whether the watches saw no NaN."""
        return self.build.all(*self.variables.values)

    def part(self, schedule: Schedule) -> None:
        emitter = Emitter(self.build, schedule)
        emitter.emit()
        if emitter.checks.values:
            passed = self.build.all(*self.variables.values, emitter.checks.passed())
            self.variables.values = [self.build.flag(passed)]
        self.in_registers = schedule.carried
        unstreamed = schedule.not_streamed or "too few elements to pay for a stream"
        self._note("streams", None if schedule.streams else unstreamed)
        if schedule.fp_only:
            too_long = schedule.body_slots > schedule.machine.frep_depth
            reason = "the body is too long" if too_long else "no loop repeats"
        else:
            sharing = bool(schedule.step_jobs) and "there are more operands than streams"
            reason = schedule.not_streamed or sharing or "the body needs the integer core"
        self._note("frep", None if emitter.used_frep else reason)

    def _note(self, topic: str, reason: str | None) -> None:
        if reason is None or topic not in self.outcomes:
            self.outcomes[topic] = reason

    def alone(self, end: Block | None) -> None:
        if end is not None:
            nest = self.payload.nest
            own = nest.finish if end is self.payload.ends.finish else nest.init
            _lower(self.build.insert(end_alone(nest, own.block)), self.dispatches)

    @contextmanager
    def section(self) -> Iterator[None]:
        """What the section starts with that touches no memory is left before it, and its fences."""
        block, variables = Block(), self.variables
        section = self.build.insert(stream.SectionOp(block, [v.type for v in variables.values]))
        with self.build.at(InsertPoint.at_end(block)):
            yield
            if section.results:
                self.build.insert(NestYieldOp(*variables.values))
        variables.take(list(section.results))
        while (op := block.first_op) is not None and is_preparation(op):
            move(op, InsertPoint.before(section))


def _lower(nest: NestOp, dispatches: list[int]) -> None:
    if nest.carried is not None and not isinstance(nest.parent_op(), scf.ForOp):
        raise CompileError.at(nest, "a nest that is `carried` must be directly in an scf.for")
    build, versions = IndexBuilder(InsertPoint.before(nest)), Versions(nest)
    space = Space.of(versions.payload)
    routines, scans = versions.choose(space, nest.carried is not None)
    lowering = NestLowering(build, routines, dispatches)

    def exactly() -> None:
        fallback = versions.fallback(routines, space)
        NestLowering(build, fallback, dispatches).run(Space.of(fallback.payload))

    if scans:
        scanners = [NestLowering(build, scan, dispatches) for scan in scans]
        for scanner in scanners:
            scanner.scan(space)
        passed = build.all(*(scanner.passed() for scanner in scanners))
        either(build, passed, partial(lowering.run, space), exactly)
    elif lowering.payload.outputs or lowering.payload.opaque:
        lowering.run(space)
        either(build, lowering.passed(), lambda: None, exactly)
    if lowering.carried and not lowering.in_registers and (loop := nest.parent_op()) is not None:
        for point, end in zip((InsertPoint.before, InsertPoint.after), nest.ends, strict=True):
            with lowering.build.at(point(loop)):
                lowering.alone(end)
    if (packed := lowering.packed) is not None:
        lowering.outcomes["packing"] = packed if isinstance(packed, str) else None
    place = {"line": source_line(nest), "dispatches": dispatches}
    for topic, reason in lowering.outcomes.items():
        record(nest, topic, applied=reason is None, reason=reason, **place)
    versions.release()
    Rewriter.erase_op(nest)


@dataclass(frozen=True)
class LowerNestsPass(ModulePass):
    """Lower every nest, by its schedule, to sections of loops and stream jobs."""

    name = "lower-nests"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        numbers = dispatch_numbers(op)
        for nest in reversed(find_ops(op, NestOp)):
            _lower(nest, numbers.get(nest, []))
        launches = (each.register.value.data for each in find_ops(op, stream.ConfigureOp))
        if stream.LAUNCH_INDIRECT in launches:
            point = InsertPoint.at_start(entry_function(op).body.block)
            Rewriter.insert_op(cluster.MarkOp(STRAYING_GATHERS), point)
