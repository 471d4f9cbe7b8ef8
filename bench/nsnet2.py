"""Where a whole network's cycles go, and how it fares on other machines."""

import tempfile
from collections import Counter
from pathlib import Path

from bench.markdown import against, paragraph, table
from bench.measuring import NSNET2, generated_cases, measure, measured
from bench.sweeps import least_cycles
from snitch_isa.machine import Machine
from snitch_sim.counters import Counters

PRODUCTS = 2_681_000
"""Multiply-adds in a frame. Each has a weight of its own."""
ARITHMETIC, OTHER_FP = "FP arithmetic", "Other FP issue"
MACHINES = {
    "4 compute harts": "compute_harts = 4",
    "A 64 KiB TCDM": "tcdm_bytes = 65_536",
    "Half the DRAM bandwidth": "dram_bytes_per_cycle = 32",
}
MOST_OVER_ROOFLINE = 0.25


def cycles_by_use(counters: Counters) -> Counter[str]:
    """Summed over the compute harts, with the cause `fp_issue` split in two."""
    uses: Counter[str] = Counter()
    for hart in counters.harts[:-1]:
        causes = dict(hart.cycles_by_cause)
        uses[ARITHMETIC] += hart.fp_arithmetic
        uses[OTHER_FP] += causes.pop("fp_issue") - hart.fp_arithmetic
        uses.update({f"`{cause}`": cycles for cause, cycles in causes.items()})
    return uses


def _whole_call(uses: Counter[str], harts: int, cycles: int) -> str:
    others = [(use, count) for use, count in uses.most_common() if count and use != ARITHMETIC]
    parts = [
        ("The products, which are the floor", PRODUCTS),
        ("FP arithmetic other than the products", uses[ARITHMETIC] - PRODUCTS),
        *others,
    ]
    rows = [(use, round(count / harts), f"{count / harts / cycles:.1%}") for use, count in parts]
    return table(("Use", "Cycles", "Share"), rows)


def breakdown_section() -> list[str]:
    measurement, harts = measured(NSNET2), Machine().compute_harts
    total = cycles_by_use(measurement.counters)
    by_dispatch: dict[str, Counter[str]] = {}
    for number, counters in measurement.totals.items():
        name = f"`{measurement.dispatch_names[number]}`"
        by_dispatch.setdefault(name, Counter()).update(cycles_by_use(counters))
    by_dispatch["Outside dispatches"] = total - sum(by_dispatch.values(), Counter())
    columns = [use for use, _ in total.most_common(6)]
    rows = []
    for name, uses in by_dispatch.items():
        shown = [uses[use] for use in columns]
        counts = uses.total(), *shown, uses.total() - sum(shown)
        rows.append((name, *(round(count / harts) for count in counts)))
    method = f"""Each cycle of `{NSNET2}` by its use, as the mean of the {harts} compute harts.
        *{OTHER_FP}* is moves, loads and stores; [emulator.md](emulator.md#where-the-time-went)
        defines the causes. A hart that waits for the DMA does so at a `barrier`."""
    return [
        paragraph(method),
        _whole_call(total, harts, measurement.counters.cycles),
        "The same cycles by dispatch, whose arithmetic includes the products:",
        table(("Dispatch", "Cycles", *columns, "The rest"), rows),
    ]


def machines_section() -> list[str]:
    rows = []
    for label, setting in MACHINES.items():
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "machine.toml")
            file.write_text(f"format_version = 1\n{setting}\n", encoding="utf-8")
            roofline = least_cycles(Machine.load(file), PRODUCTS, PRODUCTS)
            cycles = measure(NSNET2, generated_cases()[NSNET2], machine=file).run.cycles
        over = cycles / roofline - 1
        goal = against(f"{MOST_OVER_ROOFLINE:.0%}", over <= MOST_OVER_ROOFLINE)
        rows.append((f"{label}: `{setting}`", cycles, round(roofline), f"{over:.1%}", goal))
    method = f"""`{NSNET2}`, compiled for a [machine description](machine.md) that differs from the
        default in one key. The roofline is what that machine's FPUs need for the {PRODUCTS:,}
        products, or its DMA for their weights, whichever is more."""
    return [paragraph(method), table(("Machine", "Cycles", "Roofline", "Over", "Goal"), rows)]
