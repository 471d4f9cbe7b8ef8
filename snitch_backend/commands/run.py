"""`snitchc run`."""

import argparse
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.arrays import random_arguments
from snitch_backend.commands.arguments import (
    add_model,
    check_outputs,
    model_files,
    model_options,
    natural,
    positive,
    target_flags,
)
from snitch_backend.commands.console import Progress, UsageError, print_json
from snitch_backend.commands.run_report import describe_call, describe_step, explain, step_facts
from snitch_backend.comparison import Checker, Tolerance, outputs
from snitch_backend.compiler import build, is_stage_ir, request_of, require_evaluable
from snitch_backend.data_files import Call, parse_inputs, read_call, save_arrays
from snitch_backend.errors import InputError, MismatchError
from snitch_backend.execution import Execution, Watch
from snitch_backend.files import starts_with, write_file
from snitch_backend.measurements import Run
from snitch_backend.program import Program, load
from snitch_backend.self_check import self_checking
from snitch_backend.sources import Source
from snitch_backend.tracing import Step, Tracer
from snitch_isa.elf_reader import ELF_MAGIC
from snitch_isa.elf_writer import write_executable
from snitch_isa.machine import Machine
from snitch_lowering.analysis.signature import Signature, signature_of
from snitch_lowering.target import records, target_of
from snitch_sim.emulator import DEFAULT_MAX_CYCLES
from snitch_sim.reports import perfetto

_LEAST_PROGRAM_BYTES = 256
_FIGURES = ("cycles", "multiply_adds", "floor_cycles", "fpu_utilization", "roofline_cycles")


