"""Sets of bytes, as strided runs."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Footprint(NamedTuple):
    """Runs of `run_bytes`, repeated by each (stride, count) of `repeats`."""

    run_bytes: int
    repeats: tuple[tuple[int, int], ...]
    span_bytes: int
    lead_bytes: int
    """How far negative strides reach below the first item."""


@lru_cache(maxsize=4096)
def footprint(item_bytes, counts=(), strides=()):
    """The bytes of an item that is repeated `counts` times at `strides` bytes. None if empty."""
    if min((item_bytes, *counts)) <= 0:
        return None
    steps = [(stride, count) for stride, count in zip(strides, counts, strict=True) if count > 1]
    run_bytes, repeats = item_bytes, []
    for stride, count in sorted((abs(stride), count) for stride, count in steps):
        inner, inner_count = repeats[-1] if repeats else (0, 0)
        if not repeats and stride <= run_bytes:
            run_bytes += stride * (count - 1)
        elif repeats and stride % inner == 0 and stride <= inner * inner_count:
            repeats[-1] = inner, inner_count + stride // inner * (count - 1)
        else:
            repeats.append((stride, count))
    span_bytes = run_bytes + sum(stride * (count - 1) for stride, count in repeats)
    lead_bytes = -sum(stride * (count - 1) for stride, count in steps if stride < 0)
    return Footprint(run_bytes, tuple(repeats), span_bytes, lead_bytes)


@lru_cache(maxsize=64)
def _run_starts(repeats):
    starts = np.zeros(1, np.int64)
    for stride, count in repeats:
        starts = np.add.outer(np.arange(count) * stride, starts).ravel()
    return np.sort(starts, kind="stable")


@lru_cache(maxsize=1 << 14)
def overlap(a, b, distance):
    """Whether they share a byte, if the lowest of `b` is `distance` above the lowest of `a`."""
    ours, theirs = _run_starts(a.repeats), _run_starts(b.repeats) + distance
    begun = np.searchsorted(ours, theirs + b.run_bytes)
    ended = np.searchsorted(ours, theirs - a.run_bytes, side="right")
    return bool((begun > ended).any())
