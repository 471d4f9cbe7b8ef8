"""Run a program on a board that it was not compiled for."""

from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from snitch_backend.execution import Watch

_MOST_GARBAGE_BYTES = 1 << 18


class Dram(NamedTuple):
    latency_cycles: int
    bytes_per_cycle: int

    def __str__(self):
        return f"DRAM {self.latency_cycles} cycles away at {self.bytes_per_cycle} B"


OTHER_DRAMS = Dram(20, 64), Dram(100, 32), Dram(4, 8)


@contextmanager
def noting(dram):
    try:
        yield
    except Exception as error:
        error.add_note(f"with {dram}")
        raise


def run_on(dram, program, arguments, max_cycles):
    """As `Program.run` on a reset program. The TCDMs and the temporaries start as garbage."""
    manifest = program._manifest
    machine = replace(
        manifest.machine,
        dram_latency_cycles=dram.latency_cycles,
        dram_bytes_per_cycle=dram.bytes_per_cycle,
    )
    program.reset()
    with patch.object(program, "_manifest", replace(manifest, machine=machine)):
        execution = program._start(tuple(arguments), Watch(max_cycles))
    places = [(machine.tcdm_base_of(n), machine.tcdm_bytes) for n in range(machine.clusters)]
    symbols = map(execution.image.symbols.get, ("temporaries", "arena", "exchanged"))
    places += [(symbol.address, symbol.size) for symbol in symbols if symbol is not None]
    random = np.random.default_rng(dram)
    for address, size in places:
        # Half of the words are NaN in every format, which a product with zero does not hide.
        words = random.integers(0, 1 << 64, min(size, _MOST_GARBAGE_BYTES) // 8, np.uint64)
        words[words % 2 == 0] = (1 << 64) - 1
        execution.emulator.write(address, words.tobytes())
    return program._finish(execution)
