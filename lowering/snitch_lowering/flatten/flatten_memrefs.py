"""The walk that takes the function to flat form."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import blocks_of, enclosing
from snitch_lowering.analysis.layouts import memref_type
from snitch_lowering.analysis.operations import all_ops, is_memref, move
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.analysis.resident import resident_bytes
from snitch_lowering.analysis.signature import RecordSignaturePass, entry_function, signature_of
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp, Size
from snitch_lowering.flatten import calling_convention, control_flow
from snitch_lowering.flatten.memref_ops import flatten_global, flatten_memref_op
from snitch_lowering.flatten.nests import flatten_generic
from snitch_lowering.flatten.state import State
from snitch_lowering.flatten.views import FlatView, contiguous
from snitch_lowering.target import target_of


class _Walker:
    def __init__(self, state: State, in_place: dict[Operation, SSAValue]) -> None:
        self.state = state
        self.in_place = in_place
        """Allocations that the caller's buffer for a result stands in for."""

    def block(self, block: Block, ops: Sequence[Operation] | None = None) -> None:
        state = self.state
        with state.scope():
            for op in list(block.ops) if ops is None else ops:
                state.source, state.point = op, InsertPoint.before(op)
                if (results := self._replacement(op)) is None:
                    continue
                for old, new in zip(op.results, results, strict=True):
                    state.bind(old, new)
                # Later ops still name its memref results, until they are replaced in turn.
                op.detach()
                op.drop_all_references()

    def _replacement(self, op: Operation) -> Sequence[FlatView | Size] | None:
        """Emit the flat form of an op and give its results, or None if it stays as it is."""
        state = self.state
        if isinstance(op, linalg.GenericOp):
            flatten_generic(state, op, self.block)
            return []
        if isinstance(op, cf.AssertOp):
            state.check(True if known(op.arg) in (1, -1) else op.arg, op.msg.data)
            return []
        if isinstance(op, scf.YieldOp | scf.ConditionOp | func.ReturnOp):
            return None
        if not any(map(is_memref, (*op.operands, *op.results))):
            for block in blocks_of(op):
                self.block(block)
            return None
        match op:
            case arith.SelectOp():
                return control_flow.flatten_select(state, op)
            case cluster.LinkedCallOp():
                passed = [calling_convention.passed_on(state, value) for value in op.arguments]
                state.insert(cluster.LinkedCallOp(op.symbol.data, passed))
                return []
            case scf.IfOp():
                return control_flow.flatten_if(state, op, self.block)
            case scf.ForOp() | scf.WhileOp():
                return control_flow.flatten_loop(state, op, self.block)
            case _ if op in self.in_place:
                shape = memref_type(op.results[0]).get_shape()
                return [contiguous(state, self.in_place[op], shape)]
            case _:
                return flatten_memref_op(state, op)


def _tidy(function: func.FuncOp) -> None:
    """Erase index arithmetic that nothing came to use, and lift allocations out of payloads."""
    pure = (arith.SignlessIntegerBinaryOperation, arith.CmpiOp, arith.SelectOp, cluster.AssumeOp)
    for op in reversed(all_ops(function)):
        if len(op.results) != 1:
            continue
        result = op.results[0]
        is_index = isinstance(op, arith.IndexCastOp) or (
            isinstance(op, pure) and INDEX in op.operand_types
        )
        is_name = isinstance(op, arith.ConstantOp | memref.GetGlobalOp | memref.AllocOp)
        if result.first_use is None and (is_index or is_name):
            Rewriter.erase_op(op)
        elif (
            type(op) is memref.AllocOp and not op.dynamic_sizes and (nest := enclosing(op, NestOp))
        ):
            # A payload that stores runs in order, so its iterations can share the buffer.
            move(op, InsertPoint.before(nest))


@dataclass(frozen=True)
class FlattenMemrefsPass(ModulePass):
    """Apply the calling convention, and replace views by index arithmetic and generics by nests.

    One walk in program order suffices, since every memref is defined before it is used.
    """

    name = "flatten-memrefs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        RecordSignaturePass().apply(ctx, op)
        function, signature, resident = entry_function(op), signature_of(op), target_of(op).resident
        resident_bytes(op)  # Refuses operands that do not fit.
        for member in op.ops:
            if isinstance(member, memref.GlobalOp):
                flatten_global(member)

        block = function.body.block
        old_arguments, ops, end = block.args, list(block.ops), block.last_op
        assert isinstance(end, func.ReturnOp)
        kinds = {parameter.kind for parameter in (*signature.arguments, *signature.results)}
        state = State(function, may_overlap="memref" in kinds or "tensor" not in kinds)
        state.point = InsertPoint.before(ops[0])
        for old, parameter in zip(old_arguments, signature.arguments, strict=True):
            calling_convention.receive_argument(state, block, old, parameter, resident)
        targets = [
            calling_convention.receive_result(block, value.type, parameter, resident)
            for value, parameter in zip(end.operands, signature.results, strict=True)
        ]

        fresh = calling_convention.built_in_place(end)
        in_place = {
            allocation: targets[position]
            for allocation, position in fresh.items()
            if calling_convention.fits_in_place(allocation, signature.results[position])
        }
        _Walker(state, in_place).block(block, ops)

        state.source, state.point = end, InsertPoint.before(end)
        for position, (value, target) in enumerate(zip(end.operands, targets, strict=True)):
            is_fresh = position in fresh.values()
            parameter = signature.results[position]
            calling_convention.return_result(state, value, target, parameter, is_fresh)
        end.operands = []
        for old in old_arguments:
            block.erase_arg(old, safe_erase=False)
        function.update_function_type()
        function.properties.pop("arg_attrs", None)
        function.properties.pop("res_attrs", None)
        _tidy(function)
        for member in list(op.ops):
            if isinstance(member, memref.GlobalOp) and member.sym_name.data not in state.globals:
                Rewriter.erase_op(member)
