"""What the commands print: tables and JSON to standard output, progress to standard error."""

import json
import os
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TextIO

_QUIET_SECONDS = 1.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10.0


class UsageError(Exception):
    """The command was called wrongly."""


class Interrupted(Exception):
    """Ctrl-C ended a command that has something to show for it, which `--json` prints too."""

    def __init__(self, message: str, report: dict[str, object]) -> None:
        super().__init__(message)
        self.report = report


class OutputError(Exception):
    """Standard output cannot be written. There is no message if its reader has only left."""


class CheckedOutput:
    """Standard output, whose failures are told apart from a bug's `OSError`."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    @contextmanager
    def _checked(self) -> Iterator[TextIO]:
        if self._stream is None:
            raise OutputError("cannot write to standard output: it is closed")
        try:
            yield self._stream
        except OSError as error:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            message = f"cannot write to standard output: {error.strerror}"
            raise OutputError("" if isinstance(error, BrokenPipeError) else message) from None

    def write(self, text: str) -> int:
        with self._checked() as stream:
            encoding = stream.encoding or "utf-8"
            return stream.write(text.encode(encoding, "backslashreplace").decode(encoding))

    def flush(self) -> None:
        if self._stream is not None:
            with self._checked() as stream:
                stream.flush()


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2))


def printable(text: str) -> str:
    """A model's names may hold line breaks or a terminal's escape codes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def table(rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> str:
    """Columns are aligned to the right, but for those in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column in left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


class Progress:
    """Silent for short work. Then a line that a terminal rewrites, or now and then one in a log."""

    def __init__(self) -> None:
        self._due = time.monotonic() + (_QUIET_SECONDS if sys.stderr.isatty() else _LOG_SECONDS)
        self._on_screen = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._on_screen:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._on_screen = sys.stderr.isatty()
        self._due = now + (_TERMINAL_SECONDS if self._on_screen else _LOG_SECONDS)
        line = f"\r\033[K{text}" if self._on_screen else f"{text}\n"
        print(line, end="", file=sys.stderr, flush=True)

    def stage(self, name: str, module: object) -> None:
        self.show(f"compiling: the {name} stage is done")

    def cycles(self, count: int) -> None:
        self.show(f"emulating: {count:,} cycles")
