"""Every scheme that is worth a look for a workload."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from snitch_isa.machine import Machine
from snitch_lowering.analysis.multiply_adds import word_lanes
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.plan.nest_costs import NestCosts
from snitch_lowering.schedule.interleaving import FP_REGISTERS
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.tiles.forms import Roles
from snitch_lowering.tiles.layout import BEAT_WORDS, round_up
from snitch_lowering.tiles.plan import Plan

_MOST_SPLIT_LOOPS = 2
_MOST_COPIES = 4
_RING_BUFFERS = 3
"""One for the harts, one that is being filled, and one whose transfer is queued."""


def _grids(sizes: Sequence[int], harts: int, splits: int) -> Iterator[tuple[int, ...]]:
    """The ways to divide loops of these sizes among exactly so many harts."""
    if harts == 1:
        yield (1,) * len(sizes)
    elif sizes and splits:
        for along in range(1, min(harts, sizes[0]) + 1):
            if harts % along == 0:
                rest = _grids(sizes[1:], harts // along, splits - (along > 1))
                yield from ((along, *grid) for grid in rest)


def _hart_grids(roles: Roles, harts: int) -> list[tuple[int, ...]]:
    """With as many harts as the loops can occupy, and with half as many, and so on."""
    workload = roles.workload
    sizes, own = workload.sizes[: workload.shared], (1,) * (len(workload.sizes) - workload.shared)
    found: list[tuple[int, ...]] = []
    while harts:
        splits = _MOST_SPLIT_LOOPS if prod(sizes) > harts**2 else len(sizes)
        grids = [grid + own for grid in _grids(sizes, harts, splits)]
        found += grids
        harts = harts // 2 if grids else harts - 1
    return found


def _interleaves(words: int, step: int, machine: Machine) -> list[int]:
    """For a share of so many words: the widths that waste least, and the round ones."""
    least = machine.latency("fma")
    # A chain has two registers, and two steps have to fit in the sequencer's buffer.
    most = min(machine.stream_max_repeat, FP_REGISTERS // 2, (machine.frep_depth - 1) // 2, words)
    widths = range(round_up(least, step), most + 1, step)
    ranked = sorted(widths, key=lambda width: -(-words // width) * (width + 0.3))
    return sorted({*ranked[:3], *(width for width in widths if width % 4 == 0)})


def _can_pad(roles: Roles) -> bool:
    return all(member.nest.is_speculatable for member in roles.workload.members)


def _paddings(roles: Roles, scheme: Scheme) -> Iterator[Scheme]:
    """With whole register tiles only, with whole words, and with whatever edges there are."""
    workload = roles.workload
    shared = range(workload.shared)
    ragged = frozenset(d for d in shared if facts(workload.bounds[d]).multiple % scheme.unit(d))
    if ragged and _can_pad(roles):
        yield replace(scheme, padded=ragged)
        packed = scheme.packed
        if packed in ragged and len(ragged) > 1 and not scheme.has_fixed_layout:
            yield replace(scheme, padded=ragged & {packed})
    if not ragged or not scheme.has_fixed_layout:
        yield scheme


def _layouts(roles: Roles, scheme: Scheme) -> Iterator[Scheme]:
    """The ways to give each hart its own banks of the busy operand, and the plain one."""
    yield scheme
    workload, busy = roles.workload, roles.busy(scheme.interleaved)
    if busy is None or scheme.interleaved is None or not workload.pinned.isdisjoint(busy.strides):
        return
    readers = prod(scheme.harts[d] for d in busy.strides)
    if readers == 1:
        return
    packed = scheme.packed
    unpadded = [packed] if packed is not None and packed >= workload.shared else []
    if any(facts(workload.bounds[d]).multiple % scheme.lanes for d in unpadded):
        return
    if busy not in roles.constants or sum(o is busy for o in roles.factors) > 1:
        along = (
            busy.strides[scheme.interleaved] == 1
            if packed is None
            else packed == scheme.interleaved
        )
        if along and scheme.harts[scheme.interleaved] > 1:
            yield replace(scheme, cyclic=True)
        return
    if len(busy.strides) > 3 or any(
        use.operand is busy for m in workload.members if m is not workload.main for use in m.uses
    ):
        return
    folded = max(busy.strides)
    readers = 1 << (readers - 1).bit_length()
    words = facts(workload.bounds[folded]).multiple // scheme.lanes_along(folded)
    fold = max(1, BEAT_WORDS // readers)
    if folded == scheme.shifted:  # One digit then serves both.
        fold = 1 if fold % scheme.copies else scheme.copies
    fold = fold if words % fold == 0 else 1
    yield replace(scheme, prepacked_words=readers * fold, folded=folded, fold=fold)


def _suits_ring(roles: Roles, scheme: Scheme) -> bool:
    """Whether the main nest is a matrix-vector product whose every tile is one transfer."""
    workload, busy = roles.workload, roles.busy(scheme.interleaved)
    if busy is None or workload.shared != 1 or tuple(sorted(busy.strides)) != workload.main.loops:
        return False
    main, strides = workload.main, busy.strides
    others = (use for member in workload.members if member is not main for use in member.uses)
    return (
        len(strides) == 2
        and all(isinstance(n, int) for n in (*workload.bounds, *strides.values()))
        and busy.exists
        and not in_tcdm(busy.buffer)
        and all(use.operand is not busy for use in others)
        and not any(use.operand.written for use in main.uses[: main.nest.input_count])
        and all(operand.stageable for operand in workload.operands)
        and (0 in scheme.padded or workload.sizes[0] % scheme.unit(0) == 0)
        and (
            busy in roles.constants
            or (1 in strides.values() if scheme.packed is None else strides[scheme.packed] == 1)
        )
    )


def _with_shift(roles: Roles, scheme: Scheme) -> Scheme:
    """Shifted copies of a broadcast operand move in long rows, and a spread one by the element."""
    workload = roles.workload
    broadcast = [o for o in roles.factors if roles.loop_of(o, scheme.packed) is None]
    for d in (d for d in workload.main.loops if not workload.parallel[d] and d != scheme.packed):
        bound = facts(workload.bounds[d])
        copies = scheme.lanes if bound.multiple % scheme.lanes == 0 else bound.most
        shifted = replace(scheme, shifted=d, copies=copies)
        whole = copies == scheme.lanes or bound.least == copies <= _MOST_COPIES
        if whole and copies > 1 and any(roles.can_shift(o, shifted) for o in broadcast):
            return shifted
    return scheme


def _arrangements(roles: Roles, scheme: Scheme) -> Iterator[Scheme]:
    """The ways to bring the operands into words along the packed loop, the best first."""
    main = roles.workload.main
    for operand in roles.workload.operands if all(main.nest.parallel) else ():
        strides = ((d, s) for d, s in operand.strides.items() if d in main.loops)
        steps = {d: abs(s) for d, s in strides if isinstance(s, int)}
        if steps and roles.is_strided(operand, scheme.packed):
            yield replace(scheme, gathered=min(steps, key=lambda d: steps[d]))
    yield _with_shift(roles, scheme)


def _aligned(workload: Workload, scheme: Scheme) -> Scheme:
    """For the nest beside the main one that has most lanes, if more than the main one's results."""
    lanes = word_lanes(workload.main.nest.accesses[-1].element) if workload.main.uses else 1
    for member in workload.members:
        if member is not workload.main and member.nest.lanes > max(lanes, scheme.alignment):
            strides = member.uses[-1].operand.strides
            along = next((d for d in range(workload.shared) if strides.get(d) == 1), None)
            scheme = replace(scheme, aligned=along, alignment=member.nest.lanes)
    return scheme


