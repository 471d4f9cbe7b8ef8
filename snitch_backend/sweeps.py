"""One model on every combination of some settings of the machine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from functools import partial
from itertools import islice, product
from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from snitch_backend.comparison import Checker, Tolerance
from snitch_backend.compiler import Request, build, is_stage_ir, read_source, request_of
from snitch_backend.data_files import Call, Inputs, given_or_random
from snitch_backend.errors import InputError
from snitch_backend.estimates import estimate_request
from snitch_backend.options import Options, on_machine
from snitch_backend.sources import Model
from snitch_backend.translation import public_errors
from snitch_backend.workers import TaskFailed, outcomes
from snitch_isa.machine import Machine
from snitch_lowering.analysis.signature import signature_of
from snitch_lowering.target import records
from snitch_sim.emulator import DEFAULT_MAX_CYCLES

MOST_POINTS = 10_000


@dataclass(frozen=True)
class SweepPoint:
    """It has its figures, or an `error`."""

    settings: dict[str, Any]
    cycles: int | None = None
    floor_cycles: int | None = None
    fpu_utilization: float | None = None
    error: str | None = None


def _varied(machine: Machine, settings: Mapping[str, Any]) -> Machine:
    table = asdict(machine)
    for key, value in settings.items():
        group, _, name = key.rpartition(".")
        (table[group] if group else table)[name] = value
    return Machine.from_table(table)


def combinations(settings: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """The last key changes fastest."""
    known = [
        f"{key}.{inner}" if inner else key
        for key, value in asdict(Machine()).items()
        for inner in (value if isinstance(value, dict) else [""])
    ]
    if not isinstance(settings, Mapping):
        raise InputError(
            "expected lists of values by machine key, such as {'tcdm_banks': [16, 32]}"
        )
    columns: list[list[Any]] = []
    for key, values in settings.items():
        if key not in known:
            close = get_close_matches(str(key), known, 1)
            hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"a machine has no key `{key}`; {hint}")
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        listed = list(islice(values, MOST_POINTS + 1)) if is_list else []
        if not listed:
            raise InputError(f"`{key}` needs a list of one or more values")
        columns.append([v.item() if isinstance(v, np.generic) else v for v in listed])
    if prod(map(len, columns)) > MOST_POINTS:
        raise InputError(f"the sweep has over {MOST_POINTS:,} points, the limit; give fewer values")
    return [dict(zip(settings, values, strict=True)) for values in product(*columns)]


@dataclass(frozen=True)
class Trial:
    """What a worker is sent."""

    request: Request
    call: Call
    check: bool
    max_cycles: int
    estimated: bool = False

    def at(self, settings: dict[str, Any]) -> SweepPoint:
        source, entry, target = self.request
        target = on_machine(target, _varied(target.machine, settings))
        if self.estimated:
            found = estimate_request(Request(source, entry, target))
            if found.left_out:
                return SweepPoint(settings, error=f"only a run can time {found.left_out[0]}")
            return SweepPoint(settings, found.cycles)
        program = build(source, entry, target)
        run = program.run(*self.call.arguments, max_cycles=self.max_cycles)
        if self.check:
            Checker(program._core, [self.call], Tolerance(), source.answers).check(0, run)
        return SweepPoint(settings, run.cycles, run.floor_cycles, run.fpu_utilization)


@public_errors()
def trial_of(
    request: Request, inputs: Inputs, check: bool, max_cycles: int, estimated: bool = False
) -> Trial:
    """The model is read once here, so that its own faults are not blamed on the machines."""
    source = request.source
    if is_stage_ir(source):
        raise InputError(f"{source.name}: a stage's IR is made for one machine; give the model")
    if check and estimated:
        raise InputError("an estimate has no results to check; leave out one of the two")
    module = read_source(*request)
    if not check:
        request = request._replace(source=replace(source, answers=None))
    call = Call([]) if estimated else inputs(signature_of(module), records(module))
    return Trial(request, call, check, max_cycles, estimated)


def run_points(
    trial: Trial,
    wanted: Sequence[dict[str, Any]],
    executor: Executor | None,
    finished: Callable[[int, SweepPoint], None],
) -> None:
    with closing(outcomes((partial(trial.at, each) for each in wanted), executor)) as results:
        for number, result in results:
            failed = isinstance(result, TaskFailed)
            finished(number, SweepPoint(wanted[number], error=str(result)) if failed else result)


@public_errors()
def sweep(
    model: Model,
    settings: Mapping[str, Iterable[Any]],
    *,
    arguments: Sequence[ArrayLike] | None = None,
    check: bool = False,
    estimate: bool = False,
    max_cycles: int = DEFAULT_MAX_CYCLES,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
    on_point: Callable[[SweepPoint], None] | None = None,
    **options: Unpack[Options],
) -> list[SweepPoint]:
    """Compile and run the model for every combination of settings, the last changing fastest.

    Args:
        settings: Values by machine key, such as `{"latency_cycles.fma": [3, 4]}`. The other keys
            are those of the option `machine`.
        arguments: Of the call. By default they are seeded random.
        check: Compare each point's results with the reference's, as `snitchc run --check` does.
        estimate: Take the cycles from the cost model, and emulate nothing.
        executor: Is given one task for each point, which holds the model and the arguments.
        progress: Is given the number of points that are done, and that of all.
        on_point: Is given each point as it finishes, so that an interruption loses none.
        options: As for `compile`.

    Raises:
        InputError, CompileError: The model, a key or an option is wrong. A point's fault is a row.
    """
    wanted, points = combinations(settings), dict[int, SweepPoint]()
    request = request_of(model, options, settings)
    trial = trial_of(request, given_or_random(arguments), check, max_cycles, estimate)

    def finished(number: int, point: SweepPoint) -> None:
        points[number] = point
        if on_point is not None:
            on_point(point)
        if progress is not None:
            progress(len(points), len(wanted))

    run_points(trial, wanted, executor, finished)
    return [points[number] for number in range(len(wanted))]
