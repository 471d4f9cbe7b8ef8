"""Seeded random kernels, each beside a twin that is one small step away.

    python -m bench.cliffs [FIRST_SEED [COUNT]]

That prints every pair, the worst last.
"""

import random
import statistics
import sys
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from bench.markdown import paragraph, table
from tests.corpus.generate import function, generic, shaped
from tests.support.running import run_checked

PAIRS = 200
LISTED = 12
BYTES = {"f64": 8, "f32": 4, "f16": 2}
_SIDES = (8, 16, 24, 32, 48, 64, 96, 128, 256)
_LEAST_ITERATIONS = 8_000
"""In a smaller kernel, the call and the cold cache would hide a cliff."""
_PRODUCT = "%p = arith.mulf %v0, %v1; %r = arith.addf %v2, %p"
_REMAINING = """Nearly all that remains is one kind: an operand that has to be transposed, in a
    kernel that does little else. The FPU has no shuffle, so 16-bit elements are transposed by
    scalar loads and stores, while the packed kernel runs at the DMA's rate."""
_SUM = "%r = arith.addf %v0, %v1"


class Family(NamedTuple):
    loops: str
    """Those with a + reduce. u and v are a window of 3."""
    maps: tuple[str, ...]
    body: str
    most_iterations: int = 40_000


FAMILIES = {
    "product": Family("i j +k", ("i k", "k j", "i j"), _PRODUCT, 400_000),
    "batch of products": Family("b i j +k", ("b i k", "b k j", "b i j"), _PRODUCT, 400_000),
    "matrix times vector": Family("i +k", ("i k", "k", "i"), _PRODUCT),
    "row-wise dot": Family("i +k", ("i k", "i k", "i"), _PRODUCT),
    "convolution": Family("i j f +u +v +c", ("i+u j+v c", "u v c f", "i j f"), _PRODUCT, 700_000),
    "depthwise": Family("i j c +u +v", ("i+u j+v c", "u v c", "i j c"), _PRODUCT, 150_000),
    "filter": Family("i j +u +v", ("i+u j+v", "u v", "i j"), _PRODUCT, 150_000),
    "add": Family("i j", ("i j", "i j", "i j"), _SUM),
    "scale by row": Family("i j", ("i j", "i", "i j"), "%r = arith.mulf %v0, %v1"),
    "bias": Family("i j k", ("i j k", "k", "i j k"), _SUM),
    "exp": Family("i j", ("i j", "i j"), "%r = math.exp %v0", 20_000),
    "row sum": Family("i +j", ("i j", "i"), _SUM),
    "column sum": Family("j +i", ("i j", "j"), _SUM),
    "row maximum": Family("i +j", ("i j", "i"), "%r = arith.maximumf %v0, %v1"),
}


@dataclass(frozen=True)
class Kernel:
    family: Family
    sizes: dict[str, int]
    element: str
    dynamic: str | None = None

    def shape(self, indices: str) -> tuple[int, ...]:
        sums = (index.split("+") for index in indices.split())
        return tuple(sum(self.sizes[loop] - 1 for loop in loops) + 1 for loops in sums)

    def _type(self, indices: str) -> str:
        sizes = zip(indices.split(), self.shape(indices), strict=True)
        shape = tuple("?" if self.dynamic in index.split("+") else n for index, n in sizes)
        return shaped("tensor", shape, self.element)

    @property
    def text(self) -> str:
        """The last argument has the result's first values, and so its size."""
        operands = {f"%a{n}": self._type(each) for n, each in enumerate(self.family.maps)}
        maps = [", ".join(each.split()) for each in self.family.maps]
        body = f"{self.family.body}; linalg.yield %r"
        line = "%result = " + generic(maps, self.family.loops, operands, self.element, body)
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in operands.items())
        return function(arguments, self.element, [line], self._type(self.family.maps[-1]))

    @property
    def work(self) -> int:
        return prod(self.sizes.values())

    def cycles(self) -> int:
        """Small whole numbers keep the sums exact in any order, in f16 too."""
        draw, dtype = np.random.default_rng(0), f"f{BYTES[self.element]}"
        arrays = (draw.integers(-1, 2, self.shape(each)).astype(dtype) for each in self.family.maps)
        return run_checked(self.text, *arrays).cycles


