"""Lines of instructions, which are decoded when a hart first reaches them."""

from collections.abc import Callable
from typing import Annotated

from snitch_sim.native import i32, inline, load, u32
from snitch_sim.op import Op, Site
from snitch_sim.shared.memory import Memory

MAX_LINE_WORDS = 16
OPCODE = 0x7F
BRANCH = 0x63
JAL = 0x6F


def _predicted_distance(word: u32) -> i32:
    """Of a `jal` or a backward branch, as the prefetcher reads it from the raw bits."""
    sign: i32 = i32(word) >> 31
    if word & OPCODE == JAL:
        return sign << 20 | word & 0xF_F000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
    return sign << 12 | word << 4 & 0x800 | word >> 20 & 0x7E0 | word >> 7 & 0x1E


class Line:
    """What a line of memory held when a cache fetched it."""

    def __init__(self, memory: Memory, address: u32, size_bytes: u32) -> None:
        self.address: u32 = address
        self.size_bytes: u32 = size_bytes
        self.sites: list[Site | None] = [None] * (size_bytes // 4)
        self.words: Annotated[list[u32], MAX_LINE_WORDS]
        self.prefetches: Annotated[list[u32], MAX_LINE_WORDS]
        target: u32 = address + size_bytes
        index: i32
        for index in range(i32(size_bytes // 4) - 1, -1, -1):
            word: u32 = u32(load(memory.host(address + 4 * index), 4))
            if word & OPCODE == JAL or (word & OPCODE == BRANCH and word >> 31):
                target = address + 4 * index + _predicted_distance(word)
            self.words[index] = word
            self.prefetches[index] = target - target % size_bytes

    def is_current(self, memory: Memory) -> bool:
        index: u32
        for index in range(self.size_bytes // 4):
            if load(memory.host(self.address + 4 * index), 4) != self.words[index]:
                return False
        return True


class Code:
    def __init__(
        self, memory: Memory, line_bytes: u32, decode: Callable[[int], Op], marks: set[int]
    ) -> None:
        self._line_bytes: u32 = line_bytes
        self._memory: Memory = memory
        self._decode: Callable[[int], Op] = decode
        self._marks: set[int] = marks
        self._lines: dict[int, Line] = {}
        self.sites: dict[int, Site] = {}

    def line(self, address: u32) -> Line:
        line: Line | None = self._lines.get(address)
        if line is None or not line.is_current(self._memory):
            line = Line(self._memory, address, self._line_bytes)
            self._lines[address] = line
        return line

    def op(self, word: u32) -> Op:
        return self._decode(word)

    @inline
    def site(self, line: Line, pc: u32) -> Site:
        site: Site | None = line.sites[(pc - line.address) // 4]
        return self.add_site(line, pc) if site is None else site

    def add_site(self, line: Line, pc: u32) -> Site:
        index: u32 = (pc - line.address) // 4
        site: Site | None = self.sites.get(pc)
        if site is None or site.op.word != line.words[index]:
            site = Site()
            site.pc = pc
            site.op = self.op(line.words[index])
            site.marked = pc in self._marks
            self.sites[pc] = site
        line.sites[index] = site
        return site
