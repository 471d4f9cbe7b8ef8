"""The node tests that come with the `onnx` package."""

import importlib
import warnings

import numpy as np
import onnx
from onnx.backend.test.case import node as node_tests
from onnx.backend.test.loader import load_model_tests

from snitch_backend.comparison import Tolerance
from tests.conformance.judge import Case

TYPES = [
    *("float32", "float64", "float16", "bfloat16", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
]
_ELEMENTS = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in TYPES}


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value)


def _counts(test):
    """A standard operator on tensors of our types. An "expanded" test repeats another."""
    graph = test.model.graph
    return (
        "_expanded" not in test.name
        and all(node.domain == "" for node in graph.node)
        and all(v.type.tensor_type.elem_type in _ELEMENTS for v in (*graph.input, *graph.output))
    )


def standard_cases(modules=()):
    """All of them, or those of some modules of `onnx.backend.test.case.node`, which is faster."""
    with warnings.catch_warnings(action="ignore"):
        for module in modules:
            importlib.import_module(f"{node_tests.__name__}.{module}")
        tests = node_tests._NodeTestCases if modules else load_model_tests(kind="node")
    return [
        Case(
            test.name,
            test.model.graph.node[-1].op_type,
            test.model,
            *(list(map(_array, arrays)) for arrays in test.data_sets[0]),
            Tolerance(test.rtol, test.atol),
        )
        for test in tests
        if _counts(test)
    ]
