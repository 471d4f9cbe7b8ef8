"""MLIR as bytecode, or in the torch, torch-onnx, StableHLO or TOSA dialects."""

import re

from snitch_backend.importers.iree_opt import Refused, require_extra, run_passes

BYTECODE_MAGIC = b"ML\xefR"

_TORCH_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
ONNX_PASSES = ("torch-onnx-to-torch-backend-pipeline", _TORCH_TO_LINALG)
_TORCH_PASSES = ("torchdynamo-export-to-torch-backend-pipeline", _TORCH_TO_LINALG)
_STABLEHLO_PASSES = ("iree-stablehlo-input-transformation-pipeline",)

# These pipelines, unlike `iree-compile`, keep f64 and i64 and add no wrapper around a function.
# The first dialect that the text uses decides.
_PASSES = {
    "torch.operator": ONNX_PASSES,
    "torch.": _TORCH_PASSES,
    "stablehlo.": _STABLEHLO_PASSES,
    "chlo.": _STABLEHLO_PASSES,
    "vhlo.": _STABLEHLO_PASSES,
    "tosa.": ("iree-tosa-input-transformation-pipeline",),
}
_RESULT = re.compile(r'%[\w.$-]+(:\d+)?\s*=\s*"?\Z')
_LOOK_BACK = 200

# Until lately, a TOSA op's attributes were a dictionary. The generic form still takes one.
_OLDER_TOSA_OP = re.compile(r"(?<== )(tosa\.\w+)((?:[ ,]+%[\w.$#-]+)*) *(\{.*?\})(?=\s*:\s*\()")
_OLDER_TOSA_ENUM = re.compile(r'\b(nan_mode|rounding_mode|mode) = "?([A-Z_]+)\b"?')


def _has_op(prefix: str, text: str) -> bool:
    """Linalg from a front end still has attributes, locations and comments that name it."""
    for match in re.finditer(re.escape(prefix), text):
        line = text[max(match.start() - _LOOK_BACK, 0) : match.start()].rpartition("\n")[2]
        if _RESULT.search(line) and "//" not in line:
            return True
    return False


def _generic_tosa_op(op: re.Match[str]) -> str:
    def enum(match: re.Match[str]) -> str:
        kind = "resize_mode" if match[1] == "mode" else match[1]
        return f"{match[1]} = #tosa.{kind}<{match[2]}>"

    return f'"{op[1]}"({op[2].strip()}) {_OLDER_TOSA_ENUM.sub(enum, op[3])}'


def _converted(mlir: bytes, passes: tuple[str, ...], name: str) -> str:
    try:
        return run_passes(mlir, passes)
    except Refused as refusal:
        raise refusal.error(name) from None


def import_dialects(text: str, name: str) -> str | None:
    """The text in linalg, or None if it uses no front end's dialect."""
    prefix = next((prefix for prefix in _PASSES if _has_op(prefix, text)), None)
    if prefix is None:
        return None
    require_extra(name, f"the {prefix.partition('.')[0]} dialect", "iree", "iree.compiler")
    from snitch_backend.importers.signedness import marked

    return _converted(marked(_OLDER_TOSA_OP.sub(_generic_tosa_op, text)), _PASSES[prefix], name)


def import_bytecode(data: bytes, name: str) -> str:
    require_extra(name, "MLIR bytecode", "iree", "iree.compiler")
    text = _converted(data, (), name)
    return import_dialects(text, name) or text
