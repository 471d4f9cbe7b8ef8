"""Writes a function on tensors, knowing the shape that each will have at run time."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

import numpy as np

DTYPES = {"f64": np.float64, "f32": np.float32, "i32": np.int32, "i64": np.int64, "i8": np.int8}
LIMIT = 100
"""Every element is a whole number within this, so sums are exact in any order and any type."""


@dataclass(frozen=True)
class Tensor:
    name: str
    element: str
    shape: tuple
    dynamic: tuple
    """For each dimension, whether the type hides its size."""

    @property
    def type(self):
        sizes = (
            "?" if hidden else str(n) for n, hidden in zip(self.shape, self.dynamic, strict=True)
        )
        return f"tensor<{'x'.join([*sizes, self.element])}>"

    @property
    def rank(self):
        return len(self.shape)


def commas(items):
    return ", ".join(map(str, items))


def handed_on(tensors, *scalars):
    names = [*(name for name, _ in scalars), *(t.name for t in tensors)]
    return f"{commas(names)} : {commas([*(of for _, of in scalars), *(t.type for t in tensors)])}"


def indexing_map(rank, results):
    return f"affine_map<({commas(f'd{d}' for d in range(rank))}) -> ({commas(results)})>"


def dims(positions):
    return [f"d{d}" for d in positions]


def is_float(element):
    return element[0] == "f"


class GraphWriter:
    def __init__(self, c):
        self.c = c
        self.values = np.random.default_rng(c.below(256))
        self.dynamism = c.pick([0, 0, 30, 80])
        self.sizes = c.pick(
            [[1, 2, 3, 4], [1, 2, 3, 4, 6, 8], [0, 1, 2, 5], [1, 6, 17, 24], [3, 16, 70]]
        )
        integers = [element for element in DTYPES if not is_float(element)]
        self.elements = c.pick([["f64"], ["f32"], ["f32", "i32"], integers, list(DTYPES)])
        self.lines = []
        self.globals = []
        self.arguments = []
        self.tensors = []
        """Those in scope."""
        self.counters = []
        """The name of each loop counter in scope, with the number of its values."""
        self.depth = 0
        self.names = 0

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def emit(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def define(self, element, shape, dynamic, text):
        """Emit `text`, in which RESULT stands for the new tensor's type."""
        tensor = Tensor(self.name(), element, tuple(shape), tuple(dynamic))
        self.lines.append(f"{tensor.name} = {text.replace('RESULT', tensor.type)}")
        return tensor

    @contextmanager
    def scope(self, *tensors):
        outer = self.tensors, self.counters
        self.tensors, self.counters = [*self.tensors, *tensors], list(self.counters)
        self.depth += 1
        yield
        self.depth -= 1
        self.tensors, self.counters = outer

    def argument(self, of, value):
        self.arguments.append((name := self.name(), of, value))
        return name

    def scalar(self, value, of):
        return self.emit(f"arith.constant {float(value) if is_float(of) else value} : {of}")

    def index(self, value):
        return self.scalar(value, "index")

    def hidden_index(self, value):
        """An index that the compiler cannot know, as an argument or computed on small tensors."""
        if self.c.chance(50) and len(self.arguments) < 12:
            return self.argument("index", np.array(value))
        name = self.argument("tensor<2xi64>", np.array([7, value - 2]))
        twos = self.emit("arith.constant dense<2> : tensor<2xi64>")
        sums = self.emit(f"arith.addi {name}, {twos} : tensor<2xi64>")
        element = self.emit(f"tensor.extract {sums}[{self.index(1)}] : tensor<2xi64>")
        return self.emit(f"arith.index_cast {element} : i64 to index")

    def size(self, tensor, dim):
        return self.emit(f"tensor.dim {tensor.name}, {self.index(dim)} : {tensor.type}")

    def find_size(self, value):
        """An index of this value, preferably the size of some tensor."""
        found = [(t, d) for t in self.tensors for d, n in enumerate(t.shape) if n == value]
        return self.size(*self.c.pick(found)) if found else self.hidden_index(value)

    def mask(self, rank):
        return tuple(self.c.chance(self.dynamism) for _ in range(rank))

    def shape(self):
        shape = [self.c.pick(self.sizes) for _ in range(self.c.pick([2, 1, 2, 3, 0, 4]))]
        while prod(shape) > 4000:
            shape.pop()
        return tuple(shape)

    def data(self, element, shape):
        """Integers take their whole range, unless they may become floats, which must be exact."""
        if any(map(is_float, self.elements)):
            return self.values.integers(-9, 10, shape).astype(DTYPES[element])
        limits = np.iinfo(DTYPES[element])
        return np.asarray(self.values.integers(limits.min, limits.max, shape, limits.dtype, True))

    def literal(self, element, shape):
        data = self.data(element, () if self.c.chance(20) else shape)
        return f'dense<"0x{data.tobytes().hex()}">' if data.ndim else f"dense<{data.item()}>"

    def source(self, element, shape):
        """A new argument or constant."""
        if self.c.chance(30) and prod(shape):
            text = f"arith.constant {self.literal(element, shape)} : RESULT"
            return self.define(element, shape, [False] * len(shape), text)
        typed = Tensor("", element, tuple(shape), self.mask(len(shape)))
        name = self.argument(typed.type, self.data(element, shape))
        return Tensor(name, element, typed.shape, typed.dynamic)

    def pick(self, wanted=lambda tensor: True):
        """Mostly a recent tensor, so that chains form."""
        fitting = [tensor for tensor in reversed(self.tensors) if wanted(tensor)]
        return self.c.pick(fitting[:2] if self.c.chance(60) else fitting) if fitting else None

    def like(self, element, shape):
        found = self.pick(lambda t: (t.element, t.shape) == (element, tuple(shape)))
        return found if found and self.c.chance(85) else self.source(element, shape)

    def cast(self, tensor, dynamic):
        if tensor.dynamic == tuple(dynamic):
            return tensor
        text = f"tensor.cast {tensor.name} : {tensor.type} to RESULT"
        return self.define(tensor.element, tensor.shape, dynamic, text)

    def empty(self, element, shape, dynamic):
        sizes = [self.find_size(n) for n, hidden in zip(shape, dynamic, strict=True) if hidden]
        return self.define(element, shape, dynamic, f"tensor.empty({commas(sizes)}) : RESULT")

    def filled(self, element, shape, dynamic):
        empty = self.empty(element, shape, dynamic)
        value = self.scalar(self.c.below(3), element)
        text = f"linalg.fill ins({value} : {element}) outs({empty.name} : RESULT) -> RESULT"
        return self.define(element, shape, dynamic, text)

    def generics(self, rank, inputs, outputs, payload):
        """Operands are pairs of a tensor and its map's results. `payload` gives what to yield."""
        operands = [*inputs, *outputs]
        maps = commas(indexing_map(rank, results) for _, results in operands)
        kinds = commas(
            '"parallel"' if all(d in results for _, results in outputs) else '"reduction"'
            for d in dims(range(rank))
        )
        names = [self.name() for _ in operands]
        typed = (f"{name}: {t.element}" for name, (t, _) in zip(names, operands, strict=True))
        results = [replace(out, name=self.name()) for out, _ in outputs]
        self.lines.append(
            f"{commas(t.name for t in results)} = linalg.generic"
            f" {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({handed_on([t for t, _ in inputs])}) outs({handed_on([t for t, _ in outputs])})"
            f" {{\n^bb0({commas(typed)}):"
        )
        yielded = payload(*names)
        self.lines.append(f"linalg.yield {yielded} : {commas(t.element for t in results)}")
        self.lines.append(f"}} -> ({commas(t.type for t in results)})")
        return results

    def generic(self, rank, inputs, output, payload):
        return self.generics(rank, inputs, [output], payload)[0]

    def text(self, results):
        arguments = commas(f"{name}: {of}" for name, of, _ in self.arguments)
        names, types = commas(t.name for t in results), commas(t.type for t in results)
        header = f"func.func @main({arguments}) -> ({types}) {{"
        return "\n".join([*self.globals, header, *self.lines, f"return {names} : {types}", "}\n"])
