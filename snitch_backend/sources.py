"""A model, however it is given, as MLIR text for the reader."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.errors import InputError
from snitch_backend.files import StrPath, file_name, read_bytes, starts_with
from snitch_backend.importers.iree_opt import require_extra
from snitch_backend.importers.mlir import BYTECODE_MAGIC, import_bytecode, import_dialects
from snitch_backend.options import Link
from snitch_isa.elf_reader import ELF_MAGIC
from snitch_isa.object_reader import read_object
from snitch_isa.parser import load_assembly
from snitch_lowering.errors import CompileError
from snitch_lowering.link.kernels import LinkedFile
from snitch_lowering.printing import module_text
from snitch_lowering.read import limits, read_text

if TYPE_CHECKING:
    from snitch_backend.importers.onnx_layer.answers import Answers

Dims = Mapping[str, int]
"""Sizes for the named dynamic axes of an ONNX model."""

Model = StrPath | ModuleOp
"""A path, an xDSL module, or MLIR text. A `str` is text if it has a line break or a brace."""

_ONNX_START = b"\x08"
"""Protobuf's tag of a model's first field, `ir_version`."""


@dataclass(frozen=True)
class Source:
    text: str
    name: str
    """What messages call it."""
    argument_names: tuple[str, ...] = ()
    result_names: tuple[str, ...] = ()
    answers: "Answers | None" = None
    """Of an ONNX model."""
    linked: tuple[LinkedFile, ...] = ()
    """The code of the functions that it only declares."""


def _imported(name: str) -> str:
    """Line numbers then count in the text that `--emit imported` prints."""
    return f"{name} (imported)"


def _source_of_text(text: str, name: str) -> Source:
    linalg = import_dialects(text, name)
    return Source(text, name) if linalg is None else Source(linalg, _imported(name))


def _source_of_onnx(path: StrPath, dims: Dims) -> Source:
    if not isinstance(dims, Mapping) or not all(
        isinstance(size, Integral) and 0 <= int(size) < 1 << 31 for size in dims.values()
    ):
        raise InputError(f"expected sizes from 0 to 2^31 - 1 by the name of an axis, not {dims!r}")
    data = read_bytes(path, limits.FILE_BYTES)
    require_extra(file_name(path), "ONNX", "onnx", "iree", "iree.compiler")
    from snitch_backend.importers.onnx_layer.answers import Answers
    from snitch_backend.importers.onnx_layer.model import import_onnx, load

    model = load(data, Path(path))
    text, inputs, outputs, _ = import_onnx(model, Path(path), dims)
    return Source(text, _imported(file_name(path)), inputs, outputs, Answers(model))


def _refuse_dims(name: str, dims: Dims | None) -> None:
    if dims:
        raise InputError(f"{name}: only ONNX has named axes to fix; write the sizes in its types")


def source_of_file(path: StrPath, dims: Dims | None = None) -> Source:
    if starts_with(path, ELF_MAGIC):
        raise InputError(f"{path}: is already compiled; give the model that it was compiled from")
    name = file_name(path)
    if Path(path).suffix.lower() == ".onnx" or starts_with(path, _ONNX_START):
        return _source_of_onnx(path, dims or {})
    _refuse_dims(name, dims)
    if starts_with(path, BYTECODE_MAGIC):
        return Source(import_bytecode(read_bytes(path, limits.FILE_BYTES), name), _imported(name))
    try:
        return _source_of_text(read_text(Path(path)), name)
    except CompileError as error:
        raise InputError(str(error)) from None


def source_of(model: Model, dims: Dims | None = None) -> Source:
    if isinstance(model, ModuleOp):
        _refuse_dims("<module>", dims)
        return _source_of_text(module_text(model), "<module>")
    if isinstance(model, str) and ("\n" in model or "{" in model):
        _refuse_dims("<text>", dims)
        return _source_of_text(model.removeprefix("\ufeff"), "<text>")
    if not isinstance(model, str | PathLike):
        raise InputError(
            f"expected a path, MLIR text or an xDSL module, not {type(model).__name__}"
        )
    return source_of_file(model, dims)


def _linked_file(path: StrPath) -> LinkedFile:
    name = file_name(path)
    if starts_with(path, ELF_MAGIC):
        return LinkedFile(name, read_object(read_bytes(path, limits.FILE_BYTES), name))
    if Path(path).suffix.lower() in (".c", ".cc", ".cpp", ".a", ".o"):
        raise InputError(f"{name}: neither assembly nor an ELF object; give what `clang -c` writes")
    return LinkedFile(name, load_assembly(path))


def with_linked(source: Source, link: Link | None) -> Source:
    paths = link if isinstance(link, list | tuple) else [] if link is None else [link]
    return replace(source, linked=tuple(map(_linked_file, paths)))
