"""The harts of one cluster side by side, from one of its barriers to the next."""

from collections import deque
from dataclasses import replace

from snitch_isa.machine import Machine
from tests.support.schedule.accesses import Buffer, ScheduleError, Scratch, check_races
from tests.support.schedule.harts import CheckFails, Hart


class Cluster:
    """`run` is what all clusters share: see `schedule_checker.Run`."""

    def __init__(self, number, run):
        self.number, self.schedule, self.memory = number, run.schedule, run.memory
        self.globals, self.spend = run.globals, run.spend
        self.epoch, self.begun = 0, []
        self.past = deque(maxlen=4)
        """The latest epochs, each with all that was under way in it."""
        self.outside = {}
        """What may have been under way in DRAM since the last barrier of all clusters."""
        self.failed = None
        """The `CheckFails` that made it return, if one did."""

    def check_earlier(self, access, first_epoch):
        """The access may have been under way since `first_epoch`."""
        for epoch, others in self.past:
            if epoch >= first_epoch:
                check_races([*others, replace(access, epoch=epoch)], epoch)

    def _note(self, accesses):
        for access in accesses if self.schedule.machine.clusters > 1 else ():
            if access.low >= Machine.dram_base:
                self.outside[access.writes, access.low, access.footprint] = access
            elif self.number and not access.buffer.in_scratch and not self.memory.guessed:
                raise ScheduleError(f"in the TCDM of another cluster: {access}")

    def follow(self, arguments):
        """Yields the counter and the weight at each barrier of all clusters.

        Only the DMA hart is held there. What the others do until the cluster's next barrier may
        happen on either side, and so may a transfer that has not been waited for.
        """
        schedule = self.schedule
        scratch = Scratch(schedule.machine.tcdm_base_of(self.number), schedule.scratch_bytes)
        arguments = [*arguments, self.memory.pointer(Buffer("scratch", scratch.base, True))]
        harts = [Hart(number, self) for number in range(schedule.machine.harts)]
        programs = [hart.enter(schedule.entry, arguments) for hart in harts]
        while True:
            under_way = [a for hart in harts for a in (*hart.own.values(), *hart.transfers)]
            self.begun, returned, noted = [], [], 0
            for hart, program in zip(harts, programs, strict=True):
                try:
                    while (arrival := next(program)) is not None:
                        self._note(self.begun[noted:])
                        noted = len(self.begun)
                        yield arrival
                        others = [a for a in (*under_way, *self.begun) if a.hart != hart.number]
                        self._note([*others, *hart.own.values(), *hart.transfers])
                except StopIteration:
                    returned.append(hart.number)
                except CheckFails as check:
                    returned.append(hart.number)
                    self.failed = check
            self._note(self.begun[noted:])
            under_way += self.begun
            self.spend(10 * len(self.begun) + check_races(under_way, self.epoch))
            self.past.append((self.epoch, under_way))
            scratch.check(self.begun, self.epoch)
            if returned:
                break
            self.epoch += 1
        if len(returned) < len(harts):
            raise ScheduleError(f"deadlock: only harts {returned} skip barrier {self.epoch + 1}")
        for hart in harts:
            if hart.transfers:
                raise ScheduleError(f"the function returns while {hart.transfers[-1]}")


def follow_all(clusters, arguments):
    """Each cluster in turn, from one barrier of all to the next."""
    programs = [cluster.follow(arguments) for cluster in clusters]
    while True:
        arrivals = [next(program, None) for program in programs]
        accesses = [access for cluster in clusters for access in cluster.outside.values()]
        clusters[0].spend(check_races(accesses, None))
        for cluster in clusters:
            cluster.outside = {}
        if not any(arrivals):
            return
        if gone := [number for number, arrival in enumerate(arrivals) if arrival is None]:
            raise ScheduleError(f"deadlock: only clusters {gone} skip a barrier of all")
        counters, weights = zip(*arrivals, strict=True)
        if len(set(counters)) > 1 or sum(weights) != 1 << 31 or min(weights) < 1:
            raise ScheduleError(f"a barrier of all has the weights {weights}, or several counters")
