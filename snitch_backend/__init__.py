"""Compile MLIR for the Snitch cluster, and run it in a cycle-level emulator.

    program = snitch_backend.compile("model.mlir")
    run = program.run(x, w)
    print(run.results, run.cycles)

The names in `__all__` are the public API (docs/api.md). The modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snitch_backend.errors import (
    CheckFailed,
    CompileError,
    InputError,
    RunError,
    SnitchError,
)

if TYPE_CHECKING:
    from snitch_backend.compiler import compile
    from snitch_backend.estimates import DispatchEstimate, Estimate, estimate
    from snitch_backend.measurements import ClusterProfile, Dispatch, Profile, Run
    from snitch_backend.program import Program, load
    from snitch_backend.support_matrix import SupportRow, support
    from snitch_backend.sweeps import SweepPoint, sweep
    from snitch_backend.tuning import Tuning, tune

__all__ = [
    "CheckFailed",
    "ClusterProfile",
    "CompileError",
    "Dispatch",
    "DispatchEstimate",
    "Estimate",
    "InputError",
    "Profile",
    "Program",
    "Run",
    "RunError",
    "SnitchError",
    "SupportRow",
    "SweepPoint",
    "Tuning",
    "compile",
    "estimate",
    "load",
    "support",
    "sweep",
    "tune",
]

# These load xDSL, NumPy and the emulator, which `snitchc --help` should not wait for.
_MODULE_OF = {
    "compile": "compiler",
    "ClusterProfile": "measurements",
    "Dispatch": "measurements",
    "Profile": "measurements",
    "Run": "measurements",
    "Program": "program",
    "load": "program",
    "SupportRow": "support_matrix",
    "support": "support_matrix",
    "SweepPoint": "sweeps",
    "sweep": "sweeps",
    "DispatchEstimate": "estimates",
    "Estimate": "estimates",
    "estimate": "estimates",
    "Tuning": "tuning",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
