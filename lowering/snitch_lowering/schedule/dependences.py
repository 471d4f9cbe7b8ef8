"""What one step of a nest leaves for a later one, and so which orders of the steps are allowed."""

from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Space


def accumulated(payload: Payload, space: Space) -> list[int]:
    """The outputs that stay in registers throughout the loops that are not parallel."""
    if payload.opaque or not space.ordered:
        return []
    return [a for a in payload.outputs if not any(a in loop.strides for loop in space.ordered)]


def revisited(payload: Payload, space: Space) -> list[int]:
    """The outputs for which a step may have to load what an earlier step stored."""
    ordered = space.ordered
    kept = accumulated(payload, space)
    return [
        a
        for a in payload.outputs
        if a not in kept
        and ordered
        and not (len(ordered) == 1 and isinstance(step := ordered[0].stride(a), int) and step)
    ]


def can_reorder(payload: Payload, space: Space) -> bool:
    """Whether the iterations of the loops that are not parallel may run in any order."""
    if payload.opaque or revisited(payload, space):
        return False
    return all(a in payload.reductions for a in accumulated(payload, space))
