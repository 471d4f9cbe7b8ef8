"""Random graphs against the reference. `python -m tests.fuzz --graphs` is the long run."""

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings

from snitch_lowering.pipeline import lower
from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from tests.fuzz.choices import generated
from tests.fuzz.graphs import random_graph
from tests.support.running import check_round_trip


def fuzzing(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        phases=[Phase.generate, Phase.shrink],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def two_calls(module, arguments):
    """The second call shows what the first left in the globals."""
    evaluator = Evaluator(module)
    return evaluator.call(*arguments) + evaluator.call(*arguments)


@fuzzing(25)
@given(generated(random_graph))
def test_the_tensor_stages_keep_the_meaning(case):
    module = read(case.text)
    want = two_calls(module, case.arguments)

    def compare(stage, module):
        check_round_trip(stage, module)
        for got, wanted in zip(two_calls(module, case.arguments), want, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=stage, strict=True)

    lower(module, "memory", compare)


@fuzzing(12)
@given(generated(random_graph))
def test_the_emulator_agrees_with_the_reference(case):
    case.check()
