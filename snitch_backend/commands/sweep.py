"""`snitchc sweep`."""

import argparse
import csv
import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from snitch_backend.commands.arguments import add_model, check_outputs, model_files, model_options
from snitch_backend.commands.console import Interrupted, Progress, UsageError, print_json, table
from snitch_backend.commands.trials import add_input_flags, add_worker_flags, executor_of, inputs_of
from snitch_backend.compiler import request_of
from snitch_backend.files import file_name, write_file
from snitch_backend.html.sweep import sweep_page
from snitch_backend.sweeps import SweepPoint, combinations, run_points, trial_of

_UNITS = {None: 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
_FIGURES = ("cycles", "floor_cycles", "fpu_utilization", "error")
_PAGES = (".html", ".htm")


def _value(text: str) -> int | bool:
    if text in ("true", "false"):
        return text == "true"
    number = re.fullmatch(r"(?:(-?\d(?:_?\d){0,20})|(0x(?:_?[\dA-Fa-f]){1,16})) ?([KMG]iB)?", text)
    if number is None:
        raise argparse.ArgumentTypeError(f"expected 32, 0x20, 64KiB, true or false, not {text!r}")
    return (int(number[1]) if number[1] else int(number[2], 16)) * _UNITS[number[3]]


def setting(text: str) -> tuple[str, list[int | bool]]:
    key, _, values = text.partition("=")
    if not values:
        raise argparse.ArgumentTypeError(f"expected KEY=V,V as in tcdm_banks=16,32, not {text!r}")
    return key.strip(), [_value(value.strip()) for value in values.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--set",
        metavar="KEY=V,V",
        type=setting,
        action="append",
        required=True,
        help="a key of the machine and its values; repeat for more keys",
    )
    add("--check", action="store_true", help="compare each point's results, as run does")
    add("--estimate", action="store_true", help="take the cycles from the cost model, unemulated")
    add("-o", "--output", metavar="FILE", help="FILE.html gets a page with plots, any other CSV")
    add_input_flags(parser)
    add_worker_flags(parser, "points")
    add_model(parser)


def _csv(keys: Sequence[str], points: Sequence[SweepPoint]) -> str:
    """A spreadsheet would take a reason that starts like a formula for one."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow((*keys, *_FIGURES))
    for point in points:
        error = re.sub(r"^(?=[-=+@\s])", "'", point.error or "")
        figures = point.cycles, point.floor_cycles, point.fpu_utilization
        writer.writerow((*map(json.dumps, point.settings.values()), *figures, error))
    return text.getvalue()


def _table(keys: Sequence[str], points: Sequence[SweepPoint], estimated: bool) -> str:
    best = max(1, min((p.cycles for p in points if p.cycles is not None), default=1))
    figures = (
        ["estimated cycles", "over best"] if estimated else ["cycles", "over best", "of floor"]
    )
    rows = [(*keys, *figures, "error" * any(point.error for point in points))]
    for point in points:
        cells = ["-"] * 3
        if point.cycles is not None:
            cells[:2] = f"{point.cycles:,}", f"{point.cycles / best - 1:.1%}"
            if point.floor_cycles is not None:
                cells[2] = f"{point.floor_cycles / max(point.cycles, 1):.1%}"
        settings = map(json.dumps, point.settings.values())
        rows.append((*settings, *cells[: len(figures)], point.error or ""))
    return table(rows, left=(len(rows[0]) - 1,))


def _facts(point: SweepPoint) -> dict[str, Any]:
    return {key: value for key, value in asdict(point).items() if value is not None}


def run(args: argparse.Namespace) -> int:
    keys = [key for key, _ in args.set]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise UsageError(f"--set gives `{twice[0]}` twice; list all its values in one")
    check_outputs([args.output], (*model_files(args), args.data))
    wanted, done = combinations(dict(args.set)), dict[int, SweepPoint]()
    request = request_of(Path(args.model), model_options(args), keys)
    trial = trial_of(request, inputs_of(args), args.check, args.max_cycles, args.estimate)
    is_file = args.output and (os.path.isfile(args.output) or not os.path.exists(args.output))

    def points() -> list[SweepPoint]:
        return [done[number] for number in sorted(done)]

    def save() -> None:
        if args.output.lower().endswith(_PAGES):
            page = sweep_page(file_name(args.model), keys, points(), len(wanted), args.estimate)
            write_file(args.output, page)
        else:
            write_file(args.output, _csv(keys, points()))

    def finished(number: int, point: SweepPoint) -> None:
        done[number] = point
        progress.show(f"finished {len(done):,} of {len(wanted):,} points")
        if is_file:  # So not even a crash or a kill loses the finished points.
            save()

    interrupted = False
    try:
        with executor_of(args) as executor, Progress() as progress:
            run_points(trial, wanted, executor, finished)
    except KeyboardInterrupt:
        interrupted = True
    if args.output is not None and done:
        save()
    report: dict[str, object] = {"points": list(map(_facts, points()))}
    if not args.json and done:
        print(_table(keys, points(), args.estimate))
    if interrupted:
        raise Interrupted(f"interrupted after {len(done):,} of {len(wanted):,} points", report)
    if args.json:
        print_json(report)
    return 0
