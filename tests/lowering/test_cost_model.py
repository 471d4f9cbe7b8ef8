"""Kernels on which a plan that looks as good as the best one is far slower."""

import pytest

from bench.cliffs import FAMILIES, Kernel
from bench.samples import SLOW_DRAM
from tests.corpus.awkward import narrow_product
from tests.support.running import run_checked


@pytest.mark.parametrize(
    ("family", "sizes", "element", "most_cycles"),
    [
        ("bias", {"i": 128, "j": 32, "k": 8}, "f16", 2800),  # All harts would read two words.
        ("batch of products", {"b": 8, "i": 64, "j": 96, "k": 8}, "f32", 34_000),  # Four streams.
        ("row maximum", {"i": 128, "j": 256}, "f32", 8000),  # Its start may be a NaN.
    ],
)
def test_cycles(family, sizes, element, most_cycles):
    assert Kernel(FAMILIES[family], sizes, element).cycles() < most_cycles


def test_slow_dram_is_not_asked_for_single_elements():
    assert run_checked(narrow_product(64, "bf16", "f32").text, machine=SLOW_DRAM).cycles < 40_000
