"""From a model to a program."""

import warnings
from dataclasses import asdict, replace

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.files import StrPath
from snitch_backend.options import Tiles, make_target
from snitch_backend.program import Program
from snitch_backend.sources import Model, Source, source_of
from snitch_backend.translation import public_errors
from snitch_isa.linker import link
from snitch_lowering.analysis.signature import Parameter, signature_of
from snitch_lowering.link.layout import lay_out
from snitch_lowering.link.startup import ENTRY
from snitch_lowering.pipeline import Observer, in_stage, lower
from snitch_lowering.read import read
from snitch_lowering.target import Target, record, records, set_target


def _named(parameters: tuple[Parameter, ...], names: tuple[str, ...]) -> tuple[Parameter, ...]:
    if len(names) != len(parameters):
        return parameters
    return tuple(replace(p, name=name) for p, name in zip(parameters, names, strict=True))


def read_source(source: Source, entry: str | None, target: Target) -> ModuleOp:
    """The entry function in core form, with its target and its signature."""
    with in_stage("read"):
        module = read(source.text, source.name, entry)
        signature = signature_of(module)
    signature = replace(
        signature,
        arguments=_named(signature.arguments, source.argument_names),
        results=_named(signature.results, source.result_names),
    )
    for note in records(module, "warning"):
        warnings.warn(f"{note['file']}:{note['line']}: {note['message']}", stacklevel=2)
    set_target(module, target)
    record(module, "signature", **asdict(signature))
    return module


@public_errors()
def build(
    source: Source, entry: str | None, target: Target, observer: Observer | None = None
) -> Program:
    return build_core(read_source(source, entry, target), observer)


@public_errors()
def build_core(module: ModuleOp, observer: Observer | None = None) -> Program:
    core = module.clone()
    lower(module, observer=observer)
    with in_stage("link"):
        assembly, manifest = lay_out(module, executable=True)
        image = link(assembly, manifest.machine.dram_base, ENTRY)
    return Program(image, manifest, core)


@public_errors()
def compile(
    model: Model,
    *,
    entry: str | None = None,
    harts: int | None = None,
    resident: bool = False,
    fast_math: bool = False,
    machine: StrPath | None = None,
    tiles: Tiles | StrPath | None = None,
    arena_bytes: int | None = None,
) -> Program:
    """Compile a file, MLIR text or an xDSL module, which is left as it is.

    Args:
        model: A `str` is taken as text if it has a line break or a brace, and else as a path.
        entry: The function to compile. By default the only public one, else `main`.
        harts: Compute harts to use. By default all of them.
        resident: Compile a micro-kernel, whose operands start and end in the TCDM.
        fast_math: Assume that there is no NaN, infinity or signed zero.
        machine: The path of a TOML machine description.
        tiles: Tile sizes by the name of a dispatch, or the path of a TOML file that holds them.
        arena_bytes: DRAM for buffers whose size is known only at run time. By default 64 MiB.

    Raises:
        InputError: A file cannot be read, or an option is out of range.
        CompileError: The model is invalid or unsupported.
    """
    target = make_target(
        harts=harts,
        resident=resident,
        fast_math=fast_math,
        machine=machine,
        tiles=tiles,
        arena_bytes=arena_bytes,
    )
    return build(source_of(model), entry, target)
