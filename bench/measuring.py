"""Compile a generated case, emulate it, check it against NumPy's answers, and keep the figures."""

import json
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from snitch_backend.execution import Watch
from snitch_backend.measurements import Run
from snitch_backend.program import Program
from snitch_sim.counters import Counters
from tests.corpus import generate
from tests.corpus.generate import Case
from tests.support.corpus import calls_and_checker, cases, compile_case

RECORDED = Path(__file__).with_name("cycles.json")
NSNET2 = "full/nsnet2_f64"

generated_cases = cache(generate.benchmarks)


def recorded_cycles() -> dict[str, int]:
    return json.loads(RECORDED.read_text(encoding="utf-8"))


def write_case(name: str, case: Case, folder: Path) -> dict[str, Any]:
    """Gives its entry in `cases.json`. The name seeds its data."""
    generate.write({name: case}, folder)
    return cases(folder)[name]


@dataclass(frozen=True)
class Measurement:
    run: Run
    counters: Counters
    totals: dict[int, Counters]
    dispatch_names: dict[int, str]
    compile_seconds: float
    emulation_seconds: float


def _emulate(program: Program, arguments: tuple[Any, ...], compile_seconds: float) -> Measurement:
    """As `Program.run`, whose result lacks the counters of each dispatch."""
    start = time.process_time()
    execution = program._start(arguments, Watch())
    run = program._finish(execution)
    seconds = time.process_time() - start
    names = {entry["number"]: entry["name"] for entry in execution.manifest.recorded("dispatch")}
    return Measurement(run, execution.counters, execution.totals, names, compile_seconds, seconds)


def measure(name: str, case: Case, **options: Any) -> Measurement:
    """Raises `MismatchError` if a result is wrong. `options` override the case's flags."""
    print(name, end=": ", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        listed = write_case(name, case, Path(folder))
        start = time.process_time()
        program = compile_case(folder, name, listed, **options)
        compile_seconds = time.process_time() - start
        (call,), checker = calls_and_checker(folder, name, listed, program)
    measurement = _emulate(program, tuple(call.arguments), compile_seconds)
    checker.check(0, measurement.run)
    print(f"{measurement.run.cycles:,} cycles", file=sys.stderr)
    return measurement


@cache
def measured(name: str) -> Measurement:
    """A generated case on the default machine. Several sections of the page share one run."""
    return measure(name, generated_cases()[name])