class Pair(NamedTuple):
    label: str
    kind: str
    change: str
    kernel: Kernel
    twin: Kernel


def pair(seed: int) -> Pair:
    draw = random.Random(seed)
    name, family = draw.choice(list(FAMILIES.items()))
    loops = family.loops.replace("+", "").split()
    sizes: dict[str, int] = {}
    while not _LEAST_ITERATIONS <= prod(sizes.values()) <= family.most_iterations:
        sizes = {loop: 3 if loop in "uv" else draw.choice(_SIDES) for loop in loops}
    kernel = Kernel(family, sizes, draw.choice(list(BYTES)))
    loop = draw.choice([loop for loop in loops if loop not in "uv"])
    match kind := ("size", "layout", "type", "dynamic size")[seed % 4]:
        case "size":
            size = sizes[loop] + draw.choice([-1, 1])
            change, twin = f"{loop} = {size}", replace(kernel, sizes=sizes | {loop: size})
        case "layout":
            maps = [each.split() for each in family.maps]
            number = draw.choice([n for n, each in enumerate(maps) if len(each) > 1])
            maps[number].insert(0, maps[number].pop())
            change = f"operand {number} as [{', '.join(maps[number])}]"
            twin = replace(kernel, family=family._replace(maps=tuple(map(" ".join, maps))))
        case "type":
            change = draw.choice([element for element in BYTES if element != kernel.element])
            twin = replace(kernel, element=change)
        case _:
            change, twin = f"{loop} = ?", replace(kernel, dynamic=loop)
    listed = " ".join(f"{loop}={n}" for loop, n in sizes.items() if loop not in "uv")
    return Pair(f"{name}, {kernel.element}, {listed}", kind, change, kernel, twin)


class Step(NamedTuple):
    ratio: float
    """Of the cycles for an iteration. A wider type is allowed what it has in bytes."""
    seed: int
    pair: Pair
    cycles: int
    twin_cycles: int

    def row(self) -> list[str | int]:
        figures = self.cycles, self.twin_cycles, f"{self.ratio:.2f}"
        return [f"{self.seed}: {self.pair.label}", self.pair.change, *figures]


def step(seed: int) -> Step:
    *_, kernel, twin = found = pair(seed)
    cycles, twin_cycles = kernel.cycles(), twin.cycles()
    allowed = twin.work / kernel.work * max(1, BYTES[twin.element] / BYTES[kernel.element])
    return Step(twin_cycles / cycles / allowed, seed, found, cycles, twin_cycles)


def cliffs_section() -> list[str]:
    steps = sorted(map(step, range(PAIRS)), reverse=True)
    ratios: dict[str, list[float]] = {}
    for each in sorted(steps, key=lambda each: each.seed):
        ratios.setdefault(each.pair.kind, []).append(each.ratio)
    kinds = [
        (kind, len(r), f"{statistics.median(r):.2f}", sum(n > 2 for n in r), f"{max(r):.2f}")
        for kind, r in ratios.items()
    ]
    method = f"""`bench/cliffs.py` draws {PAIRS} seeded kernels of {len(FAMILIES)} families, with
        sizes that are multiples of 8 and all operands in DRAM. Each gets a twin with one change: a
        size differs by 1, an operand has its last axis first, the type is another, or a size is
        `?`. The ratio compares their cycles for an iteration; a type that is n times as wide may
        take n times as long."""
    return [
        paragraph(method),
        table(("Change", "Pairs", "Median ratio", "Over 2", "Worst"), kinds),
        table(
            ("Seed and kernel", "Change", "Cycles", "Twin's", "Ratio"),
            (each.row() for each in steps[:LISTED]),
        ),
        paragraph(_REMAINING),
    ]


def main() -> None:
    first, count = (*map(int, sys.argv[1:]), *(0, PAIRS)[len(sys.argv) - 1 :])
    for each in sorted(map(step, range(first, first + count))):
        print(*each.row(), sep="  |  ")


if __name__ == "__main__":
    main()
