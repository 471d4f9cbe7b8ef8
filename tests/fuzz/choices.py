"""Where a generator gets its decisions: from Hypothesis, which can shrink them, or from a seed.

The first option of every choice is the simplest, so smaller decisions give a smaller program.
"""

import random

from hypothesis import strategies as st


class Choices:
    def __init__(self, below):
        self.below = below
        """Gives an integer from 0 up to, but without, its argument."""

    @staticmethod
    def seeded(seed):
        return Choices(random.Random(seed).randrange)

    def between(self, least, most):
        return least + self.below(most - least + 1)

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def pick(self, options):
        options = list(options)
        return options[self.below(len(options))]

    def weighted(self, weights):
        """A key of `weights`."""
        ticket = self.below(sum(weights.values()))
        for option, weight in weights.items():
            if (ticket := ticket - weight) < 0:
                return option

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]


@st.composite
def generated(draw, generator):
    """The Hypothesis strategy of a function of `Choices`."""
    return generator(Choices(lambda count: draw(st.integers(0, count - 1))))
