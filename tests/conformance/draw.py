"""Builds one random model around one operator, in any opset that has the operator."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

VENDOR = "com.microsoft"
DYNAMIC_SHARE = 0.25
RECIPES = {}


def recipe(*operators, rounds=1, types=None):
    """Register a function that gives the inputs and attributes of a node, in its newest form.

    Each round has a case for each of its types and versions. By default the types are those that
    the standard allows for its first input.
    """

    def register(function):
        RECIPES.update(dict.fromkeys(operators, (function, rounds, types)))
        return function

    return register


@dataclass
class Operand:
    array: np.ndarray
    is_constant: bool
    dynamic: tuple[int, ...] = ()


class Draw:
    def __init__(self, operator, version, dtype, seed):
        self.operator, self.version, self.dtype = operator, version, np.dtype(dtype)
        self.random = np.random.default_rng(seed)
        self.outputs = 1
        self.step = 0
        self.is_dynamic = self.chance(DYNAMIC_SHARE)
        self.is_float = "float" in self.dtype.name

    def chance(self, probability=0.5):
        return bool(self.random.random() < probability)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, value):
        return value if self.chance() else None

    def int(self, least, most):
        return int(self.random.integers(least, most + 1))

    def ints(self, count, least, most):
        return [self.int(least, most) for _ in range(count)]

    def shape(self, least_rank=1, most_rank=3):
        return self.ints(self.int(least_rank, most_rank), 1, 5)

    def axis(self, rank):
        """Axes could not be negative before opset 11."""
        return self.int(-rank * (self.version >= 11), rank - 1)

    def axes(self, rank, count=None):
        chosen = self.random.permutation(rank)[: count or self.int(1, rank)].tolist()
        return [axis - rank * (self.version >= 11 and self.chance()) for axis in chosen]

    def array(self, shape, dtype=None, within=None):
        """Integers take their whole range, unless `within` is given."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if "float" in dtype.name:
            return np.asarray(self.random.uniform(*(within or (-2, 2)), shape)).astype(dtype)
        least, most = within or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        least = max(least, np.iinfo(dtype).min)
        return np.asarray(self.random.integers(least, most, shape, dtype, endpoint=True))

    def data(self, shape, dtype=None, within=None, dynamic=(0,)):
        """An argument of the model. In some models, the axes `dynamic` are."""
        axes = [d for d in dynamic if self.is_dynamic and d < len(shape) and shape[d] > 1]
        return Operand(self.array(shape, dtype, within), False, tuple(axes))

    def weight(self, shape, dtype=None, within=None):
        return Operand(self.array(shape, dtype, within), True)

    def constant(self, elements, dtype=np.int64):
        return Operand(np.asarray(elements, dtype), True)

    def parameter(self, elements, dtype=np.int64):
        """A constant in most models, and an argument in the others."""
        return Operand(np.asarray(elements, dtype), self.chance(0.7))

    def _in_own_version(self, inputs, attributes):
        """Inputs that were attributes become those, and attributes yet to come are left out."""
        own = onnx.defs.get_schema(self.operator, self.version)
        newest = onnx.defs.get_schema(self.operator)
        if len(own.inputs) < len(newest.inputs) and self.operator != "Resize":
            for formal, operand in list(zip(newest.inputs, inputs, strict=False))[
                len(own.inputs) :
            ]:
                name = {"K": "k", "constant_value": "value"}.get(formal.name, formal.name)
                if operand is not None and name in own.attributes:
                    array = operand.array
                    attributes[name] = array.item() if name == "k" else array.tolist()
            inputs = inputs[: len(own.inputs)]
        return inputs, {name: value for name, value in attributes.items() if name in own.attributes}

    def model(self, inputs, attributes):
        """The model, whose results have no types yet, and its arguments."""
        domain, _, op_type = self.operator.rpartition(".")
        if onnx.defs.has(self.operator):
            inputs, attributes = self._in_own_version(inputs, attributes)
        while inputs[-1] is None:
            inputs = inputs[:-1]
        named = {f"in{n}": operand for n, operand in enumerate(inputs) if operand is not None}
        names = [f"in{n}" * (operand is not None) for n, operand in enumerate(inputs)]
        outputs = self.outputs
        outputs = [f"out{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
        graph = helper.make_graph(
            [helper.make_node(op_type, names, outputs, "node", domain=domain, **attributes)],
            "main",
            [described(name, o.array, o.dynamic) for name, o in named.items() if not o.is_constant],
            [onnx.ValueInfoProto(name=name) for name in outputs if name],
            [numpy_helper.from_array(o.array, name) for name, o in named.items() if o.is_constant],
        )
        opsets = [helper.make_opsetid("", self.version), helper.make_opsetid(VENDOR, 1)]
        model = helper.make_model(graph, opset_imports=opsets[: 1 + bool(domain)], ir_version=10)
        return model, [operand.array for operand in named.values() if not operand.is_constant]


def described(name, array, dynamic=()):
    shape = [None if axis in dynamic else size for axis, size in enumerate(array.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
