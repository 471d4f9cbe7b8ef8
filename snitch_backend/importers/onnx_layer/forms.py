"""Which opsets, attributes and element types of each operator a test has shown to be right.

`make conformance` writes the list, from the cases that passed.
"""

import json
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from snitch_backend.importers.onnx_layer.nodes import Node, defaults_of, schema_of
from snitch_backend.importers.onnx_layer.values import Value

TESTED_FORMS = files(__name__.rpartition(".")[0]).joinpath("tested_forms.json")

_BY_VALUE = ("mode", "direction", "reduction", "auto_pad", "activation", "approximate", "rule")
"""Attributes whose name ends so choose among different computations."""


class Use(NamedTuple):
    op_type: str
    description: str
    forms: tuple[str, ...]


def forms_of(node: Node, opset: int) -> tuple[str, ...]:
    """Its version, the type of its data, and the attributes that differ from their defaults."""
    schema = schema_of(node.op_type, opset)
    defaults = {} if schema is None else defaults_of(schema)
    forms = [] if schema is None else [f"version {schema.since_version}"]
    data = node.inputs[1:2] if node.op_type == "Where" else node.inputs[:1]
    forms += (value.dtype.name for value in data if isinstance(value, Value))
    for name, value in node.attributes.items():
        if name not in defaults or not np.array_equal(value, defaults[name]):
            by_value = isinstance(value, str) and name.endswith(_BY_VALUE)
            forms.append(f"{name}={value}" if by_value else name)
    return tuple(forms)


def doubts(uses: Iterable[Use]) -> Iterator[str]:
    """A sentence for each operator that has an untested form, at its first such node."""
    tested: dict[str, list[str]] = json.loads(TESTED_FORMS.read_text(encoding="utf-8"))
    reported: set[str] = set()
    for op_type, description, forms in uses:
        untested = [form for form in forms if form not in tested.get(op_type, ())]
        if (untested or op_type not in tested) and op_type not in reported:
            reported.add(op_type)
            detail = f" with {', '.join(untested)}" if op_type in tested else ""
            yield (
                f"no test has shown {description} to be right{detail}; "
                "compare it with onnxruntime by `snitchc run --check`"
            )
