"""Builds the emulator's compiled models; the rest of the packaging is in pyproject.toml."""

import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

GENERATED = Path("build/cython")
# Results must not depend on whether the host's compiler fuses a multiply with an add.
FLAGS = ["-O2", "-fno-tree-vectorize", "-g0", "-ffp-contract=off", "-fno-plt", "-w"]
# GCC would stop inlining long before it gets to the code of a cycle. Clang ignores these.
FLAGS += ["--param=inline-unit-growth=300", "--param=max-inline-insns-single=400"]

# Importing the `snitch_sim` package would need the module that is about to be built.
translate = runpy.run_path("sim/snitch_sim/native/translate.py")["translate"]
source = translate(Path("sim"), GENERATED)
models = Extension("snitch_sim.models", [str(source)], extra_compile_args=FLAGS)
setup(ext_modules=cythonize([models], quiet=True))
