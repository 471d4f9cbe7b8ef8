"""`snitchc tune`."""

import argparse
from pathlib import Path

from snitch_backend.commands.arguments import (
    add_model,
    check_outputs,
    model_files,
    model_options,
    positive,
)
from snitch_backend.commands.console import Progress, print_json, table
from snitch_backend.commands.trials import add_input_flags, add_worker_flags, executor_of, inputs_of
from snitch_backend.compiler import request_of
from snitch_backend.sweeps import trial_of
from snitch_backend.tuning import CANDIDATES, tune_trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="PLANS", required=True, help="the file of plans to write")
    add(
        "--candidates",
        metavar="N",
        type=positive,
        default=CANDIDATES,
        help=f"plans to time for each dispatch (default: {CANDIDATES})",
    )
    add_input_flags(parser)
    add_worker_flags(parser, "runs")
    add_model(parser)


def _row(name: str, before: int, after: int) -> tuple[str, ...]:
    return name, f"{before:,}", f"{after:,}", f"{1 - after / before:.1%}" if before else "-"


def run(args: argparse.Namespace) -> int:
    check_outputs([args.output], (*model_files(args), args.data))
    request = request_of(Path(args.model), model_options(args))
    trial = trial_of(request, inputs_of(args), False, args.max_cycles)
    with executor_of(args) as executor, Progress() as progress:

        def show(done: int, total: int) -> None:
            progress.show(f"timed {done} of {total} runs")

        tuning = tune_trial(trial, args.candidates, executor, show)
    tuning.save(args.output)
    if args.json:
        dispatches = [
            {"name": name, "cycles_before": before, "cycles_after": after}
            for name, (before, after) in tuning.dispatches.items()
        ]
        totals = {"cycles_before": tuning.cycles_before, "cycles_after": tuning.cycles_after}
        print_json(totals | {"dispatches": dispatches, "files": [args.output]})
    else:
        rows = [_row(name, *cycles) for name, cycles in tuning.dispatches.items()]
        whole = _row("the call", tuning.cycles_before, tuning.cycles_after)
        print(table([("dispatch", "before", "after", "gain"), *rows, whole]))
    return 0
