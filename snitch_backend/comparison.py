"""Whether results are the expected ones."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from snitch_backend.arrays import describe, is_float, reinterpreted
from snitch_backend.data_files import Call
from snitch_backend.errors import MismatchError
from snitch_backend.measurements import Run
from snitch_backend.operands import Operands
from snitch_backend.translation import public_errors
from snitch_lowering.reference import CheckFailed, Evaluator
from snitch_lowering.target import stage_of

if TYPE_CHECKING:
    from snitch_backend.importers.onnx_layer.answers import Answers

_DEFAULTS = {
    "float64": (1e-9, 1e-11),
    "float32": (1e-4, 1e-5),
    "float16": (1e-2, 2e-3),
    "bfloat16": (5e-2, 1e-2),
    "float8_e4m3": (0.125, 2e-2),
    "float8_e5m2": (0.25, 2e-2),
}


class Tolerance(NamedTuple):
    """A float may be off by `atol`, plus `rtol` times the expected magnitude.

    The default `atol` grows with the largest expected value: the error of a sum in another order
    follows the size of its terms, even where they cancel.
    """

    rtol: float | None = None
    atol: float | None = None

    def around(self, want: np.ndarray) -> tuple[float, float]:
        """`rtol` and `atol` for these expected floats."""
        wanted = want.astype(np.float64)
        rtol, atol = _DEFAULTS[want.dtype.name]
        atol *= np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


def outputs(
    results: Sequence[np.ndarray], memrefs: Mapping[int, np.ndarray]
) -> dict[str, np.ndarray]:
    """What a call leaves, by the names of a data file."""
    named = {f"out{position}": array for position, array in enumerate(results)}
    return named | {f"mem{position}": array for position, array in memrefs.items()}


def difference(
    got: np.ndarray, want: np.ndarray, tolerance: Tolerance, step: float = 0
) -> str | None:
    """How two arrays differ, or None if they agree. A quantized value may be a `step` off."""
    want = reinterpreted(want, got.dtype)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {describe(got)}, not {describe(want)}"
    if is_float(got.dtype):
        with np.errstate(all="ignore"):
            wide, wanted = got.astype(np.float64), want.astype(np.float64)
            rtol, atol = tolerance.around(want)
            atol += step if tolerance.atol is None else 0
            wrong = ~np.isclose(wide, wanted, rtol, atol, equal_nan=True)
    elif step:
        wrong = np.abs(got.astype(np.int64) - want) > step
    else:
        wrong = got != want
    if not wrong.any():
        return None
    first = np.unravel_index(np.argmax(wrong), got.shape)
    return (
        f"has {np.count_nonzero(wrong):,} of {got.size:,} values wrong; "
        f"at {[int(i) for i in first]} it is {got[first]}, not {want[first]}"
    )


def require_equal(
    got: Mapping[str, np.ndarray],
    want: Mapping[str, np.ndarray],
    tolerance: Tolerance,
    steps: Sequence[float] = (),
) -> None:
    """`steps` are those of the results, if any is quantized."""
    step = {f"out{position}": each for position, each in enumerate(steps)}
    found = ((n, difference(got[n], a, tolerance, step.get(n, 0))) for n, a in want.items())
    if faults := [f"{name} {fault}" for name, fault in found if fault is not None]:
        raise MismatchError("; ".join(faults))


class Checker:
    """Checks the calls of one program, in order, against answers, or else the reference."""

    def __init__(
        self,
        core: ModuleOp | None,
        calls: Sequence[Call],
        tolerance: Tolerance,
        answers: "Answers | None" = None,
    ) -> None:
        self._answers = answers
        self._core = core
        self._is_flat = core is not None and stage_of(core) in ("flatten", "dispatch", "plan")
        self._calls = calls
        self._tolerance = tolerance
        self._expected: dict[int, tuple[dict[str, np.ndarray], str]] = {}

    @cached_property
    def _evaluator(self) -> Evaluator:
        assert self._core is not None
        return Evaluator(self._core)

    def _independent(self, call: Call) -> tuple[dict[str, np.ndarray], str] | None:
        """An ONNX model's answers, and their source."""
        if self._answers is None:
            return None
        from snitch_backend.importers.onnx_layer.answers import NoAnswers

        try:
            results, judge = self._answers(call.arguments)
        except NoAnswers as error:
            cause = f"nothing else runs this call ({error})"
            warnings.warn(f"{cause}, so the check cannot see a fault of the import", stacklevel=2)
            return None
        return outputs(results, {}), judge

    def expected(
        self, number: int, memrefs: Iterable[int], operands: Operands | None = None
    ) -> tuple[dict[str, np.ndarray], str]:
        """What a call must leave, and who says so. IR in flat form needs the call's `operands`."""
        if number in self._expected:
            return self._expected[number]
        call = self._calls[number]
        want, judge = call.answers, "the data file's answers"
        if not want:
            want, judge = self._independent(call) or (want, judge)
        # The reference sees every call before the last that needs it, since globals persist.
        # An ONNX model has none.
        later = self._calls[number:] if self._answers is None else ()
        if not want or not all(each.answers for each in later):
            with reference_errors():
                if operands is not None and self._is_flat:
                    memory = operands.evaluated(self._evaluator)
                    evaluated = outputs(operands.results(memory), operands.memrefs(memory))
                else:
                    evaluated = reference_outputs(self._evaluator, call.arguments, memrefs)
            want, judge = (want, judge) if want else (evaluated, "the reference evaluator")
        self._expected = {number: (want, judge)}
        return want, judge

    def check(self, number: int, run: Run, operands: Operands | None = None) -> str:
        """Gives what the run was compared with."""
        want, judge = self.expected(number, run.memrefs, operands)
        steps = () if self._answers is None or self._calls[number].answers else self._answers.steps
        try:
            require_equal(outputs(run.results, run.memrefs), want, self._tolerance, steps)
        except MismatchError as error:
            which = f"call {number}: " * (len(self._calls) > 1)
            raise MismatchError(f"{which}the results differ from {judge}: {error}") from None
        return judge


@contextmanager
def reference_errors() -> Iterator[None]:
    """Around the evaluation of a call that the device has completed."""
    try:
        with public_errors():
            yield
    except CheckFailed as error:
        message = f"the reference evaluator stops where the device did not: {error}"
        raise MismatchError(message) from None


def reference_outputs(
    evaluator: Evaluator, arguments: Sequence[np.ndarray], memrefs: Iterable[int]
) -> dict[str, np.ndarray]:
    copies = [array.copy() for array in arguments]
    results = evaluator.call(*copies)
    return outputs(results, {position: copies[position] for position in memrefs})
