"""The cycles of a whole call: the cost model's amounts, under weights fitted to the emulator.

The planner only has to rank the plans of one dispatch, so it leaves out what they all pay, such as
fetching their code. `python -m scripts.fit_estimate` writes the weights.
"""

from collections import defaultdict
from collections.abc import Mapping

from snitch_lowering.plan.survey import Survey, Work
from snitch_lowering.plan.weights import WEIGHTS

Weights = Mapping[str, float]
Terms = dict[str, float]

_BURST_BYTES = 4096
_SHARPNESS = 10
"""Harts and DMA hold each other up most when they need about the same time."""


def _code(ops: float, survey: Survey) -> Terms:
    lines = ops / survey.line_bytes
    return {"code": lines, "code_latency": lines * survey.latency_cycles}


def dispatch_terms(work: Work, survey: Survey) -> tuple[Terms, Terms, Terms]:
    """Of one run: the harts' work, the DMA's beside it, and what overlaps with neither."""
    a = defaultdict[str, float](float, work.amounts)
    latency, ring, moves = a["shared_latency"], a["ring"], a["sync"] > 0
    light = a["maps"] * a["crowding"] / max(1, a["iteration"] * a["lanes"])
    harts = {
        "products": a["products"],
        "maps": a["maps"] * (1 - a["reduces"]),
        "reductions": a["maps"] * a["reduces"],
        "crowded_maps": light * (1 - a["reduces"]),
        "crowded_reductions": light * a["reduces"],
        "narrow_maps": a["maps"] * (1 - a["reduces"]) * (a["lanes"] > 2) / max(1, a["iteration"]),
        "results": a["results"] * (a["lanes"] < 8),
        "f8_results": a["results"] * (a["lanes"] == 8),
        "conflicts": a["conflicts"] * (1 - a["own_banks"]),
        "conflicts_in_own_banks": a["conflicts"] * a["own_banks"],
        "bottlenecks": a["bottlenecks"],
        "uncached": a["uncached"],
        "uncached_latency": a["uncached"] * (latency - 4) / 9,
        "starts": a["starts"] * (1 - ring),
        "ring_starts": a["starts"] * ring,
        "dma_stalls": a["dma_stalls"],
        "between_steps": a["between_steps"] * (1 - ring),
        "short_ring_steps": a["between_steps"] * ring,
    }
    hidden = max(0, a["moving"] - a["first_load"] - a["last_store"])
    dma = {
        "moving": hidden * (1 - ring),
        "ring_moving": hidden * ring,
        "ring_burst_latency": ring * a["dma_bytes"] / _BURST_BYTES * (latency - 4),
        "burst_latency": (1 - ring) * a["dma_bytes"] / _BURST_BYTES * (latency - 4),
        "pauses": a["pauses"],
        "ring_step_latency": ring * a["steps"] * latency,
    }
    alone = {
        "first_load": a["first_load"] * (1 - ring) * (1 - a["early"]),
        "first_constants": a["first_load"] * (1 - ring) * a["early"],
        "first_in_ring": a["first_load"] * ring,
        "last_store": a["last_store"],
        "beside_harts": min(hidden, a["products"] + a["maps"]) * (1 - ring) * (latency > 4),
        "sync": moves,
        "sync_latency": bool(a["far_tiles"]) * latency,
        "tiles": a["tiles"],
        "nests": a["nests"],
        "chip_barrier": a["barrier"],
    }
    return harts, dma, alone


def rest_terms(survey: Survey) -> Terms:
    """Of the call itself, and of the scalar code between its dispatches."""
    rest, latency = survey.rest, survey.latency_cycles
    return {f"rest_{name}": n for name, n in _code(rest["code"], survey).items()} | {
        "call": 1,
        "call_latency": latency,
        "scalar_ops": rest["scalar_ops"],
        "functions": rest["functions"],
        "far_accesses": rest["far_accesses"] * (latency + 5),
    }


def _weighted(terms: Terms, weights: Weights) -> float:
    return sum(weights[name] * amount for name, amount in terms.items())


def dispatch_cycles(work: Work, survey: Survey, weights: Weights = WEIGHTS) -> float:
    """Over all of its runs."""
    harts, dma, alone = (_weighted(terms, weights) for terms in dispatch_terms(work, survey))
    step = harts / work.amounts["steps"]
    overlapped = (max(0, harts - step) ** _SHARPNESS + dma**_SHARPNESS) ** (1 / _SHARPNESS)
    fetching = _weighted(_code(work.amounts.get("code", 0), survey), weights)
    return (overlapped + step + alone) * (work.runs or 0) + fetching


def whole_cycles(survey: Survey, weights: Weights = WEIGHTS) -> float:
    """Without the work that only a run can tell."""
    known = (dispatch_cycles(work, survey, weights) for work in survey.work if not work.depends_on)
    return sum(known) + _weighted(rest_terms(survey), weights)
