"""A hart's control and status registers (docs/hardware.md#instructions)."""

from enum import IntEnum

from snitch_sim.handshake import Queue
from snitch_sim.native import u32, u64


class Csr(IntEnum):
    FFLAGS = 0x001
    FRM = 0x002
    FCSR = 0x003
    MSTATUS = 0x300
    MISA = 0x301
    MIE = 0x304
    MTVEC = 0x305
    MSCRATCH = 0x340
    MEPC = 0x341
    MCAUSE = 0x342
    MIP = 0x344
    BARRIER = 0x7C2
    USER_LOW = 0x7C4
    USER_HIGH = 0x7C5
    COPIFT = 0x7C6
    FMODE = 0x800
    MCYCLE = 0xB00
    MINSTRET = 0xB02
    MCYCLEH = 0xB80
    MINSTRETH = 0xB82
    MHARTID = 0xF14


# 32 bits; extensions A, D, F, I, M and others that are not standard.
MISA_VALUE = 0x4080_1129
STATUS_ENABLED = 1 << 3
STATUS_WAS_ENABLED = 1 << 7
STATUS_PREVIOUS_MODE = 3 << 11
STATUS_FPU_DIRTY = 0x8000_6000
CLUSTER_INTERRUPT = 19
INTERRUPT = 1 << 31
ENABLE_BITS = 0xB_0AAA
COPIFT_QUEUE_DEPTH = 16
# The test bench counts these cycles of reset, and `mcycle` does not.
RESET_CYCLES = 3


class Csrs:
    """Starts as the boot ROM leaves it: the cluster interrupt has just been taken."""

    def __init__(self, hart_id: u32, rom_handler: u32) -> None:
        self._hart_id: u32 = hart_id
        self.fflags: u32 = 0
        self.new_fflags: u32 = 0  # raised in this cycle; an access to `fflags` loses them
        self.frm: u32 = 0
        self.fmode: u32 = 0
        self.copift: bool = False
        self.to_fpss: Queue = Queue(COPIFT_QUEUE_DEPTH)
        self.from_fpss: Queue = Queue(COPIFT_QUEUE_DEPTH)
        self.instructions: u64 = 0
        self.clock_reads: u64 = 0
        self.interrupt_pending: bool = True
        self.status: u32 = STATUS_WAS_ENABLED | STATUS_PREVIOUS_MODE
        self.enabled: u32 = 1 << CLUSTER_INTERRUPT | 1 << 3
        self.handler: u32 = rom_handler
        self.return_pc: u32 = rom_handler
        self._cause: u32 = INTERRUPT | CLUSTER_INTERRUPT
        self._scratch: u32 = 0

    def read(self, number: u32, now: u64) -> u32:
        if number == Csr.MCYCLE or number == Csr.MCYCLEH:
            self.clock_reads += 1
            return u32(now - RESET_CYCLES >> (0 if number == Csr.MCYCLE else 32))
        if number == Csr.MINSTRET or number == Csr.MINSTRETH:
            self.clock_reads += 1
            return u32(self.instructions if number == Csr.MINSTRET else self.instructions >> 32)
        if number == Csr.MHARTID:
            return self._hart_id
        if number == Csr.FFLAGS:
            return self.fflags
        if number == Csr.FRM:
            return self.frm
        if number == Csr.FMODE:
            return self.fmode
        if number == Csr.FCSR:
            return self.fmode << 8 | self.frm << 5 | self.fflags
        if number == Csr.COPIFT:
            return self.copift
        return self._read_trap_state(number)

    def write(self, number: u32, value: u32) -> None:
        if number == Csr.FFLAGS or number == Csr.FCSR:
            self.fflags = value & 31
            self.new_fflags = 0
            if number == Csr.FCSR:
                self.frm = value >> 5 & 7
                self.fmode = value >> 8 & 3
        elif number == Csr.FRM:
            self.frm = value & 7
        elif number == Csr.FMODE:
            self.fmode = value & 3
        elif number == Csr.COPIFT:
            self.copift = value & 1 != 0
        elif number == Csr.MSTATUS:
            self.status = value & (STATUS_ENABLED | STATUS_WAS_ENABLED | STATUS_PREVIOUS_MODE)
        elif number == Csr.MIE:
            self.enabled = value & ENABLE_BITS
        elif number == Csr.MTVEC:
            self.handler = value & ~3
        elif number == Csr.MSCRATCH:
            self._scratch = value
        elif number == Csr.MEPC:
            self.return_pc = value
        elif number == Csr.MCAUSE:
            self._cause = value & (INTERRUPT | 31)

    def enter_trap(self, cause: u32, pc: u32) -> None:
        self._cause = cause
        self.return_pc = pc
        was_enabled: u32 = STATUS_WAS_ENABLED if self.status & STATUS_ENABLED else 0
        self.status = was_enabled | STATUS_PREVIOUS_MODE

    def leave_trap(self) -> None:
        enabled: u32 = STATUS_ENABLED if self.status & STATUS_WAS_ENABLED else 0
        self.status = enabled | STATUS_WAS_ENABLED

    def _read_trap_state(self, number: u32) -> u32:
        """An unknown register reads as zero."""
        if number == Csr.MSTATUS:
            return self.status | STATUS_FPU_DIRTY
        if number == Csr.MISA:
            return MISA_VALUE
        if number == Csr.MIE:
            return self.enabled
        if number == Csr.MIP:
            return u32(self.interrupt_pending) << CLUSTER_INTERRUPT
        if number == Csr.MTVEC:
            return self.handler
        if number == Csr.MSCRATCH:
            return self._scratch
        if number == Csr.MEPC:
            return self.return_pc
        return self._cause if number == Csr.MCAUSE else 0
