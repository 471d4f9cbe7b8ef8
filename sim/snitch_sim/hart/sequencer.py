"""The buffer that queues FP instructions and repeats them (docs/hardware.md#frep)."""

from typing import Annotated, Any

from snitch_sim.errors import Misuse, Unsupported
from snitch_sim.native import i32, inline, u32, u64
from snitch_sim.op import Offload
from snitch_sim.shared.conflicts import HART_MASK

MAX_LOOPS = 4
MAX_TRIPS = 1 << 16
STREAM_CONTROL = 1 << 31
# Bits of the stagger mask.
RD = 1
RS1 = 2
RS2 = 4
RS3 = 8


def _add_to_field(word: u32, low: u32, amount: u32) -> u32:
    return word & ~u32(31 << low) | ((word >> low) + amount & 31) << low


class Sequencer:
    """A ring of instructions. A loop keeps its entries until the whole nest has ended."""

    def __init__(self, depth: u32, most_loops: u32, strict: bool) -> None:
        self._most_loops: u32 = most_loops
        self._strict: bool = strict
        self._ring: list[Any] = [None] * depth
        self._wrap: u32 = depth - 1
        self._oldest: u32 = 0
        self._next: u32 = 0
        self.count: u32 = 0
        self.loops: u32 = 0  # configured, outermost first
        self.active: bool = False
        self.nest: Offload | None = None
        self._level: u32 = 0
        self._body_complete: bool = False
        self.stagger: u32 = 0
        self._starts: Annotated[list[u32], MAX_LOOPS]
        self._last_positions: Annotated[list[u32], MAX_LOOPS]
        self._last_trips: Annotated[list[u32], MAX_LOOPS]
        self._words: Annotated[list[u32], MAX_LOOPS]
        self._positions: Annotated[list[u32], MAX_LOOPS]
        self._trips: Annotated[list[u32], MAX_LOOPS]
        self.freps: u64 = 0

    @inline
    def offer(self) -> Offload | None:
        if (self._next - self._oldest) & self._wrap < self.count:
            return self._ring[self._next]
        return None

    @inline
    def repeating(self) -> bool:
        return self._trips[self._level] != 0

    @inline
    def is_sealed(self) -> bool:
        """A nest runs and has its whole body, so what is refused now is refused until it ends."""
        return self.active and self._body_complete

    def staggered(self, word: u32) -> u32:
        """The fields are edited as raw bits, whether or not they name registers."""
        fields: u32 = self._words[self._level] >> 8
        if fields & RD:
            word = _add_to_field(word, 7, self.stagger)
        if fields & RS1:
            word = _add_to_field(word, 15, self.stagger)
        if fields & RS2:
            word = _add_to_field(word, 20, self.stagger)
        if fields & RS3:
            word = _add_to_field(word, 27, self.stagger)
        return word

    @inline
    def step_within_body(self) -> bool:
        """A short cut for `step` in the middle of a lone loop's body, when nothing is taken."""
        if not self.active or self.loops > 1 or self._positions[0] == self._last_positions[0]:
            return False
        self._positions[0] += 1
        self._next = (self._next + 1) & self._wrap
        return True

    @inline
    def refuses(self, is_frep: bool) -> bool:
        return self._body_complete if is_frep else self.count > self._wrap

    def step(self, issued: bool, instruction: Offload | None, frep: Offload | None) -> bool:
        """`issued` is about `offer`. Returns whether the new `instruction` or `frep` is taken."""
        end: u32 = (self._oldest + self.count) & self._wrap
        taken: bool = False
        if instruction is not None and self.count <= self._wrap:
            self._ring[end] = instruction
            taken = True
            if self.loops and end == (self._starts[0] + self._last_positions[0]) & self._wrap:
                self._body_complete = True
        elif frep is not None and (not self.loops or self._is_nested(end)):
            self._configure(frep, end)
            taken = True
        self.count += taken and frep is None
        was_active: bool = self.active
        ended: bool = False
        if issued and was_active:
            ended = self._advance_in_loop()
        elif issued:
            self._retire(1)
        if self.loops and self._next == self._starts[0]:
            self.active = True
        if was_active and not ended:
            while self._level + 1 < self.loops and self._next == self._starts[self._level + 1]:
                self._level += 1
        return taken

    def _is_nested(self, end: u32) -> bool:
        within: bool = (end - self._starts[0]) & self._wrap <= self._last_positions[0]
        return within and not self._body_complete

    def _configure(self, frep: Offload, start: u32) -> None:
        self._check(frep)
        level: u32 = self.loops
        self._starts[level] = start
        self._words[level] = frep.site.op.word
        self._last_positions[level] = frep.site.op.word >> 20 & self._wrap
        self._last_trips[level] = frep.a % MAX_TRIPS
        self.loops += 1
        self.freps += 1
        if level == 0:
            self.nest = frep

    def _check(self, frep: Offload) -> None:
        word: u32 = frep.site.op.word
        hart: u32 = frep.order & HART_MASK
        if word & STREAM_CONTROL:
            raise Unsupported("an frep that the stream intersector controls", hart, frep.site.pc)
        if self.loops == self._most_loops:
            reason = f"one frep too many in a nest, which has room for {self.loops} (`frep_loops`)"
        elif not self._strict:
            return
        elif word >> 20 > self._wrap:
            reason = (
                f"an frep body of {(word >> 20) + 1} instructions is truncated;"
                f" the limit is {self._wrap + 1}"
            )
        elif frep.a >= MAX_TRIPS:
            reason = f"an frep count of {i32(frep.a) + 1} is truncated; it must be 1 to {MAX_TRIPS}"
        elif self.count > self._wrap:
            reason = (
                f"an frep arrives behind a full buffer of {self.count} FP instructions, and would"
                " repeat the wrong ones; wait for the FPU before it"
            )
        else:
            return
        raise Misuse(reason, hart, frep.site.pc)

    @inline
    def _retire(self, entries: u32) -> None:
        self._next = (self._next + 1) & self._wrap
        self._oldest = (self._oldest + entries) & self._wrap
        self.count -= entries

    def _advance_in_loop(self) -> bool:
        """Whether a loop ended. An outer loop counts the inner body during its last trip."""
        level: i32 = self._level
        if level + 1 == self.loops and self._positions[level] == self._last_positions[level]:
            wraps: bool = self.stagger == self._words[level] >> 12 & 7
            finished: bool = self._trips[level] == self._last_trips[level]
            self.stagger = 0 if wraps or finished else self.stagger + 1
        continuing: i32 = level  # the innermost loop that does not end here
        restarts: bool = False
        while level >= 0:
            at_end: bool = self._positions[level] == self._last_positions[level]
            last_trip: bool = self._trips[level] == self._last_trips[level]
            self._positions[level] = 0 if at_end else self._positions[level] + 1
            if at_end:
                self._trips[level] = 0 if last_trip else self._trips[level] + 1
            if at_end and last_trip:
                continuing = level - 1
            elif level == continuing:
                restarts = at_end
            if not last_trip:
                break
            level -= 1
        ended: bool = continuing != self._level
        if continuing < 0:
            self._retire(self._last_positions[0] + 1)
            self.loops = self._level = self.stagger = 0
            self.active = self._body_complete = False
        else:
            self._level = continuing
            self._next = self._starts[continuing] if restarts else (self._next + 1) & self._wrap
        return ended
