"""The FP subsystem: registers, scoreboard, issue and write-back (docs/hardware.md#timing)."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.counters import Cause
from snitch_sim.errors import Misuse, Unsupported
from snitch_sim.fp.execute import execute
from snitch_sim.fp.formats import INEXACT
from snitch_sim.fp.host import ordinary_multiply_add
from snitch_sim.hart.csrs import Csrs
from snitch_sim.hart.data_port import CONFLICT_CYCLES, DataPort
from snitch_sim.hart.mover import Mover
from snitch_sim.hart.pipelines import REGISTER_MASK, TO_INTEGER, TO_STREAM, Pipelines
from snitch_sim.hart.sequencer import Sequencer
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import UNITS, Kind, Offload, Op, Unit
from snitch_sim.shared.code import Code
from snitch_sim.shared.conflicts import REPEAT_MASK, REPEAT_STEP, Agent, origin_of
from snitch_sim.shared.memory import Access, Memory

STREAMS = 3
STREAM_REGISTERS = 0b111
LAST_ROUNDING = 4
DYNAMIC_ROUNDING = 7
CLEARS_BITS = 1 << 12  # tells `csrrc` from `csrrs`


class Fpss:
    def __init__(
        self,
        machine: Machine,
        hart: u32,
        memory: Memory,
        code: Code,
        csrs: Csrs,
        port: DataPort,
        movers: list[Mover],
    ) -> None:
        self._hart: u32 = hart
        self._memory: Memory = memory
        self._code: Code = code
        self._csrs: Csrs = csrs
        self._port: DataPort = port
        self._mover0: Mover = movers[0]
        self._mover1: Mover = movers[1]
        self._mover2: Mover = movers[2]
        self._movers: list[Mover] = movers
        self._has_sequencer: bool = hart - memory.first_hart != machine.dma_hart
        self.sequencer: Sequencer = Sequencer(machine.frep_depth, machine.frep_loops, memory.strict)
        self.pipelines: Pipelines = Pipelines(machine)
        # Sets of registers, one bit each.
        self._pending: u32 = 0
        self._loading: u32 = 0
        self._streams: u32 = 0
        self._chained: u32 = 0
        self._chain_full: u32 = 0
        self._order: u64 = 0
        self.issues: u64 = 0
        self.arithmetic: u64 = 0
        # The head of the offload channel must wait until the running loop ends.
        self.holds_channel: bool = False
        # What happened in this cycle.
        self.current: Offload | None = None
        self.cause: Cause = Cause.FP_ISSUE
        self.written: u32 = 0  # by the FPU, as a bit
        self.sent_access: bool = False
        self.blocked_stream: u32 = 0
        self.registers: Annotated[list[u64], 32]
        self._last_streamed: Annotated[list[u64], STREAMS]  # the order of the last result
        self._last_streamed_pc: Annotated[list[u32], STREAMS]

    @inline
    def offers_integer(self) -> bool:
        """After `pipelines.select`: the result is one for the core."""
        return self.pipelines.target & TO_INTEGER != 0

    def take_integer(self) -> Offload:
        answer: Offload = Offload.__new__(Offload)
        answer.rd = self.pipelines.target & REGISTER_MASK
        answer.result = u32(self.pipelines.value())
        self.pipelines.remove()
        return answer

    def step(self, incoming: Offload | None, now: u64) -> bool:
        """One cycle; returns whether `incoming`, the head of the offload channel, is taken."""
        direct: bool = incoming is not None and (incoming.site.op.bypass or not self._has_sequencer)
        self.current = self.sequencer.offer()
        queued: bool = self.current is not None
        if direct and not queued:
            self.current = incoming
        issued: bool = False
        self.written = 0
        self.sent_access = False
        if self.current is not None:
            issued = self._try_issue(self.current, now, False)
        elif self.pipelines.has_result:
            self._write_back(0, now)
        self._pending &= ~self._streams
        if incoming is not None and not direct:
            is_frep: bool = incoming.site.op.kind == Kind.FREP
            if not self.sequencer.refuses(is_frep):
                if is_frep:
                    return self.sequencer.step(issued, None, incoming)
                return self.sequencer.step(issued, incoming, None)
        if not (issued and queued and self.sequencer.step_within_body()):
            self.sequencer.step(issued and queued, None, None)
        refused: bool = self.holds_channel or (incoming is not None and queued)
        self.holds_channel = refused and self.sequencer.is_sealed()
        return issued and not queued

    @inline
    def repeat(self, now: u64) -> None:
        """`step` while a loop runs and nothing comes in. Most such cycles have a plain op."""
        self.current = self.sequencer.offer()
        unusual: u32 = self._chained | self.sequencer.stagger
        if self.current is None or unusual or not self.current.site.op.is_plain:
            self.step(None, now)
        else:
            self.written = self.sent_access = False
            issued: bool = self._try_issue(self.current, now, True)
            self._pending &= ~self._streams
            if not (issued and self.sequencer.step_within_body()):
                self.sequencer.step(issued, None, None)
                self.holds_channel &= self.sequencer.is_sealed()

    def receive_load(self, access: Access) -> None:
        boxing: u64 = 0 if access.size_bytes == 8 else ~((1 << 8 * access.size_bytes) - 1)
        self._write_register(access.rd, access.data | boxing)
        self._loading &= ~(1 << access.rd)

    @inline
    def _try_issue(self, offload: Offload, now: u64, plain: bool) -> bool:
        """Operands are read before this cycle's result is written: there is no forwarding.

        With `plain`, the C compiler drops all that such an op cannot need.
        """
        op: Op = offload.site.op
        if not plain and self.sequencer.stagger:
            op = self._code.op(self.sequencer.staggered(op.word))
        if not self._is_ready(op, now, plain):
            if self.pipelines.has_result:
                self._write_back(0, now)
            return False
        a: u64 = self._operand(op.word >> 15 & 31)
        b: u64 = self._operand(op.word >> 20 & 31)
        c: u64 = self._operand(op.third_source)
        if self.pipelines.has_result:
            if plain and self.pipelines.target <= REGISTER_MASK:
                self._retire(self.pipelines.target)
            else:
                self._write_back(op.fp_sources, now)
        computes: bool = plain or op.kind == Kind.FP_COMPUTE
        if computes and not self.pipelines.has_room(op.pipeline, now):
            self._wait_for_pipeline(now)
            return False
        self._take_operands(offload, op.fp_sources)
        if not plain and op.takes_integer:
            a = self._csrs.to_fpss.pop(now) if self._csrs.copift else offload.a
        elif not computes:
            a = offload.a
        if computes:
            self._compute(op, offload.site.pc, a, b, c, now)
        elif op.kind == Kind.FP_MEMORY:
            self._access(op, offload.site.pc, u32(a), b, now)
        else:
            self._access_csr(op, u32(a))
        self._pending |= op.fp_destination & ~self.written
        if not plain and (op.bypass or op.writes_later) and self.sequencer.active:
            self._check_body(offload, op)
        self.cause = Cause.FP_ISSUE
        self.issues += 1
        return True

    @inline
    def _is_ready(self, op: Op, now: u64, plain: bool) -> bool:
        """If not, `cause` says why."""
        self.cause = Cause.DEPENDENCY
        if not plain and (op.kind <= Kind.FREP or op.kind == Kind.SCFGRI):
            return False  # the FPSS does not know it, and waits for good
        chained: u32 = 0 if plain else self._chained
        awaited: u32 = (op.fp_sources | op.fp_destination) & self._pending & ~chained
        if awaited or op.fp_sources & chained & ~self._chain_full:
            if awaited & self._loading:
                self.cause = self._port.waiting_cause(now)
            return False
        dequeues: bool = not plain and op.takes_integer and self._csrs.copift
        if dequeues and not self._csrs.to_fpss.valid(now):
            return False
        streams: u32 = op.fp_sources & self._streams
        if streams & 1 and not self._mover0.has_element(now):
            return self._wait_for_stream(0, Cause.STREAM_EMPTY, now)
        if streams & 2 and not self._mover1.has_element(now):
            return self._wait_for_stream(1, Cause.STREAM_EMPTY, now)
        if streams & 4 and not self._mover2.has_element(now):
            return self._wait_for_stream(2, Cause.STREAM_EMPTY, now)
        if not plain and op.kind == Kind.FP_MEMORY and not self._port.takes_from_fpss(now):
            self.cause = self._port.waiting_cause(now)
            return False
        return True

    def _wait_for_stream(self, number: u32, cause: Cause, now: u64) -> bool:
        mover: Mover = self._movers[number]
        self.blocked_stream = number
        self.cause = Cause.BANK_CONFLICT if now - mover.lost_at <= CONFLICT_CYCLES else cause
        return False

    @inline
    def _operand(self, register: u32) -> u64:
        if not self._streams >> register & 1:
            return self.registers[register]
        if register == 0:
            return self._mover0.element()
        return self._mover1.element() if register == 1 else self._mover2.element()

    @inline
    def _take_operands(self, offload: Offload, sources: u32) -> None:
        """An instruction comes after all before it, and after the launch of what it reads."""
        order: u64 = self._order
        if order & REPEAT_MASK != REPEAT_MASK:
            order += REPEAT_STEP
        order = max(order, offload.order)
        streams: u32 = sources & self._streams
        pc: u32 = offload.site.pc
        if streams & 1:
            order = self._mover0.consume(order, pc)
        if streams & 2:
            order = self._mover1.consume(order, pc)
        if streams & 4:
            order = self._mover2.consume(order, pc)
        self._order = order
        self._chain_full &= ~sources | self.written

    @inline
    def _compute(self, op: Op, pc: u32, a: u64, b: u64, c: u64, now: u64) -> None:
        rounding: u32 = self._csrs.frm if op.rounding == DYNAMIC_ROUNDING else op.rounding
        value: u64 = 0
        flags: u32 = 0
        ordinary: bool = False
        if op.multiply_add and not rounding and self._csrs.fflags & INEXACT:
            value, ordinary = ordinary_multiply_add(op.operation, a, b, c)
        if not ordinary:
            if op.pipeline == Unit.FDIV:
                self.pipelines.start_division(op.operation, now)
            if rounding > LAST_ROUNDING and op.pipeline < UNITS:
                self._refuse_rounding(rounding, pc)
            value, flags = execute(op.operation, a, b, c, rounding, self._csrs.fmode)
        target: u32 = op.rd
        if not op.fp_destination:
            target |= TO_INTEGER
        elif op.fp_destination & self._streams:
            target |= TO_STREAM
        self.pipelines.insert(op.pipeline, target, value, flags, self._order, pc, now)
        self.arithmetic += op.arithmetic

    def _refuse_rounding(self, rounding: u32, pc: u32) -> None:
        raise Unsupported(f"the rounding mode {rounding}", self._hart, pc)

    def _access(self, op: Op, pc: u32, address: u32, data: u64, now: u64) -> None:
        access: Access = Access.__new__(Access)
        # An address from the Xcopift queue has passed no check in the core.
        access.address = self._memory.unalias(address) & ~(op.size_bytes - 1)
        access.size_bytes = op.size_bytes
        access.action = op.action
        access.data = data
        access.rd = op.rd
        access.from_fpss = True
        access.repeated = self.sequencer.repeating()
        access.hart = self._hart
        access.order = self._order
        access.origin = origin_of(pc, Agent.FPU)
        self._port.send(access, now)
        self.sent_access = True
        self._loading |= op.fp_destination

    def _access_csr(self, op: Op, mask: u32) -> None:
        clears: bool = op.word & CLEARS_BITS != 0
        if op.kind == Kind.CHAINING:
            self._chained = self._chained & ~mask if clears else self._chained | mask
        elif op.immediate & 1 and self._has_sequencer:
            self._pending &= ~self._streams
            self._streams = 0 if clears else STREAM_REGISTERS

    def _write_back(self, being_read: u32, now: u64) -> None:
        """A chained register takes a result only when it is empty or `being_read`."""
        target: u32 = self.pipelines.target
        if target & TO_INTEGER:
            return
        register: u32 = target & REGISTER_MASK
        if target & TO_STREAM:
            mover: Mover = self._movers[register]
            if not mover.has_element(now):
                return
            self._check_stream_order(register)
            value: u64 = self.pipelines.value()
            mover.produce(value, self.pipelines.order(), self.pipelines.pc())
        elif (self._chained & self._chain_full & ~being_read) >> register & 1:
            return
        self._retire(register)

    @inline
    def _retire(self, register: u32) -> None:
        self._write_register(register, self.pipelines.value())
        self.written = 1 << register
        self.pipelines.remove()

    @inline
    def _write_register(self, register: u32, value: u64) -> None:
        self.registers[register] = value
        self._pending &= ~(1 << register)
        self._chain_full |= self._chained & 1 << register

    def _wait_for_pipeline(self, now: u64) -> None:
        target: u32 = self.pipelines.target
        if target & TO_STREAM and not self.written:
            self._wait_for_stream(target & REGISTER_MASK, Cause.STREAM_FULL, now)

    def _check_stream_order(self, register: u32) -> None:
        if self.pipelines.order() < self._last_streamed[register] and self._memory.strict:
            raise Misuse(
                f"results of unequal latency race to stream ft{register}: a later, faster"
                " instruction (the other) was stored first; use one latency class, or space them",
                self._hart,
                self.pipelines.pc(),
                (self._hart, self._last_streamed_pc[register]),
            )
        self._last_streamed[register] = self.pipelines.order()
        self._last_streamed_pc[register] = self.pipelines.pc()

    def _check_body(self, offload: Offload, op: Op) -> None:
        if not self._memory.strict:
            return
        if op.bypass:
            reason = "an instruction that bypasses the sequencer is inside an frep body"
            raise Misuse(reason, self._hart, offload.site.pc)
        if op.writes_later and self.sequencer.repeating() and not self._csrs.copift:
            reason = "an frep repeats an instruction with an integer result"
            raise Misuse(reason, self._hart, offload.site.pc)
