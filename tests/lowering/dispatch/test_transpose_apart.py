"""An operand that lies across the others: right for any bits, and faster than scalar code."""

import numpy as np
import pytest

from bench.cliffs import BYTES, FAMILIES, Family, Kernel
from tests.support.running import compiled, run_checked


def across(name, operand, element, sizes):
    maps = list(FAMILIES[name].maps)
    maps[operand] = " ".join(reversed(maps[operand].split()))
    return Kernel(FAMILIES[name]._replace(maps=tuple(maps)), sizes, element)


@pytest.mark.parametrize(
    ("name", "operand", "element", "most_cycles"),
    [("add", 2, "f32", 0.4), ("add", 1, "f16", 0.5), ("row-wise dot", 0, "f32", 0.45)],
)
def test_only_the_transposition_is_unpacked(name, operand, element, most_cycles):
    loops = FAMILIES[name].loops.replace("+", "").split()
    kernel = across(name, operand, element, dict(zip(loops, (256, 64), strict=True)))
    assert kernel.cycles() < most_cycles * kernel.work


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("sizes", [(66, 70), (67, 64), (64, 67)])
def test_ragged_sizes(element, sizes):
    kernel = across("add", 2, element, dict(zip("ij", sizes, strict=True)))
    draw = np.random.default_rng(0)
    arrays = [draw.normal(size=kernel.shape(each)) for each in kernel.family.maps]
    a, b, y = (array.astype(f"f{BYTES[element]}") for array in arrays)
    assert (run_checked(kernel.text, a, b, y).results[0] == (a + b).T).all()


def test_a_nan_that_is_only_passed_on_keeps_its_bits():
    family = Family("i j", ("i j", "i j", "j i"), "%r = math.copysign %v0, %v1")
    program = compiled(Kernel(family, {"i": 96, "j": 64}, "f32").text)
    bits = np.full((96, 64), 0x7FC0_1234, np.uint32)
    ones = np.ones((96, 64), np.float32)
    assert (program(bits.view(np.float32), ones, ones.T.copy()).view(np.uint32) == bits.T).all()
