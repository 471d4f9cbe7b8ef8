"""Words for what each hart is doing when a run cannot go on, or has ended untidily."""

from collections.abc import Callable

from snitch_sim.counters import Cause
from snitch_sim.errors import Deadlock, Misuse, Runaway
from snitch_sim.models import REGISTER_MASK, TO_STREAM, Cluster, Hart, Kind, Mover, System

Describe = Callable[[int], str]

_CORE_WAITS = {
    Cause.BARRIER: "waits at the barrier",
    Cause.ASLEEP: "sleeps in `wfi`",
    Cause.OFFLOAD: "waits for room in the offload channel",
    Cause.FETCH: "waits for its instruction to be fetched",
    Cause.MEMORY: "waits for loads and stores",
}


def _pc(hart: Hart) -> int:
    """A parked hart is past the instruction that parked it."""
    site = hart.core.site
    return site.pc if site is not None and _is_parked(hart) else hart.core.pc


def _is_parked(hart: Hart) -> bool:
    return hart.core.asleep or hart.core.at_barrier


def _stuck_unit(hart: Hart) -> tuple[str, int] | None:
    """Why something behind the core cannot go on, and the PC of the instruction concerned."""
    fpss, pipelines = hart.fpss, hart.fpss.pipelines
    if (target := pipelines.target) & TO_STREAM:
        reason = f"stream ft{target & REGISTER_MASK} is written more often than its jobs allow"
        return reason, pipelines.pc()
    if fpss.current is not None:
        if fpss.cause == Cause.STREAM_EMPTY:
            reason = f"stream ft{fpss.blocked_stream} is read more often than its jobs allow"
        elif fpss.current.site.op.kind == Kind.SCFGRI:
            reason = "the FPSS cannot execute `scfgri`"
        else:
            reason = "an FP instruction waits for an operand that nothing produces"
        return reason, fpss.current.site.pc
    if fpss.sequencer.loops and fpss.sequencer.nest is not None:
        return "an frep waits for the rest of its body", fpss.sequencer.nest.site.pc
    for number, mover in enumerate(hart.movers):
        if mover.running:
            return f"a job of stream ft{number} is left unfinished", mover.job.pc
    return None


def _states_in(cluster: Cluster, describe: Describe, stuck: bool) -> str:
    """A line for each group of harts that are doing the same."""
    harts_by_state: dict[str, list[str]] = {}
    for hart in cluster.harts:
        cause = Cause(hart.core.cause)
        doing = "polls or waits for a result" if stuck else "runs"
        state = _CORE_WAITS.get(cause, doing) if stuck or _is_parked(hart) else doing
        state += f" at {describe(_pc(hart))}"
        if stuck and (unit := _stuck_unit(hart)) is not None:
            state += f"\n    {unit[0]}: {describe(unit[1])}"
        harts_by_state.setdefault(state, []).append(str(hart.index))
    return "".join(
        f"\n  hart {', '.join(harts)}: {state}" for state, harts in harts_by_state.items()
    )


def _states(system: System, describe: Describe, stuck: bool) -> str:
    """Clusters that are doing the same share their lines."""
    clusters_by_state: dict[str, list[str]] = {}
    for number, cluster in enumerate(system.clusters):
        clusters_by_state.setdefault(_states_in(cluster, describe, stuck), []).append(str(number))
    if len(system.clusters) == 1:
        return next(iter(clusters_by_state))
    return "".join(
        f"\n  cluster {', '.join(clusters)}:" + states.replace("\n", "\n  ")
        for states, clusters in clusters_by_state.items()
    )


def _culprit(harts: list[Hart]) -> Hart:
    """A hart that runs on, or else one that has not come to the barrier."""
    return min(harts, key=lambda hart: (_is_parked(hart), hart.core.at_barrier))


def _awaited_at_barrier(system: System) -> list[Hart]:
    """The harts that a cluster's barrier lacks, preferably where they have gone to sleep."""
    absent = [
        [hart for hart in cluster.harts if not hart.core.at_barrier]
        for cluster in system.clusters
        if any(hart.core.at_barrier for hart in cluster.harts)
    ]
    return min(absent, key=lambda harts: not all(map(_is_parked, harts)), default=[])


def deadlock(system: System, describe: Describe) -> Deadlock:
    hart = _culprit(system.harts)
    pc = _pc(hart)
    stuck = [(each, unit) for each in system.harts if (unit := _stuck_unit(each)) is not None]
    starved = [each for each in system.harts if each.core.cause == Cause.FETCH]
    transferring = [cluster for cluster in system.clusters if cluster.dma.busy()]
    # A stuck read burst also blocks the fetches behind it, so the DMA is the first suspect.
    if transferring:
        hart = transferring[0].harts[-1]
        pc = _pc(hart)
        reason = "the DMA is stuck: a read burst from DRAM that it cannot take blocks its writes"
        if any(cluster.wide_bus.visitors for cluster in system.clusters):
            reason = "the DMA is stuck: reads that wait at a cluster's entry block the writes to it"
    elif starved:
        hart, pc = starved[0], starved[0].core.pc
        reason = (
            "instruction fetch is starved: waiting harts prefetch without end the target of a jump"
            " that lies a multiple of 4 KiB from their own line; move the target by 64 B"
        )
    elif stuck:
        hart, (reason, pc) = stuck[0]
    elif absent := _awaited_at_barrier(system):
        hart = _culprit(absent)
        pc, indices = _pc(hart), ", ".join(str(each.index) for each in absent)
        reason = f"the barrier needs every hart, and hart {indices} never reaches it"
    else:
        reason = "no hart can go on, and none has written an exit code to `tohost`"
    error = Deadlock(reason, hart.number, pc)
    error.details = _states(system, describe, stuck=True)
    return error


def runaway(system: System, describe: Describe) -> Runaway:
    hart = _culprit(system.harts)
    reason = "the program has not ended by the cycle limit; if it needs longer, raise the limit"
    error = Runaway(reason, hart.number, _pc(hart))
    error.details = _states(system, describe, stuck=False)
    return error


def _leftover(mover: Mover) -> str | None:
    if not mover.job.writes:
        return "elements that were never read" if mover.running or mover.count else None
    if mover.running:
        return None if mover.count else "a job that still expects results"
    return "results that no job stores" if mover.count else None


def check_streams_finished(system: System) -> None:
    """At the exit. A hart that is still at work may have jobs open."""
    exiting = system.dram.host_caller
    for hart in system.harts:
        fpu_busy = hart.fpss.sequencer.count or hart.fpss.pipelines.occupied
        if fpu_busy or not (_is_parked(hart) or hart.number == exiting):
            continue
        for number, mover in enumerate(hart.movers):
            if (leftover := _leftover(mover)) is not None:
                reason = (
                    f"stream ft{number} is left unfinished at the exit, with {leftover};"
                    " this job or an earlier one was not used up exactly"
                )
                raise Misuse(reason, hart.number, mover.job.pc)
