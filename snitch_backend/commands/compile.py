"""`snitchc compile`."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.commands.arguments import add_model, check_outputs, model_files, model_options
from snitch_backend.commands.console import Progress, UsageError, print_json
from snitch_backend.compiler import blaming_stage_ir, read_source, request_of
from snitch_backend.files import write_file
from snitch_isa.elf_writer import write_executable
from snitch_isa.linker import link
from snitch_isa.object_writer import write_object
from snitch_isa.printer import print_program
from snitch_isa.program import Item
from snitch_lowering.link.header import c_header
from snitch_lowering.link.kernels import LinkedFile, require_defined
from snitch_lowering.link.layout import lay_out
from snitch_lowering.link.startup import ENTRY
from snitch_lowering.pipeline import STAGES, in_stage, lower, lower_to_assembly
from snitch_lowering.printing import module_text

_BINARY = ("elf", "object")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="text goes to standard output without it")
    add(
        "--emit",
        choices=(*_BINARY, "asm", "imported", *STAGES),
        default="elf",
        metavar="WHAT",
        help=f"elf (default), object, asm, imported, or the IR after a stage: {', '.join(STAGES)}",
    )
    add("--symbol", metavar="NAME", help="the function's name in an object or in assembly")
    add(
        "--stock-assembler",
        action="store_true",
        help="write Snitch's own instructions as .word, for an assembler that lacks them",
    )
    add_model(parser, "an MLIR or ONNX file, or the IR after a stage")


def _output_paths(args: argparse.Namespace) -> list[str]:
    if args.symbol is not None and args.emit not in ("object", "asm"):
        raise UsageError("--symbol needs --emit object or --emit asm")
    if args.symbol is not None and not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_$]*", args.symbol):
        raise UsageError(f"--symbol must be a C identifier without `__` first, not {args.symbol!r}")
    if args.stock_assembler and args.emit != "asm":
        raise UsageError("--stock-assembler needs --emit asm")
    if args.output in (None, "-"):
        if args.emit in _BINARY or args.json:
            raise UsageError("name the output file with -o FILE")
        return []
    paths = [args.output]
    if args.emit == "object":
        paths.append(os.path.splitext(args.output)[0] + ".h")
    check_outputs(paths, model_files(args))
    return paths


def _laid_out(
    args: argparse.Namespace, module: ModuleOp, code: list[Item], linked: Sequence[LinkedFile]
) -> list[bytes | str]:
    program, manifest = lay_out(module, code, args.emit == "elf", args.symbol, linked)
    if args.emit == "elf":
        return [write_executable(link(program, manifest.machine.dram_base, ENTRY))]
    if args.emit == "object":
        return [write_object(program), c_header(manifest)]
    return [print_program(program, stock=args.stock_assembler)]


def _contents(args: argparse.Namespace, progress: Progress) -> list[bytes | str]:
    source, entry, target = request_of(Path(args.model), model_options(args))
    if args.emit == "imported":
        return [source.text]
    with blaming_stage_ir(source):
        module, linked = read_source(source, entry, target), source.linked
        del source
        if args.emit in STAGES:
            lower(module, args.emit, progress.stage)
            return [module_text(module)]
        if args.emit == "elf":
            require_defined(module, linked)
        code = lower_to_assembly(module, progress.stage, any_cluster=args.emit != "elf")
        with in_stage("link"):
            return _laid_out(args, module, code, linked)


def run(args: argparse.Namespace) -> int:
    paths = _output_paths(args)
    with Progress() as progress:
        contents = _contents(args, progress)
    if not paths:
        sys.stdout.write(str(contents[0]))
    for path, content in zip(paths, contents, strict=False):
        write_file(path, content)
    if args.json:
        print_json({"files": paths})
    return 0
