"""One hart's way through the program, with the accesses that it has under way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from snitch_isa.machine import Machine
from snitch_lowering.dialects.buffers import size_bytes
from tests.support.schedule.accesses import Access, Buffer, ScheduleError, share_a_byte
from tests.support.schedule.footprints import footprint
from tests.support.schedule.steps import WORD, signed

_SCALAR_TRIPS = 16
"""After these, a loop of one hart's loads and stores counts as touching the whole buffers."""
_FIRST_ID = 1000
"""The completed id at the call, which depends on the caller."""
_UNKNOWN_BYTES = 1 << 30
RUNTIME_PREFIX = "__snitch_"
"""Of the flag in which payloads note a failed check. Any hart's note may win."""


class CheckFails(Exception):
    """The function returns early. The arguments are (argument, value) pairs that would pass."""


class Abandoned(Exception):
    """The run has used up its steps, or its made-up values contradict what the compiler knows."""


class Poison:
    """A value that breaks an assumption. It does no harm until it decides something."""

    def __init__(self, reason):
        self.reason = reason

    def __bool__(self):
        raise TypeError(self.reason)


def _poison_in(values):
    return next((value for value in values if isinstance(value, Poison)), None)


@dataclass
class _Loop:
    first_epoch: int
    after: Sequence[Access] = ()
    """What a `carried` nest in it touches once more when it has ended."""


