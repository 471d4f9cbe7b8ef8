"""Imperfect nests of scalar loops on integers, whose iterations may depend on each other."""

from tests.fuzz.buffers import Extent, listed
from tests.fuzz.knowledge import ANY

SIDE = 14
"""Two counters and an offset stay below this."""


class _Nest:
    def __init__(self, kernel):
        self.c, self.function = kernel.choices, kernel.function
        ranks = [self.c.pick([2, 1, 3]) for _ in range(self.c.between(2, 4))]
        self.buffers = [
            self.function.initialized("i32", [Extent(SIDE)] * rank, writable=True) for rank in ranks
        ]
        self.places = {}

    def index(self, counters):
        c = self.c
        first, second = c.pick(counters), c.pick(counters)
        return c.weighted(
            {first: 8, f"{first} + {second}": 1, f"{first} + 1": 1, f"7 - {first}": 1, "2": 1}
        )

    def place(self, buffers, counters):
        """Mostly where the buffer was used before, or the nest would seldom be independent."""
        buffer = self.c.pick(buffers)
        indices = self.places.get(buffer)
        used = " ".join(indices or ()).split()
        if (
            indices is None
            or any(w[0] == "%" and w not in counters for w in used)
            or self.c.chance(12)
        ):
            rank = len(buffer.extents)
            plain = [*counters, *["0"] * rank][:rank]
            indices = [self.index(counters) for _ in plain] if self.c.chance(40) else plain
        self.places[buffer] = indices
        return f"{buffer}[{listed(indices)}] : {buffer.type}"

    def loop(self, counters, values):
        c, function = self.c, self.function
        counter, carried, result = (function.name() for _ in range(3))
        stop = c.pick([5, 6, 3, 1, 0])
        bound = function.index(stop, dynamic=True) if c.chance(25) else stop
        head = (
            f"affine.for {counter} = {c.weighted({0: 5, 1: 1})} to {bound} step"
            f" {c.weighted({1: 5, 2: 1})}"
        )
        carries = c.chance(40)
        function.lines.append(
            f"{result} = {head} iter_args({carried} = {values[-1]}) -> i32 {{"
            if carries
            else f"{head} {{"
        )
        last = self.body([*counters, counter], [*values, carried] if carries else list(values))
        function.lines.append(f"affine.yield {last} : i32\n}}" if carries else "}")
        return [result] * carries

    def body(self, counters, values):
        c, function = self.c, self.function
        for _ in range(c.between(1, 3)):
            if len(counters) < 3 and c.chance(45):
                values += self.loop(counters, values)
                continue
            loaded = function.emit(f"affine.load {self.place(self.buffers, counters)}")
            other = c.pick(values) if c.chance(30) else values[-1]
            values.append(
                function.emit(f"arith.{c.pick(['addi', 'subi', 'muli'])} {loaded}, {other} : i32")
            )
            if c.chance(50):
                function.lines.append(
                    f"affine.store {values[-1]}, {self.place(self.buffers[1:], counters)}"
                )
        return values[-1]


def scalar_loops(kernel):
    nest, function = _Nest(kernel), kernel.function
    out = nest.buffers[-1]
    for result in nest.loop([], [function.scalar("i32").name]):
        function.lines.append(
            f"affine.store {result}, {out}[{listed([13] * len(out.extents))}] : {out.type}"
        )
    return out, ANY
