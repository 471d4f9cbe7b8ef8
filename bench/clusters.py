"""How the cycles fall with the number of clusters."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.markdown import against, paragraph, table
from bench.roofline_plot import save_svg
from bench.samples import CASES, sampled
from tests.corpus import generate

PLOT = Path(__file__).parents[1] / "docs" / "scaling.svg"
COUNTS = (1, 2, 4, 8, 16)
GOALS = {
    "GEMM 256, f64": (4, 3.7),
    "GEMM 512, f32": (16, 13),
    "networks/resnet8_f32": (4, 3.2),
    "networks/encoder_f32": (4, 3.2),
    "networks/mobilenet_f32": (4, 2.8),
    "science/box_3d": (4, 2.8),
    "full/nsnet2_f64": (4, 0.97),
}
"""On so many clusters, so many times as fast."""


def _speedups() -> dict[str, tuple[int, list[float]]]:
    cases = {
        **CASES,
        "GEMM 256, f64": generate.gemm(256, 256, 256, "f64"),
        "GEMM 512, f32": generate.gemm(512, 512, 512, "f32"),
        "full/nsnet2_f64": generate.nsnet2("f64"),
    }
    found = {}
    for name in GOALS:
        runs = [sampled(name, {"clusters": n} if n > 1 else {}, cases[name]) for n in COUNTS]
        found[name] = runs[0].cycles, [runs[0].cycles / run.cycles for run in runs]
    return found


def _figure(speedups: dict[str, tuple[int, list[float]]]) -> Figure:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(COUNTS, COUNTS, "k--", linewidth=1, label="linear")
    for name, (_, ratios) in speedups.items():
        axes.plot(COUNTS, ratios, marker="o", fillstyle="none", label=name)
    axes.set(xlabel="Clusters", ylabel="Times as fast as one cluster")
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.set_yticks(COUNTS, map(str, COUNTS))
    axes.grid(color="0.9")
    figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    return figure


def _worst_loss() -> str:
    pairs = {name: (sampled(name).cycles, sampled(name, {"clusters": 4}).cycles) for name in CASES}
    late = [name for name, (one, four) in pairs.items() if four > max(1.03 * one, one + 300)]
    name, (one, four) = max(pairs.items(), key=lambda entry: entry[1][1] / entry[1][0])
    return f"""No case may be more than 3% or 300 cycles slower on four clusters than on one. Of the
        {len(pairs)} [large cases](#networks-layers-and-other-large-cases), {len(late) or "none"}
        {"are" if len(late) > 1 else "is"}. `{name}` loses most: {one:,} cycles become {four:,}."""


def clusters_section() -> list[str]:
    speedups = _speedups()
    save_svg(_figure(speedups), PLOT)
    rows = []
    for name, (cycles, ratios) in speedups.items():
        count, goal = GOALS[name]
        met = against(f"{goal} on {count}", ratios[COUNTS.index(count)] >= goal)
        label = f"`{name}`" if "/" in name else name
        rows.append((label, cycles, *(f"{ratio:.2f}" for ratio in ratios[1:]), met))
    method = """How many times as fast each case is on [several clusters](clusters.md) as on one.
        All share one DRAM port of 64 B a cycle, which is what NsNet2 waits for even on one."""
    return [
        paragraph(method),
        table(("Case", "Cycles on 1", *map(str, COUNTS[1:]), "Goal"), rows),
        f"![Speed against the number of clusters]({PLOT.name})",
        paragraph(_worst_loss()),
    ]