class Hart:
    """`run` is what the harts share: see `clusters.Cluster`."""

    def __init__(self, number, run):
        self.number, self.run, self.memory = number, run, run.memory
        self.own = {}
        """Its accesses since its last barrier, of which equal ones count once."""
        self.latest = []
        """Those of its last nest."""
        self.after_ring_barrier = False
        self.loop = None
        self.transfers = []
        """The accesses of the transfers that no wait has covered, in the order of launch."""
        self.launched = self.finished = 0
        """Its transfers, and those of them that are known to be over."""

    def execute(self, body, frame, arguments=()):
        for place, value in zip(body.arguments, arguments, strict=True):
            frame[place] = value
        self.run.spend(len(body.steps) + 1)
        for step in body.steps:
            function, method, pauses, operands, results, _ = step
            values = [frame[place] for place in operands]
            try:
                if function is not None:
                    frame[results[0]] = function(*values)
                    continue
                given = getattr(self, method)(step, frame, *values)
                if pauses:
                    given = yield from given
            except TypeError:
                if (poison := _poison_in(values)) is None:
                    raise
                given = self._poisoned(step, poison)
            for place, value in zip(results, given or (), strict=True):
                frame[place] = value
        return [frame[place] for place in body.results]

    def _poisoned(self, step, poison):
        if step.method in (None, "assume", "buffer_at", "evaluate"):
            return [poison] * len(step.results)
        if self.memory.guessed:
            raise Abandoned("impossible")
        raise ScheduleError(f"{step.method} depends on {poison.reason}") from None

    def call(self, step, frame, *arguments):
        return self.enter(step.detail, arguments)

    def linked_call(self, step, frame, *arguments):
        """It may touch anything, so nothing else may be under way."""
        if busy := [*self.own.values(), *self.transfers]:
            raise ScheduleError(f"a linked function is called while {busy[0]}")

    def enter(self, name, arguments):
        function = self.run.schedule.functions[name]
        return self.execute(function.body, list(function.frame), arguments)

    def branch(self, step, frame, condition):
        body = step.detail[0 if condition else 1]
        return () if body is None else (yield from self.execute(body, frame))

    def for_loop(self, step, frame, start, stop, stride, *carried):
        (body,), indexed = step.detail
        outer, self.loop = self.loop, _Loop(self.run.epoch)
        for trip, index in enumerate(range(signed(start), signed(stop), max(1, signed(stride)))):
            if self._skips_the_rest(step, frame, trip, indexed):
                break
            carried = yield from self.execute(body, frame, (index, *carried))
        for access in self.loop.after:
            self._hold(replace(access, epoch=self.run.epoch))
        self.loop = outer
        return carried

    def while_loop(self, step, frame, *carried):
        (before, after), indexed = step.detail
        for trip in count():
            goes_on, *results = yield from self.execute(before, frame, carried)
            if not goes_on or self._skips_the_rest(step, frame, trip, indexed):
                return results
            carried = yield from self.execute(after, frame, results)

    def _skips_the_rest(self, step, frame, trip, indexed):
        if not indexed or trip < _SCALAR_TRIPS:
            return False
        self.memory.guessed = True
        self._touch_whole(step, frame, indexed)
        return True

    def evaluate(self, step, frame, *values):
        self.run.spend(20)
        function, reads_a_float = step.detail
        self.memory.guessed |= reads_a_float and self.memory.guessed_a_float
        return function(*values)

    def hart_id(self, step, frame):
        return [self.number]

    def hart_on_chip(self, step, frame):
        return [self.run.number * self.run.schedule.machine.harts + self.number]

    def get_global(self, step, frame):
        return [self.run.globals[step.detail]]

    def buffer_at(self, step, frame, pointer):
        outer, address = self.memory.resolve(pointer)
        name = f"{outer.name}+{address - outer.base}"
        return [self.memory.pointer(Buffer(name, address, outer.in_scratch, self.run.epoch))]

    def assume(self, step, frame, value):
        least, most, multiple = step.detail
        if least <= signed(value) <= most and signed(value) % multiple == 0:
            return [value]
        return [Poison(f"{signed(value)}, taken for a multiple of {multiple} in {least}..{most}")]

    def check(self, step, frame, condition):
        if not condition:
            raise CheckFails(*((argument, frame[place]) for argument, place in step.detail))

    def _access(self, step, writes, pointer, bytes_, **fields):
        buffer, address = self.memory.resolve(pointer)
        low = address - (bytes_.lead_bytes if bytes_ else 0)
        high = low + (bytes_.span_bytes if bytes_ else _UNKNOWN_BYTES)
        access = Access(
            self.number, writes, buffer, low, high, bytes_, self.run.epoch, step, **fields
        )
        access.cluster = self.run.number
        access.unfinished = range(self.finished + 1, self.launched + 1)
        if writes:
            self.memory.forget(access, exactly=step.method == "store")
        return access

    def _hold(self, access):
        self.run.begun.append(access)
        self.own[access.writes, access.low, access.footprint] = access
        return access

    def _touch(self, step, writes, pointer, bytes_, **fields):
        return self._hold(self._access(step, writes, pointer, bytes_, **fields))

    def _touch_whole(self, step, frame, indexed):
        touched = []
        for buffer, size, writes in indexed:
            if size == 0 or str(buffer).startswith(RUNTIME_PREFIX):
                continue
            pointer = self.run.globals[buffer] if isinstance(buffer, str) else frame[buffer]
            bytes_ = size and footprint(size)
            touched.append(self._touch(step, writes, pointer, bytes_, indexed=True))
        return touched

    def load(self, step, frame, pointer, index):
        size = size_bytes(step.detail)
        pointer += signed(index) * size
        self._touch(step, False, pointer, footprint(size))
        return [self.memory.load(pointer, step.detail)]

    def store(self, step, frame, value, pointer, index):
        size = size_bytes(step.detail)
        pointer += signed(index) * size
        self._touch(step, True, pointer, footprint(size))
        self.memory.store(pointer, value)

    def nest(self, step, frame, *_):
        nest, self.latest = step.detail, []
        bounds = tuple(signed(frame[place]) for place in nest.bounds)
        if min(bounds, default=1) <= 0:
            return
        written = [a for a in self.own.values() if a.writes] if self.after_ring_barrier else []
        for position, (buffer, offset, strides, size, writes) in enumerate(nest.operands):
            if position in nest.first_trip_only and self.loop.after:
                self.latest.append(None)
                continue
            bytes_ = footprint(size, bounds, tuple(signed(frame[s]) * size for s in strides))
            access = self._touch(step, writes, frame[buffer] + signed(frame[offset]) * size, bytes_)
            if not writes and any(share_a_byte(access, other) for other in written):
                raise ScheduleError(f"after a ring barrier, {access}, which it has written itself")
            self.latest.append(access)
        if nest.after_loop:
            for position in () if self.loop.after else nest.before_loop:
                self.run.check_earlier(self.latest[position], self.loop.first_epoch)
            self.loop.after = [self.latest[position] for position in nest.after_loop]
        self.latest += self._touch_whole(step, frame, nest.indexed)
        self.after_ring_barrier = False

    def barrier(self, step, frame):
        self.own, self.after_ring_barrier = {}, False
        yield

    def chip_barrier(self, step, frame, counter, weight):
        if self.number != self.run.schedule.machine.dma_hart:
            raise ScheduleError(f"hart {self.number} counts as its cluster at a barrier of all")
        self.own = {}
        yield self.memory.resolve(counter)[1], weight & WORD

    def ring_barrier(self, step, frame):
        releases = step.detail
        if releases:
            self.own = {key: a for key, a in self.own.items() if a.writes or a in self.latest}
        self.after_ring_barrier = not releases
        yield

    def dma_start(self, step, frame, source, destination, row_bytes, *rows):
        if self.number != self.run.schedule.machine.dma_hart:
            raise ScheduleError(f"hart {self.number}, which has no DMA engine, starts a transfer")
        *strides, rows = map(signed, rows or (0, 0, 1))
        if min(row_bytes := signed(row_bytes), rows) <= 0:
            # An empty one would raise the completed id at once, ahead of those before it.
            raise ScheduleError(f"a transfer has {rows} rows of {row_bytes} B")
        if rows > 1 and min(strides) < 0:
            raise ScheduleError("a transfer steps backwards")
        taken, put = (footprint(row_bytes, (rows,), (stride,)) for stride in strides)
        read = self._access(step, False, source, taken, transfer=self.launched + 1)
        write = self._access(step, True, destination, put, transfer=self.launched + 1)
        write.fills = read.buffer.name in self.run.schedule.fill_globals
        if read.low >= Machine.dram_base:
            if write.low >= Machine.dram_base:
                raise ScheduleError(f"deadlock: a copy from DRAM to DRAM: {read}, and {write}")
            for other in self.transfers:
                if other.writes and other.low >= Machine.dram_base:
                    raise ScheduleError(f"deadlock: {read}, behind the unfinished {other}")
        self.launched += 1
        self.transfers += read, write
        self.run.begun += read, write

    def dma_completed(self, step, frame):
        if self.transfers:
            raise ScheduleError(f"the completed id may be anything while {self.transfers[-1]}")
        return [_FIRST_ID + self.launched]

    def dma_wait(self, step, frame, wanted=None):
        covered = self.launched if wanted is None else signed(wanted - _FIRST_ID)
        if covered > self.launched:
            raise ScheduleError("deadlock: a wait for a transfer that has not been launched")
        self.finished = max(self.finished, covered)
        self.transfers = [access for access in self.transfers if access.transfer > self.finished]
