"""Measure the compiler, and write docs/performance.md, its plot and bench/cycles.json.

    python -m bench.performance [SECTION ...] [--beside SNITCHC]

Sections that are not named keep their text. The `cases` section writes the plot and the record.
With `--beside`, the `large` section also measures the `snitchc` of another checkout.
"""

import argparse
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from bench import cliffs, clusters, large_models, networks, nsnet2, sweeps, times
from bench.markdown import against, paragraph, table
from bench.measuring import RECORDED, generated_cases, measured
from bench.roofline_plot import roofline_figure, save_svg

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PLOT = PAGE.with_name("roofline.svg")

_INTRODUCTION = """\
# Performance

`python -m bench.performance` measures everything here and writes this page, in half an hour.
Every result is compared with NumPy's, with the emulator's checks for misuse on.

**Our cycles are emulated; the peers' come from the RTL.** [emulator.md](emulator.md#accuracy) gives
the emulator's error against the RTL. Cycles count from the call, with a cold instruction cache,
until the results are in memory, on the [default cluster](machine.md) unless another is named.
"""

_METHOD = """\
`tests/corpus/generate.py` writes the cases. The *floor* is what the FPUs need for a case's
products, or for its one operation on each element. `make test` fails if a case takes more than its
*target* and is not marked here, or over 2% more than its figure in `bench/cycles.json`;
`python -m bench.performance cases` records new figures.

- `kernels/` holds f64 kernels of the NsNet2 noise suppressor, and `full/` one frame of the whole
  network. Their peer is Quidditch, by a log in the fork CAPS-UMU/Quidditch. For the whole network,
  its count spans all dispatches and the gaps between them.
- `micro/` runs with `--harts 1 --resident --fast-math`. Its peer is the best figure, whether from
  xDSL's backend or from a hand-written kernel, in opencompl/riscv-paper-experiments at `efc5737`.
- `cluster/` works on tensors in DRAM, and has no peer.

`full/nsnet2_f64` misses its target because of its gates. Without a divider, two logistic functions
and a `tanh` in f64 take over 100 instructions for each of 800 elements.

The peers' RTL is older than the one that the emulator follows, and xDSL's kernels save cycles by
leaving out fences that ours have. [comparison.md](comparison.md) runs xDSL's pipeline beside ours
in the same emulator."""

_PLOT_CAPTION = """The line is the limit of the DMA, then of the FPUs. Points count the arithmetic
    instructions issued, so a packed one counts once, and the bytes moved, so an operand that is
    fetched twice counts twice. Cases without DMA or without arithmetic are left out."""


def _case_row(name: str, limits: Mapping[str, int]) -> list[str | int | None]:
    cycles = measured(name).run.cycles
    floor, peer, target = map(limits.get, ("floor", "peer", "target"))
    return [
        f"`{name}`",
        cycles,
        floor,
        floor and f"{floor / cycles:.1%}",
        peer,
        peer and f"{peer / cycles:.2f}",
        target and against(f"{target:,}", cycles <= target),
    ]


def cases_section() -> list[str]:
    runs = {name: measured(name).run for name in generated_cases()}
    record = {name: run.cycles for name, run in runs.items()}
    RECORDED.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    save_svg(roofline_figure(runs), PLOT)
    head = "Case", "Cycles", "Floor", "Floor / ours", "Peer", "Peer / ours", "Target"
    rows = [_case_row(name, case.limits) for name, case in generated_cases().items()]
    plot = f"![The cases under the roofline]({PLOT.name})"
    return [table(head, rows), _METHOD, plot, paragraph(_PLOT_CAPTION)]


SECTIONS: dict[str, tuple[str, Callable[[], list[str]]]] = {
    "cases": ("Benchmarks", cases_section),
    "networks": ("Networks, layers and other large cases", networks.targets_section),
    "types": ("Networks by type", networks.types_section),
    "memories": ("Networks on other machines", networks.machines_section),
    "clusters": ("Several clusters", clusters.clusters_section),
    "convolutions": ("Convolutions of random shapes", networks.convolutions_section),
    "cliffs": ("Cliffs", cliffs.cliffs_section),
    "estimates": ("Estimates", networks.estimates_section),
    "tuning": ("Tuning", networks.tuning_section),
    "nsnet2": ("Where NsNet2's cycles go", nsnet2.breakdown_section),
    "machines": ("NsNet2 on other machines", nsnet2.machines_section),
    "gemm": ("Matrix products", sweeps.gemm_section),
    "matvec": ("Matrix-vector products", sweeps.matrix_vector_section),
    "one-hart": ("Small products on one hart", sweeps.one_hart_section),
    "times": ("Compile and run times", times.times_section),
    "large": ("Compiling and emulating large models", large_models.large_models_section),
}


def with_section(page: str, heading: str, blocks: list[str]) -> str:
    """The page with one section added or replaced, and all in their order."""
    bodies = dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))
    bodies[heading] = "\n\n".join(blocks)
    kept = (f"## {h}\n\n{bodies[h].strip()}\n" for h, _ in SECTIONS.values() if h in bodies)
    return "\n".join([_INTRODUCTION, *kept])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--beside", metavar="SNITCHC")
    names = (args := parser.parse_args()).sections or list(SECTIONS)
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]}; choose from {', '.join(SECTIONS)}")
    for heading, section in (SECTIONS[name] for name in names):
        is_large = section is large_models.large_models_section
        blocks = large_models.large_models_section(args.beside) if is_large else section()
        page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
        PAGE.write_text(with_section(page, heading, blocks), encoding="utf-8")


if __name__ == "__main__":
    main()
