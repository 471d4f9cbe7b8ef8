"""`snitchc`: picks the command, and turns every failure into a message and an exit status."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import NoReturn

from snitch_backend.commands.console import (
    CheckedOutput,
    Interrupted,
    OutputError,
    UsageError,
    print_json,
    printable,
)
from snitch_backend.errors import SnitchError, internal_error

COMMANDS = {
    "run": "compile a model, emulate it, and print its results and cycles",
    "compile": "write an ELF, an object with a C header, assembly, or a stage's IR",
    "sim": "emulate any Snitch ELF or assembly file",
    "support": "compile, run and check every function found, and print the support matrix",
    "sweep": "run a model on every combination of some settings of the machine",
    "estimate": "compile a model, and print the cost model's cycles without emulating",
    "tune": "time the best few plans of each dispatch, and write the fastest to a file",
    "opt": "xDSL's opt tool with this compiler's dialects and passes",
}

FAULT, WRONG_CALL, INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _choose_command(arguments: Sequence[str]) -> str:
    listed = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "snitchc",
        usage="snitchc COMMAND [ARGUMENTS]",
        description="Compile MLIR for the Snitch cluster, and run it in a cycle-level emulator.",
        epilog=f"commands:\n{listed}\n\n`snitchc COMMAND --help` describes each.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    parser.add_argument("COMMAND", nargs="?", choices=COMMANDS, help=argparse.SUPPRESS)
    chosen = parser.parse_args(arguments[:1])
    if chosen.version:
        print("snitchc", import_module("importlib.metadata").version("snitch-backend"))
        parser.exit()
    if chosen.COMMAND is None:
        parser.error(f"expected a command: {', '.join(COMMANDS)}")
    return chosen.COMMAND


def _run(arguments: Sequence[str]) -> int:
    name = _choose_command(arguments)
    # Only now, so that `snitchc --help` loads none of the libraries.
    from snitch_backend.translation import public_errors

    command = import_module(f"snitch_backend.commands.{name}")
    with public_errors():
        if name == "opt":
            return command.run(arguments[1:])
        parser = _Parser(f"snitchc {name}", description=COMMANDS[name], allow_abbrev=False)
        command.add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        return command.run(parser.parse_intermixed_args(arguments[1:]))


def _tell(message: str) -> None:
    print("snitchc:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def _show_warning(message: Warning | str, *place: object, **stream: object) -> None:
    _tell(f"warning: {message}")


def _run_and_report(arguments: Sequence[str]) -> int:
    report: dict[str, object] = {}
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(arguments)
    except UsageError as error:
        message, status = str(error), WRONG_CALL
    except SnitchError as error:
        message, status = str(error), FAULT
    except Interrupted as stop:
        message, status, report = str(stop), INTERRUPTED, stop.report
    except KeyboardInterrupt:
        message, status = "interrupted", INTERRUPTED
    except MemoryError:
        message, status = "out of memory; use a smaller model or smaller inputs", FAULT
    except OutputError:
        raise
    except Exception as error:
        if os.environ.get("SNITCHC_TRACEBACK"):
            raise
        message = f"{internal_error(error)}; please report it, run with SNITCHC_TRACEBACK=1"
        status = FAULT
    _tell(f"error: {message}")
    if "--json" in arguments:
        print_json({"error": message, **report})
    return status


def main(argv: Sequence[str] | None = None) -> int:
    # IR lives until the end, so at the default rate the collector would only scan it over and over.
    gc.set_threshold(200_000)
    try:
        with redirect_stdout(CheckedOutput(sys.stdout)) as output:
            try:
                return _run_and_report(sys.argv[1:] if argv is None else argv)
            finally:
                output.flush()
    except OutputError as error:
        if str(error):
            _tell(f"error: {error}")
        return FAULT
