"""`snitchc estimate`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from snitch_backend.commands.arguments import add_model, model_options
from snitch_backend.commands.console import print_json, printable, table
from snitch_backend.estimates import estimate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)


def run(args: argparse.Namespace) -> int:
    found = estimate(Path(args.model), **model_options(args))
    if args.json:
        print_json(asdict(found))
        return 0
    rows: list[tuple[str, ...]] = [("dispatch", "line", "runs", "estimated cycles")]
    for each in found.dispatches:
        counts = ("?" if n is None else f"{n:,}" for n in (each.runs, each.cycles))
        rows.append((each.name, str(each.line or ""), *counts))
    if found.dispatches:
        print(table(rows), end="\n\n")
    print(f"estimated cycles: {found.cycles:,}" + ", without" * bool(found.left_out))
    for work in found.left_out:
        print(f"  {printable(work)}")
    return 0
