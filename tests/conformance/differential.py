"""Seeded random uses of each operator, over its versions, attributes and element types.

The answers come from where `--check` takes them.
"""

import warnings
import zlib

import numpy as np
import onnx

from snitch_backend.comparison import Tolerance
from snitch_backend.importers.onnx_layer.answers import Answers, NoAnswers
from snitch_backend.importers.onnx_layer.nodes import OPSET
from snitch_backend.importers.onnx_layer.versions import OLDEST_OPSET
from tests.conformance import recipes, vendor_recipes  # noqa: F401
from tests.conformance.draw import RECIPES, Draw, described
from tests.conformance.judge import Case
from tests.conformance.programs import PROGRAMS
from tests.conformance.standard import TYPES

_SPELLINGS = {"float32": "float", "float64": "double"}
_VENDOR_OPSET = 21
_ANSWERED_IN_F32 = ("DFT", "Erf", "Gelu", "GroupNormalization", "LRN", "STFT")
"""For f64 too, the answers come from a function or a constant in f32."""
_PROGRAM_OPSETS = (11, 12, 13, 16, 19, 21, 23, 24, 25)
OPERATORS = [*RECIPES, *PROGRAMS]


def _versions(operator):
    if not onnx.defs.has(operator):
        return [_VENDOR_OPSET]
    opsets = [v for v in range(OLDEST_OPSET, OPSET + 1) if onnx.defs.has(operator, v)]
    schemas = [onnx.defs.get_schema(operator, v) for v in opsets]
    return sorted({max(s.since_version, OLDEST_OPSET) for s in schemas if not s.deprecated})


def _allows(operator, version, dtype):
    if not onnx.defs.has(operator):
        return True
    formal = onnx.defs.get_schema(operator, version).inputs[operator == "Where"]
    return f"tensor({_SPELLINGS.get(dtype, dtype)})" in formal.types


def _plan(operator):
    """Pairs of a version and a type, in which each of both occurs."""
    versions, types = _versions(operator), RECIPES[operator][2] or TYPES
    by_type = {t: [v for v in versions if _allows(operator, v, t)] for t in types}
    pairs = [
        (allowed[-1 - n % len(allowed)], t)
        for n, (t, allowed) in enumerate(by_type.items())
        if allowed
    ]
    for version in set(versions) - {version for version, _ in pairs}:
        pairs += [(version, t) for t in types if version in by_type[t]][:1]
    return pairs


def _case(name, operator, version, dtype):
    draw = Draw(operator, version, dtype, zlib.crc32(name.encode()))
    model, arguments = draw.model(*RECIPES[operator][0](draw))
    with warnings.catch_warnings(action="ignore"):
        answers, _ = Answers(onnx.shape_inference.infer_shapes(model))(arguments)
    for output, answer in zip(model.graph.output, answers, strict=True):
        output.CopyFrom(described(output.name, answer, range(answer.ndim * draw.is_dynamic)))
    step = draw.step if np.issubdtype(answers[0].dtype, np.integer) else 0
    is_coarse = dtype == "float64" and operator in _ANSWERED_IN_F32
    tolerance = Tolerance(1e-6, 1e-6) if is_coarse else Tolerance(atol=draw.step or None)
    return Case(name, operator, model, arguments, answers, tolerance, step)


def _programs(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    for opset in _PROGRAM_OPSETS[name == "Constant" :]:
        header = f'<ir_version: 10, opset_import: ["": {opset}]>'
        model = onnx.parser.parse_model(f"{header} g (float[3, 4] x, int64 n) => {PROGRAMS[name]}")
        arguments = [random.normal(size=(3, 4)).astype(np.float32), np.array(random.integers(1, 4))]
        answers, _ = Answers(model)(arguments)
        yield Case(
            f"random_{name}_{opset}_{seed}", name.partition("_")[0], model, arguments, answers
        )


def differential_cases(seed=0, operators=OPERATORS):
    """A draw that neither onnxruntime nor `onnx.reference` runs is drawn again, a few times."""
    for operator in operators:
        if operator in PROGRAMS:
            yield from _programs(operator, seed)
            continue
        for number, (version, dtype) in enumerate(_plan(operator) * RECIPES[operator][1]):
            for attempt in "abc":
                name = f"random_{operator}_{version}_{dtype}_{seed}_{number}{attempt}"
                try:
                    yield _case(name, operator, version, dtype)
                    break
                except NoAnswers:
                    continue
