"""Random memref kernels, each with its inputs, its target and what its results may differ by."""

from dataclasses import replace
from math import prod

from tests.fuzz import named, surroundings
from tests.fuzz.buffers import Extent, Function, Memref, listed
from tests.fuzz.cases import Case
from tests.fuzz.generics import GenericMaker, typed
from tests.fuzz.knowledge import PRECISION, WIDTH
from tests.fuzz.loop_nests import scalar_loops
from tests.fuzz.payloads import Payload, Value

SIZES = {
    2: 8,
    1: 6,
    3: 8,
    4: 8,
    5: 6,
    7: 6,
    8: 8,
    0: 1,
    9: 3,
    13: 4,
    16: 4,
    17: 4,
    31: 2,
    33: 3,
    64: 2,
    67: 2,
    131: 1,
}
"""With their weights: primes, multiples of the lanes and harts, one past a repeat and a body."""

LONG_SIZES = (257, 1031, 4099, 9001, 65_537, 131_073)
"""Past a tile, a count of FREP and a count of a stream."""

ITERATIONS = {150: 45, 1200: 40, 12_000: 13, 140_000: 2}
"""The most that one op may have, with the weight of each limit."""


class _Kernel:
    def __init__(self, choices):
        self.choices = c = choices
        self.function = Function(c, tame=c.chance(12))
        every = [*PRECISION, *WIDTH]
        self.types = [
            c.weighted({"f64": 30, "f32": 30, "f16": 12, "bf16": 4} | dict.fromkeys(WIDTH, 4))
        ]
        self.types += [c.pick(every) for _ in range(c.weighted({0: 13, 1: 4, 3: 3}))]
        self.iterations = c.weighted(ITERATIONS)
        self.dynamic_percent = c.weighted({0: 7, 40: 2, 100: 1})
        self.read, self.written = [], []
        self.last = False

    def new_loops(self, count, taken=1):
        """Extents of `count` loops that, with `taken` others, stay within the limit."""
        c, extents = self.choices, []
        for left in reversed(range(count)):
            room = max(self.iterations // max(taken, 1), 1)
            sizes = {n: weight for n, weight in SIZES.items() if n <= max(room >> left, 1)}
            if self.iterations > 2000:
                sizes |= {n: 25 for n in LONG_SIZES if n <= room} | {n: 12 for n in sizes if n > 16}
            extents.append(Extent(c.weighted(sizes), c.chance(self.dynamic_percent)))
            taken *= max(extents[-1].size, 1)
        return c.shuffled(extents)

    def loops(self):
        """Mostly those of an earlier buffer, so that ops form chains that can fuse."""
        c = self.choices
        earlier = self.written + self.read
        if not earlier or c.chance(12):
            kept = self.new_loops(c.weighted({1: 6, 2: 9, 0: 1, 3: 4, 4: 1, 5: 1}))
            if kept and c.chance(45):
                return kept, sorted(
                    c.shuffled(range(len(kept)))[: len(kept) - c.between(1, min(len(kept), 3))]
                ) if c.chance(40) else list(range(len(kept) - 1))
            return kept, list(range(len(kept)))
        kept = list(dict.fromkeys((c.pick(earlier) if c.chance(45) else self.written[-1]).extents))
        parallel = list(range(len(kept)))
        if kept and c.chance(20):
            return kept, parallel[:-1]
        if len(kept) < 5 and c.chance(35):
            kept += self.new_loops(1, prod(max(extent.size, 1) for extent in kept))
        return kept, parallel

    def wrote(self, buffer, known):
        storage = buffer.storage
        storage.known = known if storage.known is None else storage.known | known
        if buffer.element in PRECISION:
            storage.known = storage.known.rounded(buffer.element)
        self.written.append(buffer)

    def step(self):
        c = self.choices
        way = c.weighted(
            {
                None: 80,
                named.contraction: 11,
                named.movement: 4,
                named.arithmetic: 3,
                named.softmax: 2,
                scalar_loops: 4,
            }
        )
        if self.written and c.chance(15):
            self.scalar_code()
        if way is not None:
            return self.wrote(*way(self))
        op = GenericMaker(self, *self.loops()).make(surroundings.REPEATS)
        surroundings.write(self.function, op)
        for operand, value in zip(op.outputs, op.yielded, strict=True):
            self.wrote(operand.value, value.known)

    def scalar_code(self):
        """Between two ops, read an element that one wrote, and store it or keep it for the next."""
        c, function = self.choices, self.function
        source = c.pick(self.written)
        if not all(extent.size for extent in source.extents):
            return
        first, second = (
            listed(function.index(c.below(e.size)) for e in source.extents) for _ in range(2)
        )
        name = function.emit(f"memref.load {source}[{first}] : {source.type}")
        if c.chance(50):
            function.lines.append(f"memref.store {name}, {source}[{second}] : {source.type}")
        function.scalars.append(Value(name, source.element, source.known))

    def scalar_results(self):
        """An element that the kernel wrote, and scalar code on it."""
        function, buffer = self.function, self.choices.pick(self.written)
        values = [function.scalar(self.choices.pick(self.types))]
        p = Payload(
            self.choices,
            values,
            self.types,
            tame=function.tame,
            names=function.names,
            lines=function.lines,
        )
        if all(extent.size for extent in buffer.extents):
            at = listed(function.index(extent.size - 1) for extent in buffer.extents)
            p.values.append(
                p.emit(f"memref.load {buffer}[{at}] : {buffer.type}", buffer.element, buffer.known)
            )
        return [p.values[-1], p.compute(self.choices.pick(self.types), self.choices.between(0, 4))]

    def options(self):
        c, options = self.choices, {}
        if c.chance(20):
            options["machine"] = {
                "compute_harts": c.pick([8, 4, 2, 5]),
                "tcdm_bytes": c.pick([32768, 65536]),
                "tcdm_banks": c.pick([32, 16]),
                "frep_depth": c.pick([32, 16, 8]),
                "has_divider": c.chance(30),
            }
        if c.chance(45):
            options["harts"] = min(
                c.pick([1, 1, 2, 3, 7]), options.get("machine", {}).get("compute_harts", 8)
            )
        if self.function.footprint_bytes < (6000 if "machine" in options else 40_000) and c.chance(
            30
        ):
            options["resident"] = True
        if self.function.tame and c.chance(70):
            options["fast_math"] = True
        if "machine" in options and c.chance(40):
            options["machine"] |= {"has_copift": False, "has_indirect_streams": False}
        return options


def indented(lines):
    depth, result = 0, []
    for line in "\n".join(lines).splitlines():
        result.append("  " * (depth - line.startswith(("}", "^"))) + line)
        depth += line.count("{") - line.count("}")
    return "\n".join(result) + "\n"


def random_kernel(choices):
    kernel = _Kernel(choices)
    steps = choices.weighted({1: 45, 2: 30, 3: 17, 5: 8})
    for left in reversed(range(steps)):
        kernel.last = left == 0
        kernel.step()
    results = kernel.scalar_results() if choices.chance(12) else []
    function, options = kernel.function, kernel.options()
    parameters = listed(f"{value}: {value.type}" for value, _ in function.arguments)
    head = f"func.func @main({parameters}) -> ({listed(value.type for value in results)}) {{"
    ending = f"return {typed(results)}" if results else "return"
    known = {
        f"mem{n}": v.known for n, (v, _) in enumerate(function.arguments) if isinstance(v, Memref)
    }
    known |= {f"out{n}": value.known for n, value in enumerate(results)}
    if options.get("fast_math"):
        known = {key: replace(each, signed_zero=False) for key, each in known.items()}
    text = indented([*function.preamble, head, *function.lines, ending, "}"])
    return Case(text, [array for _, array in function.arguments], options, known)
