"""A fixed sample of what `make conformance` runs."""

import pytest

pytest.importorskip("onnxruntime")

from tests.conformance.differential import differential_cases
from tests.conformance.judge import judge
from tests.conformance.standard import standard_cases

MODULES = ("averagepool", "convtranspose", "gru", "pad", "quantizelinear", "resize", "topk")
OPERATORS = ("Conv", "Div", "LSTM", "MaxPool", "QLinearConv", "com.microsoft.QGemm", "Slice")


def wrong(verdicts):
    return [v for v in verdicts if v["outcome"] not in ("right", "refused")]


def test_node_tests():
    verdicts = [judge(case) for case in standard_cases(MODULES)[::6]]
    assert not wrong(verdicts)
    assert sum(verdict["outcome"] == "right" for verdict in verdicts) >= 0.85 * len(verdicts) > 10


@pytest.mark.parametrize("operator", OPERATORS)
def test_random_cases_agree_with_onnxruntime(operator):
    cases = list(differential_cases(seed=1, operators=[operator]))
    verdicts = [judge(case) for case in cases[:: -(-len(cases) // 3)]]
    assert not wrong(verdicts)
    assert any(verdict["outcome"] == "right" for verdict in verdicts)
