"""The fastest of each dispatch's most promising plans, by the emulator's count.

Round n gives every dispatch its nth plan, and times each between its own marks. So the number of
runs does not grow with the model, and each plan is timed on the data and the placement that it
will really have.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

from numpy.typing import ArrayLike

from snitch_backend.compiler import build, read_source, request_of
from snitch_backend.data_files import given_or_random
from snitch_backend.errors import InputError, RunError
from snitch_backend.files import StrPath, write_file
from snitch_backend.options import Options
from snitch_backend.plan_files import plans_text
from snitch_backend.sources import Model
from snitch_backend.sweeps import Trial, trial_of
from snitch_backend.translation import public_errors
from snitch_backend.workers import TaskFailed, outcomes
from snitch_lowering.pipeline import in_stage, lower
from snitch_lowering.plan import DivideDispatchesPass
from snitch_lowering.plan.plan_dispatches import alternative_plans
from snitch_lowering.read import make_context
from snitch_sim.emulator import DEFAULT_MAX_CYCLES

CANDIDATES, MOST_CANDIDATES = 8, 100
_Plans = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Tuning:
    cycles_before: int
    cycles_after: int
    """With `plans`. It is never more than before."""
    plans: _Plans
    """For the option `plans`."""
    dispatches: dict[str, tuple[int, int]]
    """Each one's cycles before and after."""

    def save(self, path: StrPath) -> None:
        remarks = {
            name: f"{after:,} cycles; {before:,} before tuning"
            for name, (before, after) in self.dispatches.items()
        }
        write_file(path, plans_text(self.plans, remarks))


class _Timing(NamedTuple):
    cycles: int
    dispatches: dict[str, int]
    plans: _Plans


def _timed(trial: Trial, plans: _Plans) -> _Timing:
    source, entry, target = trial.request
    program = build(source, entry, replace(target, plans=target.plans | plans))
    run = program.run(*trial.call.arguments, max_cycles=trial.max_cycles)
    return _Timing(run.cycles, {each.name: each.cycles for each in run.dispatches}, plans)


@public_errors()
def tune_trial(
    trial: Trial, candidates: int, executor: Executor | None, progress: Callable[[int, int], None]
) -> Tuning:
    if not (type(candidates) is int and 1 <= candidates <= MOST_CANDIDATES):
        raise InputError(f"tuning takes 1 to {MOST_CANDIDATES} candidates, not {candidates!r}")
    module = read_source(*trial.request)
    lower(module, "dispatch")
    with in_stage("plan"):
        DivideDispatchesPass().apply(make_context(), module)
        groups = alternative_plans(module, candidates)
    rounds = [
        {name: plans[n % len(plans)] for names, plans in groups for name in names}
        for n in range(max((len(plans) for _, plans in groups), default=1))
    ]
    timings: dict[int, _Timing] = {}
    # Naming a dispatch can keep it from sharing code, so the first round names none.
    tasks = (partial(_timed, trial, each) for each in ({}, *rounds[1:]))
    with closing(outcomes(tasks, executor)) as results:
        for done, (number, result) in enumerate(results, 1):
            if not isinstance(result, TaskFailed):
                timings[number] = result
            elif number == 0:
                raise RunError(str(result))
            progress(done, len(rounds) + 1)
    before, *others = (timings[number] for number in sorted(timings))
    mixed: _Plans = {}
    for names, _ in groups:
        best = min((before, *others), key=lambda t: sum(t.dispatches[name] for name in names))
        mixed |= {name: (best.plans or rounds[0])[name] for name in names}
    if mixed not in rounds[1:]:
        others.append(_timed(trial, mixed))
    progress(len(rounds) + 1, len(rounds) + 1)
    after = min((*others, before), key=lambda timing: timing.cycles)
    plans = trial.request.target.plans | after.plans
    pairs = {name: (cycles, after.dispatches[name]) for name, cycles in before.dispatches.items()}
    ordered = {name: plans[name] for name in pairs if name in plans} | plans
    return Tuning(before.cycles, after.cycles, ordered, pairs)


@public_errors()
def tune(
    model: Model,
    *,
    arguments: Sequence[ArrayLike] | None = None,
    candidates: int = CANDIDATES,
    max_cycles: int = DEFAULT_MAX_CYCLES,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Time the most promising plans of each dispatch on the emulator, and keep the fastest.

    Args:
        arguments: Of the call that is timed. By default they are seeded random.
        candidates: Plans for each dispatch. The model is compiled and run once more than that.
        executor: Is given one task for each of those runs but the last.
        progress: Is given the number of runs that are done, and that of all.
        options: As for `compile`. Dispatches that `tiles` or `plans` name stay as given.

    Raises:
        InputError, CompileError: The model or an option is wrong.
        RunError: The model fails with the compiler's own plans.
    """
    trial = trial_of(request_of(model, options), given_or_random(arguments), False, max_cycles)
    return tune_trial(trial, candidates, executor, progress or (lambda done, total: None))
