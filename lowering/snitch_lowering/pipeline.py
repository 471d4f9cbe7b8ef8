"""The stages from core form to RISC-V, in order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from io import StringIO
from math import isnan

from xdsl.dialects.builtin import AnyFloat, FloatAttr, FloatData, ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer

from snitch_lowering.analysis.arrays import to_array
from snitch_lowering.analysis.signature import RecordSignaturePass
from snitch_lowering.errors import CompileError
from snitch_lowering.read import make_context
from snitch_lowering.read.shared_arguments import RecordOrderedArgumentsPass
from snitch_lowering.stages import STAGES

Observer = Callable[[str, ModuleOp], None]
"""Is given the name of a stage, and the module as that stage left it."""


def passes_of(stage: str) -> tuple[ModulePass, ...]:
    """The reader has applied its own passes, which need the name of the entry."""
    if stage == "read":
        return RecordSignaturePass(), RecordOrderedArgumentsPass()
    return import_module(f"snitch_lowering.{stage}").PASSES


@contextmanager
def in_stage(stage: str) -> Iterator[None]:
    """Name the stage on whatever is raised in it."""
    try:
        yield
    except CompileError as error:
        error.stage = error.stage or stage
        raise
    except Exception as error:
        error.add_note(f"in the {stage} stage")
        raise


def lower(module: ModuleOp, through: str = STAGES[-1], observer: Observer | None = None) -> None:
    """Take a module in core form, with its target set, through the stages up to the named one."""
    context = make_context()
    for stage in STAGES[: STAGES.index(through) + 1]:
        with in_stage(stage):
            for step in passes_of(stage):
                step.apply(context, module)
            if observer is not None:
                observer(stage, module)


class _Printer(Printer):
    def print_float(self, value: float, type: AnyFloat) -> None:
        """xDSL's own drops the payload of a NaN."""
        if not isnan(value):
            return super().print_float(value, type)
        bits = to_array(FloatAttr.new([FloatData(value), type])).tobytes()
        self.print_string(f"0x{bits[::-1].hex()}")


def module_text(module: ModuleOp) -> str:
    text = StringIO()
    _Printer(text).print_op(module)
    return text.getvalue() + "\n"
