"""Small generics on memrefs, written from a line of text and run on one hart."""

import itertools
import re
from dataclasses import dataclass, field

import numpy as np

from snitch_lowering.target import records
from tests.support.running import lowered, run_checked

DTYPES = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "i32": np.int32}
ONE_HART = {"harts": 1, "resident": True}

PRODUCT = "%p = arith.mulf %v0, %v1; %r = arith.addf %v2, %p"
SUM = "%r = arith.addf %v0, %v1"
MAXIMUM = "%r = arith.maximumf %v0, %v1"


@dataclass(frozen=True)
class Kernel:
    """`maps` is like "m,k k,n m,n", with "-" for rank 0. The output is last, and gets `%r`.

    `dynamic` names the loops whose sizes the compiler is not told. Arguments are small integers,
    so that sums are exact in any order.
    """

    maps: str
    sizes: dict[str, int]
    body: str
    element: str = "f64"
    fill: float | None = None
    dynamic: str = ""
    elements: dict[int, str] = field(default_factory=dict)
    """The operands whose type is not `element`."""

    def _results(self):
        return [[] if text == "-" else text.split(",") for text in self.maps.split()]

    def _extent(self, expression):
        """An index is a sum of loops, each with an optional factor: "2*h+i"."""
        terms = re.findall(r"(?:(\d+)\*)?([a-z])", expression)
        if any(self.sizes[loop] == 0 for _, loop in terms):
            return 0
        return 1 + sum(int(factor or 1) * (self.sizes[loop] - 1) for factor, loop in terms)

    def _element(self, operand):
        return self.elements.get(operand, self.element)

    def _type(self, operand, results):
        sides = ["?" if set(e) & set(self.dynamic) else str(self._extent(e)) for e in results]
        return f"memref<{'x'.join([*sides, self._element(operand)])}>"

    @property
    def text(self):
        results = self._results()
        types = list(itertools.starmap(self._type, enumerate(results)))
        names = [f"%a{i}" for i in range(len(types))]
        maps = ", ".join(
            f"affine_map<({', '.join(self.sizes)}) -> ({', '.join(r)})>" for r in results
        )
        kinds = ", ".join(
            '"parallel"' if loop in results[-1] else '"reduction"' for loop in self.sizes
        )
        element = self._element(len(types) - 1)
        lines = [line if ":" in line else f"{line} : {element}" for line in self.body.split(";")]
        fill = f"""%start = arith.constant {self.fill} : {element}
          linalg.fill ins(%start : {element}) outs({names[-1]} : {types[-1]})"""
        inputs = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})"
        block = ", ".join(f"%v{i}: {self._element(i)}" for i in range(len(types)))
        return f"""
        func.func @main({", ".join(map(": ".join, zip(names, types, strict=True)))}) {{
          {"" if self.fill is None else fill}
          linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
              {inputs if names[:-1] else ""} outs({names[-1]} : {types[-1]}) {{
          ^bb0({block}):
            {chr(10).join(lines)}
            linalg.yield %r : {element}
          }}
          return
        }}"""

    def arguments(self):
        random = np.random.default_rng(1)
        return [
            random.integers(-2, 3, [self._extent(e) for e in results]).astype(
                DTYPES[self._element(i)]
            )
            for i, results in enumerate(self._results())
        ]

    def run(self, **options):
        """Runs under the emulator's checks, and compares with the reference evaluator."""
        return run_checked(self.text, *self.arguments(), **ONE_HART | options)

    def reasons(self, **options):
        """By topic, why it did not apply to the last nest; None if it did."""
        notes = records(lowered(self.text, "kernel", **ONE_HART | options))
        return {note["topic"]: note["reason"] for note in reversed(notes) if "applied" in note}
