"""Small networks on tensors, written layer by layer, for tests and benchmarks of tiling."""

import numpy as np

DTYPES = {"f64": np.float64, "f32": np.float32, "f16": np.float16}


class Network:
    """A value is a name and a shape."""

    def __init__(self, element="f64", seed=0):
        self.element, self.random = element, np.random.default_rng(seed)
        self.parameters, self.arguments, self.lines, self.count = [], [], [], 0
        self.lines.append(f"%zero = arith.constant 0.0 : {element}")

    def type(self, shape):
        return f"tensor<{'x'.join([*map(str, shape), self.element])}>"

    def typed(self, *values):
        return f"{', '.join(v[0] for v in values)} : {', '.join(self.type(v[1]) for v in values)}"

    def define(self, text, shape):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}", tuple(shape)

    def tensor(self, *shape, constant=False):
        """Random values, as an argument or as a constant."""
        return self.given(self.random.uniform(-1, 1, shape).astype(DTYPES[self.element]), constant)

    def given(self, values, constant=False):
        shape = values.shape
        if constant:
            text = f'arith.constant dense<"0x{values.tobytes().hex()}"> : {self.type(shape)}'
            return self.define(text, shape)
        self.parameters.append(f"%a{len(self.arguments)}: {self.type(shape)}")
        self.arguments.append(values)
        return f"%a{len(self.arguments) - 1}", shape

    def empty(self, shape):
        return self.define(f"tensor.empty() : {self.type(shape)}", shape)

    def structured(self, op, inputs, output):
        operands = f"ins({self.typed(*inputs)}) outs({self.typed(output)})"
        return self.define(f"linalg.{op} {operands} -> {self.type(output[1])}", output[1])

    def zeros(self, shape):
        return self.filled(shape, "%zero")

    def filled(self, shape, value):
        output = self.typed(self.empty(shape))
        text = f"linalg.fill ins({value} : {self.element}) outs({output}) -> {self.type(shape)}"
        return self.define(text, shape)

    def generic(self, loops, inputs, output, body):
        """Operands are (value, indices). A loop marked + reduces. `body` makes %r of %x0, ..."""
        names = ", ".join(loops.replace("+", "").split())
        maps = ", ".join(f"affine_map<({names}) -> ({at})>" for _, at in (*inputs, output))
        kinds = ", ".join('"reduction"' if "+" in d else '"parallel"' for d in loops.split())
        arguments = ", ".join(f"%x{n}: {self.element}" for n in range(len(inputs) + 1))
        lines = " ".join(f"{line} : {self.element}\n" for line in [*body, "linalg.yield %r"])
        operands = f"ins({self.typed(*(v for v, _ in inputs))}) outs({self.typed(output[0])})"
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands}"
        shape = output[0][1]
        return self.define(f"{head} {{\n^bb0({arguments}):\n{lines}}} -> {self.type(shape)}", shape)

    def product(self, x, w, transposed=False, start=None):
        shape = (x[1][0], w[1][0 if transposed else 1])
        op = "matmul_transpose_b" if transposed else "matmul"
        return self.structured(op, [x, w], start or self.zeros(shape))

    def biased(self, x, bias):
        body = ["%s = arith.addf %x0, %x1", "%r = arith.maximumf %s, %zero"]
        return self.generic("i j", [(x, "i, j"), (bias, "j")], (self.empty(x[1]), "i, j"), body)

    def softmax(self, x):
        return self.structured("softmax dimension(1)", [x], self.empty(x[1]))

    def text(self, *results):
        types = ", ".join(self.type(shape) for _, shape in results)
        body = "\n".join([*self.lines, f"return {self.typed(*results)}"])
        return f"func.func @main({', '.join(self.parameters)}) -> ({types}) {{\n{body}\n}}\n"


def matrix_product(m, k, n, element="f64", transposed=False, constant=False):
    """Its text and arguments."""
    net = Network(element)
    x, w = net.tensor(m, k), net.tensor(*((n, k) if transposed else (k, n)), constant=constant)
    return net.text(net.product(x, w, transposed)), net.arguments
