"""An ONNX file, by way of the torch-onnx dialect."""

# The type stubs of IREE's and ONNX's compiled modules are incomplete.
# pyright: reportAttributeAccessIssue=false

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context

from snitch_backend.errors import CompileError, InputError
from snitch_backend.importers.iree_opt import LONGEST_CAUSE, Refused, run_passes
from snitch_backend.importers.mlir import ONNX_PASSES
from snitch_backend.importers.signedness import marked_bytecode

OLDEST_OPSET = 17
"""IREE knows only the later forms of many operators."""


class Imported(NamedTuple):
    text: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:LONGEST_CAUSE]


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


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    """ONNX and the importer raise almost anything on a model that is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = f"the ONNX model cannot be imported: {_first_line(error)}"
        raise CompileError(cause, str(path), stage="import") from error


def _number_nodes(graph: onnx.GraphProto) -> dict[str, tuple[str, str]]:
    """Rename the nodes so that a location identifies one; give each one's operator and old name."""
    nodes = {f"node {n}": (node.op_type, node.name) for n, node in enumerate(graph.node)}
    for node, name in zip(graph.node, nodes, strict=True):
        node.name = name
    return nodes


def _torch_onnx(model: onnx.ModelProto, expanded: set[str]) -> bytes:
    """Bytecode in which the operators `expanded` are replaced by the standard's definitions."""
    config = onnx_importer.Config(function_expansion_allowlists_by_domain={"": expanded})
    info = onnx_importer.ModelInfo(model, config=config)
    module = info.create_module(Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    return marked_bytecode(module)


def _is_defined_by_others(operator: str) -> bool:
    if not onnx.defs.has(operator):
        return False
    schema = onnx.defs.get_schema(operator)
    return bool(schema.function_opset_versions or schema.context_dependent_function_opset_versions)


def _linalg(model: onnx.ModelProto, path: Path) -> str:
    """The standard defines many operators by simpler ones, which helps where IREE lacks one."""
    nodes = _number_nodes(model.graph)
    expanded = {"MeanVarianceNormalization"}  # IREE lowers it, but ignores its epsilon
    blamed: CompileError | None = None
    while True:
        try:
            with _faults_of(path):
                bytecode = _torch_onnx(model, expanded)
        except CompileError as error:
            raise blamed or error from error
        try:
            return run_passes(bytecode, ONNX_PASSES)
        except Refused as refusal:
            operator, name = nodes.get(refusal.place, ("", ""))
            if operator:
                blamed = refusal.error(
                    str(path), f"`{operator}`" + f" (node `{name}`)" * bool(name)
                )
            operator = operator or (refusal.operator or "").removeprefix("onnx.")
            if operator in expanded or not _is_defined_by_others(operator):
                raise blamed or refusal.error(str(path)) from None
            expanded.add(operator)


def import_onnx(data: bytes, path: Path) -> Imported:
    """Weights that are kept in other files are looked for beside `path`."""
    model = _load(data, path)
    with _faults_of(path):
        model = _prepare(model)
    graph = model.graph
    # Old models list their weights among their inputs.
    weights = {initializer.name for initializer in graph.initializer}
    inputs = tuple(value.name for value in graph.input if value.name not in weights)
    return Imported(_linalg(model, path), inputs, tuple(value.name for value in graph.output))