def tolerance(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a number that is not negative, not {text!r}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (default: seeded random)").add_argument
    repeated = {"action": "append", "default": []}
    add("--data", metavar="FILE.npz", help="in0, in1, ...; repeat for more calls", **repeated)
    add("--input", metavar="VALUE", help='one argument: a .npy file or "4xi64=1 2 4 5"', **repeated)
    add("--seed", metavar="N", type=natural, default=0, help="of the random inputs (default: 0)")
    add = parser.add_argument_group("outputs").add_argument
    add("--save", metavar="FILE.npz", help="out0, ... and memK; one for each call", **repeated)
    add("--keep", metavar="FILE.elf", help="save the executable that the first call ran")
    add("--self-check", action="store_true", help="make the kept image judge its own results")
    add("--explain", action="store_true", help="show each dispatch's stalls, plan and notes")
    add("--report", metavar="FILE.html", help="write a profile of the first call")
    add("--timeline", metavar="FILE.json", help="write the first call's timeline for Perfetto")
    add = parser.add_argument_group("checks").add_argument
    add(
        "--check",
        action="store_true",
        help="compare with the answers, onnxruntime or the reference",
    )
    add("--rtol", metavar="X", type=tolerance, help="relative tolerance (default: by type)")
    add("--atol", metavar="X", type=tolerance, help="absolute tolerance (default: by type)")
    add("--trace-dispatches", action="store_true", help="show each dispatch's inputs and outputs")
    add(
        "--max-cycles",
        metavar="N",
        type=positive,
        default=DEFAULT_MAX_CYCLES,
        help=f"stop a call after N cycles (default: {DEFAULT_MAX_CYCLES:,})",
    )
    add_model(parser, "an MLIR or ONNX file, or a compiled ELF")


def _check_flags(args: argparse.Namespace) -> None:
    if args.data and args.input:
        raise UsageError("give the arguments with --data or with --input, not both")
    if len(args.save) not in (0, calls := len(args.data) or 1):
        raise UsageError(f"give one --save for each of the {calls} calls, not {len(args.save)}")
    if args.self_check and args.keep is None:
        raise UsageError("--self-check needs --keep")
    if not (args.check or args.self_check) and (args.rtol, args.atol) != (None, None):
        raise UsageError("--rtol and --atol need --check or --self-check")
    written = (*args.save, args.keep, args.report, args.timeline)
    check_outputs(written, (*model_files(args), *args.data))


def _calls(
    args: argparse.Namespace,
    signature: Signature,
    machine: Machine,
    notes: Iterable[dict[str, Any]],
) -> list[Call]:
    needed = sum(p.static_bytes or 0 for p in (*signature.arguments, *signature.results))
    if needed + _LEAST_PROGRAM_BYTES > machine.dram_bytes:
        raise InputError(
            f"{args.model}: the arguments and results take {needed:,} B, but the DRAM has "
            f"{machine.dram_bytes:,} B for them and the program; use smaller ones, or a machine "
            "with more `dram_bytes`"
        )
    if args.data:
        return [read_call(path, signature) for path in args.data]
    if args.input:
        return [parse_inputs(args.input, signature)]
    return [Call(random_arguments(signature, args.seed, notes))]


class _Session:
    """The calls of one program, with all that the flags ask for around each."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.source: Source | None = None
        self.traced: list[dict[str, Any]] = []
        self.tracer = Tracer(self._show_step) if args.trace_dispatches else None
        self.calls: list[Call] = []
        self.program = self._load() if starts_with(args.model, ELF_MAGIC) else self._compile()
        self.tolerance = Tolerance(args.rtol, args.atol)
        answers = None if self.source is None else self.source.answers
        self.checker = Checker(self.program._core, self.calls, self.tolerance, answers)

    def _say(self, text: str) -> None:
        if not self.args.json:
            print(text)

    def _show_step(self, step: Step) -> None:
        self.traced.append(step_facts(step))
        self._say(describe_step(step))

    def _needs_reference(self) -> bool:
        judged = self.calls if self.args.check else self.calls[: self.args.self_check]
        return not all(call.answers for call in judged)

    def _kept(self, execution: Execution) -> bytes:
        if not self.args.self_check:
            return execution.elf
        answers = self.calls[0].answers
        if not answers:
            arguments = enumerate(execution.manifest.signature.arguments)
            memrefs = [n for n, parameter in arguments if parameter.kind == "memref"]
            answers, _ = self.checker.expected(0, memrefs, execution.operands)
        return write_executable(self_checking(execution, answers, self.tolerance))

    def _load(self) -> Program:
        args = self.args
        flags = target_flags(args) | {
            "entry": args.entry,
            "dim": args.dim,
            "link": args.link,
            "trace_dispatches": args.trace_dispatches,
        }
        if given := [name for name, value in flags.items() if value]:
            flag = "--" + given[0].replace("_", "-")
            raise UsageError(
                f"{args.model} is already compiled, so {flag} cannot apply; give the model"
            )
        program = load(args.model)
        manifest = program._manifest
        self.calls = _calls(args, manifest.signature, manifest.machine, manifest.records)
        if self._needs_reference():
            raise InputError(
                f"{args.model}: an ELF cannot be checked without answers; "
                "give --data with out0, ... in it, or run the model's source"
            )
        return program

    def _compile(self) -> Program:
        def observe(stage: str, module: ModuleOp) -> None:
            progress.stage(stage, module)
            if not self.calls:  # Refuse wrong inputs before the long stages.
                machine = target_of(module).machine
                self.calls = _calls(self.args, signature_of(module), machine, records(module))
                if self._needs_reference():
                    require_evaluable(self.args.model, stage)
            if self.tracer is not None:
                self.tracer.observe(stage, module)

        source, entry, target = request_of(Path(self.args.model), model_options(self.args))
        target = replace(target, trace=self.tracer is not None)
        # The lines that a stage's IR cites are those of the model, not its own.
        self.source = None if is_stage_ir(source) else source
        with Progress() as progress:
            return build(source, entry, target, observe)

    def call(self, number: int) -> tuple[Run, dict[str, Any]]:
        args, program, arguments = self.args, self.program, self.calls[number].arguments
        keep, report, timeline = (
            None if number else p for p in (args.keep, args.report, args.timeline)
        )
        self.traced = []
        with Progress() as progress:
            at_mark = None if self.tracer is None else self.tracer.at_mark
            watch = Watch(args.max_cycles, progress.cycles, bool(report or timeline), at_mark)
            execution = program._start(tuple(arguments), watch)
            if keep is not None:
                write_file(keep, self._kept(execution))
            run = program._finish(execution)
        if args.save:
            named = dict(zip(program.result_names, run.results, strict=True))
            save_arrays(args.save[number], outputs(run.results, run.memrefs) | named)
        if timeline is not None:
            write_file(timeline, perfetto(execution.timeline))
        if report is not None:
            from snitch_backend.html.profile import profile_page

            write_file(report, profile_page(execution, run, self.source))
        self._say(describe_call(program, arguments, run, number if len(self.calls) > 1 else None))
        if args.explain:
            self._say(explain(run))
        facts = {key: getattr(run, key) for key in _FIGURES}
        facts |= asdict(run.profile)
        if self.tracer is not None:
            facts["trace"] = self.traced
        if args.check:
            facts["checked_against"] = self._check(number, execution, run)
            self._say(f"check: the results agree with {facts['checked_against']}")
        return run, facts

    def _check(self, number: int, execution: Execution, run: Run) -> str:
        if self.tracer is None:
            return self.checker.check(number, run, execution.operands)
        arguments = execution.operands.flat_arguments()
        if (fault := self.tracer.first_difference(arguments, self.tolerance)) is not None:
            raise MismatchError(fault)
        try:
            return self.checker.check(number, run, execution.operands)
        except MismatchError as error:
            raise MismatchError(
                f"{error}; yet each dispatch computes what its IR says, so look at the scalar "
                "code, or at the stages before `dispatch` with `compile --emit`"
            ) from None


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    session = _Session(args)
    calls = [session.call(number) for number in range(len(session.calls))]
    if args.json:
        report = {
            "function": session.program.name,
            "calls": [facts for _, facts in calls],
            "dispatches": [asdict(dispatch) for dispatch in calls[0][0].dispatches],
            "temporary_bytes": session.program.temporary_bytes,
        }
        print_json(report)
    return 0
