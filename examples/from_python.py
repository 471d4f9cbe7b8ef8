"""Compile a kernel, call it on NumPy arrays, and look at where the cycles went."""

from pathlib import Path

import numpy as np

import snitch_backend

program = snitch_backend.compile(Path(__file__).with_name("dense.mlir"))
random = np.random.default_rng(0)
w, x, b = random.normal(size=(256, 192)), random.normal(size=192), random.normal(size=256)

run = program.run(w, x, b, np.zeros(256))
np.testing.assert_allclose(run.memrefs[3], np.maximum(w @ x + b, 0), atol=1e-12)
print(f"{run.cycles:,} cycles, {run.fpu_utilization:.0%} of the FPUs")
for cause, cycles in run.profile.cycles_by_cause[0].items():
    print(f"hart 0, {cause}: {cycles:,}")
