"""The one table of stages and passes, which `compile`, `run` and `opt` all follow."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from snitch_isa.program import Item
from snitch_lowering import cluster, dispatch, flatten, graph, kernel, memory, plan, read, riscv
from snitch_lowering.analysis.signature import RecordSignaturePass
from snitch_lowering.errors import CompileError
from snitch_lowering.read.check_bounds import CheckBoundsPass
from snitch_lowering.read.integer_arguments import RecordIntegerArgumentsPass
from snitch_lowering.read.shared_arguments import RecordOrderedArgumentsPass
from snitch_lowering.riscv.passes import assembly_of
from snitch_lowering.target import STAGE_ATTRIBUTE, set_target, stage_of, target_of

PIPELINE: dict[str, tuple[ModulePass, ...]] = {
    "read": (
        *read.PASSES,
        RecordSignaturePass(),
        RecordOrderedArgumentsPass(),
        RecordIntegerArgumentsPass(),
        CheckBoundsPass(),
    ),
    "graph": graph.PASSES,
    "memory": memory.PASSES,
    "flatten": flatten.PASSES,
    "dispatch": dispatch.PASSES,
    "plan": plan.PASSES,
    "cluster": cluster.PASSES,
    "kernel": kernel.PASSES,
    "riscv": riscv.PASSES,
}
STAGES = tuple(PIPELINE)

Observer = Callable[[str, ModuleOp], None]
"""Is given the name of a stage, and the module as that stage left it."""


def stages_after(module: ModuleOp) -> tuple[str, ...]:
    if (done := stage_of(module)) is not None and done not in STAGES:
        raise CompileError.at(module, f"there is no stage `{done}`; they are {', '.join(STAGES)}")
    return STAGES if done is None else STAGES[STAGES.index(done) + 1 :]


@dataclass(frozen=True)
class EnterStagePass(ModulePass):
    """Mark the module with the stage, by which `compile` knows where to go on from its text."""

    name = "enter-stage"

    stage: str

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.stage not in stages_after(op):
            cause = (
                f"the IR has been through the {stage_of(op)} stage, and {self.stage} is no later"
            )
            raise CompileError.at(op, f"{cause} one; the stages are {', '.join(STAGES)}")
        op.attributes[STAGE_ATTRIBUTE] = StringAttr(self.stage)
        set_target(op, target_of(op))


def passes_of(stage: str) -> tuple[ModulePass, ...]:
    return (EnterStagePass(stage), *PIPELINE[stage])


@contextmanager
def in_stage(stage: str) -> Iterator[None]:
    """Name the stage on whatever is raised in it, and keep the garbage collector out of its way."""
    # Most objects live to the end, so at its default rate the collector only scans them again.
    thresholds = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    except CompileError as error:
        error.stage = error.stage or stage
        raise
    except Exception as error:
        error.add_note(f"in the {stage} stage")
        raise
    finally:
        gc.set_threshold(*thresholds)


def lower(module: ModuleOp, through: str = STAGES[-1], observer: Observer | None = None) -> None:
    """Take a module through the stages that it lacks, up to the named one.

    The observer first sees the module as it is given, if it has been through a stage.
    """
    context, wanted = read.make_context(), STAGES[: STAGES.index(through) + 1]
    remaining = [stage for stage in stages_after(module) if stage in wanted]
    if (done := stage_of(module)) is not None:
        if done not in wanted:
            cause = f"the input is the IR after the {done} stage, which comes after {through}"
            raise CompileError(f"{cause}; start from the model")
        if observer is not None:
            observer(done, module)
    for stage in remaining:
        with in_stage(stage):
            for step in passes_of(stage):
                step.apply(context, module)
            if observer is not None:
                observer(stage, module)


def lower_to_assembly(
    module: ModuleOp, observer: Observer | None = None, any_cluster: bool = False
) -> list[Item]:
    """The last stage's ops are not built for this, so the observer does not see that stage."""
    lower(module, "kernel" if stages_after(module) else "riscv", observer)
    with in_stage("riscv"):
        return assembly_of(module, any_cluster)
