"""Store a reduction's narrow operands so that it runs packed.

A dot product adds neighbouring products, so it needs both factors contiguous along the sum. A dense
layer or a convolution with channels innermost has that. A depthwise convolution, a pooling or a
first layer of three channels does not, and would convert each element again for every use. Their
operands are kept in the accumulator's type instead. That changes no value, and whoever writes them
converts each element once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    ModuleOp,
    TensorType,
    f16,
    f32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import SymbolTable

from snitch_lowering.analysis.arrays import dtype_of, to_array, to_attribute
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.multiply_adds import dot_product
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.analysis.static_nests import StaticAccess
from snitch_lowering.dialects.buffers import buffer_type, element_type, size_bytes, static_length
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.expand import constant_float
from snitch_lowering.rewrite.builder import Builder
from snitch_lowering.rewrite.globals import Globals
from snitch_lowering.rewrite.reindex import copy_nest, is_copy, with_accesses
from snitch_lowering.schedule.packing import widened_operands
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_ITERATIONS = 512
_LEAST_WORDS = 4
"""Of a dot product. In a shorter one, adding its lanes costs more than it saves."""
_WORDS_WITH_TAIL = 16
_USES_TO_TRANSPOSE, _USES_TO_HIDE_A_CYCLE = 12, 42
"""Products for each element that repay its transposition by the harts, or hide a cycle of that by
the DMA."""
_MOST_COPIED_LOOPS = 3


def _dot_suits(nest: NestOp, operands: Sequence[Access], lanes: int) -> dict[Access, int] | None:
    """None if no loop suits a dot product. Else the operands to transpose, with that loop."""
    loops = [d for d in range(nest.rank) if not nest.parallel[d]]
    if prod(nominal(nest.bounds[d]) for d in loops) < _LEAST_WORDS * lanes:
        return None
    options: list[dict[Access, int]] = []
    for d in (d for d in loops if all(access.strides[d] != 0 for access in operands)):
        if (
            facts(nest.bounds[d]).multiple % lanes
            and nominal(nest.bounds[d]) < _WORDS_WITH_TAIL * lanes
        ):
            continue
        strided = [a for a in operands if a.strides[d] != 1 and _constant_of(a.buffer) is None]
        hiding = _USES_TO_HIDE_A_CYCLE * target_of(nest).machine.dma_row_cycles
        awkward = [a for a in strided if _uses_of_element(nest, a) < hiding]
        if all(_repays_transposing(nest, access) for access in awkward):
            options.append(dict.fromkeys(awkward, d))
    return min(options, key=len, default=None)


def _uses_of_element(nest: NestOp, access: Access) -> int:
    return prod(nominal(n) for n, s in zip(nest.bounds, access.strides, strict=True) if s == 0)


def _repays_transposing(nest: NestOp, access: Access) -> bool:
    walk = StaticAccess.of(nest, access)
    return bool(walk and walk.elements) and _uses_of_element(nest, access) >= _USES_TO_TRANSPOSE


def _constant_of(buffer: SSAValue) -> DenseIntOrFPElementsAttr | None:
    if not isinstance(lookup := buffer.owner, memref.GetGlobalOp):
        return None
    found = SymbolTable.lookup_symbol(lookup, lookup.name_)
    assert isinstance(found, memref.GlobalOp)
    value = found.initial_value
    return value if found.constant and isinstance(value, DenseIntOrFPElementsAttr) else None


def _narrow_inputs(nest: NestOp) -> list[int]:
    """The positions of those that each step extends, on their way into wider accumulators."""
    sums = {access.element for access in nest.outputs}
    if all(nest.parallel) or len(sums) != 1 or not isinstance(wide := sums.pop(), AnyFloat):
        return []
    summary = NestSummary(nest, target_of(nest))
    if summary.iterations < _LEAST_ITERATIONS or not summary.is_speculatable:
        return []
    return [
        position
        for position, access in enumerate(nest.inputs)
        if isinstance(access.element, AnyFloat)
        and access.element_bytes < min(size_bytes(wide), size_bytes(f32))
        and summary.is_reduced_over(access)
    ]


def _storage(nest: NestOp) -> tuple[Attribute, dict[Access, int]]:
    """The best type for the nest's narrow inputs, and those of them to transpose."""
    operands = [nest.accesses[a - nest.rank] for a in widened_operands(Payload(nest))]
    wide = nest.outputs[0].element
    for element in (operands[0].element, f16) if operands else ():
        holds = element == operands[0].element or operands[0].element_bytes == 1
        row = dot_product(element, wide) if holds else None
        if row and (transposed := _dot_suits(nest, operands, row.lanes)) is not None:
            return element, transposed
    return wide, {}


def _retype(nest: NestOp) -> None:
    """After operands have become wider: keep what the regions compute."""
    for block in (region.block for region in nest.regions if region.blocks):
        end = terminator(block)
        for argument, access in zip(block.args[nest.rank :], nest.accesses, strict=True):
            if (narrow := argument.type) == access.element:
                continue
            uses = list(argument.uses)
            wide = Rewriter.replace_value_with_new_type(argument, access.element)
            for use in uses:
                build = Builder(use.operation)
                if isinstance(user := use.operation, arith.ExtFOp):
                    Rewriter.replace_op(user, (), [build.convert(wide, user.result.type)])
                elif user is not end:
                    user.operands[use.index] = build.convert(wide, narrow)
        for position, (value, output) in enumerate(zip(end.operands, nest.outputs, strict=True)):
            if value.type == output.element or (number := constant_float(value)) is None:
                end.operands[position] = Builder(end).convert(value, output.element)
                continue
            end.operands[position] = Builder(nest).constant(number, output.element)
            if value.first_use is None and isinstance(value.owner, Operation):
                Rewriter.erase_op(value.owner)


