"""Scheduling, stream folding, allocation and frames, on random code under the checker."""

import pytest

from snitch_isa.machine import Machine
from snitch_lowering.riscv import generate
from snitch_lowering.riscv.layout import HartIds, Layout
from tests.lowering.riscv.checker import Hart, run_selected
from tests.lowering.riscv.random_code import RandomCode

SALTS = range(3)


def generated(seed, width, budget_bytes=768):
    """The frame, the spills, the code, and a function that asserts that some code is right."""
    source = RandomCode(seed, width)
    expected = [run_selected(source.function, salt) for salt in SALTS]
    places = [place for _, place in source.function.arguments]
    generate.simplify(source.function, Machine(), note := lambda **_: None)
    generate.schedule(source.function, Machine())
    function, frame, spills = generate.allocate(source.function, Machine(), budget_bytes, note)

    def check(code):
        for salt in SALTS:
            assert Hart(code, places, source.calls, salt, budget_bytes).run() == expected[salt]

    return frame, spills, Layout(".L", HartIds()).run(function.body), check


@pytest.mark.parametrize("width", [4, 15, 40, 90])
def test_random_code_keeps_its_meaning(width):
    spills = 0
    for seed in range(14):
        _, more, code, check = generated(seed, width)
        check(code)
        spills += more
    assert spills > 0


def test_slots_beyond_the_stack_go_to_dram():
    frame, _, code, check = generated(1, 900, budget_bytes=256)
    check(code)
    assert frame.stack_bytes <= 256
    assert frame.far_bytes > 2048


def test_the_checker_notices_a_lost_spill():
    *_, code, check = generated(0, 90)
    with pytest.raises((AssertionError, KeyError)):
        check([instruction for instruction in code if instruction.mnemonic != "fsd"])
