"""A case's cycles on some machine, beside the amounts of work that its estimate comes from.

Whole networks take many seconds each, so samples are kept in `build/samples` for as long as the
source of the compiler and of the emulator stays the same.
"""

import hashlib
import json
import pickle
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from snitch_backend.compiler import build, request_of
from snitch_backend.options import Options
from snitch_lowering.plan.survey import Survey
from tests.corpus import awkward, generate, networks, onnx_net, science
from tests.support.corpus import calls_and_checker, cases, model_files

ROOT = Path(__file__).parents[1]
SLOW_DRAM = {"dram_latency_cycles": 100, "dram_bytes_per_cycle": 32}
CASES = {**networks.CASES, **science.CASES, **awkward.CASES}
_AFTER_THE_SURVEY = ("prediction.py", "weights.py")

AnyCase = generate.Case | onnx_net.Case


class Sample(NamedTuple):
    cycles: int
    floor_cycles: int | None
    target_cycles: int | None
    reported_floor: int
    """The run's own, which follows the machine; 0 if it is unknown."""
    dispatches: dict[str, int]
    survey: Survey


@cache
def _folder() -> Path:
    files = (
        file for top in ("isa", "lowering", "sim") for file in sorted((ROOT / top).rglob("*.py"))
    )
    source = b"".join(file.read_bytes() for file in files if file.name not in _AFTER_THE_SURVEY)
    folder = ROOT / "build" / "samples" / hashlib.sha256(source).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def measure(name: str, case: AnyCase, options: Options) -> Sample:
    survey = Survey()
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(case, onnx_net.Case):
            onnx_net.write({name: case}, Path(folder))
        else:
            generate.write({name: case}, Path(folder))
        listed = cases(folder)[name]
        model = Path(folder, name, model_files(folder, name, listed)[0])
        program = build(*request_of(model, options), survey)
        (call,), checker = calls_and_checker(folder, name, listed, program)
    run = program.run(*call.arguments)
    checker.check(0, run)
    floor, target = (listed.get(kind, {}).get("cycles") for kind in ("floor", "target"))
    dispatches = {dispatch.name: dispatch.cycles for dispatch in run.dispatches}
    return Sample(run.cycles, floor, target, run.floor_cycles or 0, dispatches, survey)


def sampled(
    name: str, machine: Mapping[str, Any] = {}, case: AnyCase | None = None, fast_math: bool = False
) -> Sample:
    """Raises `MismatchError` if a result is wrong. A `case` is needed if it is not in `CASES`."""
    key = json.dumps([name, machine, fast_math], sort_keys=True)
    path = _folder() / hashlib.sha256(key.encode()).hexdigest()[:16]
    if not path.exists():
        sample = measure(name, case or CASES[name], Options(machine=machine, fast_math=fast_math))
        print(f"{name} {machine or ''}: {sample.cycles:,} cycles", file=sys.stderr, flush=True)
        path.write_bytes(pickle.dumps(sample))
    return pickle.loads(path.read_bytes())
