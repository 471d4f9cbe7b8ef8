"""IREE's passes make every integer signless, so note beforehand which ones a caller sees as not."""

# The type stubs of IREE's compiled modules are incomplete.
# pyright: reportAttributeAccessIssue=false

import io
import re

from iree.compiler import ir

from snitch_lowering.analysis.signature import UNSIGNED_ARGUMENTS, UNSIGNED_RESULTS

_UNSIGNED = re.compile(r"(?<![a-wyz_])ui\d")


def marked_bytecode(module: ir.Operation) -> bytes:
    """The functions get the attributes that the reader would give them."""
    for function in module.regions[0].blocks[0]:
        if function.operation.name != "func.func":
            continue
        signature = ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)
        sides = {UNSIGNED_ARGUMENTS: signature.inputs, UNSIGNED_RESULTS: signature.results}
        for key, types in sides.items():
            if positions := [n for n, of in enumerate(types) if _UNSIGNED.search(str(of))]:
                function.attributes[key] = ir.DenseI64ArrayAttr.get(positions, module.context)
    module.write_bytecode(bytecode := io.BytesIO())
    return bytecode.getvalue()


def marked(text: str) -> bytes:
    """Text that does not parse is passed on as it is, for `iree-opt` to report."""
    try:
        module = ir.Module.parse(text, ir.Context()).operation
    except ir.MLIRError:
        return text.encode()
    # These only describe dynamic sizes, and torch-mlir's own pipeline cannot lower them.
    notes: list[ir.Operation] = []

    def collect(op: ir.Operation) -> ir.WalkResult:
        notes.extend([op] if op.name in ("torch.symbolic_int", "torch.bind_symbolic_shape") else [])
        return ir.WalkResult.ADVANCE

    if "torch.symbolic_int" in text:
        module.walk(collect)
    for op in reversed(notes):
        if not any(list(result.uses) for result in op.results):
            op.erase()
    return marked_bytecode(module)
