"""Take one ONNX model through the compiler and the emulator, and say how it went."""

import signal
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from snitch_backend import CheckFailed, CompileError, InputError
from snitch_backend.comparison import Tolerance, difference
from snitch_backend.compiler import build, read_source
from snitch_backend.importers.onnx_layer.model import import_model
from snitch_backend.options import make_target
from snitch_backend.sources import Source
from snitch_backend.translation import public_errors
from snitch_lowering import reference

DEFAULT = Tolerance()
LIMIT_S = 120
"""Of processor time for one case."""


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    model: onnx.ModelProto
    arguments: list[np.ndarray]
    answers: list[np.ndarray]
    tolerance: Tolerance = DEFAULT
    """A result is right within this, or within the default of `--check`."""
    step: float = 0


class Hung(BaseException):
    pass


def _give_up(*_):
    raise Hung


def _results(case, source, emulate):
    if emulate:
        return build(source, None, make_target()).run(*case.arguments).results
    with public_errors():
        core = read_source(source, None, make_target())
    signless = (a.view(f"i{a.itemsize}") if a.dtype.kind == "u" else a for a in case.arguments)
    results = reference.Evaluator(core).call(*signless)
    pairs = zip(results, case.answers, strict=True)
    return [got.view(want.dtype) if want.dtype.kind == "u" else got for got, want in pairs]


def _verdict(case, emulate):
    imported = import_model(case.model, Path(case.name))
    source = Source(imported.text, case.name, imported.input_names, imported.output_names)
    results = _results(case, source, emulate)
    for n, (got, want) in enumerate(zip(results, case.answers, strict=True)):
        faults = [difference(got, want, each, case.step) for each in (DEFAULT, case.tolerance)]
        if all(faults):
            return {"outcome": "wrong", "detail": f"out{n} {faults[0]}"}
    return {"outcome": "right", "forms": [[use.op_type, use.forms] for use in imported.uses]}


def judge(case, emulate=True):
    """Without `emulate`, the reference evaluator runs the imported linalg, which is faster."""
    previous = signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, LIMIT_S)
    try:
        with warnings.catch_warnings(action="ignore"):
            verdict = _verdict(case, emulate)
    except (CompileError, InputError, CheckFailed, reference.CheckFailed) as error:
        outcome = "hung" if "did not finish" in str(error) else "refused"
        verdict = {"outcome": outcome, "detail": str(error)}
    except Hung:
        verdict = {"outcome": "hung", "detail": f"over {LIMIT_S} s"}
    except Exception as error:
        verdict = {"outcome": "crashed", "detail": repr(error)}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    return {"name": case.name, "operator": case.operator, "emulated": emulate, **verdict}
