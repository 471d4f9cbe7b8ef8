"""The exceptions of the public API, and the one that only `--check` raises."""

import traceback


class SnitchError(Exception):
    """Base of every error that this package raises on purpose. `str()` is the whole message."""


class InputError(SnitchError):
    """A file, an option or an array cannot be used as it is."""


class CompileError(SnitchError):
    """The model cannot be compiled. `file`, `line` and `stage` say where, if that is known."""

    def __init__(
        self, cause: str, file: str | None = None, line: int | None = None, stage: str | None = None
    ) -> None:
        super().__init__(cause, file, line, stage)
        self.cause = cause
        self.file = file
        self.line = line
        self.stage = stage

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause


class RunError(SnitchError):
    """The program trapped, deadlocked, misused the hardware or ran past its limit of cycles."""


class CheckFailed(RunError):
    """One of the model's run-time checks failed: a `cf.assert`, a cast, a size or the arena."""


class MismatchError(SnitchError):
    """The results differ from the expected ones."""


def internal_error(error: Exception) -> str:
    """One line for an exception that is our own fault, with the stage that it arose in."""
    return "internal error: " + " ".join("".join(traceback.format_exception_only(error)).split())
