"""Selects instructions for the `fpu`, `ssr`, `cluster` and `chip` ops."""

from functools import cache, partial

from snitch_isa.registers import CSRS
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import chip, cluster, fpu, stream
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.errors import CompileError
from snitch_lowering.riscv.floats import Floats
from snitch_lowering.riscv.instructions import (
    HART_ON_CHIP,
    MARK,
    POLL,
    Instruction,
    memory_fence,
    move,
)
from snitch_lowering.riscv.integers import Integers
from snitch_lowering.riscv.operands import Operands
from snitch_lowering.riscv.registers import IDLE_FLOAT, STREAMS, ZERO, Value
from snitch_lowering.riscv.select_arith import Handler
from snitch_lowering.riscv.words import Word

_STATUS_REGISTER = 0
_DMA_TWO_DIMENSIONS = 2
_DMA_COMPLETED, _DMA_NEXT, _DMA_BUSY = 0, 1, 2


def _configuration_address(mover: int, register: int) -> int:
    return register << 5 | mover


class SnitchSelector:
    def __init__(self, operands: Operands, integers: Integers, floats: Floats) -> None:
        self._operands = operands
        self._builder = integers.builder
        self._floats = floats
        self.hart_ids: set[Value] = set()
        self._switches_modes = cache(lambda module: bool(find_ops(module, fpu.SetModeOp)))

    def handlers(self) -> dict[str, Handler]:
        """By the name of the op."""
        ordered = self._builder.ordered
        table: dict[type, Handler] = {
            fpu.InstructionOp: self._instruction,
            fpu.BitsOp: self._bits,
            fpu.RetypeOp: self._same,
            fpu.SetModeOp: lambda op: ordered(
                "csrrwi", (), (CSRS["fmode"], op.mode.value.data), ZERO
            ),
            stream.ConfigureOp: self._configure,
            stream.EnableOp: lambda _: ordered("csrrsi", (), (CSRS["ssr"], 1), ZERO),
            stream.DisableOp: lambda _: ordered("csrrci", (), (CSRS["ssr"], 1), ZERO),
            stream.PopOp: self._pop,
            stream.PushOp: self._push,
            stream.FpuFenceOp: self._fpu_fence,
            stream.WaitOp: self._wait,
            cluster.AssumeOp: self._assume,
            cluster.AddressOfOp: self._same,
            cluster.BufferAtOp: self._same,
            cluster.HartIdOp: self._hart_id,
            cluster.BarrierOp: lambda _: ordered("csrrs", (ZERO,), (CSRS["barrier"],), ZERO),
            cluster.FenceOp: lambda _: self._builder.append(memory_fence()),
            cluster.MarkOp: lambda op: ordered(MARK, (), (op.symbol.data,)),
            cluster.DmaStartOp: self._dma_start,
            cluster.DmaCompletedOp: self._dma_completed,
            cluster.DmaWaitOp: self._dma_wait,
            chip.HartIdOp: self._hart_on_chip,
            chip.BarrierOp: self._chip_barrier,
        }
        return {op_type.name: handler for op_type, handler in table.items()}

    def _same(self, op: fpu.RetypeOp | cluster.AddressOfOp | cluster.BufferAtOp) -> None:
        operands, (source,) = self._operands, op.operands
        if source in operands.deferred:
            operands.deferred[op.result] = operands.deferred[source]
        else:
            operands[op.result] = operands[source]

    def _instruction(self, op: fpu.InstructionOp) -> None:
        mnemonic = op.mnemonic.data
        if (row := fpu.row_of(mnemonic)) is None:
            raise CompileError.at(op, f"`{mnemonic}` is not in the instruction table")
        sources, (value,) = tuple(map(self._operands.register, op.operands)), op.results
        rounding = () if op.rounding is None else (op.rounding.value.data,)
        is_float = in_fp_register(value)
        if fpu.modes_of(mnemonic) != fpu.ALL_MODES and self._switches_modes(
            op.get_toplevel_object()
        ):
            # It is neither shared nor hoisted, since its result depends on where it stands.
            result = self._builder.fresh(is_float)
            self._builder.append(Instruction(row.mnemonic, result, sources, rounding))
        else:
            result = self._builder.pure(row.mnemonic, sources, rounding, is_float)
        if is_float:
            self._operands[value] = result
        else:
            self._operands.bind(op.results, [Word.of(result)])

    def _bits(self, op: fpu.BitsOp) -> None:
        self._operands.deferred[op.result] = partial(self._floats.constant, op.bits.value.data, 64)

    def _configure(self, op: stream.ConfigureOp) -> None:
        address = _configuration_address(op.mover.value.data, op.register.value.data)
        self._builder.ordered("scfgwi", (self._operands.register(op.value),), (address,))

    def _pop(self, op: stream.PopOp) -> None:
        self._operands[op.result] = result = self._builder.fresh(is_float=True)
        self._builder.append(move(result, STREAMS[op.mover.value.data]))

    def _push(self, op: stream.PushOp) -> None:
        self._builder.append(move(STREAMS[op.mover.value.data], self._operands.register(op.value)))

    def _fpu_fence(self, _: stream.FpuFenceOp) -> None:
        token = self._builder.fresh()
        self._builder.ordered("fmv.x.w", (IDLE_FLOAT,), result=token)
        self._builder.ordered("mv", (token,), result=self._builder.fresh())

    def _wait(self, op: stream.WaitOp) -> None:
        """`scfgri` hangs the FPU. Bit 31 of the status says that the job is done."""
        address = _configuration_address(op.mover.value.data, _STATUS_REGISTER)
        self._poll((self._builder.integer(address),), "ge", "scfgr")

    def _poll(self, sources: tuple[Value, ...], *immediates: int | str) -> None:
        self._builder.ordered(POLL, sources, immediates, self._builder.fresh())

    def _assume(self, op: cluster.AssumeOp) -> None:
        facts = (attribute.value.data for attribute in (op.least, op.most, op.multiple))
        self._operands[op.result] = self._operands.word(op.value).within(*facts)

    def _hart_id(self, op: cluster.HartIdOp) -> None:
        harts = self._builder.scope.harts
        hart = self._builder.pure("csrrs", (ZERO,), (CSRS["mhartid"],))
        self.hart_ids.add(hart)
        self._operands[op.result] = Word.of(hart, harts.start, harts.stop - 1)

    def _hart_on_chip(self, op: chip.HartIdOp) -> None:
        hart = self._builder.pure(HART_ON_CHIP, (ZERO,), (CSRS["mhartid"],))
        self._operands[op.result] = Word.of(hart)

    def _chip_barrier(self, op: chip.BarrierOp) -> None:
        counter, weight = map(self._operands.register, op.operands)
        self._builder.ordered("amoadd.w", (weight, counter), (), before := self._builder.fresh())
        self._poll((before, counter), "ge", "lw", 0)

    def _dma_completed(self, op: cluster.DmaCompletedOp) -> None:
        self._builder.ordered("dmstati", (), (_DMA_COMPLETED,), completed := self._builder.fresh())
        self._operands[op.result] = Word.of(completed)

    def _dma_wait(self, op: cluster.DmaWaitOp) -> None:
        """Once the engine is not busy, every transfer has left its queue and been given an id."""
        if op.transfer_id is not None:
            sources = self._operands.register(op.transfer_id), ZERO
        else:
            self._poll((), "ne", "dmstati", _DMA_BUSY)
            self._builder.ordered("dmstati", (), (_DMA_NEXT,), following := self._builder.fresh())
            sources = following, self._builder.integer(-1)
        self._poll(sources, "lt", "dmstati", _DMA_COMPLETED)

    def _dma_start(self, op: cluster.DmaStartOp) -> None:
        ordered, register = self._builder.ordered, self._operands.register
        ordered("dmsrc", (register(op.source), ZERO))
        ordered("dmdst", (register(op.destination), ZERO))
        rows = op.rows and self._operands.word(op.rows[2]).known != 1
        if rows:
            ordered("dmstr", (register(op.rows[0]), register(op.rows[1])))
            ordered("dmrep", (register(op.rows[2]),))
        ordered("dmcpyi", (register(op.row_bytes),), (_DMA_TWO_DIMENSIONS if rows else 0,), ZERO)
