"""MLIR as bytecode, or in the torch, torch-onnx, StableHLO or TOSA dialects."""

import re

from snitch_backend.importers.iree_opt import require_extra, run_passes

BYTECODE_MAGIC = b"ML\xefR"

_TORCH_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
ONNX_PASSES = ("torch-onnx-to-torch-backend-pipeline", _TORCH_TO_LINALG)
_STABLEHLO_PASSES = ("iree-stablehlo-input-transformation-pipeline",)

# Linalg from these front ends still has attributes named after them, so look for ops and types.
# These pipelines, unlike `iree-compile`, keep f64 and i64 and add no wrapper around a function.
_DIALECTS = (
    ("torch-onnx", r'torch\.operator"?[ (].*"onnx\.', ONNX_PASSES),
    (
        "torch",
        r"!torch\.v?tensor",
        ("torchdynamo-export-to-torch-backend-pipeline", _TORCH_TO_LINALG),
    ),
    ("StableHLO", r"stablehlo\.(?<=[ \"=]stablehlo\.)\w+\b(?! *=)", _STABLEHLO_PASSES),
    ("StableHLO", r"chlo\.(?<=[ \"=]chlo\.)\w+\b(?! *=)", _STABLEHLO_PASSES),
    ("StableHLO", r"vhlo\.func_v", _STABLEHLO_PASSES),
    ("TOSA", r"tosa\.(?<=[ \"=]tosa\.)\w+\b(?! *=)", ("iree-tosa-input-transformation-pipeline",)),
)


def _in_code(pattern: str, text: str) -> bool:
    return any(
        "//" not in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        for match in re.finditer(pattern, text)
    )


def import_dialects(text: str, name: str) -> str | None:
    """The text in linalg, or None if it uses no front end's dialect."""
    for dialect, pattern, passes in _DIALECTS:
        if _in_code(pattern, text):
            require_extra(name, f"the {dialect} dialect", "iree", "iree.compiler")
            return run_passes(text.encode(), passes, name)
    return None


def import_bytecode(data: bytes, name: str) -> str:
    require_extra(name, "MLIR bytecode", "iree", "iree.compiler")
    text = run_passes(data, (), name)
    return import_dialects(text, name) or text
