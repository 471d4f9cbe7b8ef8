"""Slices and subviews whose type omits dimensions of size 1."""

from collections.abc import Sequence


def dimensions_in_type(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """For each dimension of `shape`, its place among the slice's static `sizes`.

    Which of several dimensions of size 1 is kept makes no difference.
    """
    to_drop = len(sizes) - len(shape)
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        if to_drop and size == 1 and 1 not in shape[len(kept) : len(kept) + 1]:
            to_drop -= 1
        else:
            kept.append(dimension)
    return kept
