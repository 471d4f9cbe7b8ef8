"""Fit the weights of `snitchc estimate` to the emulator: `python -m scripts.fit_estimate`.

It sees only seeded random networks and a few narrow products. The cases in `networks/` and
`narrow/` are kept for the test, which is `python -m bench.performance estimates`.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from bench.samples import SLOW_DRAM, AnyCase, Sample, sampled
from snitch_lowering.plan import weights as written
from snitch_lowering.plan.prediction import (
    Weights,
    dispatch_cycles,
    dispatch_terms,
    rest_terms,
    whole_cycles,
)
from tests.corpus import awkward, random_networks

NETWORKS = 30
NARROW_SIZES = 64, 96, 112, 160
_WHOLE = 2
"""How much an error in a whole network counts, against the same cycles in one dispatch."""
_PULL = 0.004
"""Draws each weight to its start, which settles those that the samples say little about."""
_STARTS = {"code": 10, "rest_code": 5, "sync": 30, "nests": 20, "tiles": 5, "call": 50}
_STARTS |= {"functions": 50, "ring_step_latency": 0.1, "scalar_ops": 2}
_STARTS |= {"narrow_maps": 0.2, "beside_harts": 0.1, "burst_latency": 0.5}
"""The other weights start at 1, the planner's."""


def training_samples() -> list[Sample]:
    cases: dict[str, AnyCase] = {
        f"fit/network_{seed}": random_networks.network(seed) for seed in range(NETWORKS)
    }
    for size, types in product(NARROW_SIZES, (("bf16", "f32"), ("f8E5M2", "f16"))):
        cases[f"fit/product_{size}_{types[0]}"] = awkward.narrow_product(size, *types)
    return [sampled(name, dram, case) for name, case in cases.items() for dram in ({}, SLOW_DRAM)]


def _errors(sample: Sample, weights: Weights) -> list[float]:
    survey = sample.survey
    dispatches = {work.name: dispatch_cycles(work, survey, weights) for work in survey.work}
    errors = [cycles - sample.dispatches[name] for name, cycles in dispatches.items()]
    whole = whole_cycles(survey, weights) - sample.cycles
    return [error / sample.cycles for error in (*errors, whole - sum(errors), _WHOLE * whole)]


def fit(samples: Sequence[Sample]) -> dict[str, float]:
    survey = samples[0].survey
    groups = *dispatch_terms(survey.work[0], survey), ("code", "code_latency"), rest_terms(survey)
    names = [name for group in groups for name in group]
    start = np.array([_STARTS.get(name, 1.0) for name in names])

    def residuals(factors: np.ndarray) -> np.ndarray:
        weights = dict(zip(names, (factors * start).tolist(), strict=True))
        errors = [error for sample in samples for error in _errors(sample, weights)]
        return np.concatenate([errors, _PULL * (factors - 1)])

    found = least_squares(residuals, np.ones(len(names)), bounds=(0, np.inf), ftol=1e-4).x * start
    return {name: round(weight, 3) for name, weight in zip(names, found.tolist(), strict=True)}


def write(weights: Weights) -> None:
    lines = "".join(f'    "{name}": {weight},\n' for name, weight in weights.items())
    head = '"""Written by `python -m scripts.fit_estimate`, for `prediction`."""'
    Path(written.__file__).write_text(f"{head}\n\nWEIGHTS = {{\n{lines}}}\n", encoding="utf-8")


def main() -> None:
    samples = training_samples()
    write(weights := fit(samples))
    errors = [abs(whole_cycles(each.survey, weights) / each.cycles - 1) for each in samples]
    print(f"{len(samples)} samples: mean error {np.mean(errors):.1%}, largest {max(errors):.1%}")


if __name__ == "__main__":
    main()
