"""Unicorn, which computes the integer cores' arithmetic and branch conditions.

A hart's registers and PC live in its `Core`, and an instruction's sources are put into Unicorn
just before it is stepped. That lets all harts share one engine, in which each distinct word is
translated once, wherever and in whichever program it occurs. Loads, stores, CSRs and jumps never
come here: they take effect at a time, or in a way, that only the clocked models know.
"""

import ctypes
import mmap
from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any

from unicorn import UC_ARCH_RISCV, UC_MODE_RISCV32, UC_PROT_ALL
from unicorn.riscv_const import UC_RISCV_REG_PC, UC_RISCV_REG_X0
from unicorn.unicorn_py3.unicorn import Uc, uclib

from snitch_sim.errors import Unsupported
from snitch_sim.native import address_of, call_register, call_step, i32, pointer, store, u32, u64
from snitch_sim.op import Op

CODE_BYTES = 1 << 24
TRANSLATION_BYTES = 1 << 25
# A slot holds an instruction and then jumps to themselves, which end Unicorn's block of code.
SLOT_BYTES = 16
SPIN = 0x0000_006F
BRANCH_DISTANCE_BITS = 0xFE00_0F80
BRANCH_BY_8 = 0x0000_0400
ANSWERS = 256


def _address(c_object: Any) -> pointer:
    return ctypes.cast(c_object, ctypes.c_void_p).value or 0


class Engine:
    def __init__(self) -> None:
        self._code: mmap.mmap = mmap.mmap(-1, CODE_BYTES, access=mmap.ACCESS_COPY)
        self._free_slots: Iterator[int] = count(SLOT_BYTES, SLOT_BYTES)
        engine = Uc(UC_ARCH_RISCV, UC_MODE_RISCV32)
        engine.ctl_set_tcg_buffer_size(TRANSLATION_BYTES)
        engine.mem_map_ptr(0, CODE_BYTES, UC_PROT_ALL, address_of(self._code))
        self._unicorn: Uc = engine
        self._handle: pointer = _address(engine._uch)
        # Calling by address takes a tenth of the time that Unicorn's Python binding does.
        self._read: pointer = _address(uclib.uc_reg_read)
        self._write: pointer = _address(uclib.uc_reg_write)
        self._start: pointer = _address(uclib.uc_emu_start)
        self._x0: i32 = UC_RISCV_REG_X0
        self._pc: i32 = UC_RISCV_REG_PC
        self._asked_pcs: Annotated[list[u32], ANSWERS]
        self._asked_operands: Annotated[list[u64], ANSWERS]
        self._answers: Annotated[list[u32], ANSWERS]

    def add(self, word: u32) -> u32:
        """Give `word` a slot, and return its address."""
        pc: u32 = next(self._free_slots)
        if pc >= CODE_BYTES:
            raise Unsupported(f"more than {CODE_BYTES // SLOT_BYTES} distinct integer instructions")
        slot: pointer = address_of(self._code) + pc
        offset: u32
        for offset in range(0, SLOT_BYTES, 4):
            store(slot + offset, 4, SPIN if offset else word)
        return pc

    def add_branch(self, word: u32) -> u32:
        """The copy of a branch stays within its slot."""
        return self.add(word & ~BRANCH_DISTANCE_BITS | BRANCH_BY_8)

    def compute(self, op: Op, a: u32, b: u32) -> u32:
        return self._result(op, a, b, self._x0 + op.rd) if op.rd else 0

    def branches(self, op: Op, a: u32, b: u32) -> bool:
        return self._result(op, a, b, self._pc) != op.engine_pc + 4

    def _result(self, op: Op, a: u32, b: u32, register: i32) -> u32:
        """Polling loops and harts in step ask the same again, so recent answers are kept."""
        index: u32 = op.engine_pc // SLOT_BYTES % ANSWERS
        operands: u64 = u64(a) << 32 | b
        if self._asked_pcs[index] != op.engine_pc or self._asked_operands[index] != operands:
            self._step(op, a, b)
            self._asked_pcs[index] = op.engine_pc
            self._asked_operands[index] = operands
            self._answers[index] = call_register(self._read, self._handle, register, 0)
        return self._answers[index]

    def _step(self, op: Op, a: u32, b: u32) -> None:
        if op.rs1:
            call_register(self._write, self._handle, self._x0 + op.rs1, a)
        if op.rs2:
            call_register(self._write, self._handle, self._x0 + op.rs2, b)
        status: i32 = call_step(self._start, self._handle, op.engine_pc)
        assert status == 0, f"Unicorn failed with {status} on {op.word:#010x}"
