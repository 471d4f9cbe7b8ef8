"""Writing each stream setting as seldom as possible, and restoring them before the return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.calls import callees_first
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.dialects.nest import Size
from snitch_lowering.kernel.scopes import is_arithmetic, is_setting, stream_scopes, uses_streams
from snitch_lowering.rewrite.control import either
from snitch_lowering.rewrite.index_builder import IndexBuilder

Register = tuple[int, int]
"""A mover and one of its registers."""

ENABLED: Register = (-1, -1)

Written = dict[Register, set[Size]]
_SETTINGS = product(range(Machine.streams), range(stream.REPEAT, stream.INDEX_BASE + 1))
_ANY: Written = {register: {0, 1} for register in _SETTINGS}
"""What a callee may write. Two values stand for any."""

State = dict[Register, Size]
"""The registers whose values are known."""

Run = list[stream.ConfigureOp]
"""Settings with only arithmetic between them."""


def _setting(op: Operation) -> tuple[Register, Size]:
    if type(op) is stream.ConfigureOp:
        return (op.mover.value.data, op.register.value.data), known(op.value)
    return ENABLED, 1


def _written(blocks: Iterable[Block], loops: dict[Operation, Written]) -> Written:
    """Keeps in `loops` what it finds for each op that has regions."""
    values: Written = defaultdict(set)
    for inner in (each for block in blocks for each in block.ops if not is_arithmetic(each)):
        if is_setting(inner):
            register, value = _setting(inner)
            values[register].add(value)
        elif type(inner) is cluster.LinkedCallOp:
            for register in (*_ANY, ENABLED):
                values[register] |= {0, 1}
        elif inner.regions or stream.STREAMS_ATTRIBUTE in inner.attributes:
            nested = [block for region in inner.regions for block in region.blocks]
            loops[inner] = _written(nested, loops) if nested else _ANY
            for register, more in loops[inner].items():
                values[register] |= more
    return values


def _drop_repeated(
    block: Block, state: State, runs: list[Run], loops: dict[Operation, Written]
) -> State:
    """Adds the settings that stay to `runs`, and gives the state at the end of the block."""
    runs.append([])
    for op in [op for op in block.ops if not is_arithmetic(op)]:
        if is_setting(op):
            register, value = _setting(op)
            if state.get(register) == value:
                Rewriter.erase_op(op)
            else:
                _keep(op, state, runs)
            continue
        if stream.STREAMS_ATTRIBUTE in op.attributes:
            state = {ENABLED: 1}
        elif type(op) is cluster.LinkedCallOp:
            state = {}
        elif type(op) is stream.SectionOp:
            state = _drop_repeated(op.body.block, state, runs, loops)
        elif type(op) is scf.IfOp:
            then, otherwise = (
                _drop_repeated(region.block, dict(state), runs, loops) if region.blocks else state
                for region in op.regions
            )
            state = {key: value for key, value in then.items() if otherwise.get(key) == value}
        elif op.regions:
            _enter_loop(op, loops[op], state, runs)
            for region in op.regions:
                _drop_repeated(region.block, dict(state), runs, loops)
        runs.append([])
    return state


def _keep(setting: Operation, state: State, runs: list[Run]) -> None:
    state.update([_setting(setting)])
    if type(setting) is stream.ConfigureOp:
        runs[-1].append(setting)
    else:
        runs.append([])


def _enter_loop(loop: Operation, written: Written, state: State, runs: list[Run]) -> None:
    """Set before the loop what it only ever sets to one constant, and forget what it changes."""
    build = IndexBuilder(InsertPoint.before(loop))
    for register, (value, *others) in written.items():
        if others or not (isinstance(value, int) or state.get(register) is value):
            state.pop(register, None)
        elif state.get(register) != value and register == ENABLED:
            _keep(build.insert(stream.EnableOp()), state, runs)
        elif state.get(register) != value:
            _keep(build.insert(stream.ConfigureOp(*register, build.value(value))), state, runs)


def _broadcast(run: Run, written: set[Register]) -> None:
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
        leaks |= register >= stream.INDEX_FORMAT  # Mover 2 has no such registers.
        if values.count(common) < 2 or leaks or not written.isdisjoint(missing):
            continue
        last = max(ops.values(), key=run.index)
        others = [op for op in ops.values() if known(op.value) != common]
        value = next(op.value for op in ops.values() if op not in others)
        merged = [stream.ConfigureOp(stream.ALL_MOVERS, register, value)]
        Rewriter.insert_op([*merged, *(op.clone() for op in others)], InsertPoint.before(last))
        for op in ops.values():
            Rewriter.erase_op(op)


def _close(build: IndexBuilder, repeating: list[int]) -> None:
    """Leave the streams as a C caller expects them (docs/hardware.md#calls-from-c)."""
    if repeating:
        mover = repeating[0] if len(repeating) == 1 else stream.ALL_MOVERS
        build.insert(stream.ConfigureOp(mover, stream.REPEAT, build.value(0)))
    build.insert(stream.DisableOp())


def _simplify(scope: Block, is_callee: bool) -> None:
    written = _written([scope], loops := dict[Operation, Written]())
    state = _drop_repeated(scope, {ENABLED: 1} if is_callee else {}, runs := list[Run](), loops)
    for run in (run for run in runs if len(run) > 1):
        _broadcast(run, set(written))
    if is_callee:
        return
    changed = [m for (m, r), values in written.items() if r == stream.REPEAT and values != {0}]
    repeating = [mover for mover in changed if state.get((mover, stream.REPEAT)) != 0]
    ops = list(scope.ops)
    first, last = (ops.index(next(filter(uses_streams, each))) for each in (ops, ops[::-1]))
    _close(IndexBuilder(InsertPoint.after(ops[last])), repeating)
    for op in ops[first : last + 1]:
        for call in find_ops(op, cluster.LinkedCallOp):
            _close(IndexBuilder(InsertPoint.before(call)), changed)
    for check in [each for op in ops[first : last + 1] for each in find_ops(op, cluster.CheckOp)]:
        build = IndexBuilder(InsertPoint.before(check))
        either(build, check.condition, lambda: None, lambda build=build: _close(build, changed))


@dataclass(frozen=True)
class ReuseStreamSettingsPass(ModulePass):
    """Drop writes of values that the movers' registers already hold, which persist across jobs.

    Streams are enabled once: turning them off would block the offload channel until the FPU has
    caught up. They are turned off after their last use, for a linked call, and on a failed check.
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
                for scope in stream_scopes(function.body.block):
                    _simplify(scope, is_callee=False)
            elif uses_streams(function):
                streaming.add(function)
                _simplify(function.body.block, is_callee=True)