class _Widener:
    def __init__(self, module: ModuleOp) -> None:
        self.globals = Globals(entry_function(module))
        self._constants: dict[tuple[Attribute, Attribute], memref.GetGlobalOp] = {}

    def _can_change(self, buffer: SSAValue) -> bool:
        """Whether it is a temporary that elementwise nests write, and no dot product reads."""
        for use in buffer.uses:
            if not isinstance(nest := use.operation, NestOp):
                return False
            if buffer in nest.output_buffers and not all(nest.parallel):
                return False
            if not all(nest.parallel) and buffer in nest.input_buffers:
                wanted = _storage(nest)[0] if _narrow_inputs(nest) else element_type(buffer)
                if (
                    wanted == element_type(buffer)
                    and NestSummary(nest, target_of(nest)).is_contraction
                ):
                    return False
        return isinstance(buffer.owner, memref.AllocOp)

    def _change(self, buffer: SSAValue, element: Attribute) -> None:
        """So does what it is copied from, so that a padding stays a plain copy."""
        buffer = Rewriter.replace_value_with_new_type(
            buffer, buffer_type(element, static_length(buffer))
        )
        nests = [cast(NestOp, op) for op in dict.fromkeys(use.operation for use in buffer.uses)]
        sources = [n.input_buffers[0] for n in nests if is_copy(n) and buffer in n.output_buffers]
        for nest in nests:
            _retype(nest)
        for source in dict.fromkeys(sources):
            if source.first_use and element_type(source) != element and self._can_change(source):
                self._change(source, element)

    def _wide_constant(self, nest: NestOp, access: Access, element: Attribute) -> Access | None:
        if (values := _constant_of(access.buffer)) is None:
            return None
        key = cast(memref.GetGlobalOp, access.buffer.owner).name_, element
        if key not in self._constants:
            wide = to_array(values).astype(dtype_of(element)).ravel()
            data = to_attribute(wide, TensorType(element, wide.shape))
            assert isinstance(data, DenseIntOrFPElementsAttr)
            of_type = buffer_type(element, wide.size)
            self._constants[key] = self.globals.add("widened", of_type, data, constant=True)
        return replace(access, buffer=Builder(nest).emit(self._constants[key].clone()))

    def _copied(
        self, nest: NestOp, access: Access, element: Attribute, innermost: int | None
    ) -> Access | None:
        """A temporary in the type `element`, which a new nest fills before this one."""
        build, walk = Builder(nest), StaticAccess.of(nest, access)
        if walk is not None and not walk.elements:  # Windows overlap, so all that they span.
            span = 1 + sum((count - 1) * stride for count, stride in walk.steps.values())
            bounds, source = [span], replace(access, strides=(1,))
            strides = access.strides
        else:
            loops = [d for d, stride in enumerate(access.strides) if stride != 0]
            if walk is None and len(loops) > _MOST_COPIED_LOOPS:
                return None
            loops.sort(key=lambda d: (d == innermost, -abs(nominal(access.strides[d]))))
            bounds = [nest.bounds[d] for d in loops]
            source = replace(access, strides=tuple(access.strides[d] for d in loops))
            dense = {d: build.mul(*bounds[n + 1 :]) for n, d in enumerate(loops)}
            strides = tuple(dense.get(d, 0) for d in range(nest.rank))
        length = build.mul(*bounds)
        of_type = buffer_type(element, length if isinstance(length, int) else None)
        buffer = build.emit(memref.AllocOp(build.dynamic([length]), (), of_type))
        steps = tuple(build.mul(*bounds[n + 1 :]) for n in range(len(bounds)))
        _retype(build.insert(copy_nest(bounds, source, Access(buffer, 0, steps))))
        return Access(buffer, 0, strides)

    def widen(self, nest: NestOp) -> None:
        if not (positions := _narrow_inputs(nest)):
            return
        element, transposed = _storage(nest)
        made: dict[Access, Access] = {}
        for position in positions:
            access = nest.accesses[position]
            if access in made or (access.element == element and access not in transposed):
                continue
            if access not in transposed and self._can_change(access.buffer):
                self._change(access.buffer, element)
            elif new := self._wide_constant(nest, access, element) or self._copied(
                nest, access, element, transposed.get(access)
            ):
                made[access] = new
        if made:
            _retype(with_accesses(nest, [made.get(a, a) for a in nest.inputs] + [*nest.outputs]))


@dataclass(frozen=True)
class WidenOperandsPass(ModulePass):
    """Leave each reduction over f16, bf16 or f8 a dot product, or operands of its own type.

    A temporary changes its type, and a constant gets a wide twin. Anything else is converted by a
    nest of its own. f8 whose sums are in f32 becomes f16, for that type's dot product.
    """

    name = "widen-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        widener = _Widener(op)
        for nest in () if target_of(op).resident else find_ops(op, NestOp):
            widener.widen(nest)
