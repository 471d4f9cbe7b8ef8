import pytest

from snitch_lowering.analysis.overlap import distinct, told_apart
from snitch_lowering.analysis.polynomial import loop


@pytest.mark.parametrize(
    ("digits", "loops"),
    [
        ({0: (4, None), 1: (1, 4)}, {0, 1}),
        ({0: (-4, 3), 1: (1, 4), 2: (0, None)}, {0, 1}),
        ({0: (4, 3), 1: (1, 5)}, set()),
        ({0: (4, 3), 1: (1, None)}, set()),
        ({0: (100, 2), 1: (2, 3), 2: (1, 3)}, {0}),
    ],
)
def test_a_loop_is_told_apart_if_it_steps_past_all_lower_ones(digits, loops):
    index = sum(step * loop(d) for d, (step, _) in digits.items())
    assert told_apart([index], {d: count for d, (_, count) in digits.items()}) == loops
    steps = [(count, step) for step, count in digits.values()]
    assert distinct(steps) == (loops == digits.keys())
