"""C types and C functions for the emulator's compiled modules.

A module that imports from this package is translated to Cython when the project is built (see
`translate.py`). The names are declared in `__init__.pyi` for type checkers and defined in
`declarations.pxi` for Cython. They do not exist in Python, so a model can never run uncompiled,
with Python's unbounded integers in place of C's.
"""


def __getattr__(name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    raise ImportError("the emulator is not built; run `python setup.py build_ext --inplace`")
