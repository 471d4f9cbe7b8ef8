"""Refuse what is invalid, or is not core form, at its line in the user's file."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.errors import CompileError
from snitch_lowering.read.diagnostics import blaming, unsupported_op
from snitch_lowering.read.op_rules import FIRST_RULES, RULES
from snitch_lowering.read.source_op import require
from snitch_lowering.rewrite.builder import SCALAR_OPS

_BY_DIALECT = {
    "arith": "remf",
    "cf": "assert",
    "cluster": "call",
    "func": "func return",
    "linalg": "generic index yield",
    "math": "erfc",
    "memref": (
        "alloc cast collapse_shape dim expand_shape extract_strided_metadata get_global global"
        " load reinterpret_cast store subview view"
    ),
    "ml_program": "global global_load global_store",
    "scf": "condition for if while yield",
    "tensor": (
        "cast collapse_shape concat dim empty expand_shape extract extract_slice from_elements"
        " insert insert_slice pad reshape yield"
    ),
}
CORE_OPS = frozenset(SCALAR_OPS) | {
    f"{dialect}.{name}" for dialect, names in _BY_DIALECT.items() for name in names.split()
}


def _verify(op: Operation, defined: set[SSAValue]) -> None:
    if op.name not in CORE_OPS:
        raise CompileError.at(op, unsupported_op(op.name))
    for operand in op.operands:
        if operand not in defined:
            name = "a value" if operand.name_hint is None else f"%{operand.name_hint}"
            raise CompileError.at(
                op, f"{name} is used before it is defined; move its definition up"
            )
    for block in blocks_of(op):
        defined.update(block.args)
        for inner in block.ops:
            _verify(inner, defined)
        defined.difference_update(block.args, *(inner.results for inner in block.ops))
    with blaming(op):
        require(not op.successors, "no successors")
        if (rule := FIRST_RULES.get(op.name)) is not None:
            rule(op)
        op.verify_()
        if (rule := RULES.get(op.name)) is not None:
            rule(op)
    defined.update(op.results)


@dataclass(frozen=True)
class VerifyCoreFormPass(ModulePass):
    """The one check of the input. Later stages take valid IR for granted."""

    name = "verify-core-form"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for child in op.ops:
            _verify(child, set())
