"""The machine as one cluster sees it while others use the same DRAM."""

from dataclasses import replace
from math import prod

from xdsl.dialects import func

from snitch_isa.machine import Machine
from snitch_lowering.analysis.calls import facts_of
from snitch_lowering.target import Target, target_of

_MOST_LATENCY_CYCLES = 1000
_ATOMIC_CYCLES = 12
"""DRAM takes one atomic access at a time."""
_ROUND_TRIP_CYCLES = 13
"""Of a load from DRAM through the crossbar, beyond DRAM's own latency."""


def target_for(function: func.FuncOp) -> Target:
    """To plan a dispatch's function for. A port takes the clusters' bursts in turn.

    So with n clusters on a port, each gets an nth of its beats, and waits n times as long for one
    of the two bursts that DRAM has in flight.
    """
    target = target_of(function)
    machine = target.machine
    queued = -(-prod(facts_of(function).clusters) // machine.dram_ports)
    if queued == 1:
        return target
    share = replace(
        machine,
        dram_bytes_per_cycle=max(1, machine.dram_bytes_per_cycle // queued),
        dram_latency_cycles=min(
            _MOST_LATENCY_CYCLES, (machine.dram_latency_cycles - 1) * queued + 1
        ),
    )
    return replace(target, machine=share)


def barrier_cycles(machine: Machine) -> int:
    """Of a barrier of all clusters: their atomics in a row, and on average one and a half polls."""
    round_trip = machine.dram_latency_cycles + _ROUND_TRIP_CYCLES
    return machine.clusters * _ATOMIC_CYCLES + 5 * round_trip // 2
