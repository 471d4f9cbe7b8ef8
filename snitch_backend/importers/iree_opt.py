"""Run IREE's `iree-opt`, in a process of its own since some of its passes crash on odd input."""

import re
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec

from snitch_backend.errors import CompileError, InputError

INSTALL_COMMAND = "pip install 'snitch-backend[import]'"
TIME_LIMIT_S = 600
_LONGEST_CAUSE = 300

_ERROR = re.compile(r"^(.*?)error: (.*)", re.MULTILINE)
_ILLEGAL = re.compile(r"failed to legalize operation '([\w.]+)'")
_OPERATOR = re.compile(r'torch\.operator"?[ (].*?"((?:onnx|torch)\.[^"]+)"')


def require_extra(name: str, what: str, *packages: str) -> None:
    """`packages` are imported in order, so a parent must come before its child."""
    if not all(find_spec(package) for package in packages):
        raise InputError(f"{name}: reading {what} needs the importers; run {INSTALL_COMMAND}")


def unimportable(operator: str, name: str, line: int | None = None, node: str = "") -> CompileError:
    where = f" (node `{node}`)" if node else ""
    cause = (
        f"IREE cannot import the operator `{operator}`{where} with these types and attributes; "
        "express it with other operators"
    )
    return CompileError(cause, name, line, "import")


def _failure(diagnostics: str, name: str) -> CompileError:
    error = _ERROR.search(diagnostics)
    if error is None:
        cause = "IREE's importer crashed on this model; try another exporter or opset"
        return CompileError(cause, name, stage="import")
    place, message = error.groups()
    position = re.match(r"<stdin>:(\d+):", place)
    line = int(position[1]) or None if position else None
    node = re.match(r'loc\("(.*?)"', message) or re.search(r'loc\("(.*?)"', place)
    if illegal := _ILLEGAL.search(message):
        generic = illegal[1] == "torch.operator" and _OPERATOR.search(diagnostics)
        return unimportable((generic or illegal)[1], name, line, node[1] if node else "")
    return CompileError(f"IREE cannot import it: {message[:_LONGEST_CAUSE]}", name, line, "import")


def run_passes(mlir: bytes, passes: Sequence[str], name: str) -> str:
    """`mlir` is text or bytecode; `name` is what messages call it."""
    from iree.compiler.tools.binaries import find_tool

    command = [find_tool("iree-opt"), f"--pass-pipeline=builtin.module({','.join(passes)})"]
    try:
        done = subprocess.run(command, input=mlir, capture_output=True, timeout=TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        cause = f"IREE's importer did not finish in {TIME_LIMIT_S} s; use a smaller model"
        raise CompileError(cause, name, stage="import") from None
    if done.returncode != 0:
        raise _failure(done.stderr.decode(errors="replace"), name)
    return done.stdout.decode()
