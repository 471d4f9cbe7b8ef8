import subprocess
from pathlib import Path

import pytest

from tests.lowering.link.test_layout import exit_code
from tests.support.command import succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

BARRIER = '__asm__ volatile("fence\\n csrr zero, 0x7c2" ::: "memory");'


def compile_object(name, text):
    Path("m.mlir").write_text(text)
    succeed("compile", "m.mlir", "--emit=object", f"-o{name}.o")


def check_on_the_host(language, text):
    command = ["clang", "-x", language, "-fsyntax-only", "-Wall", "-Werror", "-I.", "-"]
    subprocess.run(command, input=text, text=True, check=True)


@pytest.mark.parametrize("name", ["exp", "fma", "xor", "double"])
def test_a_name_that_c_has_taken(name):
    compile_object("m", f"func.func @{name}(%c: i1) -> i1 {{ return %c : i1 }}")
    use = f"int use(bool *b) {{ return snitch_{name}(true, b, 0) + (int)exp(1.0); }}"
    for language in "c", "c++":
        check_on_the_host(language, f'#include <math.h>\n#include "m.h"\n{use}')


def test_the_library_keeps_its_function_and_c_can_use_the_models_name():
    compile_object("m", "func.func @exp(%c: i1) -> i1 { return %c : i1 }")
    Path("main.c").write_text(f"""
    #include "m.h"
    double exp(double x) {{ return x + 1; }}
    static _Bool flag;
    int main(void) {{
      int status = exp(1, &flag, (void *)0x10000000);
      {BARRIER}
      return status || !flag || exp(2.0) != 3 || EXP_HARTS != 9 || *exp_message(0) != 's';
    }}""")
    assert exit_code("main.c", "m.o") == 0


def test_scalars_of_16_bits_reach_the_function():
    compile_object(
        "h", "func.func @h(%a: bf16, %b: f16) -> (bf16, f16) { return %a, %b : bf16, f16 }"
    )
    Path("main.c").write_text(f"""
    #include "h.h"
    static uint16_t a, b;
    int main(void) {{
      int status = h(snitch_bf16_from_bits(0x4049), (_Float16)1.5, &a, &b, (void *)0x10000000);
      {BARRIER}
      return status || a != 0x4049 || b != 0x3E00;
    }}""")
    assert exit_code("main.c", "h.o") == 0
    for language in "c", "c++":
        check_on_the_host(language, '#include "h.h"')
