"""Choosing the plan that the cost model likes best."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from math import inf
from operator import itemgetter
from typing import NamedTuple

from snitch_isa.machine import Machine
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.plan.cost import estimate, least_cycles
from snitch_lowering.plan.nest_costs import NestCosts
from snitch_lowering.plan.schemes import divisions, packings, refinements, schemes
from snitch_lowering.plan.transfer_costs import least_dma_cycles
from snitch_lowering.target import Target
from snitch_lowering.tiles.forms import Form, Roles
from snitch_lowering.tiles.layout import round_up
from snitch_lowering.tiles.plan import Plan

Point = tuple[int, ...]
"""For each loop, a position in its list of tile sizes."""

_IDLE_FACTOR, _IDLE_CYCLES = 1.3, 300
"""A way to divide the loops is tried if its share takes no longer than so, against the best."""
_WORTH_A_LOOK = 0.995
"""Of the best cycles so far. No plan reaches its lower bound, which leaves out every start-up."""
_SETBACK = 1.05
_TRIAL_CYCLES = 200
"""Each half of the search tries one more plan for so many cycles of work, up to a limit."""


def _tile_sizes(size: int, unit: int, beat: int) -> list[int]:
    """Falling sizes that cut `size` into about equal tiles of whole units, or of whole beats."""
    counts, count = list[int](), 1
    while count * unit < size:
        counts.append(count)
        count += 1 + count // 12
    even = {round_up(-(-size // count), unit) for count in counts}
    aligned = {round_up(n, beat) for n in even if beat % unit == 0 and 2 * beat < n < size - beat}
    return sorted(even | aligned | {unit}, reverse=True)


def keeps_order(roles: Roles, sizes: Sequence[int]) -> bool:
    """A loop that is not parallel may be cut only if those before it go one iteration a tile."""
    workload = roles.workload
    if not workload.is_static and workload.main.nest.is_reorderable:
        return True  # A loop of dynamic size counts as cut, however short it turns out.
    ordered = [d for d in workload.main.loops if not workload.parallel[d]]
    return all(
        sizes[later] >= roles.limits[later] or sizes[earlier] == 1
        for position, later in enumerate(ordered)
        for earlier in ordered[:position]
    )


class TileSearch:
    """Halves tiles until they fit, then moves to better neighbours for as long as there are any."""

    def __init__(self, planner: Planner, scheme: Scheme, forms: Sequence[Form]) -> None:
        self.planner, self.scheme, self.forms = planner, scheme, forms
        roles, workload = planner.roles, planner.roles.workload
        self.choices: list[list[int]] = []
        for d, size in enumerate(workload.sizes):
            along = (f.operand for f in forms if f.operand.strides.get(d) == 1 and not f.constant)
            beat = max((Machine.dma_beat_bytes // o.element_bytes for o in along), default=1)
            elementwise = all(workload.main.nest.parallel) and d in workload.main.loops[-1:]
            chained = scheme.unit(d) * (planner.side_by_side(scheme) if elementwise else 1)
            sizes = _tile_sizes(size, chained, beat)
            sizes += [scheme.unit(d)] if chained > scheme.unit(d) else []
            fixed = [scheme.unit(d)] if scheme.is_ring and d < workload.shared else sizes
            self.choices.append([roles.limits[d]] if d in workload.pinned else fixed)
        self.loops = [d for d, sizes in enumerate(self.choices) if len(sizes) > 1]
        self._plans: dict[Point, Plan] = {}
        self._cycles: dict[Point, float] = {}
        self.point = self._first_fit()

    def plan_at(self, point: Point) -> Plan:
        if point not in self._plans:
            roles = self.planner.roles
            chosen = [sizes[position] for sizes, position in zip(self.choices, point, strict=True)]
            sizes = [min(pair) for pair in zip(chosen, roles.limits, strict=True)]
            self._plans[point] = Plan(roles, self.scheme, self.forms, sizes, self.planner.machine)
        return self._plans[point]

    def evaluate(self, point: Point) -> tuple[float, Plan]:
        """The cycles, were the TCDM large enough."""
        plan = self.plan_at(point)
        if point not in self._cycles:
            valid = plan.is_valid and keeps_order(plan.roles, plan.sizes)
            # Tiles that are too large only show the way, which is not worth asking the scheduler.
            like = plan if self.fits(point) else self.planner.samples[self.scheme.packed]
            self._cycles[point] = estimate(plan, self.planner.costs, like).cycles if valid else inf
        return self._cycles[point], plan

    def fits(self, point: Point) -> bool:
        return self.plan_at(point).tcdm_bytes <= self.planner.budget_bytes

    def cycles(self, point: Point) -> float:
        return self.evaluate(point)[0] if self.fits(point) else inf

    def _moved(self, point: Point, loop: int, by: int) -> Point:
        position = min(max(point[loop] + by, 0), len(self.choices[loop]) - 1)
        return (*point[:loop], position, *point[loop + 1 :])

    def _shrunk(self, point: Point, loop: int, factor: float) -> Point:
        sizes = self.choices[loop]
        smaller = (n for n, size in enumerate(sizes) if size * factor <= sizes[point[loop]])
        return self._moved(point, loop, next(smaller, len(sizes)) - point[loop])

    def _first_fit(self) -> Point:
        point: Point = (0,) * len(self.choices)
        while self.cycles(point) == inf:
            excess = self.plan_at(point).tcdm_bytes / max(1, self.planner.budget_bytes)
            factor = 4 if excess > 16 else 2 if excess > 1.5 else 1.2
            smaller = [p for d in self.loops if (p := self._shrunk(point, d, factor)) != point]
            if not smaller:
                break
            point = min(smaller, key=lambda p: self.evaluate(p)[0])
        return point

    def _neighbours(self, point: Point) -> Iterator[Point]:
        for d in self.loops:
            yield self._shrunk(point, d, 2)
            for by in (1, 2, -1, -2, -4):
                moved = self._moved(point, d, by)
                yield moved
                # If it grew too large, let each other loop make room in turn.
                for other in self.loops if by < 0 and not self.fits(moved) else ():
                    fitted = moved
                    while other != d and not self.fits(fitted):
                        if fitted == (fitted := self._shrunk(fitted, other, 1.1)):
                            break
                    yield fitted

    def refine(self) -> None:
        while True:
            best = min(self._neighbours(self.point), key=self.cycles, default=self.point)
            if self.cycles(best) >= self.best_cycles:
                return
            self.point = best

    def ranked(self) -> list[Plan]:
        """The plans that it has looked at and that fit, the best first."""
        fitting = (point for point in list(self._cycles) if self.cycles(point) < inf)
        return list(map(self.plan_at, sorted(fitting, key=self.cycles)))

    @property
    def trials(self) -> int:
        return len(self._plans)

    @property
    def best_cycles(self) -> float:
        return self.cycles(self.point)


class Candidate(NamedTuple):
    bound: float
    """No plan of the scheme takes fewer cycles."""
    dma_cycles: float
    scheme: Scheme


def _in_turns(queues: Sequence[list[Candidate]]) -> Iterator[list[Candidate]]:
    """The caller takes the head of each queue that it is given."""
    while left := [queue for queue in queues if queue]:
        yield from sorted(left, key=lambda queue: queue[0].bound)


class Planner:
    def __init__(
        self,
        roles: Roles,
        target: Target,
        budget_bytes: int,
        most_trials: int,
        allows: Callable[[Scheme], bool] | None = None,
    ) -> None:
        self.allows = allows
        """The user's choice among the schemes."""
        self.roles, self.budget_bytes, self.most_trials = roles, budget_bytes, most_trials
        self.machine, self.harts = target.machine, target.compute_harts
        self.costs = NestCosts(roles.workload)
        self.searches: list[TileSearch] = []
        """Those that `best` made."""
        self.samples = {
            plan.scheme.packed: plan for plan in packings(roles, self.machine, self.costs)
        }

    def side_by_side(self, scheme: Scheme) -> int:
        return self.costs.of(self.samples[scheme.packed], self.roles.workload.main).side_by_side

    def _candidates(self) -> list[list[Candidate]]:
        """For each packing, the best first. Ways to divide loops that idle much are left out."""
        samples = [(sample, least_dma_cycles(sample)) for sample in self.samples.values()]
        grids = [
            (max(dma, least_cycles(scheme, sample, self.costs, crowded=False)), dma, scheme, sample)
            for sample, dma in samples
            for scheme in divisions(sample, self.harts)
        ]
        most = inf if self.allows else _IDLE_FACTOR * min(grid[0] for grid in grids) + _IDLE_CYCLES
        packed: dict[int | None, list[Candidate]] = {}
        for _, dma, plain, sample in (grid for grid in grids if grid[0] <= most):
            for scheme in filter(self.allows, refinements(sample, plain)):
                packed.setdefault(scheme.packed, []).append(self._bounded(scheme, dma, sample))
        return [sorted(found, key=itemgetter(0)) for found in packed.values()]

    def _bounded(self, scheme: Scheme, dma_cycles: float, like: Plan) -> Candidate:
        """Of those that the DMA limits alike, the one with least work comes first."""
        compute = least_cycles(scheme, like, self.costs)
        return Candidate(max(compute, dma_cycles + compute / 100), dma_cycles, scheme)

    def _learn(self, queue: list[Candidate], tried: Candidate, plan: Plan) -> None:
        """If so many chains turn out to lose a stream or FREP, others with as many must wait."""
        scheme = tried.scheme
        if self._bounded(scheme, tried.dma_cycles, plan).bound > _SETBACK * tried.bound:
            for n, (bound, dma_cycles, other) in enumerate(queue):
                if (other.interleaved, other.interleave) == (scheme.interleaved, scheme.interleave):
                    revised = self._bounded(other, dma_cycles, plan)
                    queue[n] = revised if revised.bound > bound else queue[n]
            queue.sort(key=itemgetter(0))

    def best(self) -> Plan:
        """A first fit for the likely schemes, then better tiles for the best of those.

        The packings take turns, best first, since a bound sees little of what the DMA costs them.
        """
        queues = self._candidates()
        static = self.roles.workload.is_static
        work_cycles = min((queue[0].bound for queue in queues), default=0)
        trials = min(
            self.most_trials if static else self.most_trials // 4, 30 + work_cycles / _TRIAL_CYCLES
        )
        searches = self.searches = []
        best = inf

        def spent() -> int:
            return sum(search.trials for search in searches)

        bounds: dict[TileSearch, float] = {}
        for queue in _in_turns(queues):
            if best < inf and spent() >= trials:
                break
            bound, _, scheme = tried = queue.pop(0)
            if bound < _WORTH_A_LOOK * best and (forms := self.roles.forms(scheme)) is not None:
                searches.append(search := TileSearch(self, scheme, forms))
                bounds[search], best = bound, min(best, search.best_cycles)
                if search.best_cycles < inf and scheme.interleaved is not None:
                    self._learn(queue, tried, search.plan_at(search.point))
        if best == inf:
            return self._last_resort()
        searches.sort(key=lambda search: search.best_cycles)
        # With one loop to cut, as in a ring, refining takes few trials and may gain much.
        for search in (searches[0], *sorted(searches[1:], key=lambda n: len(n.loops) > 1)):
            if search is searches[0] or bounds[search] < _WORTH_A_LOOK * best:
                search.refine()
                best = min(best, search.best_cycles)
            if spent() >= 2 * trials:
                break
        winner = min(searches, key=lambda search: search.best_cycles)
        return winner.evaluate(winner.point)[1]

    def alternatives(self, count: int) -> list[Plan]:
        """The best plan, and then in turn another scheme's best and other tiles of the first."""
        first = self.best()
        if not self.searches or min(search.best_cycles for search in self.searches) == inf:
            return []
        for search in self.searches[: 2 * count]:
            if search.best_cycles < inf:
                search.refine()
        own = next(search for search in self.searches if search.scheme == first.scheme)
        ranked = sorted(self.searches, key=lambda search: search.best_cycles)
        others = [s.plan_at(s.point) for s in ranked if s is not own and s.best_cycles < inf]
        # Mirror images and the like have equal estimates, and would teach nothing new.
        unlike = {round(estimate(plan, self.costs).cycles): plan for plan in reversed(others)}
        others = [unlike[cycles] for cycles in sorted(unlike)]
        tiles = [plan for plan in own.ranked() if plan.sizes != first.sizes]
        turns = zip_longest(others[::2], tiles, others[1::2])
        return [first, *filter(None, chain(*turns))][:count]

    def _last_resort(self) -> Plan:
        """One hart; and if not even its smallest tiles fit, on the operands where they are."""
        scheme = Scheme((1,) * len(self.roles.limits))
        forms = self.roles.forms(scheme) or []
        search = TileSearch(self, scheme, forms)
        if search.best_cycles == inf:
            search = TileSearch(
                self, scheme, [f for f in forms if f.is_local or not f.operand.exists]
            )
        search.refine()
        return search.evaluate(search.point)[1]

    def with_sizes(self, sizes: Sequence[int]) -> Plan | None:
        """The best plan with exactly these tiles, if any fits."""
        plans: list[Plan] = []
        for scheme in (s for sample in self.samples.values() for s in schemes(sample, self.harts)):
            cut = [d for d, size in enumerate(sizes) if size < self.roles.limits[d]]
            uneven = {d for d in cut if sizes[d] % scheme.unit(d)}
            if uneven and (
                scheme.has_fixed_layout
                or uneven & {scheme.packed, scheme.shifted, scheme.gathered, scheme.aligned}
            ):
                continue
            scheme = replace(scheme, padded=scheme.padded - uneven)
            if self.allows and not self.allows(scheme):
                continue
            if (forms := self.roles.forms(scheme)) is not None:
                plans.append(Plan(self.roles, scheme, forms, sizes, self.machine))
        fitting = (plan for plan in plans if plan.is_valid and plan.tcdm_bytes <= self.budget_bytes)
        return min(fitting, key=lambda plan: estimate(plan, self.costs).cycles, default=None)
