"""Run IREE's `iree-opt`, in a process of its own since some of its passes crash on odd input."""

import re
import signal
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec

from snitch_backend.errors import CompileError, InputError

INSTALL_COMMAND = "pip install 'snitch-backend[import]'"
_LEAST_S, _S_PER_LINE, _S_PER_BYTE = 3, 0.02, 2e-7
"""Processor time for IREE: some twenty times what it needs, and the same on a busy machine."""
_WALL_FACTOR = 50
LONGEST_CAUSE = 300

_ERROR = re.compile(r"^(.*?)error: (.*)", re.MULTILINE)
_LINE = re.compile(r'(?:<stdin>|-|\bnode)"?:([1-9]\d*):')  # line 0 stands for no line
_ILLEGAL = re.compile(r"failed to legalize operation '([\w.]+)'")
_OPAQUE = re.compile(r'torch\.operator"?[ (].*?"((?:onnx|torch)\.[^"]+)"')
_CONSTANTS = ("torch.constant.", "torch.vtensor.literal", "torch.prim.ListConstruct")
_LEFT_OVER = re.compile(r"= (torch\.(?:aten|onnx)\.[\w.]+).*?(loc\(.*)")
_SHOW_LEFT_OVER = (
    "--mlir-print-ir-after-failure",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=1",
    "--mlir-elide-resource-strings-if-larger=1",
)


class Refused(Exception):
    """`operator` is the one that IREE could not lower, if the fault is of that kind.

    `line` is in the text that it was given or, if `in_node`, the number of an ONNX node.
    """

    def __init__(self, cause: str, where: str = "", operator: str | None = None) -> None:
        super().__init__(cause)
        line = _LINE.search(where)
        self.operator = operator
        self.line = int(line[1]) if line else None
        self.in_node = line is not None and line[0].startswith("node")

    def error(self, name: str) -> CompileError:
        cause = f"IREE cannot import it: {str(self)[:LONGEST_CAUSE]}"
        if self.operator:
            cause = (
                f"IREE cannot import the operator `{self.operator}` with these types and attributes"
                "; express it with other operators"
            )
        return CompileError(cause, name, self.line, "import")


def require_extra(name: str, what: str, *packages: str) -> None:
    """`packages` are looked for in order, so a parent must come before its child."""
    if not all(find_spec(package) for package in packages):
        raise InputError(f"{name}: reading {what} needs the importers; run {INSTALL_COMMAND}")


def time_limit_s(mlir: bytes) -> int:
    """Bytecode has no lines, but one of its bytes in 256 is a line break by chance."""
    return round(_LEAST_S + _S_PER_LINE * mlir.count(b"\n") + _S_PER_BYTE * len(mlir))


def _run(mlir: bytes, passes: Sequence[str], *flags: str) -> subprocess.CompletedProcess[bytes]:
    from iree.compiler.tools.binaries import find_tool

    command = [find_tool("iree-opt"), f"--pass-pipeline=builtin.module({','.join(passes)})", *flags]
    limit_s = time_limit_s(mlir)
    limited = ["sh", "-c", f'ulimit -c 0; ulimit -S -t {limit_s}; exec "$@"', "sh", *command]
    stuck = Refused(f"it did not finish in {limit_s} s")
    try:
        done = subprocess.run(
            limited, input=mlir, capture_output=True, timeout=_WALL_FACTOR * limit_s
        )
    except subprocess.TimeoutExpired:
        raise stuck from None
    if done.returncode == -signal.SIGXCPU:
        raise stuck
    return done


def run_passes(mlir: bytes, passes: Sequence[str], *flags: str) -> str:
    """From text or bytecode to text. Raises `Refused`."""
    done = _run(mlir, passes, *flags)
    if done.returncode == 0:
        return done.stdout.decode()
    diagnostics = done.stderr.decode(errors="replace")
    error = _ERROR.search(diagnostics)
    if error is None:
        raise Refused("its importer crashed; try another exporter, or another opset")
    cause = re.sub(r"^loc\(.*?\): ", "", error[2])
    illegal = _ILLEGAL.search(cause)
    if illegal is None:
        raise Refused(cause, error[0])
    if illegal[1].startswith(_CONSTANTS):
        # IREE blames a constant when it is the op that uses it that was not lowered.
        remains = _run(mlir, passes, *_SHOW_LEFT_OVER).stderr.decode(errors="replace")
        if left := _LEFT_OVER.search(remains.partition("IR Dump After")[2]):
            raise Refused(cause, left[2], left[1])
        raise Refused("an operator that takes a constant was not lowered", error[0])
    opaque = illegal[1] == "torch.operator" and _OPAQUE.search(diagnostics)
    raise Refused(cause, error[0], (opaque or illegal)[1])
