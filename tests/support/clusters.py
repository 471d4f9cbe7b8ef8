"""Dividing dispatches that are too small to repay it, which is how small tests reach all paths."""

from contextlib import contextmanager
from random import Random
from unittest.mock import patch

from snitch_lowering.plan import partitions
from snitch_lowering.plan.divide_dispatches import Divider, Option


@contextmanager
def _with_options(options_of):
    with (
        patch.object(Divider, "options_of", options_of),
        patch.object(partitions, "_LEAST_PART_CYCLES", 0),
    ):
        yield


def dividing_all():
    """Every dispatch that can be divided is, by one of its most promising partitions."""

    def options_of(divider, run):
        found = divider.partitions_of(run)[:4]
        return [Option((), 1e9), *(Option(each, rank) for rank, each in enumerate(found))]

    return _with_options(options_of)


def dividing_at_random(seed):
    """Partitions get random prices, of the size of what keeping a buffer in the TCDMs saves."""
    random = Random(seed)

    def options_of(divider, run):
        found = divider.partitions_of(run)
        picked = random.sample(found, min(len(found), 4))
        whole = Option((), random.choice([0, 1000, 1000, 5000]))
        return [whole, *(Option(each, random.randrange(200)) for each in picked)]

    return _with_options(options_of)
