"""What a model should give, from programs that share nothing with the compiler or with IREE."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from snitch_backend.importers.onnx_layer.model import arguments_of
from snitch_backend.importers.onnx_layer.nodes import dtype_of
from snitch_backend.importers.onnx_layer.walk import first_line

_ROUNDED_AS_WRITTEN = {"QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear", "Constant"}
_INTEGER_PRODUCTS = (
    *("QLinearConv", "QLinearMatMul", "QGemm", "QAttention", "MatMulInteger"),
    *("DynamicQuantizeMatMul", "DynamicQuantizeLSTM"),
)
_MOVES = ("Flatten", "Identity", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class NoAnswers(Exception):
    """Says what each program failed on."""


def _as_declared(result: Any, output: onnx.ValueInfoProto) -> np.ndarray:
    """`onnx.reference` gives some results the type that NumPy promotes them to."""
    element = output.type.tensor_type.elem_type
    return np.asarray(result, dtype_of(element) if element else None)


class Answers:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        # Its fusions round in other places, so they are off. But its products of uint8 and int8
        # saturate on some x86 processors, and it takes an optimization to avoid those.
        levels = onnxruntime.GraphOptimizationLevel
        nodes = self._model.graph.node
        saturates = any(node.op_type.startswith(_INTEGER_PRODUCTS) for node in nodes)
        options.graph_optimization_level = (
            levels.ORT_ENABLE_EXTENDED if saturates else levels.ORT_DISABLE_ALL
        )
        options.add_session_config_entry("session.x64quantprecision", "1")
        data = self._model.SerializeToString()
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])

    def __call__(self, arguments: Sequence[np.ndarray]) -> tuple[list[np.ndarray], str]:
        """The results, and the name of the program that gave them."""
        names = (value.name for value in arguments_of(self._model.graph))
        feeds = dict(zip(names, arguments, strict=True))
        judges: dict[str, Callable[[], Any]] = {
            "onnxruntime": lambda: self._session,
            "onnx.reference": lambda: ReferenceEvaluator(self._model),
        }
        faults: list[str] = []
        for name, judge in judges.items():
            try:
                with np.errstate(all="ignore"):
                    results = cast(list[Any], judge().run(None, feeds))
                    return list(map(_as_declared, results, self._model.graph.output)), name
            except Exception as error:  # Neither has a common base for its errors.
                faults.append(f"{name}: {first_line(error)}")
        raise NoAnswers("; ".join(faults))

    @cached_property
    def steps(self) -> list[float]:
        """For each result, the step of the quantizer that it ends in, or 0.

        A sum in another order may fall on the other side of a rounding. A model that only
        quantizes and dequantizes has no such excuse.
        """
        graph = self._model.graph
        producers = {name: node for node in graph.node for name in node.output}
        constants = {tensor.name: tensor for tensor in graph.initializer}
        is_exact = all(node.op_type in (*_ROUNDED_AS_WRITTEN, *_MOVES) for node in graph.node)

        def step(name: str) -> float:
            while name in producers and producers[name].op_type in _MOVES:
                name = producers[name].input[0]
            if is_exact or (node := producers.get(name)) is None:
                return 0
            if node.op_type == "DequantizeLinear" and node.input[1] in constants:
                return float(onnx.numpy_helper.to_array(constants[node.input[1]]).max())
            has_scale = node.op_type == "QGemm" and any(node.input[7:8])
            return int(has_scale or node.op_type.startswith(("QLinear", "QuantizeLinear")))

        return [step(value.name) for value in graph.output]
