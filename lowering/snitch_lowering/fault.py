"""The base of `CompileError`, apart so that catching it does not load xDSL."""


class Fault(Exception):
    """The input cannot be compiled. `cause` says why, and what the user can do about it."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line
        self.stage: str | None = None
        """Set by the pipeline."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause
