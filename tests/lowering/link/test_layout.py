"""Objects, headers and assembly, linked by LLVM's tools with a C caller and run in the emulator."""

import shlex
import subprocess
from pathlib import Path

import pytest

from snitch_lowering.link.layout import default_symbol
from tests.support.command import snitchc, succeed
from tests.support.running import run_checked

EXAMPLES = Path(__file__).parents[3] / "examples"
CLANG = shlex.split(
    "clang --target=riscv32 -march=rv32imafd -mabi=ilp32d -mcmodel=medany -mno-relax -O2 -Wall "
    "-Werror -ffreestanding -nostdlib -fuse-ld=lld -Wl,--image-base=0x80000000 -I."
)

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def exit_code(*sources):
    subprocess.run([*CLANG, EXAMPLES / "from_c/start.s", *sources, "-o", "a.elf"], check=True)
    report = snitchc("sim", "a.elf", "--json").report
    return report.get("exit_code", report.get("error"))


def test_a_kernel_as_an_object_and_as_assembly_for_a_stock_assembler():
    model, caller = EXAMPLES / "dense.mlir", EXAMPLES / "from_c/main.c"
    succeed("compile", model, "--emit", "object", "-o", "dense.o")
    assert exit_code(caller, "dense.o") == 0
    succeed("compile", model, "--emit", "asm", "--stock-assembler", "-o", "dense.s")
    assert exit_code(caller, "dense.s") == 0
    assert "frep.o" in succeed("compile", model, "--emit", "asm").output


def test_two_whole_models_with_state_dynamic_results_and_checks():
    text = (Path(__file__).parents[2] / "snitch_backend/format_1.mlir").read_text()
    odd = text.replace("must be positive", r"\22*/ ??/\0A").replace("@scale", "@main$0")
    Path("m.mlir").write_text(odd)
    succeed("compile", "m.mlir", "--emit", "object", "-o", "first.o")
    succeed("compile", "m.mlir", "--emit", "object", "--symbol", "second", "-o", "second.o")
    Path("main.c").write_text(r"""
    #include "first.h"
    #include "second.h"
    static float x[20][3] = {[19] = {1, 2, 3}};
    static double filled[4];
    static struct main_0_out0 y;
    static struct second_out0 z;
    static int32_t calls[2];
    static void barrier(void) { __asm__ volatile("fence\n csrr zero, 0x7c2" ::: "memory"); }
    int main(void) {
      void *scratch = (void *)0x10000100;
      int status = 0;
      for (int call = 0; call < 2; call++, barrier())
        status |= main_0(&x[0][0], 20, filled, 2.0f, &y, &calls[0], scratch);
      status |= second(y.data, 20, filled, 4.0f, &z, &calls[1], scratch);
      barrier();
      if (status || calls[0] != 2 || calls[1] != 1 || filled[3] != 4) return 1;
      if (z.sizes[0] != 20 || z.sizes[1] != 3 || z.data[59] != 24) return 2;
      barrier();
      status = second(y.data, 20, filled, -1.0f, &z, &calls[1], scratch);
      const char *want = "m.mlir:6: the scale \"*/ ?\?/\n", *got = second_message(status);
      while (*want && *want == *got) want++, got++;
      return *want == *got ? 0 : 3;
    }""")
    assert exit_code("main.c", "first.o", "second.o") == 0


@pytest.mark.parametrize(
    ("name", "symbol"),
    [("f$1", "f$1"), ("main", "snitch_main"), ("out0", "snitch_out0"), ("1 \n", "snitch_1__")],
)
def test_symbols(name, symbol):
    assert default_symbol(name) == symbol


def test_arguments_that_outgrow_the_stacks_in_the_tcdm():
    arguments = ", ".join(f"%a{n}: memref<20xf64>" for n in range(600))
    run_checked(f"""func.func @f({arguments}) {{
      linalg.add ins(%a0, %a300 : memref<20xf64>, memref<20xf64>) outs(%a599 : memref<20xf64>)
      return
    }}""")
