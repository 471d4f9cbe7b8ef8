"""One random `linalg.generic`: its loops, operands, indexing maps and payload."""

from dataclasses import dataclass, replace
from math import prod

from tests.fuzz.buffers import Extent, Memref, listed
from tests.fuzz.knowledge import ANY, PRECISION
from tests.fuzz.payloads import Payload, Value, addable, firm


@dataclass
class Operand:
    value: Memref | Value
    indices: list[str]
    """Affine expressions of d0, d1, ..."""

    @property
    def element(self):
        return self.value.element if isinstance(self.value, Memref) else self.value.type


@dataclass
class Generic:
    loops: list[Extent]
    parallel: list[int]
    inputs: list[Operand]
    outputs: list[Operand]
    arguments: list[Value] = ()
    positions: list[Value] = ()
    """The payload's name for each loop's index, if it uses them."""
    lines: list[str] = ()
    yielded: list[Value] = ()

    @property
    def operands(self):
        return self.inputs + self.outputs

    def map(self, operand):
        return (
            f"affine_map<({listed(f'd{n}' for n in range(len(self.loops)))})"
            f" -> ({listed(operand.indices)})>"
        )

    def text(self):
        kinds = [
            '"parallel"' if n in self.parallel else '"reduction"' for n in range(len(self.loops))
        ]
        maps = listed(map(self.map, self.operands))
        lines = [f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{listed(kinds)}]}}"]
        lines.append(
            f"{clauses([o.value for o in self.inputs], [o.value for o in self.outputs])} {{"
        )
        lines.append(f"^bb0({listed(f'{a}: {a.type}' for a in self.arguments)}):")
        lines += [
            f"{position} = linalg.index {n} : index" for n, position in enumerate(self.positions)
        ]
        return [*lines, *self.lines, f"linalg.yield {typed(self.yielded)}", "}"]


def typed(values):
    return f"{listed(values)} : {listed(value.type for value in values)}"


def clauses(ins, outs):
    return (f"ins({typed(ins)}) " if ins else "") + f"outs({typed(outs)})"


def plain(loops):
    return [f"d{loop}" for loop in loops]