def packings(roles: Roles, machine: Machine, costs: NestCosts) -> list[Plan]:
    """Plans of one tile on one hart: unpacked, and for each loop that the scheduler packs."""
    workload, main = roles.workload, roles.workload.main
    plain = _aligned(workload, Scheme((1,) * len(workload.sizes)))
    found = [Plan(roles, plain, roles.forms(plain) or [], workload.sizes, machine)]
    for position, d in enumerate(main.loops):
        for scheme in _arrangements(roles, replace(plain, packed=d, lanes=main.nest.lanes)):
            if 1 < scheme.lanes <= workload.sizes[d] and (forms := roles.forms(scheme)) is not None:
                sample = Plan(roles, scheme, forms, workload.sizes, machine)
                if costs.of(sample, main).packed_loop == position:
                    found.append(sample)
                    break
    return found


def divisions(sample: Plan, harts: int) -> list[Scheme]:
    """The sample's scheme, with each way to divide its loops among the harts.

    If every operand of a reduction moves along the packed loop, as along the channels of a
    depthwise window, that loop comes first: each hart then has its own banks, and no halo.
    """
    grids, packed, main = (
        _hart_grids(sample.roles, harts),
        sample.scheme.packed,
        sample.workload.main,
    )
    separate = all(packed in use.operand.strides for use in main.uses)
    if (
        packed is not None
        and separate
        and (sample.scheme.gathered is not None or not all(main.nest.parallel))
    ):
        grids.sort(key=lambda grid: -grid[packed])
    return [replace(sample.scheme, harts=grid) for grid in grids]


def refinements(sample: Plan, plain: Scheme) -> Iterator[Scheme]:
    """One of the `divisions` with each choice of interleaving, layout, padding and pipeline."""
    roles, workload, main = sample.roles, sample.workload, sample.workload.main
    yield from _paddings(roles, plain)
    for position, d in enumerate(main.loops[: workload.shared]):
        if not (main.nest.is_contraction and main.nest.reuses_input(position) and roles.busy(d)):
            continue
        words = -(-workload.sizes[d] // (plain.harts[d] * plain.lanes_along(d)))
        step = plain.register_tile(d) // plain.lanes_along(d)
        for width in _interleaves(words, step, sample.machine):
            for laid_out in _layouts(roles, replace(plain, interleaved=d, interleave=width)):
                for scheme in _paddings(roles, laid_out):
                    yield scheme
                    if _suits_ring(roles, scheme):
                        yield replace(scheme, buffers=_RING_BUFFERS)


def schemes(sample: Plan, harts: int) -> Iterator[Scheme]:
    """All that pack as `sample` does."""
    return (scheme for plain in divisions(sample, harts) for scheme in refinements(sample, plain))
