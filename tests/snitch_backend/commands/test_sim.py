import io
import json
from pathlib import Path

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.riscv import print_assembly
from xdsl.parser import Parser
from xdsl.transforms.test_lower_linalg_to_snitch import TestLowerLinalgToSnitchPass as LowerToSnitch

from tests.support.command import fail, snitchc, succeed

PROBES = Path(__file__).parents[2] / "probes"
EXPECTED = json.loads((PROBES / "expected.json").read_text())

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

ADD = """
#same = affine_map<(i) -> (i)>
func.func public @add(%x: memref<32xf64>, %y: memref<32xf64>, %z: memref<32xf64>) {
  linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
      ins(%x, %y : memref<32xf64>, memref<32xf64>) outs(%z : memref<32xf64>) {
  ^bb0(%a: f64, %b: f64, %c: f64):
    %sum = arith.addf %a, %b : f64
    linalg.yield %sum : f64
  }
  func.return
}
"""
TWO_FUNCTIONS = """
    .globl scale, count
scale:  # element a1 of a0 times fa0
    slli a1, a1, 2; add a0, a0, a1
    flw ft0, 0(a0); fmul.s ft0, ft0, fa0; fsw ft0, 0(a0)
    ret
count:
    li t0, 1; amoadd.w zero, t0, (a0)
    ret
"""


@pytest.mark.parametrize("suffix", ["elf", "s"])
def test_a_whole_program_with_every_report(suffix):
    report = succeed(
        *("sim", PROBES / f"ssr_patterns.{suffix}", "--json", "--dump", "results=results.bin"),
        *("--annotate", "code.txt", "--timeline", "timeline.json", "--trace", "trace.txt"),
    ).report
    assert report["exit_code"] == 0
    assert sum(report["harts"][0]["cycles_by_cause"].values()) == report["cycles"]
    assert Path("results.bin").read_bytes().hex() == EXPECTED["ssr_patterns"]["results"]
    assert "frep.o" in Path("code.txt").read_text() and "fpss" in Path("trace.txt").read_text()
    assert json.loads(Path("timeline.json").read_text())["traceEvents"]


def test_xdsls_own_output_runs():
    context = Context()
    for name, dialect in get_all_dialects().items():
        context.register_dialect(name, dialect)
    module = Parser(context, ADD).parse_module()
    LowerToSnitch().apply(context, module)
    print_assembly(module, text := io.StringIO())
    Path("add.s").write_text(text.getvalue())
    np.save("x.npy", np.arange(32.0))
    inputs = ("--input", "x.npy", "--input", "32xf64=0.5", "--input", "32xf64=0")
    output = succeed("sim", "add.s", *inputs, "--save", "out.npz", "--stalls").output
    assert (np.load("out.npz")["mem2"] == np.arange(32) + 0.5).all()
    assert "the call took" in output and "stream_empty" in output


def test_a_function_is_chosen_and_gets_scalars():
    Path("k.s").write_text(TWO_FUNCTIONS)
    inputs = ("--input", "3xf32=1 2 3", "--input", "i32=1", "--input", "f32=2.5")
    assert "mem0: 3xf32=1 5 3" in succeed("sim", "k.s", "--entry", "scale", *inputs).output
    everywhere = succeed("sim", "k.s", "--entry", "count", "--input", "1xi32=0", "--all-harts")
    assert "mem0: 1xi32=9" in everywhere.output
    assert "It has scale, count" in fail("sim", "k.s")
    assert "TCDM has" in fail("sim", "k.s", "--entry", "count", "--input", "20000xf64=0")


def test_a_fault_leaves_the_trace_and_no_dump():
    elf = PROBES / "hazard_write_order.elf"
    assert "unequal latency" in fail("sim", elf, "--trace", "trace.txt", "--dump", "results=r")
    assert "fadd.d ft2" in Path("trace.txt").read_text() and not Path("r").exists()
    assert succeed("sim", elf, "--lenient").output.startswith("exit code 0")


def test_an_exit_code_is_reported_as_a_failure():
    outcome = snitchc("sim", PROBES / "hazard_fdiv.elf", "--lenient", "--json")
    assert (outcome.status, outcome.report["exit_code"]) == (1, 258)


def test_bad_input():
    elf = PROBES / "int_alu.elf"
    Path("short.elf").write_bytes(elf.read_bytes()[:999])
    Path("x86.elf").write_bytes(elf.read_bytes()[:18] + b"\3\0" + elf.read_bytes()[20:])
    Path("machine.toml").write_text("tcdm_banks = 33")
    Path("bad.s").write_text("f:\n  addi a0, a0, 5000\n")
    assert "truncated" in fail("sim", "short.elf")
    assert "RISC-V" in fail("sim", "x86.elf")
    assert "No such file" in fail("sim", "missing.elf")
    assert "bad.s:2" in fail("sim", "bad.s")
    assert "`tcdm_banks` must be" in fail("sim", elf, "--machine", "machine.toml")
    assert "no symbol `nothing`" in fail("sim", elf, "--dump", "nothing=file")
    assert "cannot write" in fail("sim", elf, "--trace", "no/folder")
    assert "cycle 600" in fail("sim", elf, "--max-cycles", "600")
    assert "SYMBOL=FILE" in fail("sim", elf, "--dump", "results", status=2)
    assert "whole program" in fail("sim", elf, "--entry", "f", status=2)
