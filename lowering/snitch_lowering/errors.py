"""The one error that the compiler raises for a fault in its input."""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import ArrayAttr, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

from snitch_lowering.fault import Fault


def _location_parts(op: Operation) -> tuple[Attribute, ...]:
    """The reader fuses the line of an op with the names that its front end gave it."""
    if isinstance(op.location, FusedLoc):
        return cast(ArrayAttr[Attribute], op.location.locations).data
    return (op.location,)


def source_names(op: Operation) -> list[str]:
    """The ONNX nodes, or the named locations, that the op came from."""
    return [part.desc.data for part in _location_parts(op) if isinstance(part, NameLoc)]


def source_position(op: Operation) -> tuple[str, int] | None:
    """File and line of the op or, if a pass made it without one, of the nearest op around it."""
    current: Operation | None = op
    while current is not None:
        if isinstance(location := _location_parts(current)[0], FileLineColLoc):
            return location.filename.data, location.line.data
        current = current.parent_op()
    return None


def source_line(op: Operation) -> int | None:
    return (source_position(op) or (None, None))[1]


class CompileError(Fault):
    @staticmethod
    def at(op: Operation, cause: str) -> CompileError:
        file, line = source_position(op) or (None, None)
        names = ", ".join(f"`{name}`" for name in source_names(op))
        return CompileError(f"in {names}: {cause}" if names else cause, file, line)
