"""Scheduling, stream folding, allocation and frames, on random code under the checker."""

import pytest

from snitch_isa.machine import Machine
from snitch_lowering.riscv.generate import Generator
from tests.lowering.riscv.checker import Hart, run_selected
from tests.lowering.riscv.random_code import RandomCode

SALTS = range(3)


def generated(seed, width, budget_bytes=768):
    """The generator, its code, and a function that asserts that some code is right."""
    source = RandomCode(seed, width)
    expected = [run_selected(source.function, salt) for salt in SALTS]
    places = [place for _, place in source.function.arguments]
    generator = Generator(Machine(), budget_bytes)

    def check(code):
        for salt in SALTS:
            assert Hart(code, places, source.calls, salt, budget_bytes).run() == expected[salt]

    return generator, generator.generate(source.function), check


@pytest.mark.parametrize("width", [4, 15, 40, 90])
def test_random_code_keeps_its_meaning(width):
    spills = 0
    for seed in range(14):
        generator, code, check = generated(seed, width)
        check(code)
        spills += generator.spills
    assert spills > 0


def test_slots_beyond_the_stack_go_to_dram():
    generator, code, check = generated(1, 900, budget_bytes=256)
    check(code)
    assert generator.stack_bytes <= 256
    assert generator.far_bytes > 2048


def test_the_checker_notices_a_lost_spill():
    _, code, check = generated(0, 90)
    with pytest.raises((AssertionError, KeyError)):
        check([instruction for instruction in code if instruction.mnemonic != "fsd"])
