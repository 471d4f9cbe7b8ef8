"""The first stage: MLIR as front ends write it, to core form.

Core form is one function and its globals. Its regions have one block each, its structured ops are
all `linalg.generic`, and `verify_core_form.CORE_OPS` lists every op that it can hold.
"""

from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.errors import CompileError
from snitch_lowering.read import limits
from snitch_lowering.read.context import make_context
from snitch_lowering.read.drop_asserts import DropAssertsPass
from snitch_lowering.read.entry import functions, select_entry
from snitch_lowering.read.generalize_named_ops import GeneralizeNamedOpsPass
from snitch_lowering.read.hoist_loop_indices import HoistLoopIndicesPass
from snitch_lowering.read.infer_iterator_types import InferIteratorTypesPass
from snitch_lowering.read.inline_calls import InlineCallsPass
from snitch_lowering.read.keep_entry import KeepEntryPass
from snitch_lowering.read.lower_affine_ops import LowerAffineOpsPass
from snitch_lowering.read.lower_control_ops import LowerControlOpsPass
from snitch_lowering.read.lower_extension_ops import LowerExtensionOpsPass
from snitch_lowering.read.lower_globals import LowerGlobalsPass
from snitch_lowering.read.lower_linked_calls import LowerLinkedCallsPass
from snitch_lowering.read.lower_memref_ops import LowerMemrefOpsPass
from snitch_lowering.read.lower_scalar_ops import LowerScalarOpsPass
from snitch_lowering.read.lower_sparse_arguments import LowerSparseArgumentsPass
from snitch_lowering.read.lower_tensor_ops import LowerTensorOpsPass
from snitch_lowering.read.normalize_types import NormalizeTypesPass
from snitch_lowering.read.structure_branches import StructureBranchesPass
from snitch_lowering.read.syntax.parser import parse
from snitch_lowering.read.unwrap_iree import UnwrapIreePass
from snitch_lowering.read.verify_core_form import VerifyCoreFormPass
from snitch_lowering.read.warn_of_uninitialized import WarnOfUninitializedPass

__all__ = [
    "PASSES",
    "functions",
    "limits",
    "make_context",
    "parse",
    "read",
    "read_text",
    "select_entry",
]

PASSES: tuple[ModulePass, ...] = (
    KeepEntryPass(),
    StructureBranchesPass(),
    InlineCallsPass(),
    UnwrapIreePass(),
    NormalizeTypesPass(),
    LowerGlobalsPass(),
    LowerControlOpsPass(),
    LowerAffineOpsPass(),
    LowerExtensionOpsPass(),
    GeneralizeNamedOpsPass(),
    LowerSparseArgumentsPass(),
    LowerLinkedCallsPass(),
    LowerTensorOpsPass(),
    LowerMemrefOpsPass(),
    LowerScalarOpsPass(),
    HoistLoopIndicesPass(),
    VerifyCoreFormPass(),
    DropAssertsPass(),
    InferIteratorTypesPass(),
    WarnOfUninitializedPass(),
)


def read_text(path: Path) -> str:
    """A pipe or a device has no size to ask for, so reading stops at the limit too."""
    try:
        size = path.stat().st_size
        if size <= limits.FILE_BYTES:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(size if path.is_file() else limits.FILE_BYTES + 1)
            if len(text) <= limits.FILE_BYTES:
                return text
        cause = f"the file is over {limits.FILE_BYTES} bytes, which is the limit"
        raise CompileError(f"{cause}; use a smaller model", str(path))
    except OSError as error:
        raise CompileError(f"cannot read the file: {error.strerror}", str(path)) from None
    except UnicodeDecodeError:
        raise CompileError("the file is not UTF-8 text; save it as UTF-8", str(path)) from None


def read(text: str, filename: str = "<text>", entry: str | None = None) -> ModuleOp:
    """The core form of one function of `text`."""
    module = parse(text, filename)
    select_entry(module, entry)
    context = make_context()
    for each in PASSES:
        each.apply(context, module)
    return module
