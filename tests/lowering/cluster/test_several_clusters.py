"""One model on several clusters: its results, its speed, its reports and its object."""

import re
import subprocess
from pathlib import Path

import pytest

from snitch_backend import CheckFailed
from snitch_isa.machine import Machine
from tests.corpus import generate
from tests.lowering.link.test_layout import CLANG, EXAMPLES
from tests.support.clusters import dividing_all
from tests.support.command import succeed
from tests.support.corpus import CORPUS, cases, run_case
from tests.support.memories import OTHER_DRAMS
from tests.support.running import compiled, run_checked

FOUR = EXAMPLES / "machines/four-clusters.toml"
GEMM = generate.gemm(96, 96, 96, "f64").text
START = """
    .globl _start
_start:
    csrr a1, mhartid; addi s0, a1, -1; li t0, 9; divu a0, s0, t0; remu a1, s0, t0
    li t0, 1032; mul t0, t0, a1; slli t1, a0, 18; li sp, 0x1001fff8; add sp, sp, t1; sub sp, sp, t0
    call run
    bnez s0, 2f
    slli a0, a0, 1; ori a0, a0, 1; la t0, tohost; sw a0, 0(t0)
1:  j 1b
2:  csrr zero, 0x7c2
    .data
    .globl tohost
    .balign 64
tohost: .dword 0
"""
MAIN = """
#include "gemm.h"
static double a[96][96] = {[5][0] = 1, [90][0] = 2}, b[96][96] = {[0][7] = 3, [0][95] = 4};
static double y[96][96];
static int arrived;
static void barrier(void) { __asm__ volatile("fence\\n csrr zero, 0x7c2" ::: "memory"); }
int run(int cluster, int hart) {
  int status = gemm(a[0], b[0], y[0], (void *)(0x10000000 + 0x40000 * cluster));
  barrier();
  if (hart == 0) {
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < GEMM_CLUSTERS) {}
  }
  barrier();
  return hart || status || y[5][7] != 3 || y[5][95] != 4 || y[90][7] != 6 || y[90][95] != 8;
}
"""


@pytest.mark.parametrize(
    ("name", "clusters"),
    [("dynamic_shapes", 5), ("stateful_gru", 2), ("token_embedding_dynamic", 4)],
)
def test_control_flow_dynamic_sizes_and_state(name, clusters):
    ((name, case),) = cases(CORPUS, f"models/{name}").items()
    with dividing_all():
        machine = {"clusters": clusters, "first_hart_id": 1}
        _, runs = run_case(CORPUS, name, case, drams=OTHER_DRAMS[:1], machine=machine)
    assert max(dispatch.clusters for dispatch in runs[0].dispatches) > 1


def test_a_loop_that_the_data_end():
    text = """func.func @f(%x: tensor<2048xf64>) -> tensor<2048xf64> {
      %last = arith.constant 2047 : index
      %limit = arith.constant 1.0e6 : f64
      %y = scf.while (%v = %x) : (tensor<2048xf64>) -> tensor<2048xf64> {
        %e = tensor.extract %v[%last] : tensor<2048xf64>
        %more = arith.cmpf olt, %e, %limit : f64
        scf.condition(%more) %v : tensor<2048xf64>
      } do {
      ^bb0(%v: tensor<2048xf64>):
        %w = arith.mulf %v, %v : tensor<2048xf64>
        scf.yield %w : tensor<2048xf64>
      }
      return %y : tensor<2048xf64>
    }"""
    with dividing_all():
        program = compiled(text, machine={"clusters": 3})
    run = program.run([1.0] * 1024 + [2.0] * 1024)
    assert run.results[0].tolist() == [1.0] * 1024 + [2.0**32] * 1024
    assert any(each.runs == 5 and each.clusters > 1 for each in run.dispatches)


def test_a_failed_check_ends_all_clusters():
    text = """func.func @f(%x: tensor<4096xf64>, %ok: i1) -> tensor<4096xf64> {
      %y = math.exp %x : tensor<4096xf64>
      cf.assert %ok, "not today"
      %z = math.tanh %y : tensor<4096xf64>
      return %z : tensor<4096xf64>
    }"""
    program = compiled(text, machine=FOUR)
    assert program.run([0.0] * 4096, True).dispatches[0].clusters == 4
    with pytest.raises(CheckFailed, match="not today"):
        program.run([0.0] * 4096, False)


def test_a_product_scales_and_the_reports_show_each_cluster(in_scratch_folder):
    Path("m.mlir").write_text(GEMM)
    flags = "run", "m.mlir", "--machine", FOUR, "--check"
    report = succeed(*flags, "--json", "--report=r.html").report
    (call,), (dispatch,) = report["calls"], report["dispatches"]
    assert run_checked(GEMM).cycles > 3.5 * call["cycles"]
    assert call["floor_cycles"] == 96**3 // 32 and dispatch["clusters"] == 4
    assert [0.85 < each["fpu_utilization"] < 1 for each in call["clusters"]] == [True] * 4
    assert call["dram_port_loads"][0] >= call["dma_bytes"] / 64 / call["cycles"]
    page = Path("r.html").read_text()
    assert "cluster 3 hart 8 (DMA)" in page and "DRAM port 0" in page
    assert re.search(r"^3 .*\nload on each DRAM port", succeed(*flags).output, re.MULTILINE)


def test_every_hart_of_every_cluster_calls_the_object(in_scratch_folder):
    Path("m.mlir").write_text(GEMM)
    Path("m.toml").write_text(Machine(clusters=3, first_hart_id=1).to_toml())
    succeed("compile", "m.mlir", "--machine=m.toml", "--emit=object", "--symbol=gemm", "-ogemm.o")
    assert "All 9 harts of all 3 clusters must call this" in Path("gemm.h").read_text()
    Path("start.s").write_text(START)
    Path("main.c").write_text(MAIN)
    subprocess.run([*CLANG, "start.s", "main.c", "gemm.o", "-o", "a.elf"], check=True)
    report = succeed("sim", "a.elf", "--machine=m.toml", "--json").report
    assert (
        min(hart["fp_arithmetic"] for n, hart in enumerate(report["harts"]) if n % 9 < 8) > 30_000
    )
