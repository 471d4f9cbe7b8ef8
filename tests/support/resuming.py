"""Checks that the IR of each stage compiles to the ELF that its model gives.

python -m tests.support.resuming FOLDER [PATTERN ...]
"""

import sys

from snitch_backend.compiler import build
from snitch_backend.options import make_target
from snitch_backend.sources import Source
from snitch_isa.elf_writer import write_executable
from snitch_lowering.pipeline import lower
from snitch_lowering.printing import module_text
from tests.support.corpus import cases, compile_case


def stages_that_differ(compile_model):
    """`compile_model` takes an observer of the stages, and gives the program."""
    texts = {}

    def see(stage, module):
        texts[stage] = module_text(module)
        if stage == "kernel":
            lower(module.clone(), observer=lambda last, m: texts.update({last: module_text(m)}))

    program = compile_model(see)
    elf = write_executable(program._fresh_image)
    resumed = (build(Source(text, f"{s}.mlir"), None, make_target()) for s, text in texts.items())
    pairs = zip(texts, resumed, strict=True)
    return [stage for stage, each in pairs if write_executable(each._fresh_image) != elf]


def stages_that_differ_in(folder, name, case, model=None):
    return stages_that_differ(lambda see: compile_case(folder, name, case, model, observer=see))


def main():
    folder, *patterns = sys.argv[1:]
    failures = 0
    for name, case in cases(folder, *patterns).items():
        differing = stages_that_differ_in(folder, name, case)
        failures += bool(differing)
        print(f"FAIL  {name}: {', '.join(differing)}" if differing else f"ok    {name}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
