"""Builds the emulator's compiled modules; the rest of the packaging is in pyproject.toml."""

import os
import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

GENERATED = Path("build/cython")
# Results must not depend on whether the host's compiler fuses a multiply with an add.
FLAGS = ["-O2", "-finline-limit=1000", "-g0", "-ffp-contract=off", "-w"]

# Importing the `snitch_sim` package would need the modules that are about to be built.
translate = runpy.run_path("sim/snitch_sim/native/translate.py")["translate"]
extensions = [
    Extension(name, [str(source)], extra_compile_args=FLAGS)
    for name, source in translate(Path("sim"), GENERATED)
]
setup(
    ext_modules=cythonize(extensions, include_path=[str(GENERATED)], quiet=True),
    options={"build_ext": {"parallel": str(os.cpu_count() or 1)}},
)
