"""What the start-up code does only on several clusters: they start together, and end together.

It uses the registers t0 to t4, and those that `startup` describes.
"""

from snitch_isa.machine import Machine
from snitch_isa.parser import parse_assembly
from snitch_isa.program import Align, Item, Label, Zeros
from snitch_lowering.dialects.chip import first_weight

GATHERED = ".Lstart.gathered"
"""Where the other harts of a cluster wait for its hart 0."""

_WORDS = "__snitch_clusters"
SHARED_WORDS = Align(64), Label(_WORDS, 12), Zeros(12)
"""The counter of their barrier, the cycle of the call, and the highest status."""

_ACCESSES, _ACCESS_CYCLES, _CLUSTER_CYCLES = 8, 20, 40
"""A generous time for the barrier, with the misses of its code."""


def _items(text: str) -> list[Item]:
    return parse_assembly(text).section(".text")


def _barrier(machine: Machine, name: str) -> str:
    """As `chip.barrier`, on the counter that t0 points to."""
    return f"""
        li t1, 1; bnez s5, .Lstart.{name}; li t1, {first_weight(machine.clusters)}
    .Lstart.{name}:
        fence; amoadd.w t1, t1, (t0)
    .Lstart.{name}.poll:
        lw t2, 0(t0); xor t2, t2, t1; bgez t2, .Lstart.{name}.poll
    """


def find_cluster(machine: Machine) -> list[Item]:
    """From the hart's number on the chip, in s0, to s0, s4 and s5."""
    if machine.clusters == 1:
        return []
    return _items(f"""
        li t0, {machine.harts}; divu s5, s0, t0; mul t0, t0, s5; sub s0, s0, t0
        li s4, {machine.cluster_stride_bytes}; mul s4, s4, s5
    """)


def start_together(machine: Machine) -> list[Item]:
    """Clusters leave a barrier at different times, so they agree on a cycle a little after it."""
    if machine.clusters == 1:
        return []
    ahead = _ACCESSES * (machine.dram_latency_cycles + _ACCESS_CYCLES)
    ahead += machine.clusters * _CLUSTER_CYCLES
    return _items(f"""
        bnez s0, .Lstart.ready
        la t0, {_WORDS}; addi t3, t0, 4
        csrr t1, mcycle; li t2, {ahead}; add t1, t1, t2; amomaxu.w zero, t1, (t3)
        {_barrier(machine, "begin")}
        lw t1, 0(t3)
    .Lstart.early:
        csrr t2, mcycle; bltu t2, t1, .Lstart.early
    .Lstart.ready:
    """)


def gather(machine: Machine, cycles: str, sleep: str) -> list[Item]:
    """Each hart 0 brings its cluster's count in s2 and status in a0, and gets the highest of all.

    Only the first cluster goes on from here.
    """
    return _items(f"""
        la t4, {cycles}; amomaxu.w zero, s2, (t4)
        la t0, {_WORDS}; addi t3, t0, 8; amomaxu.w zero, a0, (t3)
        {_barrier(machine, "end")}
        lw s2, 0(t4); lw a0, 0(t3)
    {GATHERED}:
        csrr zero, 0x7c2
        bnez s5, {sleep}
    """)
