"""From an ONNX file to linalg."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

import snitch_backend.importers.onnx_layer.rules  # noqa: F401
from snitch_backend.errors import CompileError, InputError
from snitch_backend.importers.iree_opt import Refused
from snitch_backend.importers.onnx_layer.elements import Unsupported, is_packed
from snitch_backend.importers.onnx_layer.forms import Use, doubts
from snitch_backend.importers.onnx_layer.graph import Graph
from snitch_backend.importers.onnx_layer.linalg import explain, first_failing, lower
from snitch_backend.importers.onnx_layer.nodes import declared_shape, dtype_of
from snitch_backend.importers.onnx_layer.text import Text
from snitch_backend.importers.onnx_layer.values import Value
from snitch_backend.importers.onnx_layer.versions import OLDEST_OPSET
from snitch_backend.importers.onnx_layer.walk import (
    NodeFault,
    Scope,
    first_line,
    needed_for,
    opset_of,
)


class Imported(NamedTuple):
    text: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    uses: list[Use]


def load(data: bytes, path: Path) -> onnx.ModelProto:
    """Weights that are kept in other files are looked for beside `path`."""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise InputError(
            f"{path}: not an ONNX model, or a truncated one; export it again"
        ) from None
    if not model.HasField("graph") or not model.opset_import:
        raise InputError(f"{path}: the ONNX file holds no graph, or no opset; export it again")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        cause = f"cannot load its external weights: {first_line(error)}"
        raise InputError(
            f"{path}: {cause}; keep the weight file, whole, beside the model"
        ) from None
    return model


def arguments_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old models list their weights among their inputs."""
    weights = {initializer.name for initializer in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _axes(values: Iterable[onnx.ValueInfoProto]) -> Iterator[onnx.TensorShapeProto.Dimension]:
    return (axis for value in values for axis in value.type.tensor_type.shape.dim)


def fix_axes(model: onnx.ModelProto, dims: Mapping[str, int], path: Path) -> None:
    graph = model.graph
    named = sorted({axis.dim_param for axis in _axes(graph.input) if axis.dim_param})
    if unknown := [name for name in dims if name not in named]:
        known = f"its named axes are {', '.join(named)}" if named else "it has no named axes"
        raise InputError(f"{path}: no input has an axis named `{unknown[0]}`; {known}")
    for axis in _axes((*graph.input, *graph.value_info, *graph.output)):
        if axis.dim_param in dims:
            axis.dim_value = dims[axis.dim_param]


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    """ONNX raises almost anything on a model that is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except NodeFault as error:
        raise CompileError(str(error), str(path), stage="import") from error
    except Exception as error:
        cause = f"the ONNX model cannot be imported: {first_line(error)}"
        raise CompileError(cause, str(path), stage="import") from error


def _prepared(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without functions of its own, and with the sizes that only the whole graph shows."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    if 0 < opset_of(model.opset_import) < OLDEST_OPSET:
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    if all(axis.HasField("dim_value") for axis in _axes(model.graph.input)):
        return model
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except onnx.shape_inference.InferenceError:
        return model  # The walk finds the fault too, and names its node.


def _argument(graph: Graph, value: onnx.ValueInfoProto) -> Value:
    shape = declared_shape(value.type)
    if shape is None:
        raise Unsupported(f"its input `{value.name}` is not a tensor of known rank; make it one")
    try:
        return _passable(graph.new(dtype_of(value.type.tensor_type.elem_type), shape), value.name)
    except Unsupported as error:
        raise Unsupported(f"its input `{value.name}`: {error}") from None


def _passable(value: object, name: str) -> Value:
    if not isinstance(value, Value) or is_packed(value.dtype):
        raise Unsupported(f"`{name}` is not a tensor of whole bytes; cast or concatenate it")
    return value


def _written(model: onnx.ModelProto, outputs: list[str], uses: list[Use]) -> tuple[str, Text]:
    graph = Graph()
    arguments = {value.name: _argument(graph, value) for value in arguments_of(model.graph)}
    results = Scope(graph, opset_of(model.opset_import), uses).run(model.graph, arguments, outputs)
    if outputs == [value.name for value in model.graph.output]:
        results = list(map(_passable, results, outputs))
    tensors = [result for result in results if isinstance(result, Value)]
    name = model.graph.name or "main"
    return graph.text.module(name, list(arguments.values()), tensors), graph.text


def _blame(model: onnx.ModelProto, refusal: Refused, text: Text) -> str:
    if refusal.in_node and refusal.line:
        return explain(refusal, text, refusal.line)
    nodes = needed_for(model.graph.node, {value.name for value in model.graph.output})

    def written(count: int) -> tuple[str, Text]:
        """The first nodes, up to the results that the later ones or the model need."""
        needed = {value.name for value in model.graph.output}
        needed_for(nodes[count:], needed)
        return _written(
            model, [n for node in nodes[:count] for n in node.output if n and n in needed], []
        )

    if not nodes:
        return f"IREE cannot import it: {refusal}"
    position = first_failing(len(nodes), lambda count: written(count)[0])
    return explain(refusal, text, len(written(position)[1].origins) + 1)


def import_model(model: onnx.ModelProto, path: Path) -> Imported:
    inputs = tuple(value.name for value in arguments_of(model.graph))
    outputs = [value.name for value in model.graph.output]
    uses: list[Use] = []
    with _faults_of(path):
        model = _prepared(model)
        module, text = _written(model, outputs, uses)
    try:
        return Imported(lower(module, text), inputs, tuple(outputs), uses)
    except Refused as refusal:
        with _faults_of(path):
            raise NodeFault(_blame(model, refusal, text)) from None


def import_onnx(model: onnx.ModelProto, path: Path, dims: Mapping[str, int]) -> Imported:
    fix_axes(model, dims, path)
    imported = import_model(model, path)
    for doubt in doubts(imported.uses):
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    return imported
