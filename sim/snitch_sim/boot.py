"""When the boot ROM lets each hart reach the entry point, as measured on the RTL."""

from snitch_isa.machine import Machine

# Of the default cluster's compute harts. The late ones wait in the ROM while the L1 cache fetches
# the entry point's line for the others, and hart 2 waits for the line after that too.
_ARRIVAL_CYCLES = (418, 419, 446, 421, 432, 433, 434, 435)
_LINES_AWAITED = (0, 0, 2, 0, 1, 1, 1, 1)
# The DMA hart comes in cycle 415, but the others' fetches from the ROM hold its miss up.
_FIRST_ARRIVAL_CYCLE = 417
_MEASURED_HARTS = 9
# The harts take turns to fetch from the ROM, so five were 36 cycles quicker than nine.
_CYCLES_PER_HART = 9
_CROSSBAR_ROUND_TRIP_CYCLES = 4


def first_arrival_cycle(machine: Machine) -> int:
    return _FIRST_ARRIVAL_CYCLE + _CYCLES_PER_HART * (machine.harts - _MEASURED_HARTS)


def arrival_cycle(machine: Machine, cluster: int, index: int) -> int:
    cycle = first_arrival_cycle(machine)
    if index == machine.dma_hart:
        return cycle
    cycle += _ARRIVAL_CYCLES[index % 8] - _FIRST_ARRIVAL_CYCLE
    lines = _LINES_AWAITED[index % 8]
    if machine.clusters > 1 and lines:
        # The clusters queue for the first line, which a port serves twice in three cycles.
        cycle += lines * _CROSSBAR_ROUND_TRIP_CYCLES + cluster // machine.dram_ports * 3 // 2
    return cycle
