"""Judges two accesses to one word, of which at least one writes (docs/emulator.md#races).

Each access has an *order*: the cycle in which its core issued it, a count that tells apart the FP
instructions repeated since then, and its hart. The one with the lower order must have been waited
for, and the news must have reached the other's hart before the other was issued. Which of the two
reached memory first makes no difference to that, so any one run shows the fault.
"""

from enum import IntEnum, auto

from snitch_sim.errors import Misuse
from snitch_sim.native import inline, pointer, u32, u64
from snitch_sim.shared.clocks import MAX_LANES, Clocks, lane_of

HART_MASK = MAX_LANES - 1
REPEAT_STEP = MAX_LANES
CYCLE_SHIFT = 28
DRAM_BASE = 0x8000_0000
REPEAT_MASK = (1 << CYCLE_SHIFT) - REPEAT_STEP

# A *note* holds an access's PC, its agent and `OUTWARD`, which are its *origin*, then its bytes and
# a tag.
AGENT_SHIFT = 32
BYTES_SHIFT = 36
TAG_SHIFT = 44
# Marks a store or atomic that leaves its cluster, or a transfer of one word that does. As a flag,
# such a write lands after all that its hart or its DMA wrote before.
OUTWARD = 1 << 35


class Agent(IntEnum):
    CORE = 0
    ATOMIC = auto()
    FPU = auto()
    STREAM = auto()
    DMA = auto()


READERS = ("a load", "an atomic", "an FP load", "a stream", "a DMA transfer")
WRITERS = ("a store", "an atomic", "a queued FP store", "a write stream", "a DMA transfer")
REMEDIES = (
    "use `fence` in between",
    "use `fence` in between",
    "use `fence` in between, as neither a launch nor a barrier waits for the FPU",
    "wait for the FPU and then for the stream, as neither a load nor a barrier does",
    "wait for the transfer first, counting launches, because queued transfers can share an id;"
    " other harts then need a barrier",
)


@inline
def order_at(cycle: u64, hart: u32) -> u64:
    return cycle << CYCLE_SHIFT | hart


@inline
def origin_of(pc: u32, agent: Agent) -> u64:
    return u64(agent) << AGENT_SHIFT | pc


@inline
def agent_of(note: u64) -> u32:
    return note >> AGENT_SHIFT & 7


@inline
def stamp_of(order: u64, note: u64, cycle: u64) -> u64:
    """A cycle and a lane, packed as in an order: the clock that has them knows the access is done.

    The DMA hart is the last, so the DMA's lane is the one after its hart's.
    """
    if note >> AGENT_SHIFT & 7 == Agent.DMA:
        return order + 1
    return cycle << CYCLE_SHIFT | order & HART_MASK


class Touch:
    """An access to a word, and the cycle in which memory served it."""

    order: u64
    note: u64
    cycle: u64
    writes: bool
    hart: u32
    issued_at: u64
    agent: u32


def touch(order: u64, note: u64, cycle: u64, writes: bool) -> Touch:
    made: Touch = Touch.__new__(Touch)
    made.order = order
    made.note = note
    made.cycle = cycle
    made.writes = writes
    made.hart = order & HART_MASK
    made.issued_at = order >> CYCLE_SHIFT
    made.agent = agent_of(note)
    return made


def _race(address: u32, first: Touch, second: Touch, ordered: bool, lost: bool) -> Misuse:
    had = "had" if lost else "was known to have"
    other = (WRITERS if first.writes else READERS)[first.agent]
    if second.writes:
        done = "written" if first.writes else "read"
        what = f"{WRITERS[second.agent]} overwrote {address:#x} before {other} that comes earlier"
        what += f" (the other) {had} {done} it"
    else:
        what = f"{READERS[second.agent]} read {address:#x} before {other}"
        what += f" (the other) {had} delivered the data"
    remedy = REMEDIES[first.agent] if ordered else "put a barrier between them"
    places = second.hart, u32(second.note), (first.hart, u32(first.note))
    return Misuse(f"{what}; {remedy}", *places)


