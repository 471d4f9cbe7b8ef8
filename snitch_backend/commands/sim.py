"""`snitchc sim`: the emulator on its own, for any ELF or assembly file."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from snitch_backend.commands.arguments import check_outputs, positive
from snitch_backend.commands.console import Progress, UsageError, print_json
from snitch_backend.errors import InputError
from snitch_backend.files import MOST_ELF_BYTES, read_bytes, write_file
from snitch_isa.elf_reader import read_elf
from snitch_isa.image import Image
from snitch_isa.linker import link
from snitch_isa.machine import Machine
from snitch_isa.parser import load_assembly
from snitch_lowering.link import MANIFEST_SECTION
from snitch_sim.emulator import DEFAULT_MAX_CYCLES, Emulator
from snitch_sim.reports import annotated_disassembly, perfetto, stall_table

if TYPE_CHECKING:  # It loads NumPy, which takes longer than many an ELF runs.
    from snitch_backend.kernel_call import KernelCall

_ASSEMBLY_SUFFIXES = (".s", ".asm")


def _dump(text: str) -> tuple[str, str]:
    symbol, _, path = text.partition("=")
    if not (symbol and path):
        raise argparse.ArgumentTypeError(f"expected SYMBOL=FILE, not {text!r}")
    return symbol, path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("program", metavar="PROGRAM", help="an ELF, or assembly in a .s file")
    add("--machine", metavar="FILE", help="a machine description (default: the ELF's own)")
    add("--lenient", action="store_true", help="on misuse, do what the hardware does")
    add(
        "--max-cycles",
        metavar="N",
        type=positive,
        default=DEFAULT_MAX_CYCLES,
        help=f"stop with an error after N cycles (default: {DEFAULT_MAX_CYCLES:,})",
    )
    add(
        "--dump",
        metavar="SYMBOL=FILE",
        type=_dump,
        action="append",
        default=[],
        help="save the final contents of SYMBOL; may be given several times",
    )
    add = parser.add_argument_group("where the time went").add_argument
    add("--stalls", action="store_true", help="print each hart's cycles by cause")
    add("--annotate", metavar="FILE", help="write the disassembly with each instruction's cycles")
    add("--timeline", metavar="FILE", help="write a timeline for Perfetto, as JSON")
    add("--trace", metavar="FILE", help="write a line for each issue, up to the end or a fault")
    add = parser.add_argument_group("assembly without `_start`, which is called").add_argument
    add("--entry", metavar="NAME", help="the function (default: the only global one)")
    add(
        "--input",
        metavar="VALUE",
        action="append",
        default=[],
        help='one argument: a .npy file, or a value like "4xf64=1 2 3 4" or "i32=7"',
    )
    add("--all-harts", action="store_true", help="call it on every hart, not only on hart 0")
    add("--save", metavar="FILE.npz", help="write array K after the call as memK")


def _load(args: argparse.Namespace, machine: Machine) -> tuple[Image, KernelCall | None]:
    if Path(args.program).suffix.lower() in _ASSEMBLY_SUFFIXES:
        from snitch_backend.data_files import parse_input
        from snitch_backend.kernel_call import START, KernelCall, labels_of

        program = load_assembly(args.program)
        if START not in labels_of(program):
            arguments = [parse_input(text) for text in args.input]
            call = KernelCall.build(
                program, args.program, args.entry, arguments, machine, args.all_harts
            )
            return call.image, call
        image = link(program)
    else:
        image = read_elf(read_bytes(args.program, MOST_ELF_BYTES), args.program)
    if args.entry or args.input or args.all_harts or args.save:
        raise UsageError(
            "--entry, --input, --all-harts and --save are for assembly without `_start`,"
            f" but {args.program} is a whole program"
        )
    return image, None


def _machine_of(manifest: bytes, name: str) -> Machine:
    """Reading the whole manifest would load the compiler."""
    try:
        return Machine.from_toml(json.loads(manifest)["machine"], f"{name}: its machine")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{name}: its manifest is damaged; give the --machine") from None


def _check_outputs(args: argparse.Namespace, image: Image) -> None:
    """Before the run, which may be long."""
    for symbol, _ in args.dump:
        if symbol not in image.symbols:
            raise InputError(f"{args.program}: there is no symbol `{symbol}` to dump")
    written = (
        *(path for _, path in args.dump),
        args.annotate,
        args.timeline,
        args.trace,
        args.save,
    )
    check_outputs(written, (args.program, args.machine))


@contextmanager
def _trace_file(path: str | None) -> Iterator[TextIO | None]:
    """Written as the run goes: a trace can outgrow memory, and is wanted most after a fault."""
    if path is None:
        yield None
        return
    try:
        with open(path, "w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _write_outputs(args: argparse.Namespace, emulator: Emulator, call: KernelCall | None) -> None:
    for symbol, path in args.dump:
        write_file(path, emulator.read(symbol))
    if args.annotate:
        write_file(args.annotate, annotated_disassembly(emulator))
    if args.timeline:
        write_file(args.timeline, perfetto(emulator.spans))
    if args.save and call is not None:
        from snitch_backend.data_files import save_arrays

        save_arrays(args.save, call.arrays(emulator))


def _print_text(args: argparse.Namespace, emulator: Emulator, call: KernelCall | None) -> None:
    if call is not None:
        from snitch_backend.arrays import summary

        for name, array in call.arrays(emulator).items():
            print(f"{name}: {summary(array)}")
        print(f"the call took {call.cycles(emulator):,} cycles")
    if args.stalls:
        print(stall_table(emulator.counters()))
    print(f"exit code {emulator.exit_code} after {emulator.cycles:,} cycles")


def run(args: argparse.Namespace) -> int:
    machine = Machine.load(args.machine) if args.machine else Machine()
    image, call = _load(args, machine)
    if not args.machine and MANIFEST_SECTION in image.notes:
        machine = _machine_of(image.notes[MANIFEST_SECTION], args.program)
    _check_outputs(args, image)
    with Progress() as progress, _trace_file(args.trace) as trace:
        emulator = Emulator(
            image,
            machine,
            lenient=args.lenient,
            max_cycles=args.max_cycles,
            progress=progress.cycles,
            trace=trace,
            timeline=args.timeline is not None,
        )
        if call is not None:
            call.write_arguments(emulator)
        try:
            exit_code = emulator.run()
        finally:
            output = emulator.output.decode(errors="replace")
            print(output, end="", file=sys.stderr if args.json else sys.stdout)
    _write_outputs(args, emulator, call)
    failure = {"error": f"the program exited with code {exit_code}"} if exit_code else {}
    if args.json:
        timing = {} if call is None else {"call_cycles": call.cycles(emulator)}
        counters = emulator.counters()
        report = {"exit_code": exit_code, "output": output, **asdict(counters)}
        report |= {"dma_bytes": counters.dma_bytes, "dma_busy_cycles": counters.dma_busy_cycles}
        print_json(report | timing | failure)
    else:
        _print_text(args, emulator, call)
    if failure:
        print(f"snitchc: error: {failure['error']}", file=sys.stderr)
    return 1 if failure else 0
