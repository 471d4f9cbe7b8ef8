"""Which loops can be read back from a linear index."""

from collections.abc import Mapping


def told_apart(digits: Mapping[int, tuple[int, int | None]]) -> set[int]:
    """`digits` has each loop's step, and its trip count if that is known.

    The loops found are the digits of a mixed-radix number, from the top: each steps further than
    all the lower ones together reach.
    """
    steps = {loop: abs(step) for loop, (step, _) in digits.items() if step}
    lower = sorted(steps, key=steps.__getitem__, reverse=True)
    found: set[int] = set()
    while lower:
        top = lower.pop(0)
        reach = 0
        for loop in lower:
            if (trip_count := digits[loop][1]) is None:
                return found
            reach += steps[loop] * max(trip_count - 1, 0)
        if reach >= steps[top]:
            break
        found.add(top)
    return found
