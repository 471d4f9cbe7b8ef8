"""The two parts from which the hardware builds its channels: queues and round-robin arbiters."""

from typing import Any

from snitch_sim.native import bit_length, inline, trailing_zeros, u32, u64

NEVER = 1 << 62


class Queue:
    """A FIFO of registers, with at most one push and one pop in a cycle.

    `valid` and `ready` answer as of the start of the cycle, so it does not matter whether the
    producer or the consumer is stepped first. Two entries make what the RTL calls a spill register.
    """

    def __init__(self, depth: u32) -> None:
        self._slots: list[Any] = [None] * (1 << bit_length(depth - 1))
        self._wrap: u32 = len(self._slots) - 1
        self._depth: u32 = depth
        self._first: u32 = 0
        self.count: u32 = 0
        self.pushed_at: u64 = NEVER
        self._popped_at: u64 = NEVER

    @inline
    def valid(self, now: u64) -> bool:
        return self.count > u32(self.pushed_at == now)

    @inline
    def ready(self, now: u64) -> bool:
        return self.count + u32(self._popped_at == now) < self._depth

    @inline
    def at(self, index: u32) -> Any:
        return self._slots[(self._first + index) & self._wrap]

    @inline
    def push(self, item: Any, now: u64) -> None:
        self._slots[(self._first + self.count) & self._wrap] = item
        self.count += 1
        self.pushed_at = now

    @inline
    def pop(self, now: u64) -> Any:
        self._first += 1
        self.count -= 1
        self._popped_at = now
        return self._slots[(self._first - 1) & self._wrap]

    @inline
    def forward(self, to: "Queue", now: u64) -> bool:
        """Move one entry on, if there is one and room for it."""
        if not (self.valid(now) and to.ready(now)):
            return False
        to.push(self.pop(now), now)
        return True


@inline
def tree_winner(requests: u64, priority: u32) -> u32:
    """Whom a tree of two-way choices picks, each steered by one bit of `priority`."""
    winner: u32 = trailing_zeros(requests)
    rest: u64 = requests & (requests - 1)
    while rest:
        candidate: u32 = trailing_zeros(rest)
        if candidate ^ priority < winner ^ priority:
            winner = candidate
        rest &= rest - 1
    return winner


@inline
def next_priority(requests: u64, priority: u32) -> u32:
    """After a grant, priority goes to the next requester above it, whoever has won."""
    above: u64 = requests & ~((2 << priority) - 1)
    return trailing_zeros(above if above else requests)


class Arbiter:
    """Round robin that ignores newcomers until its choice has been granted."""

    def __init__(self) -> None:
        self._priority: u32 = 0
        self._held: u64 = 0

    @inline
    def choose(self, requests: u64) -> u32:
        if not self._held:
            self._held = requests
        return tree_winner(self._held, self._priority)

    @inline
    def grant(self) -> None:
        self._priority = next_priority(self._held, self._priority)
        self._held = 0
