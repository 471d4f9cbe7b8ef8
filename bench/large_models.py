"""What large models cost to compile, beside another release if one is given.

    python -m bench.large_models [--beside SNITCHC]

`SNITCHC` is the `snitchc` of another checkout. Its runs alternate with ours, so that both meet the
same load on the host.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.compile_loads import dispatch_chain
from bench.markdown import against, paragraph, table
from bench.measuring import write_case
from bench.usage import SNITCHC, Usage, checked_run, usage_of
from tests.corpus import networks, onnx_net

NETWORKS = {
    "networks/mobilenet_f32": networks.CASES["networks/mobilenet_f32"],
    "encoder_12_layers": onnx_net.Case("f32", networks.encoder(24, 64, 2, 12), 0),
}
DISPATCH_COUNTS = (100, 1000)


def _cells(usage: Usage) -> list[str]:
    return [f"{usage.cpu_seconds:.1f}", f"{usage.peak_bytes / 1e6:,.0f} MB"]


def _compile(command: Sequence[str], model: Path) -> Usage:
    return usage_of(*command, "compile", model, "-o", model.with_suffix(".elf"))


def networks_table(folder: Path, beside: str | None) -> str:
    onnx_net.write(NETWORKS, folder)
    commands = [SNITCHC] if beside is None else [SNITCHC, [beside]]
    rows = {
        f"`{name}`": [_compile(command, folder / name / "model.onnx") for command in commands]
        for name in NETWORKS
    }
    rows["Both"] = [
        Usage(sum(run.cpu_seconds for run in runs), max(run.peak_bytes for run in runs), "")
        for runs in zip(*rows.values(), strict=True)
    ]
    head = ["`snitchc compile`, from ONNX to an ELF", "CPU seconds", "Peak memory"]
    lines = [[name, *(cell for run in runs for cell in _cells(run))] for name, runs in rows.items()]
    if beside is not None:
        head += ["Other release: CPU seconds", "Peak memory", "Ours / other"]
        for line, (ours, other) in zip(lines, rows.values(), strict=True):
            line.append(f"{ours.cpu_seconds / other.cpu_seconds:.2f}")
    return table(head, lines)


def emulator_table(folder: Path, beside: str | None) -> str:
    """The image is the other release's, so that both can run it."""
    name, commands = "networks/encoder_f32", [SNITCHC] if beside is None else [SNITCHC, [beside]]
    onnx_net.write({name: networks.CASES[name]}, folder)
    usage_of(
        *commands[-1], "run", folder / name / "model.onnx", "--keep", image := folder / "e.elf"
    )
    rounds = [[usage_of(*each, "sim", image, "--json") for each in commands] for _ in range(3)]
    ours, *other = (min(run.cpu_seconds for run in runs) for runs in zip(*rounds, strict=True))
    cycles = json.loads(rounds[0][0].output)["cycles"]
    head = ["`snitchc sim`, the best of 3", "Cycles", "CPU seconds", "Cycles a second"]
    row = [f"A kept image of `{name}`", cycles, f"{ours:.2f}", int(round(cycles / ours, -3))]
    for seconds in other:
        head += ["Other release: CPU seconds", "Other / ours"]
        row += [f"{seconds:.2f}", f"{seconds / ours:.2f}"]
    return table(head, [row])


def dispatches_table(folder: Path) -> str:
    rows: list[list[str | None]] = []
    seconds_each: list[float] = []
    for count in DISPATCH_COUNTS:
        write_case(name := f"dispatches_{count}", dispatch_chain(count), folder)
        usage = checked_run(folder / name)
        if (found := len(json.loads(usage.output)["dispatches"])) != count:
            raise ValueError(f"{name} has {found} dispatches, so it measures something else")
        seconds_each.append(usage.cpu_seconds / count)
        goal = 1.25 * seconds_each[0] * count
        linear = against(f"{goal:.1f}", usage.cpu_seconds <= goal) if rows else None
        rows.append([f"{count:,} different dispatches", *_cells(usage), linear])
    head = "`snitchc run --check`", "CPU seconds", "Peak memory", "Goal: linear within 25%"
    return table(head, rows)


def large_models_section(beside: str | None = None) -> list[str]:
    method = """One run of each, from start to exit, with IREE's importer. The encoder is
        `encoder(24, 64, 2, 12)` in `tests/corpus/networks.py`.
        `python -m bench.performance large --beside SNITCHC` measures another checkout
        in the same run; on this page that is release 682e551."""
    with tempfile.TemporaryDirectory() as name:
        tables = (each(Path(name), beside) for each in (networks_table, emulator_table))
        return [paragraph(method), *tables, dispatches_table(Path(name))]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--beside", metavar="SNITCHC")
    print(*large_models_section(parser.parse_args().beside), sep="\n\n")


if __name__ == "__main__":
    main()
