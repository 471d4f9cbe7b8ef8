"""Solve Poisson's equation on a grid by conjugate gradients, all in one call on the cluster."""

from pathlib import Path

import numpy as np
from scipy import sparse

import snitch_backend

SIDE = 24
line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
a = sparse.kronsum(line, line, format="csr")
b = np.random.default_rng(0).normal(size=SIDE * SIDE)

program = snitch_backend.compile(Path(__file__).with_suffix(".mlir"))
run = program.run(a, b, 1e-16)
x, steps = run.results
np.testing.assert_allclose(a @ x, b, atol=1e-7)
print(f"{steps} steps in {run.cycles:,} cycles; residual {np.linalg.norm(a @ x - b):.1e}")
