"""A linked program: memory contents and symbols, as an executable ELF file holds them."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from snitch_isa.errors import ElfError

STRAYING_GATHERS = "__snitch_gathers_may_stray"
"""A program with this symbol gives indirect streams indices that are data, which may be out of
range. Such a read gives some word of the TCDM, and is no misuse."""


class Segment(NamedTuple):
    """`size` bytes of memory, which start with `data` and are zero after it."""

    name: str
    address: int
    size: int
    data: bytes
    executable: bool = False
    writable: bool = True

    @property
    def end(self) -> int:
        return self.address + self.size


class Symbol(NamedTuple):
    address: int
    size: int = 0
    exported: bool = False


@dataclass(frozen=True)
class Image:
    entry: int
    segments: tuple[Segment, ...]
    """In order of address."""
    symbols: dict[str, Symbol] = field(default_factory=dict)
    notes: dict[str, bytes] = field(default_factory=dict)
    """Sections that are not loaded, by name."""

    @property
    def end(self) -> int:
        """The first address above everything."""
        return max((segment.end for segment in self.segments), default=0)

    def segment_at(self, address: int, size: int = 1) -> Segment | None:
        holding = (s for s in self.segments if s.address <= address and address + size <= s.end)
        return next(holding, None)

    def _segment_holding(self, address: int, size: int) -> Segment:
        segment = self.segment_at(address, size)
        if segment is None:
            raise ElfError(f"the program has no {size} B at address {address:#x}")
        return segment

    def read(self, address: int, size: int) -> bytes:
        segment = self._segment_holding(address, size)
        start = address - segment.address
        return segment.data[start : start + size].ljust(size, b"\0")

    @cached_property
    def _symbols_by_address(self) -> list[tuple[int, str]]:
        return sorted((symbol.address, name) for name, symbol in self.symbols.items())

    def describe(self, address: int) -> str:
        """`address` from the nearest symbol below it in its segment, like `main+0x10`."""
        index = bisect_right(self._symbols_by_address, address, key=lambda entry: entry[0])
        segment = self.segment_at(address)
        if index == 0 or segment is None:
            return f"{address:#x}"
        start, name = self._symbols_by_address[index - 1]
        if start < segment.address:
            return f"{address:#x}"
        return name if start == address else f"{name}+{address - start:#x}"

    def with_bytes(self, address: int, data: bytes) -> "Image":
        """Overwrite memory that the image already has."""
        old = self._segment_holding(address, len(data))
        start = address - old.address
        patched = old.data[:start].ljust(start, b"\0") + data + old.data[start + len(data) :]
        segments = (old._replace(data=patched) if s is old else s for s in self.segments)
        return replace(self, segments=tuple(segments))

    def with_segment(self, new: Segment) -> "Image":
        for old in self.segments:
            if old.address < new.end and new.address < old.end:
                raise ElfError(f"{new.name} at {new.address:#x} overlaps {old.name}")
        segments = sorted((*self.segments, new), key=lambda segment: segment.address)
        return replace(self, segments=tuple(segments))

    def with_symbols(self, symbols: dict[str, Symbol]) -> "Image":
        """Add symbols, or move those that exist."""
        return replace(self, symbols=self.symbols | symbols)