def _odd_index(c, loops, loop):
    """An index that is not just the loop's, and the extent that it needs."""
    extent, other = loops[loop], c.below(len(loops))
    last, d, k = max(extent.size - 1, 0), f"d{loop}", c.pick([2, 3, 4])
    stride, dilation = c.pick([1, 2, 3]), c.pick([1, 2])
    reach = last * stride + max(loops[other].size - 1, 0) * dilation
    index, most = c.weighted(
        {
            (f"{d} * {stride} + d{other} * {dilation}", reach): 5,
            (f"{d} + {k}", last + k): 2,
            (f"{d} * {k}", last * k): 2,
            (f"{last} - {d}", last): 2,
            (f"{k - 2}", k - 2): 2,
            (f"{d} floordiv {k}", last // k): 2,
            (f"({d} + 1) mod {k}", k - 1): 2,
            (f"({d} + d{other}) ceildiv {k}", (last + loops[other].size) // k + 1): 1,
        }
    )
    return index, Extent(most + 1 + c.below(2), extent.dynamic and c.chance(70))


class GenericMaker:
    """`kernel` has the choices, the function, the element types and the buffers made so far."""

    def __init__(self, kernel, loops, parallel):
        self.kernel, self.c, self.function = kernel, kernel.choices, kernel.function
        self.op = Generic(loops, parallel, [], [])
        self.reduces = len(parallel) < len(loops)

    def fitting(self, buffer, among):
        """Loops of `among` that index the buffer, if there are such."""
        left, found = list(among), []
        for extent in buffer.extents:
            if (loop := next((n for n in left if self.op.loops[n] is extent), None)) is None:
                return None
            left.remove(loop)
            found.append(loop)
        return found

    def add_output(self):
        c, loops = self.c, self.op.loops
        own = self.op.parallel
        if self.reduces and self.op.outputs and c.chance(25):
            own = range(len(loops))
        taken = [operand.value.storage for operand in self.op.outputs]
        for buffer in reversed(self.kernel.written):
            found = self.fitting(buffer, own)
            if (
                found is not None
                and len(found) == len(own)
                and buffer.storage not in taken
                and firm(buffer.known)
                and c.chance(60)
            ):
                return self.op.outputs.append(Operand(buffer, plain(found)))
        order = c.shuffled(own) if c.chance(15) else list(own)
        indices, extents = plain(order), [loops[loop] for loop in order]
        element = c.pick(self.kernel.types)
        if not self.reduces and not self.kernel.last and c.chance(50):
            return self.op.outputs.append(
                Operand(self.function.temporary(element, extents), indices)
            )
        if order and extents[0].size and c.chance(6):
            size = extents[0].size
            indices[0], reach = c.pick(
                [
                    (f"{indices[0]} * 2 + 1", 2 * size + 1),
                    (f"{max(size - 1, 0)} - {indices[0]}", size),
                ]
            )
            extents[0] = Extent(reach)
        if c.chance(5):
            indices, extents = ["1", *indices], [Extent(2), *extents]
        buffer = self.function.initialized(element, extents, exact=self.reduces, writable=True)
        self.op.outputs.append(Operand(buffer, indices))

    def add_input(self, needed=()):
        c, loops = self.c, self.op.loops
        every = range(len(loops))
        if not needed and c.chance(8):
            return self.op.inputs.append(
                Operand(self.function.scalar(c.pick(self.kernel.types)), [])
            )
        for buffer in reversed([] if needed else self.kernel.read + self.kernel.written):
            found = self.fitting(buffer, every)
            if (
                found is None
                or any(operand.value is buffer for operand in self.op.inputs)
                or not c.chance(70)
            ):
                continue
            same = [o for o in self.op.outputs if o.value.storage is buffer.storage]
            if not same or (
                not self.reduces and (same[0].value, same[0].indices) == (buffer, plain(found))
            ):
                return self.op.inputs.append(Operand(buffer, plain(found)))
        empty = any(extent.size == 0 and not extent.dynamic for extent in loops)
        order = [loop for loop in every if loop in needed or not c.chance(25)]
        order = c.shuffled(order) if c.chance(25) else order
        indices, extents = plain(order), [loops[loop] for loop in order]
        for axis, loop in enumerate(order):
            if loop not in needed and c.chance(12) and not empty:
                index, extent = _odd_index(c, loops, loop)
                if prod(e.size for e in extents) * extent.size <= 40_000 * extents[axis].size:
                    indices[axis], extents[axis] = index, extent
        if order and c.chance(3) and prod(e.size for e in extents) * extents[0].size < 5000:
            indices, extents = [*indices, indices[0]], [*extents, extents[0]]
        buffer = self.function.initialized(
            c.pick(self.kernel.types), extents, exact=self.reduces and not c.chance(20)
        )
        self.kernel.read.append(buffer)
        self.op.inputs.append(Operand(buffer, indices))

    def gather(self, p):
        """A load at an index from the data. One past the end is read too, and then discarded."""
        c = self.c
        extents = [Extent(c.pick([5, 1, 2, 37]), c.chance(20)) for _ in range(c.between(0, 2))]
        table = self.function.initialized(c.pick(self.kernel.types), extents)
        over = bool(extents) and c.chance(20)
        at = [
            p.op("arith.remui", p.get("index"), p.constant("index", e.size + over)) for e in extents
        ]
        value = p.emit(
            f"memref.load {table}[{listed(at)}] : {table.type}", table.element, table.known
        )
        for index, extent in zip(at, extents, strict=True) if over else ():
            inside = p.compare("ult", index, p.constant("index", extent.size))
            value = p.select(inside, value, p.constant(table.element))
        p.values.append(value)

    def effect(self, p):
        """A check that holds, or a store to a place that depends on the data."""
        at = p.op("arith.remui", p.get("index"), p.constant("index", 5))
        if self.c.chance(50):
            holds = p.compare("ult", at, p.constant("index", 5))
            p.lines.append(f'cf.assert {holds}, "a remainder is below its divisor"')
            return
        table = self.function.initialized("i32", [Extent(5)], writable=True)
        p.lines.append(f"memref.store {p.get('i32')}, {table}[{at}] : {table.type}")

    def reduce(self, p, old, count):
        """The new value of an output that is updated `count` times."""
        c, of = self.c, old.type
        ops = c.weighted({1: 5, 0: 3, 2: 2, 5: 1})
        if of not in PRECISION:
            term = p.compute(of, ops)
            if of != "i1" and c.chance(10):  # The order of the iterations matters.
                return p.op("arith.addi", p.op("arith.muli", old, p.constant(of, 3)), term)
            name = c.pick(
                ["addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui", "subi"]
            )
            return p.op(f"arith.{name}", old, term)
        factors = [v for v in p.values if v.type == of and v.known.exact][-2:]
        if len(factors) == 2 and not c.chance(45):
            known = (factors[0].known * factors[1].known).rounded(of)
            term = (
                p.op("arith.mulf", *factors, known=replace(known, product=not known.exact))
                if known.exact
                else factors[0]
            )
        else:
            term = p.compute(of, ops)
            term = term if firm(term.known) else p.get(of)
        pair = (term, old) if c.chance(40) else (old, term)
        total = old.known + term.known.summed(count) if term.known.exact else ANY
        if addable(total) and total.fits(of) and not c.chance(25):
            if c.chance(8):
                return p.op("arith.subf", old, term, known=total)
            return p.op("arith.addf", *pair, known=total)
        name = c.pick(["maximumf", "minimumf", "maxnumf", "minnumf"])
        known = old.known | term.known
        return p.op(
            f"arith.{name}",
            *pair,
            known=replace(known, signed_zero=False) if "num" in name else known,
        )

    def arg_extreme(self, p, best, where):
        """The first of the largest values, and its position."""
        value = p.get(best.type)
        better = p.compare(
            self.c.pick(["ogt", "olt", "oge"] if best.type in PRECISION else ["sgt", "ult"]),
            value,
            best,
        )
        loop = next(n for n in range(len(self.op.loops)) if n not in self.op.parallel)
        position = p.convert(self.op.positions[loop], where.type)
        return [p.select(better, value, best), p.select(better, position, where)]

    def make(self, repeats):
        """`repeats` is how often the op may run, so that its sums stay exact."""
        c, op, function = self.c, self.op, self.function
        for _ in range(c.weighted({1: 15, 2: 4, 3: 1})):
            self.add_output()
        for _ in range(c.weighted({1: 6, 2: 9, 0: 1, 3: 3, 4: 1, 7: 1})):
            self.add_input()
        sized = {index for operand in op.operands for index in operand.indices}
        if missing := [n for n in range(len(op.loops)) if f"d{n}" not in sized]:
            self.add_input(missing)
        op.arguments = [
            Value(function.name(), o.element, o.value.known or ANY) for o in op.operands
        ]
        inputs, olds = op.arguments[: len(op.inputs)], op.arguments[len(op.inputs) :]
        p = Payload(c, inputs, self.kernel.types, tame=function.tame, names=function.names)
        reduced = [
            self.reduces and not {*plain(range(len(op.loops)))} <= {*o.indices} for o in op.outputs
        ]
        ranks = reduced[:2] == [True, True] and c.chance(60)
        if op.loops and (ranks or c.chance(15)):
            op.positions = [Value(function.name(), "index") for _ in op.loops]
            p.values[:0] = op.positions
        if c.chance(8):
            p.values.append(function.scalar(c.pick(self.kernel.types)))
        p.values += function.scalars[-1:]
        if c.chance(7):
            self.gather(p)
        if c.chance(4) and prod(extent.size for extent in op.loops) <= 1200:
            self.effect(p)
        count = repeats * prod(e.size for n, e in enumerate(op.loops) if n not in op.parallel)
        op.yielded = self.arg_extreme(p, *olds[:2]) if ranks else []
        for operand, old, is_reduced in list(zip(op.outputs, olds, reduced, strict=True))[
            len(op.yielded) :
        ]:
            if is_reduced:
                op.yielded.append(self.reduce(p, old, count))
                continue
            if operand.value.known is not None and c.chance(25):
                p.values.append(old)
            ops = c.weighted(
                {
                    1: 8,
                    0: 3,
                    2: 5,
                    4: 4,
                    9: 2,
                    40: 1 if count * prod(e.size for e in op.loops) < 500 else 0,
                }
            )
            op.yielded.append(p.compute(old.type, ops))
        op.lines = p.lines
        return op


def may_repeat(op):
    """Whether running it again keeps what is known: no output feeds itself but by a reduction."""
    reduces = len(op.parallel) < len(op.loops)
    storages = [operand.value.storage for operand in op.outputs]
    if any(isinstance(o.value, Memref) and o.value.storage in storages for o in op.inputs):
        return False
    words = " ".join([*op.lines, *map(str, op.yielded)]).replace(",", " ").replace(")", " ").split()
    return (reduces and len(op.outputs) == 1) or not any(
        a.name in words for a in op.arguments[len(op.inputs) :]
    )
