from pathlib import Path

import numpy as np
import pytest

from snitch_backend.arrays import DTYPES
from snitch_backend.comparison import Tolerance
from snitch_backend.self_check import key_ranges
from tests.support.command import fail, snitchc, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

EXAMPLES = Path(__file__).parents[2] / "examples"


def verdict(model, *flags):
    ran = succeed("run", model, "--keep=kept.elf", "--self-check", "--json", *flags).report
    report = snitchc("sim", "kept.elf", "--json").report
    word = ("PASSED", "FAILED")[report["exit_code"]]
    assert report["output"] == f"{ran['calls'][0]['cycles']} cycles; self-check {word}\n"
    return word


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(0, 0), Tolerance(0.3, 1e-7)])
def test_a_range_holds_exactly_the_values_that_check_accepts(element, tolerance):
    bits = np.arange(1 << 16, dtype=np.uint16)
    keys = np.where(bits >> 15, bits ^ 0x7FFF, bits)
    with np.errstate(all="ignore"):
        values = bits.view(DTYPES[element]).astype(np.float64)
        want = np.array([0, -0.0, 1, -3.3, 6e-8, 65504, np.inf, -np.inf, np.nan], DTYPES[element])
        for wanted, first, span in zip(want, *key_ranges(want, tolerance), strict=True):
            close = np.isclose(values, float(wanted), *tolerance.around(want), equal_nan=True)
            assert ((keys - first.view(np.uint16) <= span.view(np.uint16)) == close).all()


@pytest.mark.parametrize("element", ["i1", "i8", "i64", "index", "f16", "f32", "f64"])
def test_one_wrong_element_fails(element):
    Path("m.mlir").write_text(f"func.func @f(%x: memref<1100x{element}>) {{ return }}")
    succeed("compile", "m.mlir", "-om.elf")
    right = np.arange(-550, 550).astype(DTYPES[element])
    if element[0] == "f":
        right[:3] = np.nan, -np.inf, -0.0
    near, wrong = right.copy(), right.copy()
    if element[0] == "f":
        near[0], near[2:] = -np.nan, near[2:] * 1.004
    wrong[-1] = 0 if element == "i1" else wrong[-1] + 9
    for answer, word in (near, "PASSED"), (wrong, "FAILED"):
        np.savez("d.npz", in0=right, mem0=answer)
        assert verdict("m.elf", "--data=d.npz", "--rtol=0.01", "--atol=0") == word


def test_dynamic_results_their_shapes_and_failed_checks():
    model = Path(__file__).with_name("format_1.mlir")
    x, filled = np.ones((5, 3), np.float32), np.zeros(4)
    for shape, word in ((5, 3), "PASSED"), ((4, 3), "FAILED"):
        np.savez("d.npz", in0=x, in1=filled, in2=np.float32(2), out0=np.full(shape, 2, np.float32))
        assert verdict(model, "--data=d.npz") == word
    np.savez("d.npz", in0=x, in1=filled, in2=np.float32(-1), out0=-x)
    assert "positive" in fail("run", model, "--data=d.npz", "--keep=kept.elf", "--self-check")
    assert snitchc("sim", "kept.elf", "--json").report["exit_code"] == 1


def test_without_answers_the_reference_gives_them():
    small = EXAMPLES / "machines/small.toml"
    assert verdict(EXAMPLES / "dot.mlir", "--resident", "--check", "--machine", small) == "PASSED"
    assert "--keep" in fail("run", EXAMPLES / "dot.mlir", "--self-check", status=2)
