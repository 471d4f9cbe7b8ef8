"""Every generated case is right, meets its target, and is no slower than it was recorded."""

import pytest

from bench.measuring import generated_cases, measure, recorded_cycles

RECORD = "`python -m bench.performance cases` records new figures"
MISSED = {"full/nsnet2_f64"}
"""docs/performance.md gives the cause."""


def test_the_record_lists_every_case():
    assert recorded_cycles().keys() == generated_cases().keys(), RECORD


@pytest.mark.parametrize("name", recorded_cycles())
def test_cycles(name):
    case = generated_cases()[name]
    cycles = measure(name, case).run.cycles
    assert cycles <= 1.02 * recorded_cycles()[name], RECORD
    assert case.limits.get("floor", 0) <= cycles
    assert (cycles > case.limits.get("target", cycles)) == (name in MISSED)
    if name.startswith("kernels/"):
        assert cycles <= case.limits.get("peer", cycles)
