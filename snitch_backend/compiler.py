"""From a model to a program."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.errors import InputError
from snitch_backend.files import StrPath
from snitch_backend.options import Link, MachineDescription, Options, Tiles, make_target
from snitch_backend.plan_files import Plans
from snitch_backend.program import Program
from snitch_backend.sources import Dims, Model, Source, source_of, with_linked
from snitch_backend.translation import public_errors
from snitch_isa.linker import link
from snitch_lowering.analysis.signature import record_signature, signature_of
from snitch_lowering.link.kernels import LinkedFile, require_defined
from snitch_lowering.link.layout import lay_out
from snitch_lowering.link.startup import ENTRY
from snitch_lowering.pipeline import (
    STAGES,
    Observer,
    in_stage,
    lower,
    lower_to_assembly,
    stages_after,
)
from snitch_lowering.read import parse, select_entry
from snitch_lowering.read.diagnostics import MALFORMED
from snitch_lowering.target import (
    STAGE_ATTRIBUTE,
    Target,
    records,
    set_target,
    stage_of,
    target_of,
)

_EVALUABLE = STAGES[: STAGES.index("cluster")]
"""After these stages the program is spread over harts, which only the emulator can run."""


class Request(NamedTuple):
    """All that a compile needs, with every file read, so that it can be sent to a worker."""

    source: Source
    entry: str | None
    target: Target


def request_of(model: Model, options: Options, varying: Collection[str] = ()) -> Request:
    """`varying` are the machine's keys that the caller will set."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; the options are {known}")
    flags: dict[str, Any] = dict(options)
    entry, dims, files = (flags.pop(key, None) for key in ("entry", "dims", "link"))
    target = make_target(**flags, varying=varying)
    return Request(with_linked(source_of(model, dims), files), entry, target)


def require_evaluable(name: str, stage: str) -> None:
    if stage not in _EVALUABLE:
        raise InputError(
            f"{name}: the IR after the {stage} stage is spread over harts, which the reference "
            "evaluator cannot follow; give --data with out0, ... in it, or check the model or "
            f"the IR of a stage up to `{_EVALUABLE[-1]}`"
        )


def _require_agreement(source: Source, module: ModuleOp, entry: str | None, wanted: Target) -> None:
    """The IR of a stage was made for one function and one target, which no option can change."""
    own, stage = target_of(module), stage_of(module)
    differing = [
        name for name in sorted(wanted.given) if getattr(own, name) != getattr(wanted, name)
    ]
    if "harts" in differing and own.compute_harts == wanted.harts:
        differing.remove("harts")
    if entry not in (None, signature_of(module).name):
        differing.append("entry")
    for name in differing:
        value = signature_of(module).name if name == "entry" else getattr(own, name)
        value = own.compute_harts if name == "harts" else value
        made = (
            f"another {name} file" if name in ("machine", "tiles", "plans") else f"{name} = {value}"
        )
        flag = "--" + name.replace("_", "-")
        raise InputError(
            f"{source.name}: the IR after the {stage} stage was compiled with {made}, which "
            f"{flag} contradicts; leave {flag} out, or give it when compiling the model itself"
        )
    if wanted.trace:
        if "dispatch" not in stages_after(module):
            raise InputError(
                f"{source.name}: dispatches cannot be traced from the IR after the {stage} stage; "
                "give the model, or the IR of a stage before `dispatch`"
            )
        set_target(module, replace(own, trace=True))


def read_source(source: Source, entry: str | None, target: Target) -> ModuleOp:
    """A model's entry function in core form, or the IR after a stage as it stands."""
    with in_stage("read"):
        module = parse(source.text, source.name)
        if stage_of(module) is not None:
            _require_agreement(source, module, entry, target)
            return module
        select_entry(module, entry)
    set_target(module, target)
    lower(module, "read")
    record_signature(module, source.argument_names, source.result_names)
    for note in records(module, "warning"):
        warnings.warn(f"{note['file']}:{note['line']}: {note['message']}", stacklevel=2)
    return module


@contextmanager
def blaming_stage_ir(source: Source) -> Iterator[None]:
    """A stage takes for granted what the one before it leaves, which edited IR may not be."""
    name = source.name if is_stage_ir(source) else None
    del source  # Its text is twice the size of the weights.
    try:
        yield
    except MALFORMED as error:
        if name is None:
            raise
        where = " ".join(getattr(error, "__notes__", ()))
        raise InputError(
            f"{name}: the compiler cannot go on from this IR ({error!r} {where}); it needs "
            f"what the stage in `{STAGE_ATTRIBUTE}` leaves, so undo edits or emit it again"
        ) from error


def is_stage_ir(source: Source) -> bool:
    return f'{STAGE_ATTRIBUTE} = "' in source.text


@public_errors()
def build(
    source: Source, entry: str | None, target: Target, observer: Observer | None = None
) -> Program:
    with blaming_stage_ir(source):
        return build_core(read_source(source, entry, target), observer, source.linked)


@public_errors()
def build_core(
    module: ModuleOp, observer: Observer | None = None, linked: Sequence[LinkedFile] = ()
) -> Program:
    with in_stage("link"):
        require_defined(module, linked)
    core = module.clone() if stage_of(module) in _EVALUABLE else None
    code = lower_to_assembly(module, observer)
    with in_stage("link"):
        assembly, manifest = lay_out(module, code, executable=True, linked=linked)
        image = link(assembly, manifest.machine.dram_base, ENTRY)
    return Program(image, manifest, core, linked)


@public_errors()
def compile(
    model: Model,
    *,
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
    dims: Dims | None = None,
    link: Link | None = None,
) -> Program:
    """Compile a file, MLIR text or an xDSL module, which is left as it is.

    The IR that `snitchc compile --emit STAGE` prints goes on from that stage, with its own options.

    Args:
        model: A `str` is taken as text if it has a line break or a brace, and else as a path.
        entry: The function to compile. By default the only public one, else `main`.
        harts: Compute harts to use. By default all of them.
        resident: Compile a micro-kernel, whose operands start and end in the TCDM.
        fast_math: Assume that there is no NaN, infinity or signed zero.
        bounds_checks: Stop at a write, or a read whose value is used, that is out of bounds.
        no_asserts: Drop the model's own `cf.assert`s.
        machine: A machine description or one of upstream's configurations: a mapping, or a path.
        tiles: Tile sizes by the name of a dispatch, or the path of a TOML file that holds them.
        plans: What `tune` found, or the path of the file that it wrote.
        arena_bytes: DRAM for buffers whose size is known only at run time. By default 64 MiB.
        dims: Sizes for the named dynamic axes of an ONNX model, such as `{"batch": 1}`.
        link: Assembly or an object, or a list of them, for the functions that it only declares.

    Raises:
        InputError: A file cannot be read, or an option is out of range or contradicts the IR.
        CompileError: The model is invalid or unsupported.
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
    return build(with_linked(source_of(model, dims), link), entry, target)
