"""Compile, run and check every function in a set of files."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from snitch_backend.arrays import random_arguments
from snitch_backend.comparison import Checker, Tolerance
from snitch_backend.compiler import build
from snitch_backend.data_files import Call, read_call
from snitch_backend.errors import (
    CompileError,
    InputError,
    MismatchError,
    SnitchError,
    internal_error,
)
from snitch_backend.execution import Execution, Watch
from snitch_backend.files import StrPath
from snitch_backend.notes import refusals
from snitch_backend.options import MachineDescription, Tiles, make_target
from snitch_backend.sources import Source, source_of_file
from snitch_backend.translation import public_errors
from snitch_lowering.read import functions, parse
from snitch_lowering.target import Target

_SUFFIXES = (".mlir", ".mlirbc", ".onnx")


@dataclass(frozen=True)
class SupportRow:
    """What became of one function. The figures are those of its first call, if it ran."""

    file: str
    function: str
    status: Literal["right", "wrong", "stopped"] = "stopped"
    stage: str | None = None
    """The one that stopped it: a stage of the compiler, `run` or `check`."""
    reason: str | None = None
    streams: bool | None = None
    frep: bool | None = None
    harts: int | None = None
    """The compute harts that did floating-point arithmetic or, without any, that were offered."""
    spills: int | None = None
    cycles: int | None = None
    fpu_utilization: float | None = None
    notes: tuple[str, ...] = ()
    """Why streams, FREP, packing or tiling did not apply."""


def _model_files(paths: Iterable[StrPath]) -> list[Path]:
    """In a folder, an ONNX file stands back for the MLIR file of the same name."""
    files: list[Path] = []
    for path in map(Path, paths):
        if not os.path.exists(path):
            raise InputError(f"{path}: No such file or directory")
        found = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in _SUFFIXES]
        texts = {f.with_suffix(""): f for f in found if f.suffix.lower() == ".mlir"}
        found = [f for f in found if f.suffix.lower() == ".mlir" or f.with_suffix("") not in texts]
        if path.is_dir() and not found:
            raise InputError(f"{path}: holds no {', '.join(_SUFFIXES)} file")
        files += found if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def _measured(row: SupportRow, execution: Execution) -> SupportRow:
    manifest, harts = execution.manifest, execution.counters.harts
    return replace(
        row,
        streams=any(hart.stream_jobs for hart in harts),
        frep=any(hart.frep_loops for hart in harts),
        harts=sum(hart.fp_arithmetic > 0 for hart in harts[:-1]) or manifest.harts,
        spills=sum(entry["spills"] for entry in manifest.recorded("registers")),
        notes=refusals(manifest.records),
    )


def _stopped(row: SupportRow, stage: str, error: Exception) -> SupportRow:
    """One function's crash is a row like any other, so that it cannot end a sweep."""
    if isinstance(error, CompileError):
        reason = error.cause if error.line is None else f"line {error.line}: {error.cause}"
        return replace(row, stage=error.stage or stage, reason=reason)
    reason = str(error) if isinstance(error, SnitchError) else internal_error(error)
    status = "wrong" if isinstance(error, MismatchError) else "stopped"
    return replace(row, status=status, stage=stage, reason=reason)


def _try_function(row: SupportRow, source: Source, target: Target, data: list[Path]) -> SupportRow:
    stage = "compile"
    try:
        program = build(source, row.function, target)
        stage, signature = "run", program._manifest.signature
        calls = [read_call(path, signature) for path in data]
        calls = calls or [Call(random_arguments(signature, 0, program._manifest.records))]
        checker = Checker(program._core, calls, Tolerance())
        for number, call in enumerate(calls):
            stage = "run"
            execution = program._start(tuple(call.arguments), Watch())
            run = program._finish(execution)
            if number == 0:
                row = replace(row, cycles=run.cycles, fpu_utilization=run.fpu_utilization)
                row = _measured(row, execution)
            stage = "check"
            checker.check(number, run)
    except Exception as error:
        return _stopped(row, stage, error)
    return replace(row, status="right")


def _try_file(entry: str | None, target: Target, path: Path) -> list[SupportRow]:
    try:
        with public_errors():
            source = source_of_file(path)
            names = functions(parse(source.text, source.name)) if entry is None else [entry]
            if not names:
                raise InputError("there is no function to compile")
    except Exception as error:
        return [_stopped(SupportRow(str(path), ""), "read", error)]
    # Data files say neither which model nor which function they belong to.
    alone = len(names) == 1 and path.stem == "model"
    data = sorted(path.parent.glob("data*.npz")) if alone else []
    return [_try_function(SupportRow(str(path), name), source, target, data) for name in names]


@public_errors()
def support(
    paths: StrPath | Iterable[StrPath],
    *,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
    entry: str | None = None,
    harts: int | None = None,
    resident: bool = False,
    fast_math: bool = False,
    bounds_checks: bool = False,
    no_asserts: bool = False,
    machine: MachineDescription | None = None,
    tiles: Tiles | StrPath | None = None,
    arena_bytes: int | None = None,
) -> list[SupportRow]:
    """Compile, run and check every public function in the files and folders, in order.

    A `model.*` file of one function is called with each `data*.npz` beside it. Any other function
    gets seeded random inputs, and is compared with the reference evaluator.

    Args:
        executor: Is given one task for each file. Its workers must see the same paths.
        progress: Is given the number of files that are done, and that of all.
        entry, and the keywords after it: As for `compile`.

    Raises:
        InputError: A path is missing or an option is out of range. A model's fault is a row.
    """
    target = make_target(
        harts=harts,
        resident=resident,
        fast_math=fast_math,
        bounds_checks=bounds_checks,
        no_asserts=no_asserts,
        machine=machine,
        tiles=tiles,
        arena_bytes=arena_bytes,
    )
    files = _model_files([paths] if isinstance(paths, str | PathLike) else paths)
    task = partial(_try_file, entry, target)
    rows: list[SupportRow] = []
    for done, found in enumerate((map if executor is None else executor.map)(task, files), 1):
        rows += found
        if progress is not None:
            progress(done, len(files))
    return rows
