"""The function under construction: its arguments, and memrefs of every provenance and layout."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from math import prod

import numpy as np

from tests.fuzz.knowledge import ANY, BYTES, PRECISION, SMALL, Known, random_array
from tests.fuzz.payloads import Value


@dataclass(frozen=True, eq=False)
class Extent:
    """A size that several loops and buffers share."""

    size: int
    dynamic: bool = False


@dataclass(eq=False)
class Storage:
    """An allocation, and what is known of all that it has held."""

    known: Known


@dataclass(eq=False)
class Memref:
    name: str
    element: str
    extents: list[Extent]
    storage: Storage
    shape: list[int | None]
    layout: tuple[list[int | None], int | None] | None = None
    """Strides and offset, unless it is contiguous. None stands for `?` in all of these."""

    def __str__(self):
        return self.name

    @property
    def known(self):
        return self.storage.known

    @property
    def strides_and_offset(self):
        rank = range(len(self.shape))
        return self.layout or ([times(*self.shape[axis + 1 :]) for axis in rank], 0)

    @property
    def type(self):
        sizes = "".join(f"{show(size)}x" for size in self.shape)
        if self.layout is None:
            return f"memref<{sizes}{self.element}>"
        strides, offset = self.layout
        layout = f"strided<[{', '.join(map(show, strides))}], offset: {show(offset)}>"
        return f"memref<{sizes}{self.element}, {layout}>"


def show(size):
    return "?" if size is None else str(size)


def times(*factors):
    return None if None in factors else prod(factors)


def static(size):
    """A size is a number, or the name of a value."""
    return size if isinstance(size, int) else None


def listed(items):
    return ", ".join(map(str, items))


@dataclass
class Function:
    choices: object
    tame: bool
    lines: list[str] = field(default_factory=list)
    preamble: list[str] = field(default_factory=list)
    """Globals and other functions."""
    arguments: list[tuple[Memref | Value, np.ndarray]] = field(default_factory=list)
    names: count = field(default_factory=count)
    footprint_bytes: int = 0

    def __post_init__(self):
        self.rng = np.random.default_rng(self.choices.below(1 << 16))
        self.sizes = {}
        self.scalars = []
        """Elements that scalar code has loaded."""
        self.views = []
        """Every memref that `initialized` or `temporary` gave."""

    def name(self):
        return f"%v{next(self.names)}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def data(self, element, exact=False):
        """What to know of new input."""
        if element not in PRECISION:
            return ANY
        return SMALL[element] if exact or self.tame or not self.choices.chance(35) else ANY

    def scalar(self, element, number=None):
        value = Value(self.name(), element, self.data(element))
        array = random_array(self.rng, element, (), value.known)
        self.arguments.append((value, array if number is None else np.array(number, array.dtype)))
        return value

    def index(self, number, dynamic=False):
        """The name of an index. A dynamic one is an argument, unknown to the compiler."""
        return (
            self.scalar("index", number).name
            if dynamic
            else self.emit(f"arith.constant {number} : index")
        )

    def size(self, extent):
        """The extent as an operand of an op: a number, or the name of an argument."""
        if extent.dynamic and extent not in self.sizes:
            self.sizes[extent] = self.index(extent.size, dynamic=True)
        return self.sizes.get(extent, extent.size)

    def shape(self, extents):
        return [None if extent.dynamic else extent.size for extent in extents]

    def layout(self, shape, sizes):
        """Padded, stepped or transposed, with some of it known only at run time."""
        c = self.choices
        order = c.shuffled(range(len(shape))) if c.chance(25) else range(len(shape))
        strides, span = [0] * len(shape), c.weighted({1: 8, 2: 1, 3: 1})
        is_static = True
        for axis in reversed(order):
            strides[axis] = span if is_static and not c.chance(10) else None
            span = span * max(sizes[axis], 1) + c.weighted({0: 3, 1: 1, 3: 1})
            is_static &= shape[axis] is not None and strides[axis] is not None
        return (strides, c.pick([0, None, 1, 3, 16])), span

    def argument(self, element, extents, known, plain=False):
        shape, sizes = self.shape(extents), [extent.size for extent in extents]
        layout, span = (
            self.layout(shape, sizes)
            if not plain and self.choices.chance(25)
            else (None, prod(sizes))
        )
        memref = Memref(self.name(), element, extents, Storage(known), shape, layout)
        self.arguments.append((memref, random_array(self.rng, element, sizes, known)))
        self.footprint_bytes += span * BYTES[element] + 256
        return memref

    def subview(self, source, offsets, sizes, steps, extents, dropped=()):
        strides, offset = source.strides_and_offset
        terms = [
            0 if at == 0 else times(static(at), s) for at, s in zip(offsets, strides, strict=True)
        ]
        offset = None if None in (offset, *terms) else offset + sum(terms)
        kept = [axis for axis in range(len(sizes)) if axis not in dropped]
        layout = [times(strides[axis], static(steps[axis])) for axis in kept], offset
        shape = [static(sizes[axis]) for axis in kept]
        view = Memref(self.name(), source.element, extents, source.storage, shape, layout)
        lists = " ".join(f"[{listed(each)}]" for each in (offsets, sizes, steps))
        self.lines.append(f"{view} = memref.subview {source}{lists} : {source.type} to {view.type}")
        return view

    def part_of_argument(self, element, extents, known):
        c = self.choices
        dropped = (
            [c.below(len(extents) + 1)]
            if c.chance(25) and all(e.size != 1 for e in extents)
            else []
        )
        wanted = list(extents)
        for axis in dropped:
            wanted.insert(axis, Extent(1))
        offsets = [c.pick([0, 1, 2]) for _ in wanted]
        steps = [c.weighted({1: 8, 2: 1, 3: 1}) for _ in wanted]
        whole = [
            Extent(at + max(e.size - 1, 0) * step + 1 + c.below(2), e.dynamic)
            for e, at, step in zip(wanted, offsets, steps, strict=True)
        ]
        source = self.argument(element, whole, known)
        offsets, steps = (
            [self.index(n, True) if c.chance(15) else n for n in each] for each in (offsets, steps)
        )
        return self.subview(
            source, offsets, [self.size(e) for e in wanted], steps, extents, dropped
        )

    def reshaped_argument(self, element, extents, known):
        flat = self.argument(
            element,
            [Extent(prod(e.size for e in extents), any(e.dynamic for e in extents))],
            known,
            plain=True,
        )
        view = Memref(self.name(), element, extents, flat.storage, self.shape(extents))
        sizes = listed(self.size(extent) for extent in extents)
        groups = f"[[{listed(range(len(extents)))}]] output_shape [{sizes}]"
        self.lines.append(
            f"{view} = memref.expand_shape {flat} {groups} : {flat.type} into {view.type}"
        )
        return view

    def cast_argument(self, element, extents, known):
        source = self.argument(element, extents, known)
        view = Memref(
            self.name(),
            element,
            extents,
            source.storage,
            [None] * len(extents),
            ([None] * len(extents), None),
        )
        self.lines.append(f"{view} = memref.cast {source} : {source.type} to {view.type}")
        return view

    def global_(self, element, extents, known, writable):
        memref = Memref(self.name(), element, extents, Storage(known), self.shape(extents))
        data = random_array(self.rng, element, memref.shape, known).tobytes().hex()
        kind, symbol = "" if writable else "constant ", f"@g{memref.name[2:]}"
        self.preamble.append(
            f'memref.global "private" {kind}{symbol} : {memref.type} = dense<"0x{data}">'
        )
        self.lines.append(f"{memref} = memref.get_global {symbol} : {memref.type}")
        return memref

    def temporary(self, element, extents):
        """It holds nothing yet, which its storage shows by knowing nothing."""
        memref = Memref(self.name(), element, extents, Storage(None), self.shape(extents))
        sizes = listed(self.size(extent) for extent in extents if extent.dynamic)
        self.lines.append(
            f"{memref} = memref.{self.choices.pick(['alloc', 'alloca'])}({sizes}) : {memref.type}"
        )
        self.views.append(memref)
        return memref

    def initialized(self, element, extents, *, exact=False, writable=False):
        """A new memref that holds data."""
        known, size = self.data(element, exact), prod(extent.size for extent in extents)
        ways = {self.argument: 70}
        if extents and size < 5000:
            ways |= {self.part_of_argument: 12, self.cast_argument: 3}
        if len(extents) > 1:
            ways[self.reshaped_argument] = 4
        if 0 < size < 600 and not writable and not any(extent.dynamic for extent in extents):
            ways[lambda *given: self.global_(*given, self.choices.chance(30))] = 10
        self.views.append(self.choices.weighted(ways)(element, extents, known))
        return self.views[-1]