class Conflicts:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks: Clocks = clocks
        self.tolerates_luck: bool = False
        self.first_luck: object = None
        self.contests: bool = False
        """The write just judged leaves its word contested. Whoever records it resets this."""
        self._contested: dict[int, tuple[Touch, Misuse]] = {}

    def report_luck(self, error: object) -> None:
        """A fault that did no harm with this run's timing."""
        assert isinstance(error, Misuse)
        if not self.tolerates_luck:
            raise error
        if self.first_luck is None:
            self.first_luck = error

    def judge(self, address: u32, recorded: Touch, arriving: Touch) -> None:
        """Integer accesses of different harts may race, since that is how a flag works."""
        if (recorded.note ^ arriving.note) >> TAG_SHIFT:
            return
        integers: bool = max(recorded.agent, arriving.agent) <= Agent.ATOMIC
        by_transfer: bool = self._is_flag(recorded, arriving)
        overlap: bool = (recorded.note & arriving.note) >> BYTES_SHIFT & 0xFF != 0
        if overlap and not (by_transfer or self._is_flag(arriving, recorded)):
            if recorded.order <= arriving.order:
                self._check(address, recorded, arriving, integers)
            else:
                self._check(address, arriving, recorded, integers)
        # Whatever their bytes: flags that share a word share its one record.
        if by_transfer or (integers and recorded.writes):
            self._signal(recorded, arriving)

    def judge_contested(self, address: u32, arriving: Touch) -> None:
        """Two clusters pushed to this word of a TCDM in no order, which harms only a reader."""
        last, error = self._contested[address // 8]
        if arriving.writes:
            self.judge(address, last, arriving)
        else:
            self.report_luck(error)

    def _is_flag(self, write: Touch, other: Touch) -> bool:
        """Whether a transfer of one word meets an integer access or another such transfer."""
        if not (write.writes and write.agent == Agent.DMA and write.note & OUTWARD):
            return False
        lanes: u32 = self._clocks.cluster_lanes
        polls: bool = other.agent <= Agent.ATOMIC or (other.writes and other.note & OUTWARD != 0)
        return polls and write.hart // lanes != other.hart // lanes

    def _signal(self, flag: Touch, finder: Touch) -> None:
        """A flag passes on what its hart learned as it landed, from the word's earlier flags."""
        by_dma: bool = flag.agent == Agent.DMA
        cycle: u64 = flag.cycle if flag.note & OUTWARD and not by_dma else flag.issued_at
        sent: pointer = self._clocks.at(flag.hart, flag.cycle + 1)
        self._clocks.signal(flag.hart + by_dma, cycle, sent, finder.hart, finder.cycle)

    def _check(self, address: u32, first: Touch, second: Touch, integers: bool) -> None:
        by_dma: bool = first.agent == Agent.DMA
        if by_dma and second.agent == Agent.DMA and second.writes and first.hart == second.hart:
            return  # The engine writes in order, and only after it has read all before.
        if integers and max(first.agent, second.agent) == Agent.ATOMIC:
            return
        stamp: u64 = stamp_of(first.order, first.note, first.cycle)
        # A stream fetches ahead of the instruction whose order it has.
        begun_at: u64 = min(second.issued_at, second.cycle + 1)
        known: u64 = second.issued_at
        own: bool = stamp & HART_MASK == second.hart
        if not own:
            known = lane_of(self._clocks.at(second.hart, begun_at), stamp & HART_MASK)
        ordered: bool = by_dma or first.issued_at <= known
        lost: bool = first.cycle > second.cycle
        pushes: bool = by_dma and second.agent == Agent.DMA and first.writes and second.writes
        if pushes and address < DRAM_BASE and stamp >> CYCLE_SHIFT > known:
            race = _race(address, first, second, ordered, lost)
            self._contested[address // 8] = first if lost else second, race
            self.contests = True
            return
        if ordered and lost:
            raise _race(address, first, second, ordered, lost)
        if integers or (own and second.agent != Agent.DMA):
            return
        if stamp >> CYCLE_SHIFT > known:
            self.report_luck(_race(address, first, second, ordered, lost))
