import pytest

from snitch_lowering.analysis.digits import told_apart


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
    assert told_apart(digits) == loops
