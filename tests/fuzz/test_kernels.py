from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.fuzz.cases import Case, WrongResult
from tests.fuzz.choices import Choices, generated
from tests.fuzz.kernels import random_kernel
from tests.fuzz.knowledge import Known, mismatch

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.mlir"))


@settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
@given(generated(random_kernel))
def test_random_kernels(case):
    case.check()


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regressions(path):
    Case.load(path).check()


def test_a_saved_case_is_the_same_case(tmp_path):
    case = random_kernel(Choices.seeded(3))
    case.save(tmp_path / "case.mlir")
    loaded = Case.load(tmp_path / "case.mlir")
    assert loaded.options == case.options and not loaded.compare(loaded.expected(), case.expected())


def test_a_wrong_result_is_noticed(monkeypatch):
    case = Case("func.func @f(%x: i32) -> i32 { return %x : i32 }", [np.int32(1)])
    monkeypatch.setattr(case, "expected", lambda: {"out0": np.int32(2)})
    with pytest.raises(WrongResult):
        case.check()


@pytest.mark.parametrize(
    ("got", "want", "known", "right"),
    [
        (1 + 2.0**-22, 1, Known(ulps=2), True),
        (1 + 2.0**-22, 1, Known(ulps=1), False),
        (-0.0, 0, Known(ulps=4), False),
        (-0.0, 0, Known(signed_zero=False), True),
        (-1, 1, Known(signed_zero=False), False),
        (np.nan, np.inf, Known(ulps=4), False),
        (-np.nan, np.nan, Known(), True),
    ],
)
def test_comparison(got, want, known, right):
    assert (mismatch(np.float32(got), np.float32(want), known) is None) == right
