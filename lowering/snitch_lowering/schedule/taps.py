"""Sharing the movers among more inputs than there are movers.

A *tap* is an input that each step of a nest reads. Taps at fixed distances in one buffer, such as a
stencil's, can be one job, if the order in which the payload uses them is that of nested loops. For
the five-point star with rows of P,

    tap:      -P   -1    0   +1   +P
    mover 0:   *         *         *       three taps, P apart
    mover 1:        *         *            two taps, 2 apart

Each tap delivers a word for every chain before the next has its turn. Where no such pattern covers
the taps, the movers take turns at short jobs that the core launches in every step. That costs two
instructions a job, and loading costs one a chain. The payload's own order never changes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from snitch_lowering.schedule.routine import Routine
from snitch_lowering.schedule.space import Space

LAUNCH_SLOTS = 2
"""An address, and the write that launches a job."""
_MOST_DIMENSIONS = 3
"""A mover has four, and one walks the chains."""
_LOOKAHEAD, _FIRST_CHOICES = 8, 12
_LEAST_GAIN = 1 / 16
"""Of the payload's instructions. Less is not worth the code that chains take."""


class Tap(NamedTuple):
    turn: int
    """The position of the first op that uses it."""
    family: int
    offset: int
    """From the first operand of its family."""
    argument: int


class Run(NamedTuple):
    """The taps of one job."""

    taps: tuple[Tap, ...]
    steps: tuple[tuple[int, int], ...] = ()
    """The count and the distance of each loop over them, the innermost first."""


class Sharing(NamedTuple):
    movers: tuple[tuple[Run, ...], ...]
    """The jobs of each, in their order."""

    @property
    def taps(self) -> int:
        return sum(len(run.taps) for runs in self.movers for run in runs)

    @property
    def launch_slots(self) -> int:
        """What the core issues in each step, to launch jobs and to change their patterns."""
        slots = 0
        for runs in self.movers:
            if len(runs) > 1 or any(len(run.steps) == _MOST_DIMENSIONS for run in runs):
                patterns = {run.steps for run in runs if run.steps}
                settings = sum(len(run.steps) for run in runs) * (len(patterns) > 1)
                slots += LAUNCH_SLOTS * (len(runs) + settings)
        return slots

    def gain(self, chains: int) -> float:
        """The instructions that it saves in each step. Simple and even patterns break ties."""
        runs = [run for runs in self.movers for run in runs]
        deepest = max((len(run.steps) for run in runs), default=0)
        busiest = max((len(run.taps) for run in runs), default=0)
        return self.taps * chains - self.launch_slots - deepest / 4 - busiest / (8 * self.taps + 1)


def _runs(taps: Sequence[Tap], adjacent: bool) -> Iterator[Run]:
    """Those that start with the first tap. With `adjacent`, they pass over no other."""
    first = taps[0]
    own = {tap.offset: tap for tap in reversed(taps) if tap.family == first.family}
    place = {tap: n for n, tap in enumerate(taps)}

    def follows(earlier: Tap, later: Tap) -> bool:
        return later.turn > earlier.turn and (not adjacent or place[later] == place[earlier] + 1)

    def repeated(run: Run, distance: int) -> Run:
        """As often as it can be."""
        members = list(run.taps)
        while True:
            tap = own.get(members[-len(run.taps)].offset + distance)
            if tap is None or not follows(members[-1], tap):
                count = len(members) // len(run.taps)
                return Run(tuple(members[: count * len(run.taps)]), (*run.steps, (count, distance)))
            members.append(tap)

    def grown(run: Run) -> Iterator[Run]:
        yield run
        later = (t for t in taps if t.family == first.family and follows(run.taps[-1], t))
        for tap in islice(later, _LOOKAHEAD if len(run.steps) < _MOST_DIMENSIONS else 0):
            if len((longer := repeated(run, tap.offset - first.offset)).taps) > len(run.taps):
                yield from grown(longer)

    return grown(Run((first,)))


def _longest_first(runs: Iterator[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: (-len(run.taps), len(run.steps)))


def _one_job_each(taps: Sequence[Tap], movers: int) -> Iterator[tuple[tuple[Run, ...], ...]]:
    if not taps or not movers:
        yield ()
        return
    for run in _longest_first(_runs(taps, False))[: _FIRST_CHOICES if movers > 1 else 1]:
        left = [tap for tap in taps if tap not in run.taps]
        yield from (((run,), *others) for others in _one_job_each(left, movers - 1))


def _in_turns(taps: Sequence[Tap], movers: int) -> tuple[tuple[Run, ...], ...]:
    """An instruction takes one word from a mover, so a tap that finds none free is left out."""
    jobs = [list[Run]() for _ in range(movers)]

    def last_turn(runs: list[Run]) -> int:
        return runs[-1].taps[-1].turn if runs else -1

    while taps:
        run, idle = _longest_first(_runs(taps, True))[0], min(jobs, key=last_turn)
        if free := last_turn(idle) < taps[0].turn:
            idle.append(run)
        taps = taps[len(run.taps) if free else 1 :]
    return tuple(tuple(runs) for runs in jobs if runs)


@lru_cache(maxsize=256)
def _best(taps: tuple[Tap, ...], movers: int, chains: int) -> Sharing:
    options = map(Sharing, (*_one_job_each(taps, movers), _in_turns(taps, movers)))
    return max(options, key=lambda sharing: sharing.gain(chains))


def taps_of(routine: Routine, space: Space, arguments: Sequence[int]) -> tuple[Tap, ...]:
    """In the order of their turns."""
    turns = {op: turn for turn, op in enumerate(routine.ops)}
    taps: list[Tap] = []
    for a in arguments:
        user = routine.users[routine.block.args[a]][0]
        turn = len(turns) if isinstance(user, int) else turns[user]
        taps.append(Tap(turn, *space.views.get(a, (a, 0)), a))
    return tuple(sorted(taps))


def share_movers(
    routine: Routine, space: Space, arguments: Sequence[int], chains: int
) -> Sharing | None:
    """How to stream these inputs, if that beats a mover each for some and loads for the others."""
    movers = routine.payload.target.machine.streams - 1
    if len(arguments) <= movers or chains < 2:
        return None
    sharing = _best(taps_of(routine, space, arguments), movers, chains)
    gain = sharing.gain(chains) - movers * chains
    return sharing if gain > _LEAST_GAIN * routine.slots * chains else None
