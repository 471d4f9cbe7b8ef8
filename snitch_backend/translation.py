"""The errors of the private packages as those of the public API."""

from collections.abc import Iterator
from contextlib import contextmanager

from snitch_backend.errors import CompileError, InputError, RunError
from snitch_isa.errors import IsaError
from snitch_lowering.fault import Fault
from snitch_sim.errors import BadProgram, EmulationError


@contextmanager
def public_errors() -> Iterator[None]:
    """Also a decorator, as `@public_errors()`."""
    try:
        yield
    except Fault as error:
        raise CompileError(error.cause, error.file, error.line, error.stage) from error
    except (IsaError, BadProgram) as error:
        raise InputError(str(error)) from error
    except EmulationError as error:
        raise RunError(str(error)) from error
