"""Functions that a model only declares, in assembly, in C, and from the compiler itself."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import snitch_backend
from snitch_isa.errors import ElfError
from snitch_isa.object_reader import read_object
from snitch_lowering.pipeline import STAGES
from tests.support.command import fail, succeed
from tests.support.networks import Network

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

EXAMPLE = Path(__file__).parents[2] / "examples/own_kernel"
BY_HAND = EXAMPLE / "model.mlir", "--entry", "by_hand"
KERNEL = EXAMPLE / "kernel.s"
RANDOM = np.random.default_rng(0)

C_KERNELS = """
#include <stdint.h>
static int is_first(void) { int id; __asm__("csrr %0, mhartid" : "=r"(id)); return id == 0; }
static const int32_t primes[] = {2, 3, 5, 7, 11};
int32_t calls;
__attribute__((noinline)) static int32_t mixed(int32_t x) {
  switch (x) {
  case 0: return primes[calls % 5];
  case 1: return calls + 100;
  case 2: return calls * 7;
  case 3: return calls ^ 55;
  case 4: return -calls;
  default: return x;
  }
}
void mix(const int32_t *x, int32_t n, int32_t *sum, void *scratch) {
  if (!is_first()) return;
  calls += 1;
  int32_t total = 0;
  for (int i = 0; i < n; i++) total += mixed(x[i]);
  *sum = total;
}
void shift(float *m, int rows, int columns, int step, float by, int a, int b, int c, int64_t d,
           int e, void *scratch) {
  if (!is_first() || (uintptr_t)scratch != 0x10000000) return;
  for (int i = 0; i < rows; i++)
    for (int j = 0; j < columns; j++) m[i * step + j] += by * (a + b + c + (int)(d >> 32) + e);
}
"""
MIX = """
func.func private @mix(tensor<?xi32>) -> i32
func.func @main(%x: tensor<12xi32>) -> (i32, i32) {
  %all = tensor.cast %x : tensor<12xi32> to tensor<?xi32>
  %a = call @mix(%all) : (tensor<?xi32>) -> i32
  %part = tensor.extract_slice %x[1] [4] [2] : tensor<12xi32> to tensor<4xi32>
  %some = tensor.cast %part : tensor<4xi32> to tensor<?xi32>
  %b = call @mix(%some) : (tensor<?xi32>) -> i32
  return %a, %b : i32, i32
}
"""


def clang(*flags):
    Path("kernels.c").write_text(C_KERNELS)
    target = "--target=riscv32", "-march=rv32imafd", "-mabi=ilp32d", "-O2", "-ffreestanding"
    subprocess.run(["clang", *target, *flags, "kernels.c"], check=True)


def test_the_example_computes_what_the_linalg_does():
    x, w = RANDOM.uniform(-1, 1, (32, 16)), RANDOM.uniform(-1, 1, (16, 64))
    program = snitch_backend.compile(BY_HAND[0], entry="by_hand", link=KERNEL)
    run = program.run(x, w)
    np.testing.assert_allclose(run.results[0], np.maximum(x @ w, 0) ** 2, atol=1e-12)
    product, call = run.dispatches
    assert (call.name, call.runs, call.floor_cycles) == ("call_0_squared_relu", 1, None)
    assert product.floor_cycles and 0 < run.cycles - product.cycles - call.cycles < 100


def test_reports_and_traces_take_a_call():
    flags = "--explain", "--trace-dispatches", "--report", "a.html", "--timeline", "a.json"
    assert "call_0_squared_relu" in succeed("run", *BY_HAND, "--link", KERNEL, *flags).output
    assert all("call_0_squared_relu" in Path(name).read_text() for name in ("a.html", "a.json"))


@pytest.mark.parametrize(
    "flags", [["-c", "-g", "-mcmodel=medany"], ["-c", "-mno-relax"], ["-S", "-mcmodel=medany"]]
)
def test_c_with_tables_state_and_dynamic_sizes(flags):
    clang(*flags)
    x = np.arange(12, dtype=np.int32) % 7
    program = snitch_backend.compile(MIX, link=["kernels.s" if "-S" in flags else "kernels.o"])

    def mix(values, calls):
        special = [[2, 3, 5, 7, 11][calls], calls + 100, calls * 7, calls ^ 55, -calls]
        return sum(special[v] if v < 5 else v for v in values)

    assert program(x) == (mix(x, 1), mix(x[1:9:2], 2))


def test_a_strided_view_and_arguments_on_the_stack():
    clang("-c")
    view = "memref<?x?xf32, strided<[?, 1], offset: ?>>"
    types = f"{view}, f32, i32, i32, i32, i64, i32"
    text = f"""
    func.func private @shift({types})
    func.func @main(%m: memref<?x?xf32>, %n: index, %by: f32, %i: i32, %wide: i64) {{
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%m : memref<?x?xf32>)
      %v = memref.subview %m[1, 2] [%n, %n] [1, 1] : memref<?x?xf32> to {view}
      call @shift(%v, %by, %i, %i, %i, %wide, %i) : ({types}) -> ()
      linalg.add ins(%m, %m : memref<?x?xf32>, memref<?x?xf32>) outs(%m : memref<?x?xf32>)
      return
    }}"""
    m, want = np.zeros((6, 9), np.float32), np.full((6, 9), 2, np.float32)
    want[1:4, 2:5] += 2 * 0.5 * (4 * 3 + 5)
    snitch_backend.compile(text, link="kernels.o")(m, 3, 0.5, 3, 5 << 32)
    assert np.array_equal(m, want)


def test_a_compiled_object_in_a_loop_between_streamed_dispatches():
    """Both sides use the streams' repeat counts, the DMA and the scratch space."""
    inner, net, of = Network(), Network(), "tensor<16x16xf64>"
    w = RANDOM.uniform(-1, 1, (16, 16))
    Path("inner.mlir").write_text(
        inner.text(inner.product(inner.tensor(16, 16), inner.given(w, 1)))
    )
    succeed("compile", "inner.mlir", "--emit", "object", "--symbol", "layer", "-o", "inner.o")
    x = net.tensor(16, 16)
    kept = net.product(x, x)
    net.lines += [f"%c{n} = arith.constant {n} : index" for n in range(3)]
    net.lines.append(f"%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = {x[0]}) -> {of} {{")
    before = net.product(("%t", x[1]), kept)
    called = net.define(f"func.call @layer({before[0]}) : ({of}) -> {of}", x[1])
    net.lines.append(f"scf.yield {net.typed(net.product(called, before))} }}")
    text = f"func.func private @layer({of}) -> {of}\n{net.text(('%r', x[1]))}"
    want = a = net.arguments[0]
    for _ in range(2):
        want = (want @ a @ a) @ w @ (want @ a @ a)
    run = snitch_backend.compile(text, link="inner.o").run(a)
    np.testing.assert_allclose(run.results[0], want, atol=1e-9 * abs(want).max())
    assert run.dispatches[-1].runs == 2


