"""The integer core: fetch, scoreboard, issue and its one write port (docs/hardware.md#timing)."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.counters import Cause
from snitch_sim.errors import Misuse, Trap, Unsupported
from snitch_sim.handshake import Queue
from snitch_sim.hart.csrs import (
    CLUSTER_INTERRUPT,
    INTERRUPT,
    STATUS_ENABLED,
    STATUS_PREVIOUS_MODE,
    Csr,
    Csrs,
)
from snitch_sim.hart.data_port import REGISTER, DataPort
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.l0_cache import L0Cache
from snitch_sim.native import i8, i16, inline, u32, u64
from snitch_sim.op import (
    COMPUTE_HART,
    DMA_HART,
    NEVER_MET,
    WITH_COPIFT,
    WITH_DIVIDER,
    Action,
    Kind,
    Offload,
    Op,
    Site,
)
from snitch_sim.shared.code import Code, Line
from snitch_sim.shared.conflicts import Agent, order_at, origin_of
from snitch_sim.shared.dma_waits import DmaWaits
from snitch_sim.shared.memory import Access, Memory

QUEUE_REGISTER = 31  # with Xcopift's queues on
# Where the boot ROM sends traps, from its start; that code jumps to the entry point.
ROM_HANDLER = 0x20

ILLEGAL_INSTRUCTION = 2
BREAKPOINT = 3
MISALIGNED_LOAD = 4
MISALIGNED_STORE = 6
ENVIRONMENT_CALL = 11


class Core:
    def __init__(
        self,
        machine: Machine,
        index: u32,
        memory: Memory,
        code: Code,
        engine: Engine,
        waits: DmaWaits,
        entry: u32,
    ) -> None:
        self._hart: u32 = memory.first_hart + index
        self._memory: Memory = memory
        self._code: Code = code
        self._engine: Engine = engine
        self._entry: u32 = entry
        self._waits: DmaWaits = waits
        self._follows_waits: bool = memory.strict and index == machine.dma_hart
        self._dram_base: u32 = machine.dram_base
        self._lacks: u32 = NEVER_MET | (COMPUTE_HART if index == machine.dma_hart else DMA_HART)
        self._lacks |= 0 if machine.has_divider else WITH_DIVIDER
        self._lacks |= 0 if machine.has_copift else WITH_COPIFT
        self._rom_handler: u32 = machine.boot_rom_base - machine.tcdm_base + machine.alias_base
        self._rom_handler += ROM_HANDLER
        hart_id: u32 = machine.first_hart_id + memory.cluster * machine.harts + index
        self.csrs: Csrs = Csrs(hart_id, self._rom_handler)
        self.port: DataPort = DataPort()
        self.l0: L0Cache = L0Cache(machine.icache_line_bytes)
        self.offloads: Queue = Queue(REGISTER)
        self.answers: Queue = Queue(REGISTER)
        self.pc: u32 = entry
        self._pending: u32 = 0
        self._loading: u32 = 0
        self._awaited: u32 = 0
        self.starts_at: u64 = 0
        self.asleep: bool = False
        self.at_barrier: bool = False
        self.flushed: bool = False
        # What happened in this cycle.
        self.site: Site | None = None
        self.cause: Cause = Cause.ASLEEP
        self._port_used: bool = False
        self.registers: Annotated[list[u32], 32]

    @inline
    def step(self, now: u64) -> None:
        self._port_used = False
        if not self._still_stalled(now):
            self._advance(now)
        if self.port.core_outstanding or self.answers.count:
            self._retire(now)

    @inline
    def _still_stalled(self, now: u64) -> bool:
        """A short cut for the waits in which compute harts spend most of their time."""
        if not self.l0.settled():
            return False
        if self.cause == Cause.OFFLOAD:
            return not self.offloads.ready(now)
        if self.cause == Cause.BARRIER:
            return self.at_barrier
        return self._awaited & self._pending != 0

    @inline
    def is_idle(self, now: u64) -> bool:
        """Stalled for the next cycle too, with no load, answer or line on its way in."""
        return self._still_stalled(now + 1) and not (
            self.answers.count or self.port.in_use() or self.l0.prefetch_pending
        )

    @inline
    def is_parked(self) -> bool:
        """Only the barrier's release or an interrupt can change anything."""
        if self.cause == Cause.BARRIER:
            parked: bool = self.at_barrier
        else:
            parked = self.cause == Cause.ASLEEP and self.asleep and not self._interrupted()
        return (
            parked
            and self.l0.settled()
            and not (self._pending or self.offloads.count or self.answers.count)
            and not (self.port.in_use() or self.l0.prefetch_pending)
        )

    def _advance(self, now: u64) -> None:
        self._awaited = 0
        if self.asleep or self.at_barrier or now < self.starts_at:
            self.l0.fetch(self.pc, False, now)
            self.cause = Cause.BARRIER if self.at_barrier else Cause.ASLEEP
            self.asleep &= not self._interrupted()
        else:
            self._fetch_and_issue(now)

    @inline
    def _interrupted(self) -> bool:
        return self.csrs.interrupt_pending and self.csrs.enabled >> CLUSTER_INTERRUPT & 1 != 0

    def _fetch_and_issue(self, now: u64) -> None:
        line: Line | None = self.l0.fetch(self.pc, True, now)
        if line is None:
            self.site = None
            self.cause = Cause.FETCH
            return
        site: Site = self._code.site(line, self.pc)
        self.site = site
        op: Op = site.op
        if op.waits_for & self._loading:
            self.cause = self.port.waiting_cause(now)
            return
        if op.waits_for & self._pending:
            self.cause = Cause.DEPENDENCY
            self._awaited = op.waits_for
            return
        a: u32 = self.registers[op.rs1]
        b: u32 = self.registers[op.rs2]
        dequeues: bool = False
        if self.csrs.copift:
            dequeues = op.kind < Kind.FREP and QUEUE_REGISTER in (op.rs1, op.rs2)
            if (dequeues and not self.csrs.from_fpss.valid(now)) or (
                op.rd == QUEUE_REGISTER and not self.csrs.to_fpss.ready(now)
            ):
                self.cause = Cause.DEPENDENCY
                return
            if dequeues:
                a = self.csrs.from_fpss.at(0) if op.rs1 == QUEUE_REGISTER else a
                b = self.csrs.from_fpss.at(0) if op.rs2 == QUEUE_REGISTER else b
        if self.csrs.status & STATUS_ENABLED and self._interrupted():
            self._trap(INTERRUPT | CLUSTER_INTERRUPT, "the cluster interrupt")
        elif op.needs & self._lacks:
            self._trap(ILLEGAL_INSTRUCTION, self._why_illegal(op))
        elif not self._issue(site, op, a, b, now):
            return
        if self._follows_waits:
            self._waits.follow(op, a, b, now)
        if dequeues:
            self.csrs.from_fpss.pop(now)
        self.csrs.instructions += 1
        self.cause = Cause.INTEGER_ISSUE

    def _issue(self, site: Site, op: Op, a: u32, b: u32, now: u64) -> bool:
        kind: Kind = op.kind
        if kind == Kind.ALU:
            self._write_now(op, self._engine.compute(op, a, b), now)
        elif kind == Kind.BRANCH:
            if self._engine.branches(op, a, b):
                return self._jump(self.pc + op.immediate)
        elif kind >= Kind.MULTIPLY:
            return self._offload(site, op, a, b, now)
        elif kind == Kind.MEMORY:
            return self._access(op, a + op.immediate, b, now)
        elif kind == Kind.AUIPC:
            self._write_now(op, self.pc + op.immediate, now)
        elif kind == Kind.JAL or kind == Kind.JALR:
            self._write_now(op, self.pc + 4, now)
            return self._jump(self.pc + op.immediate if kind == Kind.JAL else a + op.immediate & ~1)
        elif kind == Kind.CSR:
            self._access_csr(op, a | op.immediate, now)
        else:
            return self._system(kind, now)
        self.pc += 4
        return True

    def _system(self, kind: Kind, now: u64) -> bool:
        if kind == Kind.FENCE:
            if not self.port.drained(now):
                self.cause = self.port.waiting_cause(now)
                return False
        elif kind == Kind.FENCE_I:
            self.l0.flush()
            self.flushed = True
        elif kind == Kind.WFI:
            self.asleep = True
        elif kind == Kind.MRET:
            if self.csrs.status & STATUS_PREVIOUS_MODE != STATUS_PREVIOUS_MODE:
                raise Unsupported("user and supervisor mode", self._hart, self.pc)
            self.csrs.leave_trap()
            return self._jump(self.csrs.return_pc)
        elif kind == Kind.ECALL:
            return self._trap(ENVIRONMENT_CALL, "an environment call")
        elif kind == Kind.EBREAK:
            return self._trap(BREAKPOINT, "a breakpoint")
        else:
            raise Unsupported("packed integer conversions and moves", self._hart, self.pc)
        self.pc += 4
        return True

    def _jump(self, target: u32) -> bool:
        if target % 4:
            raise Trap(f"jump to the misaligned address {target:#x}", self._hart, self.pc)
        if target < self._dram_base:
            reason = f"a jump to {target:#x}; instructions are fetched from DRAM only"
            raise Unsupported(reason, self._hart, self.pc)
        self.pc = target
        return True

    def _trap(self, cause: u32, reason: str) -> bool:
        """Unless lenient, only a call or an interrupt goes to a handler, and only the program's."""
        handled: bool = self.csrs.handler != self._rom_handler
        deliberate: bool = cause >= ENVIRONMENT_CALL or cause == BREAKPOINT
        if self._memory.strict and not (handled and deliberate):
            raise Trap(reason + (", with no handler" if deliberate else ""), self._hart, self.pc)
        self.csrs.enter_trap(cause, self.pc)
        return self._jump(self.csrs.handler if handled else self._entry)

    def _why_illegal(self, op: Op) -> str:
        missing: u32 = op.needs & self._lacks
        if missing & (COMPUTE_HART | DMA_HART):
            owner = "the DMA hart has" if missing & DMA_HART else "compute harts have"
            return f"illegal instruction: only {owner} it"
        if missing & WITH_DIVIDER:
            return "illegal instruction: this FPU has no divider (see `has_divider`)"
        if missing & WITH_COPIFT:
            return "illegal instruction: this hart has no Xcopift (see `has_copift`)"
        return "illegal instruction"

    def _trap_misaligned(self, op: Op, address: u32) -> bool:
        stores: bool = op.action == Action.STORE
        reason = f"misaligned {'store' if stores else 'load'} of {op.size_bytes} B at {address:#x}"
        return self._trap(MISALIGNED_STORE if stores else MISALIGNED_LOAD, reason)

    def _access(self, op: Op, address: u32, data: u32, now: u64) -> bool:
        if address & (op.size_bytes - 1):
            return self._trap_misaligned(op, address)
        if not self.port.takes_from_core(address, op.action != Action.LOAD, now):
            self.cause = self.port.waiting_cause(now)
            return False
        access: Access = Access.__new__(Access)
        access.address = self._memory.unalias(address)
        access.size_bytes = op.size_bytes
        access.action = op.action
        access.data = data
        access.rd = op.rd
        access.signed = op.signed
        access.hart = self._hart
        access.order = order_at(now, self._hart)
        access.origin = origin_of(self.pc, Agent.ATOMIC if op.action > Action.STORE else Agent.CORE)
        self.port.send(access, now)
        if op.writes_later:
            self._pending |= 1 << op.rd & ~1
            self._loading |= 1 << op.rd & ~1
        self.pc += 4
        return True

    def _offload(self, site: Site, op: Op, a: u32, b: u32, now: u64) -> bool:
        if not self.offloads.ready(now):
            self.cause = Cause.OFFLOAD
            return False
        if op.kind == Kind.FP_MEMORY:
            if not self.port.can_order():
                self.cause = self.port.waiting_cause(now)
                return False
            a += op.immediate
            self.port.order(a, op.action == Action.STORE)  # for good, if it traps
            if a & (op.size_bytes - 1):
                return self._trap_misaligned(op, a)
        elif op.kind == Kind.SCFGRI and self._memory.strict:
            reason = "`scfgri` goes to the FPSS, which then never issues again; use `scfgr`"
            raise Misuse(reason, self._hart, self.pc)
        offload: Offload = Offload.__new__(Offload)
        offload.site = site
        offload.a = a
        offload.b = b
        offload.order = order_at(now, self._hart)
        if op.kind <= Kind.DIVIDE:
            offload.result = self._engine.compute(op, a, b)
        if op.writes_later and not (self.csrs.copift and op.kind > Kind.FREP):
            offload.rd = op.rd
            self._pending |= 1 << op.rd & ~1
        self.offloads.push(offload, now)
        self.pc += 4
        return True

    def _access_csr(self, op: Op, operand: u32, now: u64) -> None:
        number: u32 = op.word >> 20
        old: u32 = self.csrs.read(number, now)
        form: u32 = op.word >> 12 & 3
        new: u32 = operand if form == 1 else old | operand if form == 2 else old & ~operand
        if new and (number == Csr.USER_LOW or number == Csr.USER_HIGH):
            raise Unsupported("bus user bits, which select collectives", self._hart, self.pc)
        self.csrs.write(number, new)
        self.at_barrier = number == Csr.BARRIER
        self._write_now(op, old, now)

    @inline
    def _write_now(self, op: Op, value: u32, now: u64) -> None:
        if op.writes_at_issue:
            self._port_used = True
            self._write(op.rd, value, now)

    @inline
    def _write(self, register: u32, value: u32, now: u64) -> None:
        if register == QUEUE_REGISTER and self.csrs.copift:
            self.csrs.to_fpss.push(value, now)
        elif register:
            self.registers[register] = value

    def _retire(self, now: u64) -> None:
        """The write port goes to what issues, else to a load, else to an offloaded result."""
        queue_full: bool = self.csrs.copift and not self.csrs.to_fpss.ready(now)
        if self.port.core_answers.valid(now):
            access: Access = self.port.core_answers.at(0)
            loads: bool = access.action != Action.STORE
            if loads and (self._port_used or (queue_full and access.rd == QUEUE_REGISTER)):
                return
            self.port.core_answers.pop(now)
            self.port.core_outstanding -= 1
            if loads:
                value: u32 = u32(access.data)
                if access.signed:
                    value = i8(value) if access.size_bytes == 1 else i16(value)
                self._write(access.rd, value, now)
                self._pending &= ~(1 << access.rd)
                self._loading &= ~(1 << access.rd)
                return
        if self.answers.valid(now) and not (self._port_used or queue_full):
            answer: Offload = self.answers.pop(now)
            self._write(answer.rd, answer.result, now)
            self._pending &= ~(1 << answer.rd)
