"""One hart: a core, its FPSS and its movers, joined by the offload channel and the TCDM ports."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.counters import CAUSES, Cause
from snitch_sim.handshake import NEVER, Arbiter
from snitch_sim.hart.core import Core
from snitch_sim.hart.data_port import DataPort
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.fpss import STREAMS, Fpss
from snitch_sim.hart.mover import Mover
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import Kind, Offload, Site
from snitch_sim.shared.banks import Banks
from snitch_sim.shared.code import Code
from snitch_sim.shared.dma import Dma
from snitch_sim.shared.memory import Access, Memory
from snitch_sim.shared.multiplier import Multiplier

# Inputs of the arbiter for answers to offloaded instructions.
FROM_FPSS = 0
FROM_MULTIPLIER = 1
FROM_DMA = 2
FROM_MOVERS = 3

ALL_MOVERS = 31

# What a hart asks of the cluster after a cycle.
WANTS_BANKS = 1
WANTS_NARROW_BUS = 2
WANTS_MULTIPLIER = 4
WANTS_LINE = 8
WANTS_ATTENTION = 16
WANTS_REST = 32


class Hart:
    def __init__(
        self,
        machine: Machine,
        index: u32,
        memory: Memory,
        banks: Banks,
        code: Code,
        engine: Engine,
        multiplier: Multiplier,
        dma: Dma,
        entry: u32,
    ) -> None:
        number: u32 = memory.first_hart + index
        self.number: u32 = number
        self.index: u32 = index  # in the cluster
        self._is_dma_hart: bool = index == machine.dma_hart
        self._memory: Memory = memory
        self._banks: Banks = banks
        self._multiplier: Multiplier = multiplier
        self._dma: Dma = dma
        self.core: Core = Core(machine, index, memory, code, engine, dma.waits, entry)
        self._port: DataPort = self.core.port
        self.movers: list[Mover] = [Mover(memory, number, n) for n in range(STREAMS)]
        self._mover0: Mover = self.movers[0]
        self._mover1: Mover = self.movers[1]
        self._mover2: Mover = self.movers[2]
        self.fpss: Fpss = Fpss(
            machine, number, memory, code, self.core.csrs, self._port, self.movers
        )
        self._answer_arbiter: Arbiter = Arbiter()
        self._mover_answer: Offload | None = None
        self._port_arbiter: Arbiter = Arbiter()  # mover 0 against loads and stores
        self._first_port: u32 = index * STREAMS
        self._asking: u32 = 0  # movers, one bit each
        self._access_asks: bool = False
        self._access_has_port: bool = False
        self._fpu_alone: bool = False
        self.access: Access | None = None
        self._unplaced_fetch_cycles: u64 = 0
        self._resting_since: u64 = NEVER
        self.cycles: Annotated[list[u64], CAUSES]

    def step(self, now: u64) -> u32:
        """The first half of a cycle. Returns what the hart wants of the shared parts."""
        self._asking = 0
        if self._mover0.awake:
            self._asking |= self._mover0.begin(now)
        if self._mover1.awake:
            self._asking |= self._mover1.begin(now) << 1
        if self._mover2.awake:
            self._asking |= self._mover2.begin(now) << 2
        self.fpss.pipelines.select(now)
        if self._fpu_alone and not self._may_get_answer():
            return self._step_fpu_alone(now)
        wants: u32 = self._step_offloaded(now)
        self.core.step(now)
        if self.core.csrs.new_fflags:
            self.core.csrs.fflags |= self.core.csrs.new_fflags
            self.core.csrs.new_fflags = 0
        if self._asking or self._port.has_requests():
            wants |= self._request_memory(now)
        if self.core.l0.requesting(now):
            wants |= WANTS_LINE
        self._fpu_alone = self._waits_for_fpu(now)
        if self.core.cause >= Cause.BARRIER and self._can_rest():
            self._resting_since = now + 1
            wants |= WANTS_REST
        return wants | self._account()

    def wake(self, next_cycle: u64) -> None:
        """Something outside the hart has changed for its core."""
        self.count_rest(next_cycle)
        self._resting_since = NEVER
        self._fpu_alone = False

    def count_rest(self, next_cycle: u64) -> None:
        """A hart that has asked for rest is not stepped, and its cycles are charged afterwards."""
        if self._resting_since < next_cycle:
            self.cycles[self.core.cause] += next_cycle - self._resting_since
            if self.core.site is not None:
                self.core.site.cycles[self.core.cause] += next_cycle - self._resting_since
            self._resting_since = next_cycle

    def _can_rest(self) -> bool:
        fpss: Fpss = self.fpss
        if fpss.current is not None or fpss.sequencer.count or fpss.pipelines.occupied:
            return False
        if self._mover0.awake or self._mover1.awake or self._mover2.awake:
            return False
        if self._mover_answer is not None or (self._is_dma_hart and self._dma.answers.count):
            return False
        return self.core.is_parked()

    @inline
    def _waits_for_fpu(self, now: u64) -> bool:
        """Only the FPSS, an answer or `wake` can get anything else going again."""
        return (
            self.fpss.sequencer.active
            and (self.fpss.holds_channel or not self.core.offloads.count)
            and self.core.is_idle(now)
        )

    @inline
    def _step_fpu_alone(self, now: u64) -> u32:
        """A short cut through `step` for most cycles of a long FREP loop."""
        if self.fpss.pipelines.has_result and self.fpss.pipelines.flags():
            self.core.csrs.fflags |= self.fpss.pipelines.flags()
        self.fpss.repeat(now)
        self._fpu_alone = self.fpss.sequencer.active and not self.fpss.sent_access
        if self.fpss.current is None:
            self._account()
        else:
            self._charge_fpss()
        return self._request_banks(0) if self._asking else 0

    def receive_grants(self, granted_ports: u64, now: u64) -> None:
        """The second half of a cycle, for a hart that wanted banks."""
        granted: u32 = granted_ports >> self._first_port & 7
        if granted & 1:
            self._port_arbiter.grant()
        if self._access_asks:
            assert self.access is not None
            if self._access_has_port and granted & 1:
                granted &= ~1
                self.access.answered_at = now + 1
                self._banks.perform(self.access, now)
                self._port.grant(now)
            else:
                self._port.lost_at = now
        if self._asking & 1:
            self._mover0.settle(granted & 1 != 0, now)
        if self._asking & 2:
            self._mover1.settle(granted & 2 != 0, now)
        if self._asking & 4:
            self._mover2.settle(granted & 4 != 0, now)

    def _step_offloaded(self, now: u64) -> u32:
        if self.fpss.pipelines.has_result:
            self.core.csrs.new_fflags = self.fpss.pipelines.flags()
        if self._may_get_answer():
            self._collect_answer(now)
        head: Offload | None = None
        kind: Kind = Kind.ILLEGAL
        if not self.fpss.holds_channel and self.core.offloads.valid(now):
            head = self.core.offloads.at(0)
            assert head is not None
            kind = head.site.op.kind
        taken: bool = False
        if kind >= Kind.FREP or self.fpss.sequencer.count or self.fpss.pipelines.occupied:
            taken = self.fpss.step(head if kind >= Kind.FREP else None, now)
        else:
            self.fpss.current = None
        if self._port.in_use() and self._port.in_memory.count:
            fpu_writes: bool = self.fpss.pipelines.has_result and not self.fpss.offers_integer()
            load: Access | None = self._port.answer(not fpu_writes, now)
            if load is not None:
                self.fpss.receive_load(load)
        if head is None:
            return 0
        if kind <= Kind.DIVIDE:
            return WANTS_MULTIPLIER
        if kind == Kind.DMA:
            taken = self._dma.execute(head, now)
        elif kind < Kind.DMA:
            taken = self._configure_movers(head)
        if taken:
            self.core.offloads.pop(now)
        return 0

    @inline
    def _may_get_answer(self) -> bool:
        return (
            self._mover_answer is not None
            or self._multiplier.offered_to == self.number
            or self._is_dma_hart
            or self.fpss.offers_integer()
        )

    def _collect_answer(self, now: u64) -> None:
        """The units that answer offloaded instructions take turns at one register."""
        offers: u32 = u32(self._mover_answer is not None) << FROM_MOVERS
        offers |= u32(self._multiplier.offered_to == self.number) << FROM_MULTIPLIER
        offers |= u32(self._is_dma_hart and self._dma.answers.valid(now)) << FROM_DMA
        if self.fpss.offers_integer():
            if not self.core.csrs.copift:
                offers |= 1 << FROM_FPSS
            elif self.core.csrs.from_fpss.ready(now):
                self.core.csrs.from_fpss.push(self.fpss.take_integer().result, now)
        if not offers:
            return
        source: u32 = self._answer_arbiter.choose(offers)
        if not (self.core.answers.ready(now) and offers >> source & 1):
            return
        self._answer_arbiter.grant()
        if source == FROM_FPSS:
            self.core.answers.push(self.fpss.take_integer(), now)
        elif source == FROM_MULTIPLIER:
            self.core.answers.push(self._multiplier.take(now), now)
        elif source == FROM_DMA:
            self._dma.answers.forward(self.core.answers, now)
        else:
            self.core.answers.push(self._mover_answer, now)
            self._mover_answer = None

    def _configure_movers(self, offload: Offload) -> bool:
        """Even a write is answered, and the next access waits for that answer to leave."""
        if self._mover_answer is not None:
            return False
        address: u32 = (offload.b | offload.site.op.immediate) & 0xFFF
        selected: u32 = address & 31
        register: u32 = address >> 5 & 31
        first: u32 = 0 if selected == ALL_MOVERS else selected
        index: u32
        mover: Mover
        if offload.site.op.kind == Kind.STREAM_READ:
            if selected < STREAMS:
                mover = self.movers[selected]
                offload.result = mover.read_register(register)
        else:
            for index in range(first, min(selected + 1, STREAMS)):
                mover = self.movers[index]
                if mover.waiting is not None:
                    return False
            for index in range(first, min(selected + 1, STREAMS)):
                mover = self.movers[index]
                mover.write_register(register, offload.a, offload.order, offload.site.pc)
        self._mover_answer = offload
        return True

    def _request_memory(self, now: u64) -> u32:
        self.access = self._port.request(now) if self._port.has_requests() else None
        if self.access is None:
            return self._request_banks(0)
        if not self._memory.in_tcdm(self.access.address):
            return WANTS_NARROW_BUS | self._request_banks(0)
        return self._request_banks(self.access.address)

    @inline
    def _request_banks(self, access_address: u32) -> u32:
        """For the movers, and for a load or store unless `access_address` is 0."""
        self._access_asks = access_address != 0
        contenders: u32 = self._asking & 1 | u32(self._access_asks) << 1
        if contenders:
            self._access_has_port = self._port_arbiter.choose(contenders) == 1
            address: u32 = access_address if self._access_has_port else self._mover0.address
            self._banks.request(self._first_port, address)
        if self._asking & 2:
            self._banks.request(self._first_port + 1, self._mover1.address)
        if self._asking & 4:
            self._banks.request(self._first_port + 2, self._mover2.address)
        return WANTS_BANKS if contenders or self._asking else 0

    def _account(self) -> u32:
        """Charge the cycle to one cause and one instruction: the FPSS's, if it has one."""
        wants: u32 = 0
        cause: Cause = self.core.cause
        if cause == Cause.INTEGER_ISSUE:
            wants = self._note_issue()
        if self.fpss.current is not None and (
            self.fpss.cause == Cause.FP_ISSUE or cause != Cause.INTEGER_ISSUE
        ):
            self._charge_fpss()
            return wants
        if self.core.site is not None:
            self.core.site.cycles[cause] += 1
        elif cause == Cause.FETCH:
            self._unplaced_fetch_cycles += 1
        self.cycles[cause] += 1
        return wants

    @inline
    def _charge_fpss(self) -> None:
        if self.fpss.current is not None:
            self.fpss.current.site.issues += self.fpss.cause == Cause.FP_ISSUE
            self.fpss.current.site.cycles[self.fpss.cause] += 1
            self.cycles[self.fpss.cause] += 1

    def _note_issue(self) -> u32:
        site: Site | None = self.core.site
        assert site is not None
        site.cycles[Cause.FETCH] += self._unplaced_fetch_cycles
        self._unplaced_fetch_cycles = 0
        site.issues += site.op.kind <= Kind.FREP
        return WANTS_ATTENTION if site.marked or self.core.at_barrier or self.core.flushed else 0
