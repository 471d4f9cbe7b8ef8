"""Instructions as the clocked models see them: decoded, at an address, and on their way."""

from enum import IntEnum, auto
from typing import Annotated

from snitch_sim.counters import CAUSES
from snitch_sim.native import u32, u64


class Kind(IntEnum):
    ILLEGAL = 0
    UNSUPPORTED = auto()
    ALU = auto()
    BRANCH = auto()
    AUIPC = auto()
    JAL = auto()
    JALR = auto()
    MEMORY = auto()
    CSR = auto()
    FENCE = auto()
    FENCE_I = auto()
    ECALL = auto()
    EBREAK = auto()
    MRET = auto()
    WFI = auto()
    # The core offloads all that follow.
    MULTIPLY = auto()
    DIVIDE = auto()
    STREAM_READ = auto()
    STREAM_WRITE = auto()
    DMA = auto()
    # The FPSS takes all that follow.
    FREP = auto()
    FP_COMPUTE = auto()
    FP_MEMORY = auto()
    STREAM_SWITCH = auto()
    CHAINING = auto()
    SCFGRI = auto()


class Action(IntEnum):
    """What an access does to memory."""

    LOAD = 0
    STORE = auto()
    LR = auto()
    SC = auto()
    AMOSWAP = auto()
    AMOADD = auto()
    AMOXOR = auto()
    AMOAND = auto()
    AMOOR = auto()
    AMOMIN = auto()
    AMOMAX = auto()
    AMOMINU = auto()
    AMOMAXU = auto()


class Unit(IntEnum):
    """The FPU's pipelines, numbered as their arbiter's inputs are."""

    FMA = 0
    FDIV = auto()
    FCMP = auto()
    FCONV = auto()
    FDOT = auto()


UNITS = Unit.FDOT + 1
# `FCMP` has a pipeline for each format. Those come after the other units'.
FORMATS = "sdhb"
PIPELINES = UNITS + 4

# What a hart needs for an instruction.
COMPUTE_HART = 1
DMA_HART = 2
WITH_DIVIDER = 4
WITH_COPIFT = 8
NEVER_MET = 16


class Op:
    """What one instruction word means. `snitch_sim.decoder` fills it in."""

    word: u32
    kind: Kind
    needs: u32
    rd: u32
    """Bits 11:7, whether or not they are a destination."""
    rs1: u32
    """An integer source, or 0 if there is none; `rs2` likewise."""
    rs2: u32
    immediate: u32
    waits_for: u32
    """The integer registers that must have no write pending, one bit each."""
    writes_at_issue: bool
    writes_later: bool
    engine_pc: u32
    """Where Unicorn has its copy."""
    action: Action
    size_bytes: u32
    signed: bool
    bypass: bool
    pipeline: u32
    fp_sources: u32
    """One bit for each register; `fp_destination` likewise."""
    fp_destination: u32
    third_source: u32
    """rs3, or rd where that is read."""
    takes_integer: bool
    rounding: u32
    arithmetic: bool
    operation: u32
    multiply_add: bool
    """It adds or multiplies, in f64 or f32 alone."""
    is_plain: bool
    """It computes from FP registers to an FP register."""


class Site:
    """An instruction at its address, with the time that all harts have spent on it."""

    pc: u32
    op: Op
    marked: bool
    issues: u64
    cycles: Annotated[list[u64], CAUSES]


class Offload:
    """An instruction that has left the core, with its integer operands and then its result."""

    site: Site
    a: u32
    """rs1, or the address of a load or store."""
    b: u32
    order: u64
    """Its place in the program, as `snitch_sim.shared.conflicts` defines it."""
    rd: u32
    result: u32
