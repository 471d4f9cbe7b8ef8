"""A model's cycles by the cost model, without a run."""

from dataclasses import dataclass
from typing import Unpack

from snitch_backend.compiler import Request, blaming_stage_ir, read_source, request_of
from snitch_backend.errors import InputError
from snitch_backend.options import Options
from snitch_backend.sources import Model
from snitch_backend.translation import public_errors
from snitch_lowering.pipeline import STAGES, lower
from snitch_lowering.plan.prediction import dispatch_cycles, whole_cycles
from snitch_lowering.plan.survey import Survey
from snitch_lowering.target import stage_of


@dataclass(frozen=True)
class DispatchEstimate:
    name: str
    line: int | None
    runs: int | None
    cycles: int | None
    """Over all of its runs. None if only a run can tell."""
    depends_on: str | None
    """What the cycles then depend on, such as "a dynamic size"."""


@dataclass(frozen=True)
class Estimate:
    cycles: int
    """Of all the work that is known before a run."""
    dispatches: tuple[DispatchEstimate, ...]
    left_out: tuple[str, ...]
    """The work that `cycles` lacks, because it depends on data or on a dynamic size."""


@public_errors()
def estimate_request(request: Request) -> Estimate:
    survey = Survey()
    with blaming_stage_ir(request.source):
        module = read_source(*request)
        if (stage := stage_of(module)) in STAGES[STAGES.index("plan") + 1 :]:
            raise InputError(
                f"{request.source.name}: the IR after the {stage} stage has no plans left to "
                "estimate; give the model, or the IR of a stage up to `plan`"
            )
        lower(module, "kernel", survey)
    dispatches = tuple(
        DispatchEstimate(
            work.name,
            work.line,
            work.runs,
            None if work.depends_on else round(dispatch_cycles(work, survey)),
            work.depends_on,
        )
        for work in survey.work
    )
    left_out = [f"{d.name}, which depends on {d.depends_on}" for d in dispatches if d.depends_on]
    left_out += (
        f"the scalar loop at line {line or '?'}, which depends on the data or a dynamic size"
        for line in dict.fromkeys(survey.unknown_lines)
    )
    return Estimate(round(whole_cycles(survey)), dispatches, tuple(left_out))


@public_errors()
def estimate(model: Model, **options: Unpack[Options]) -> Estimate:
    """Compile the model, and give the cost model's cycles without emulating it.

    Args:
        options: As for `compile`.

    Raises:
        InputError, CompileError: As for `compile`.
    """
    return estimate_request(request_of(model, options))