def test_every_stage_goes_on_to_the_same_bytes():
    succeed("compile", *BY_HAND, "--link", KERNEL, "-o", "direct.elf")
    for stage in STAGES:
        succeed("compile", *BY_HAND, "--emit", stage, "-o", "stage.mlir")
        succeed("compile", "stage.mlir", "--link", KERNEL, "-o", "resumed.elf")
        assert Path("resumed.elf").read_bytes() == Path("direct.elf").read_bytes(), stage


def test_an_object_leaves_the_function_undefined_unless_it_is_linked():
    def symbols(*flags):
        succeed("compile", *BY_HAND, "--emit", "object", "-o", "model.o", *flags)
        table = ELFFile(io.BytesIO(Path("model.o").read_bytes())).get_section_by_name(".symtab")
        exported = (s for s in table.iter_symbols() if s["st_info"]["bind"] == "STB_GLOBAL")
        return {s.name: s["st_shndx"] != "SHN_UNDEF" for s in exported}

    assert symbols() == {"by_hand": True, "squared_relu": False}
    assert symbols("--link", KERNEL) == {"by_hand": True}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    bltu    t2, t1, 1b\n", "", "dmcpyi"),
        ("COUNT / HARTS - 1", "COUNT / HARTS - 2", "deadlock"),
        ("add     t0, a2, t0", "add     t0, a0, t0", "TCDM"),
    ],
)
def test_misuse_in_a_kernel_is_reported_at_its_instruction(old, new, message):
    Path("wrong.s").write_text(KERNEL.read_text().replace(old, new))
    said = fail("run", *BY_HAND, "--link", "wrong.s")
    assert message in said and "squared_relu+0x" in said


