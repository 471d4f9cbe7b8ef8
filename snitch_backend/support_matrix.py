"""Compile, run and check every function in a set of files."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from snitch_backend.arrays import random_arguments
from snitch_backend.comparison import Checker, Tolerance
from snitch_backend.compiler import Request, build
from snitch_backend.data_files import MOST_BYTES, Call, read_call
from snitch_backend.errors import (
    CompileError,
    InputError,
    MismatchError,
    SnitchError,
    internal_error,
)
from snitch_backend.execution import Execution, Watch
from snitch_backend.files import StrPath, read_bytes
from snitch_backend.notes import refusals
from snitch_backend.options import MachineDescription, Tiles, make_target
from snitch_backend.plan_files import Plans
from snitch_backend.sources import Source, source_of_file
from snitch_backend.translation import public_errors
from snitch_backend.workers import TaskFailed, outcomes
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
    """The one that stopped it: a stage of the compiler, `run`, `check`, or a lost `worker`."""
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


def _try_function(
    row: SupportRow, source: Source, target: Target, data: dict[str, bytes]
) -> SupportRow:
    stage = "compile"
    try:
        program = build(source, row.function, target)
        stage, signature = "run", program._manifest.signature
        calls = [read_call(name, signature, content) for name, content in data.items()]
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


def _unread(file: str, error: Exception) -> list[SupportRow]:
    return [_stopped(SupportRow(file, ""), "read", error)]


def _try_file(file: str, request: Request, data: dict[str, bytes]) -> list[SupportRow]:
    source, entry, target = request
    try:
        with public_errors():
            names = functions(parse(source.text, source.name)) if entry is None else [entry]
            if not names:
                raise InputError("there is no function to compile")
    except Exception as error:
        return _unread(file, error)
    # Data files say neither which model nor which function they belong to.
    data = data if len(names) == 1 else {}
    return [_try_function(SupportRow(file, name), source, target, data) for name in names]


def _task(path: Path, entry: str | None, target: Target) -> Callable[[], list[SupportRow]]:
    """The files are read here, since the worker may not see them."""
    try:
        with public_errors():
            request = Request(source_of_file(path), entry, target)
            beside = sorted(path.parent.glob("data*.npz")) if path.stem == "model" else []
            data = {str(file): read_bytes(file, MOST_BYTES) for file in beside}
    except Exception as error:
        return partial(list, _unread(str(path), error))
    return partial(_try_file, str(path), request, data)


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
    plans: Plans | StrPath | None = None,
    arena_bytes: int | None = None,
) -> list[SupportRow]:
    """Compile, run and check every public function in the files and folders, in order.

    A `model.*` file of one function is called with each `data*.npz` beside it. Any other function
    gets seeded random inputs, and is compared with the reference evaluator.

    Args:
        executor: Is given one task for each file. The task holds the model and its data.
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
        plans=plans,
        arena_bytes=arena_bytes,
    )
    files = _model_files([paths] if isinstance(paths, str | PathLike) else paths)
    rows: dict[int, list[SupportRow]] = {}
    with closing(outcomes((_task(path, entry, target) for path in files), executor)) as results:
        for number, found in results:
            if isinstance(found, TaskFailed):
                found = [_stopped(SupportRow(str(files[number]), ""), "worker", found)]
            rows[number] = found
            if progress is not None:
                progress(len(rows), len(files))
    return [row for number in sorted(rows) for row in rows[number]]
