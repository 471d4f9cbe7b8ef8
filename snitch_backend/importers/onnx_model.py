"""An ONNX file, by way of the torch-onnx dialect."""

import io
import warnings
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context

from snitch_backend.errors import CompileError, InputError
from snitch_backend.importers.iree_opt import run_passes
from snitch_backend.importers.mlir import ONNX_PASSES

OLDEST_OPSET = 17
"""IREE knows only the later forms of many operators."""


class Imported(NamedTuple):
    text: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def _load(data: bytes, path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise InputError(
            f"{path}: not an ONNX model, or a truncated one; export it again"
        ) from None
    if not model.HasField("graph"):
        raise InputError(f"{path}: the ONNX file holds no graph; export it again")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        cause = f"cannot load its external weights: {_first_line(error)}"
        raise InputError(
            f"{path}: {cause}; keep the weight file, whole, beside the model"
        ) from None
    return model


def _prepare(model: onnx.ModelProto) -> onnx.ModelProto:
    """In a recent opset, without functions of its own, and with the type of every value."""
    model.graph.name = model.graph.name or "main"
    onnx.checker.check_model(model)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    if any(o.domain in ("", "ai.onnx") and o.version < OLDEST_OPSET for o in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def import_onnx(data: bytes, path: Path) -> Imported:
    """Weights that are kept in other files are looked for beside `path`."""
    model = _load(data, path)
    try:
        info = onnx_importer.ModelInfo(_prepare(model))
        module = info.create_module(Context()).operation
        with warnings.catch_warnings(action="ignore"):
            onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
        module.write_bytecode(bytecode := io.BytesIO())
    except Exception as error:  # These libraries raise almost anything on a model that is wrong.
        cause = f"the ONNX model cannot be imported: {_first_line(error)}"
        raise CompileError(cause, str(path), stage="import") from error
    text = run_passes(bytecode.getvalue(), ONNX_PASSES, str(path))
    outputs = tuple(output.name for output in info.main_graph.graph_proto.output)
    return Imported(text, tuple(info.main_graph.input_map), outputs)
