"""Runs corpus cases in this process.

    python -m tests.support.corpus FOLDER [PATTERN ...] [-v] [--memories] [--machine FILE]

prints a row for each case that matches, with its cycles against the limits in `cases.json`.
"""

import argparse
import json
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path

from snitch_backend.commands.arguments import add_compiler_flags, target_flags
from snitch_backend.commands.console import table
from snitch_backend.commands.run_report import describe_call
from snitch_backend.comparison import Checker, Tolerance
from snitch_backend.data_files import read_call
from tests.support.memories import OTHER_DRAMS, noting, run_on
from tests.support.running import compiled
from tests.support.schedule_checker import checking_schedules

CORPUS = Path(__file__).parents[1] / "corpus"
MOST_CYCLES = 50_000_000


def cases(folder, *patterns):
    listed = json.loads((Path(folder) / "cases.json").read_text())
    return {k: v for k, v in listed.items() if any(fnmatch(k, p) for p in patterns or ["*"])}


def model_files(folder, name, case):
    """The forms of the case that can be compiled, MLIR first."""
    forms = ["model.mlir"] + ["model.onnx"] * case.get("onnx", True)
    return [model for model in forms if (Path(folder) / name / model).exists()]


def compile_case(folder, name, case, model=None, **options):
    model = model or model_files(folder, name, case)[0]
    parser = argparse.ArgumentParser()
    add_compiler_flags(parser)
    flags = parser.parse_args(case.get("flags", []))
    options = {"entry": flags.entry} | target_flags(flags) | options
    return compiled(Path(folder) / name / model, **options)


def calls_and_checker(folder, name, case, program):
    files = sorted((Path(folder) / name).glob("data*.npz"))
    calls = [read_call(file, program._manifest.signature) for file in files]
    assert calls and all(call.answers for call in calls)
    return calls, Checker(None, calls, Tolerance(case["rtol"], case["atol"]))


def run_case(folder, name, case, model=None, drams=(), **options):
    """Calls the model with each data file and checks its answers. Gives the program and runs.

    The first call is then repeated, with the same image, on each of `drams`.
    """
    program = compile_case(folder, name, case, model, **options)
    calls, checker = calls_and_checker(folder, name, case, program)
    runs = []
    for number, call in enumerate(calls):
        runs.append(program.run(*call.arguments, max_cycles=MOST_CYCLES))
        checker.check(number, runs[-1])
    for dram in drams:
        with noting(dram):
            checker.check(0, run_on(dram, program, calls[0].arguments, MOST_CYCLES))
    return program, runs


def _row(case, run):
    figures = {"cycles": run.cycles, "dispatches": len(run.dispatches)}
    row = f"{run.cycles:,} cycles, {len(run.dispatches)} dispatches"
    for kind in "floor", "peer", "target":
        for key, limit in case.get(kind, {}).items():
            row += f"; {kind} {limit:,}" + " OVER" * (kind != "floor" and figures[key] > limit)
    return row


def _stalls(run):
    causes = list(run.profile.cycles_by_cause[0])
    harts = enumerate(run.profile.cycles_by_cause)
    return table([["hart", *causes], *([str(n), *(str(h[c]) for c in causes)] for n, h in harts)])


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder")
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("-v", action="store_true", help="show dispatches, stalls and tracebacks")
    parser.add_argument("--verify", action="store_true", help="round-trip the IR of each stage")
    parser.add_argument("--memories", action="store_true", help="run each image on other DRAMs too")
    add_compiler_flags(parser)
    args = parser.parse_intermixed_args()
    options = {name: value for name, value in target_flags(args).items() if value}
    options |= {"verify": args.verify, "drams": OTHER_DRAMS * args.memories}
    failures = 0
    for name, case in cases(args.folder, *args.patterns).items():
        start = time.process_time()
        try:
            with checking_schedules():
                program, runs = run_case(args.folder, name, case, **options)
        except Exception as error:
            failures += 1
            frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            place = "/".join(Path(frame.filename).parts[-2:]) + f":{frame.lineno}"
            place += "".join(f", {note}" for note in getattr(error, "__notes__", ()))
            print(
                f"FAIL  {name}: {type(error).__name__} at {place}: {str(error)[:300]}", flush=True
            )
            if args.v:
                traceback.print_exc()
            continue
        seconds = time.process_time() - start
        print(f"ok    {name}: {_row(case, runs[0])} ({seconds:.1f} s)", flush=True)
        if args.v:
            print(
                describe_call(program, runs[0].memrefs, runs[0], None), _stalls(runs[0]), sep="\n"
            )
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
