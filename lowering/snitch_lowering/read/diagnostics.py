"""Messages for input that is unsupported or invalid."""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import error as PackError

from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException, PyRDLError

from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.target import record

MALFORMED = (
    *(DiagnosticException, PyRDLError, PackError, NotImplementedError, StopIteration),
    *(ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError),
)
"""What reading an op raises if it lacks an operand, an attribute or a region that it must have.

Generic form can spell any such op, and xDSL's accessors take the op's validity for granted.
"""

_WAYS_OUT = {
    "bufferization": "give the function all tensors or all memrefs",
    "complex": "hold real and imaginary parts in separate tensors",
    "flow": "stop IREE earlier, with --compile-to=input",
    "hal": "stop IREE earlier, with --compile-to=input",
    "stream": "stop IREE earlier, with --compile-to=input",
    "vector": "give the kernel as it was before vectorization",
}


def brief(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[:most] + "..."


def warn(op: Operation, message: str) -> None:
    file, line = source_position(op) or (None, None)
    record(op, "warning", message=message, file=file, line=line)


def unsupported_op(name: str) -> str:
    default = "write it with linalg.generic, or another op that docs/input.md lists"
    way_out = _WAYS_OUT.get(name.partition(".")[0], default)
    return f"unsupported op {brief(name)}; {way_out}"


def describe(name: str, error: BaseException) -> str:
    if isinstance(error, DiagnosticException):
        cause = brief(" ".join(str(error).split()), 300)
    else:
        cause = "its operands, attributes, regions or types are not those that MLIR defines"
    return f"{name} is invalid: {cause}; correct it, or export the model again"


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Report as a fault of `op` whatever shows that it is malformed."""
    try:
        yield
    except MALFORMED as error:
        raise CompileError.at(op, describe(op.name, error)) from error
