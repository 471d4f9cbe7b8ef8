"""`snitchc support`."""

import argparse
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict

from snitch_backend.commands.arguments import (
    add_compiler_flags,
    check_outputs,
    target_flags,
)
from snitch_backend.commands.console import Progress, UsageError, printable, table
from snitch_backend.commands.trials import add_worker_flags, executor_of
from snitch_backend.files import write_file
from snitch_backend.support_matrix import SupportRow, support

_HEADINGS = (
    "file",
    "function",
    "result",
    "streams",
    "FREP",
    "harts",
    "spills",
    "cycles",
    "FPU",
    "notes",
)
_TEXT_COLUMNS = (0, 1, 2, 3, 4, 9)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="+", help="models, or folders to search for them")
    add("--format", choices=("table", "markdown", "html", "json"), default="table")
    add("-o", "--output", metavar="FILE", help="write the matrix there, not to standard output")
    add_worker_flags(parser, "files")
    add_compiler_flags(parser)


def _cells(rows: Sequence[SupportRow]) -> list[Sequence[str]]:
    folder = os.path.commonpath(
        [os.path.dirname(os.path.abspath(row.file)) for row in rows] or ["."]
    )
    answer = {True: "yes", False: "no", None: ""}
    return [
        (
            os.path.relpath(row.file, folder),
            row.function,
            f"stopped in {row.stage}" if row.status == "stopped" else row.status,
            answer[row.streams],
            answer[row.frep],
            *(
                "" if count is None else f"{count:,}"
                for count in (row.harts, row.spills, row.cycles)
            ),
            "" if row.fpu_utilization is None else f"{row.fpu_utilization:.1%}",
            row.reason or "; ".join(row.notes),
        )
        for row in rows
    ]


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    escaped = [[re.sub(r"([][\\`*_|<>&$~!])", r"\\\1", printable(c)) for c in row] for row in rows]
    rule = ["---" if column in _TEXT_COLUMNS else "--:" for column in range(len(_HEADINGS))]
    return "\n".join(map(line, (_HEADINGS, rule, *escaped)))


def matrix(rows: Sequence[SupportRow], format: str) -> str:
    if format == "json":
        return json.dumps({"functions": [asdict(row) for row in rows]}, indent=2)
    if format == "html":
        from snitch_backend.html.support import support_page

        return support_page(rows)
    cells = _cells(rows)
    body = _markdown(cells) if format == "markdown" else table([_HEADINGS, *cells], _TEXT_COLUMNS)
    right = sum(row.status == "right" for row in rows)
    return f"{body}\n\n{right} of {len(rows)} functions are right."


def run(args: argparse.Namespace) -> int:
    if args.json and (args.output is not None or args.format not in ("table", "json")):
        raise UsageError("--json prints the matrix itself; use --format json with -o")
    check_outputs([args.output], (*args.paths, args.machine, args.tiles, args.plans))
    with executor_of(args) as executor, Progress() as progress:
        rows = support(
            args.paths,
            executor=executor,
            progress=lambda done, files: progress.show(f"tried {done:,} of {files:,} files"),
            entry=args.entry,
            **target_flags(args),
        )
    text = matrix(rows, "json" if args.json else args.format)
    if args.output is None:
        print(text)
    else:
        write_file(args.output, text + "\n")
    return 0
