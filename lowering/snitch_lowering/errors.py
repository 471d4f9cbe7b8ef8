"""The one error that the compiler raises for a fault in its input."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation


def source_position(op: Operation) -> tuple[str, int] | None:
    """File and line of the op or, if a pass made it without one, of the nearest op around it."""
    current: Operation | None = op
    while current is not None:
        if isinstance(location := current.location, FileLineColLoc):
            return location.filename.data, location.line.data
        current = current.parent_op()
    return None


class CompileError(Exception):
    """The input cannot be compiled. `cause` says why, and what the user can do about it."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line
        self.stage: str | None = None
        """Set by the pipeline."""

    @staticmethod
    def at(op: Operation, cause: str) -> CompileError:
        file, line = source_position(op) or (None, None)
        return CompileError(cause, file, line)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause
