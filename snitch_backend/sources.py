"""A model, however it is given, as MLIR text for the reader."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from snitch_backend.errors import InputError
from snitch_backend.files import StrPath, file_name, read_bytes, starts_with
from snitch_backend.importers.iree_opt import require_extra
from snitch_backend.importers.mlir import BYTECODE_MAGIC, import_bytecode, import_dialects
from snitch_isa.elf_reader import ELF_MAGIC
from snitch_lowering.errors import CompileError
from snitch_lowering.printing import module_text
from snitch_lowering.read import limits, read_text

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


def _imported(name: str) -> str:
    """Line numbers then count in the text that `--emit imported` prints."""
    return f"{name} (imported)"


def _source_of_text(text: str, name: str) -> Source:
    linalg = import_dialects(text, name)
    return Source(text, name) if linalg is None else Source(linalg, _imported(name))


def source_of_file(path: StrPath) -> Source:
    if starts_with(path, ELF_MAGIC):
        raise InputError(f"{path}: is already compiled; give the model that it was compiled from")
    name = file_name(path)
    if Path(path).suffix.lower() == ".onnx" or starts_with(path, _ONNX_START):
        data = read_bytes(path, limits.FILE_BYTES)
        require_extra(name, "ONNX", "onnx", "iree", "iree.compiler")
        from snitch_backend.importers.onnx_model import import_onnx

        text, argument_names, result_names = import_onnx(data, Path(path))
        return Source(text, _imported(name), argument_names, result_names)
    if starts_with(path, BYTECODE_MAGIC):
        return Source(import_bytecode(read_bytes(path, limits.FILE_BYTES), name), _imported(name))
    try:
        return _source_of_text(read_text(Path(path)), name)
    except CompileError as error:
        raise InputError(str(error)) from None


def source_of(model: Model) -> Source:
    if isinstance(model, ModuleOp):
        return _source_of_text(module_text(model), "<module>")
    if isinstance(model, str) and ("\n" in model or "{" in model):
        return _source_of_text(model.removeprefix("\ufeff"), "<text>")
    if not isinstance(model, str | PathLike):
        raise InputError(
            f"expected a path, MLIR text or an xDSL module, not {type(model).__name__}"
        )
    return source_of_file(model)
