"""Models that are large for the compiler, and small for the emulator."""

import random
import re
from collections.abc import Callable
from functools import partial

import numpy as np

from tests.corpus import generate
from tests.corpus.generate import Case

_OPS = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
}
_REACH = 64
"""How far back an op takes its second operand: far enough to run out of registers."""


def long_payload(op_count: int) -> Case:
    """Each op uses the one before it, so none is dead. Factors are inputs, so none overflows."""
    draw = random.Random(0)
    steps: list[tuple[str, int]] = []
    for last in range(1, op_count + 1):
        op = draw.choice(list(_OPS))
        steps.append((op, 0 if op == "mulf" else draw.randrange(max(last - _REACH, 0), last)))
    names = ["%v0", "%v1", *(f"%t{number}" for number in range(op_count))]
    body = [
        f"{names[last + 1]} = arith.{op} {names[last]}, {names[other]}"
        for last, (op, other) in enumerate(steps, 1)
    ]

    def lines(x: str, y: str, result: str) -> list[str]:
        operands = {"%a0": x, "%a1": y, "%empty": result}
        payload = "; ".join([*body, f"linalg.yield {names[-1]}"])
        return ["%result = " + generate.generic(["i"] * 3, "i", operands, "f64", payload)]

    def reference(*inputs: np.ndarray) -> np.ndarray:
        values = list(inputs)
        for op, other in steps:
            values.append(_OPS[op](values[-1], values[other]))
        return values[-1]

    return generate.graph("f64", [(64,), (64,)], (64,), lines, reference)


def select_chain(length: int) -> Case:
    """The first link of the corpus's `select_chain`, repeated with a knob for each."""
    text = (generate.HERE / "graphs/select_chain/model.mlir").read_text(encoding="utf-8")
    maps, head, link, *_ = text.split("\n\n")
    constants = head.partition("\n")[2]
    shapes: list[generate.Shape] = [(1, 6, 5, 3), *[(1, 1, 1, 3)] * length]
    image, knob = (generate.shaped("tensor", shape, "f32") for shape in shapes[:2])
    knobs = ", ".join(f"%knob{number}: {knob}" for number in range(length))
    links = (
        re.sub(r"(%[a-z]+)([01])\b", lambda name, n=n: f"{name[1]}{int(name[2]) + n}", link)
        for n in range(length)
    )
    signature = f"func.func @main(%x0: {image}, {knobs}) -> {image} {{"
    lines = [maps, signature, constants, *links, f"return %x{length} : {image}", "}"]

    def reference(x: np.ndarray, *knobs: np.ndarray) -> dict[str, np.ndarray]:
        return {"out0": x - sum(knob for knob in knobs if not (knob == -1).all())}

    return Case("\n".join(lines), "f32", shapes, reference)


def dispatch_chain(count: int) -> Case:
    """Means of neighbours, again and again. Each is one shorter, so no two dispatches are equal."""
    shortest = 512  # Much less work would share a dispatch with its neighbours.

    def lines(*_: str) -> list[str]:
        found, last = ["%half = arith.constant 0.5 : f64"], "%a0"
        for length in reversed(range(shortest, shortest + count)):
            whole, part = (generate.shaped("tensor", (n,), "f64") for n in (length + 1, length))
            names = [f"%{name}{length}" for name in ("left", "right", "empty")]
            for offset, name in enumerate(names[:2]):
                box = f"[{offset}] [{length}] [1]"
                found.append(f"{name} = tensor.extract_slice {last}{box} : {whole} to {part}")
            found.append(f"{names[2]} = tensor.empty() : {part}")
            payload = (
                "%sum = arith.addf %v0, %v1; %mean = arith.mulf %sum, %half; linalg.yield %mean"
            )
            last = "%result" if length == shortest else f"%x{length}"
            operands = dict.fromkeys(names, part)
            found.append(f"{last} = " + generate.generic(["i"] * 3, "i", operands, "f64", payload))
        return found

    def reference(x: np.ndarray) -> np.ndarray:
        for _ in range(count):
            x = (x[:-1] + x[1:]) / 2
        return x

    return generate.graph("f64", [(shortest + count,)], (shortest,), lines, reference)


LOADS: dict[str, Callable[[], Case]] = {
    "payload_2000": partial(long_payload, 2000),
    "selects_54": partial(select_chain, 54),
    "selects_540": partial(select_chain, 540),
}
