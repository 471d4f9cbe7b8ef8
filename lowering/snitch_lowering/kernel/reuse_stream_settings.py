"""Writing each stream setting as seldom as possible, and restoring them before the return."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.dialects.calls import callees_first
from snitch_lowering.dialects.nest import Size
from snitch_lowering.kernel.control import either
from snitch_lowering.kernel.scopes import is_pure, is_setting, stream_scopes, uses_streams
from snitch_lowering.rewrite.index_builder import IndexBuilder

Register = tuple[int, int]
"""A mover and one of its registers."""

ENABLED: Register = (-1, -1)

_REGISTERS = [
    (m, r) for m in range(Machine.streams) for r in range(stream.REPEAT, stream.INDEX_FORMAT)
]

State = dict[Register, Size]
"""The registers whose values are known."""


def _setting(op: Operation) -> tuple[Register, Size]:
    if isinstance(op, stream.ConfigureOp):
        return (op.mover.value.data, op.register.value.data), known(op.value)
    return ENABLED, 1


def _write(build: IndexBuilder, register: Register, value: Size) -> None:
    enables = register == ENABLED
    build.insert(
        stream.EnableOp() if enables else stream.ConfigureOp(*register, build.value(value))
    )


def _written(op: Operation) -> dict[Register, set[Size]]:
    values: dict[Register, set[Size]] = defaultdict(set)
    for inner in op.walk():
        if is_setting(inner):
            register, value = _setting(inner)
            values[register].add(value)
        elif stream.STREAMS_ATTRIBUTE in inner.attributes:
            for register in _REGISTERS:
                values[register] |= {0, 1}  # Or anything else.
    return values


def _drop_repeated(block: Block, state: State) -> State:
    for op in list(block.ops):
        if is_setting(op):
            register, value = _setting(op)
            if state.get(register) == value:
                Rewriter.erase_op(op)
            state[register] = value
        elif stream.STREAMS_ATTRIBUTE in op.attributes:
            state = {ENABLED: 1}
        elif isinstance(op, stream.SectionOp):
            state = _drop_repeated(op.body.block, state)
        elif isinstance(op, scf.IfOp):
            then, otherwise = (
                _drop_repeated(region.block, dict(state)) if region.blocks else state
                for region in op.regions
            )
            state = {key: value for key, value in then.items() if otherwise.get(key) == value}
        elif op.regions:
            _enter_loop(op, state)
            for region in op.regions:
                _drop_repeated(region.block, dict(state))
    return state


def _enter_loop(loop: Operation, state: State) -> None:
    """Set before the loop what it only ever sets to one constant, and forget what it changes."""
    build = IndexBuilder(InsertPoint.before(loop))
    for register, values in _written(loop).items():
        value = next(iter(values))
        if len(values) > 1 or not (isinstance(value, int) or state.get(register) is value):
            state.pop(register, None)
        elif state.get(register) != value:
            _write(build, register, value)
            state[register] = value


def _broadcast(run: list[stream.ConfigureOp], written: set[Register]) -> None:
    """Within a run of settings, write to all movers at once what two or three of them get."""
    by_register: dict[int, dict[int, stream.ConfigureOp]] = defaultdict(dict)
    for op in run:
        by_register[op.register.value.data][op.mover.value.data] = op
    for register, ops in by_register.items():
        values = [known(op.value) for op in ops.values()]
        common = max(values, key=values.count)
        missing = [(mover, register) for mover in range(Machine.streams) if mover not in ops]
        # Only 0 may be left in a repeat register that nothing will restore.
        leaks = register == stream.REPEAT and common != 0 and values.count(common) < Machine.streams
        if values.count(common) < 2 or leaks or not written.isdisjoint(missing):
            continue
        last = max(ops.values(), key=run.index)
        others = [op for op in ops.values() if known(op.value) != common]
        value = next(op.value for op in ops.values() if op not in others)
        merged = [stream.ConfigureOp(stream.ALL_MOVERS, register, value)]
        Rewriter.insert_op([*merged, *(op.clone() for op in others)], InsertPoint.before(last))
        for op in ops.values():
            Rewriter.erase_op(op)


def _broadcast_runs(block: Block, written: set[Register]) -> None:
    run: list[stream.ConfigureOp] = []
    for op in list(block.ops):
        if isinstance(op, stream.ConfigureOp) and not op.launches:
            run.append(op)
        elif not is_pure(op):
            _broadcast(run, written)
            run = []
            for inner in (block for region in op.regions for block in region.blocks):
                _broadcast_runs(inner, written)
    _broadcast(run, written)


def _close(build: IndexBuilder, repeating: list[int]) -> None:
    """Leave the streams as a C caller expects them (docs/hardware.md#calls-from-c)."""
    if repeating:
        mover = repeating[0] if len(repeating) == 1 else stream.ALL_MOVERS
        _write(build, (mover, stream.REPEAT), 0)
    build.insert(stream.DisableOp())


def _simplify(scope: Block, is_callee: bool) -> None:
    written: dict[Register, set[Size]] = defaultdict(set)
    for op in scope.ops:
        for register, values in _written(op).items():
            written[register] |= values
    state = _drop_repeated(scope, {ENABLED: 1} if is_callee else {})
    _broadcast_runs(scope, set(written))
    if is_callee:
        return
    changed = [m for (m, r), values in written.items() if r == stream.REPEAT and values != {0}]
    users = [op for op in scope.ops if uses_streams(op)]
    repeating = [mover for mover in changed if state.get((mover, stream.REPEAT)) != 0]
    _close(IndexBuilder(InsertPoint.after(users[-1])), repeating)
    op, checks = users[0], list[cluster.CheckOp]()
    while op is not None and op is not users[-1].next_op:
        checks += [inner for inner in op.walk() if isinstance(inner, cluster.CheckOp)]
        op = op.next_op
    for check in checks:
        build = IndexBuilder(InsertPoint.before(check))
        either(build, check.condition, lambda: None, lambda build=build: _close(build, changed))


@dataclass(frozen=True)
class ReuseStreamSettingsPass(ModulePass):
    """Drop writes of values that the movers' registers already hold, which persist across jobs.

    Streams are enabled once: turning them off would block the offload channel until the FPU has
    caught up. They are turned off after their last use, and before a failed check returns.
    A callee leaves both to its caller, so only compute harts may call one that uses streams.
    """

    name = "reuse-stream-settings"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = callees_first(op)
        called = {callee for callees in calls.values() for callee in callees.values()}
        streaming: set[func.FuncOp] = set()
        for function, callees in calls.items():
            for call in (call for call, callee in callees.items() if callee in streaming):
                call.attributes[stream.STREAMS_ATTRIBUTE] = UnitAttr()
                Rewriter.insert_op(stream.EnableOp(), InsertPoint.before(call))
            if function not in called:
                for scope in list(stream_scopes(function.body.block)):
                    _simplify(scope, is_callee=False)
            elif uses_streams(function):
                streaming.add(function)
                _simplify(function.body.block, is_callee=True)
