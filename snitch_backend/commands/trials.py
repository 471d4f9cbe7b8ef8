"""The flags of the commands that run a model many times: its inputs, and who does the work."""

import argparse
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext

from snitch_backend.commands.arguments import natural, positive
from snitch_backend.commands.console import UsageError
from snitch_backend.data_files import Inputs, given_or_random, parse_inputs, read_call
from snitch_backend.workers import dask_workers, local_processes
from snitch_sim.emulator import DEFAULT_MAX_CYCLES


def add_worker_flags(parser: argparse.ArgumentParser, tasks: str) -> None:
    add = parser.add_argument_group("workers").add_mutually_exclusive_group().add_argument
    add("-j", "--jobs", metavar="N", type=positive, help=f"{tasks} to work on at once, here")
    add("--scheduler", metavar="ADDRESS", help=f"send the {tasks} to this Dask cluster")


def executor_of(args: argparse.Namespace) -> AbstractContextManager[Executor | None]:
    if args.scheduler is not None:
        if not args.scheduler.strip():  # Dask would fill in an address of its own.
            raise UsageError("--scheduler needs an address, such as tcp://HOST:PORT")
        return dask_workers(args.scheduler)
    return local_processes(args.jobs) if (args.jobs or 1) > 1 else nullcontext()


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (default: seeded random)").add_argument
    add("--data", metavar="FILE.npz", help="in0, in1, ...")
    add("--input", metavar="VALUE", action="append", default=[], help="one argument, as for run")
    add("--seed", metavar="N", type=natural, default=0, help="of the random inputs (default: 0)")
    add(
        "--max-cycles",
        metavar="N",
        type=positive,
        default=DEFAULT_MAX_CYCLES,
        help=f"stop a call after N cycles (default: {DEFAULT_MAX_CYCLES:,})",
    )


def inputs_of(args: argparse.Namespace) -> Inputs:
    if args.data is not None and args.input:
        raise UsageError("give the arguments with --data or with --input, not both")
    if args.data is not None:
        return lambda signature, _: read_call(args.data, signature)
    if args.input:
        return lambda signature, _: parse_inputs(args.input, signature)
    return given_or_random(None, args.seed)