@pytest.mark.parametrize(
    ("assembly", "message"),
    [
        (None, "model.mlir:28: @squared_relu is not defined in this file; add its definition"),
        ("squared_relu: ret", "a.s does not export it, so add `.globl squared_relu`"),
        (".globl other\nother: ret", "--link gives only: other"),
        (".globl squared_relu, cycles\nsquared_relu:\ncycles: ret", "defines `cycles` too"),
        (".globl squared_relu\nsquared_relu:\n tail memcpy", "a.s:3: undefined symbol `memcpy`"),
        ("\r\n frobnicate", "a.s:2: unknown instruction"),
    ],
)
def test_files_that_do_not_define_the_function(assembly, message):
    Path("a.s").write_text(assembly or "")
    link = ["--link", "a.s"] * bool(assembly)
    assert message in fail("compile", *BY_HAND, *link, "-o", "a.elf")
    assert not Path("a.elf").exists()


def test_local_names_clash_with_nothing():
    Path("a.s").write_text(".globl squared_relu\nsquared_relu: j cycles\ncycles: tail helper")
    Path("b.s").write_text(".globl helper\nhelper: j cycles\ncycles: ret")
    links = "--link", "a.s", "--link", "b.s"
    assert succeed("run", *BY_HAND, *links, "--json").report["dispatches"][-1]["cycles"] < 200
    assert "cannot run it; give --data" in fail("run", *BY_HAND, *links, "--check")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("-march=rv32imafdc", "compressed"), ("-mabi=ilp32", "ilp32d"), ("-fPIC", "without -fPIC")],
)
def test_objects_for_something_else(flag, message):
    clang("-c", flag)
    assert message in fail("run", *BY_HAND, "--link", "kernels.o")


def test_a_damaged_object_is_refused_or_read():
    clang("-c")
    data, refused = Path("kernels.o").read_bytes(), 0
    for position in RANDOM.integers(0, len(data), 150):
        try:
            read_object(data[:position] + b"\xf1" + data[position + 1 :], "a.o")
        except ElfError as error:
            refused += str(error).startswith("a.o: ")
    assert refused


@pytest.mark.parametrize(
    ("declared", "body", "message"),
    [
        ("(f32) -> f64", "%y = call @g(%x) : (f32) -> f32", "the type (f32) -> f64"),
        ("() -> tensor<?xf32>", "%y = call @g() : () -> tensor<?xf32>", "static shape"),
        (
            "(f32) -> f32",
            "%y = tensor.generate { ^bb0(%i: index): %z = func.call @g(%x) : (f32) -> f32"
            " tensor.yield %z : f32 } : tensor<4xf32>",
            "for each element",
        ),
    ],
)
def test_calls_that_cannot_be_made(declared, body, message):
    text = f"func.func private @g{declared}\nfunc.func @f(%x: f32) {{\n{body}\nreturn }}"
    with pytest.raises(snitch_backend.CompileError) as caught:
        snitch_backend.compile(text)
    assert caught.value.line == 3 and message in caught.value.cause
