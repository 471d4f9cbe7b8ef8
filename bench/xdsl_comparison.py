"""Run xDSL's own Snitch pipeline beside ours, in our emulator, and print the cycles.

    python -m bench.xdsl_comparison CORPUS [--page docs/comparison.md]

CORPUS is a folder that tests/corpus/generate.py wrote. Every `micro/` case in it is compared.
"""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, get_all_dialects, riscv
from xdsl.parser import Parser
from xdsl.transforms.test_lower_linalg_to_snitch import TestLowerLinalgToSnitchPass

from snitch_backend.comparison import Tolerance, difference
from snitch_backend.data_files import Call, read_call
from snitch_backend.operands import Operands
from snitch_isa.image import Image
from snitch_isa.linker import link
from snitch_isa.parser import parse_assembly
from snitch_lowering.link import startup
from snitch_lowering.link.manifest import Manifest
from snitch_lowering.read import read, read_text
from snitch_sim.emulator import Emulator
from snitch_sim.errors import EmulationError
from tests.support.corpus import cases, run_case

MARK = "<!-- The table below is written by bench/xdsl_comparison.py. -->"
MOST_CYCLES = 1_000_000

_ENTRY = """
.balign 64
{symbol}:
    csrr t0, mhartid
    beqz t0, main
    li a0, 0
    ret
"""
_EXIT = """
    fmv.x.w t0, fa0
    mv t0, t0
    li a0, 0
    ret
"""
"""xDSL's function returns while the FPU is still running. Its caller must wait, as this does."""


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: int
    theirs: int | None
    note: str = ""

    def row(self) -> str:
        figures = "- | -" if self.theirs is None else f"{self.theirs:,} | {self.ratio:.2f}"
        return f"| `{self.name}` | {self.ours:,} | {figures} | {self.note} |"

    @property
    def ratio(self) -> float:
        return (self.theirs or 0) / self.ours


def xdsl_assembly(text: str) -> str:
    """xDSL's pipeline takes only generics, and fuses a multiply and an add only when told to."""
    module = read(text)
    for op in module.walk():
        if "fastmath" in op.properties:
            op.properties["fastmath"] = arith.FastMathFlagsAttr("fast")
    context = Context()
    for name, factory in get_all_dialects().items():
        context.register_dialect(name, factory)
    stock = Parser(context, str(module)).parse_module()
    with warnings.catch_warnings(action="ignore"):
        TestLowerLinalgToSnitchPass().apply(context, stock)
    return riscv.riscv_code(stock)


def linked(assembly: str, manifest: Manifest) -> Image:
    """With our start-up code, so that the operands lie, and the clock runs, as for our kernel."""
    body = assembly.rstrip().removesuffix("ret")
    program = parse_assembly(_ENTRY.format(symbol=manifest.symbol) + body + _EXIT, "xDSL's output")
    startup.add_startup(program, manifest)
    return link(program, manifest.machine.dram_base, startup.ENTRY)


def emulated(
    image: Image, manifest: Manifest, call: Call, tolerance: Tolerance, lenient: bool
) -> tuple[int, list[str]]:
    """The cycles, and what is wrong with the results."""
    operands = Operands(manifest, image.end, call.arguments)
    emulator = Emulator(
        operands.loaded_into(image), manifest.machine, lenient=lenient, max_cycles=MOST_CYCLES
    )
    emulator.run()
    got = {f"mem{k}": array for k, array in operands.memrefs(emulator.read).items()}
    faults = [difference(got[name], want, tolerance) for name, want in call.answers.items()]
    cycles = int.from_bytes(emulator.read(startup.CYCLES), "little")
    return cycles, [f"Wrong result: {fault}" for fault in faults if fault is not None]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def compare(folder: Path, name: str, case: dict[str, Any]) -> Comparison:
    program, (run,) = run_case(folder, name, case)
    manifest, label = program._manifest, name.removeprefix("micro/")
    try:
        assembly = xdsl_assembly(read_text(folder / name / "model.mlir"))
    except Exception as error:  # xDSL refuses input with exceptions of many kinds.
        return Comparison(label, run.cycles, None, f"Does not compile: {_first_line(error)}")
    call = read_call(folder / name / "data.npz", manifest.signature)
    image, tolerance = linked(assembly, manifest), Tolerance(case["rtol"], case["atol"])
    notes: list[str] = []
    for lenient in (False, True):
        try:
            cycles, faults = emulated(image, manifest, call, tolerance, lenient)
        except EmulationError as error:
            notes.append(f"{'Fails' if lenient else 'Misuse'}: {_first_line(error)}")
        else:
            return Comparison(label, run.cycles, cycles, ". ".join(notes + faults))
    return Comparison(label, run.cycles, None, ". ".join(notes))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--page", type=Path, help="also replace the table of this Markdown page")
    arguments = parser.parse_args()
    rows = ["| Case | Ours | xDSL | xDSL / ours | xDSL's code |", "|---|---:|---:|---:|---|"]
    for name, case in cases(arguments.corpus, "micro/*").items():
        rows.append(compare(arguments.corpus, name, case).row())
    print("\n".join(rows))
    if arguments.page is not None:
        text = arguments.page.read_text(encoding="utf-8").partition(MARK)[0]
        arguments.page.write_text("\n".join([text + MARK, "", *rows, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
