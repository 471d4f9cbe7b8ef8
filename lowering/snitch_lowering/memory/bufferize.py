"""Replace tensors by memrefs, in the plainest way that is right.

A tensor is a view of a buffer that nothing writes while the tensor lives, so each update starts
with a copy into a new buffer. `elide-copies` then removes the copies that were not needed.
"""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, ml_program, scf, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import (
    CONTROL_FLOW,
    CarriedSlots,
    blocks_of,
    slots_of,
    terminator,
)
from snitch_lowering.analysis.layouts import kept_dimensions, memref_of
from snitch_lowering.analysis.operations import (
    RESHAPES,
    element_of,
    erase,
    is_tensor,
    owners_in,
    shape_of,
    tensor_functions,
)
from snitch_lowering.analysis.polynomial import symbols_in
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.dialects.cluster import LinkedCallOp
from snitch_lowering.dialects.core import GlobalLoadOp, GlobalStoreOp
from snitch_lowering.memory.views import View, allocate, copy, outside_payload
from snitch_lowering.rewrite.clean_up import clean_up
from snitch_lowering.rewrite.globals import Globals
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


@dataclass(frozen=True)
class _Slot:
    """A tensor that control flow carries: in one buffer, or as a pointer if its sizes vary."""

    slots: CarriedSlots
    index: int
    fixed: View | None


class _Bufferizer:
    def __init__(self, function: func.FuncOp, states: dict[str, ml_program.GlobalOp]) -> None:
        self.function = function
        self.shapes = Shapes()
        self.globals = Globals(function)
        self.views: dict[SSAValue, View] = {}
        self.undefined: set[SSAValue] = set()
        """The buffers of `tensor.empty`, which need not be copied."""
        self.measurements: list[tuple[tensor.DimOp, View]] = []
        self.loads: dict[SSAValue, SSAValue] = {}
        self.obsolete: list[Operation] = []
        self.carried: list[tuple[CarriedSlots, list[int]]] = []
        self.states: dict[str, View] = {}
        self.start = TensorBuilder(self.shapes, function, InsertPoint.at_start(function.body.block))
        for name, state in states.items():
            assert isinstance(state.value, DenseIntOrFPElementsAttr)
            self.states[name] = self._global(f"state_{name}", state.value, constant=False)

    def run(self) -> None:
        entry = self.function.body.block
        self.shapes.survey(self.function)
        tensors = [argument for argument in entry.args if is_tensor(argument)]
        for argument in tensors:
            buffer = entry.insert_arg(
                memref_of(element_of(argument), shape_of(argument)), argument.index + 1
            )
            self.views[argument] = View.whole(buffer, self.shapes.sizes(argument))
        self._block(entry)
        self._return(terminator(entry))
        for op, view in reversed(self.measurements):
            self._measure(op, view)
        for element, loaded in self.loads.items():  # Until here, sizes may be in terms of them.
            element.replace_all_uses_with(loaded)
        for slots, indices in self.carried:
            slots.remove(indices)
        for op in reversed(self.obsolete):
            erase(op)
        for argument in tensors:
            entry.erase_arg(argument)
        self.function.update_function_type()

    def _global(self, stem: str, data: DenseIntOrFPElementsAttr, constant: bool) -> View:
        of = MemRefType(data.get_element_type(), data.get_shape())
        buffer = self.start.emit(self.globals.add(stem, of, data, constant))
        return View.whole(buffer, data.get_shape())

    def _measure(self, op: tensor.DimOp, view: View) -> None:
        """Last of all, since the sizes of views are in terms of these ops."""
        builder, dim = TensorBuilder(self.shapes, op), self.shapes.index(op.index)
        if isinstance(dim, int) and op.result not in symbols_in(view.sizes):
            op.result.replace_all_uses_with(builder.index(view.sizes[dim]))
        else:
            buffer = view.buffer if isinstance(dim, int) else view.build(builder)
            op.result.replace_all_uses_with(builder.emit(memref.DimOp(buffer, op.index)))

    def _copy(self, builder: TensorBuilder, source: View, destination: View) -> None:
        if source.buffer not in self.undefined:
            copy(builder, source, destination)

    def _clone(self, builder: TensorBuilder, value: SSAValue, typed: bool = False) -> View:
        """A new buffer with the contents of a tensor; if `typed`, with the shape of its type."""
        shape = shape_of(value) if typed else None
        clone = allocate(builder, element_of(value), self.shapes.sizes(value), shape)
        self._copy(builder, self.views[value], clone)
        return clone

    def _pointer(self, builder: TensorBuilder, value: SSAValue) -> SSAValue:
        """A contiguous memref of the tensor's shape, as selects and control flow need."""
        view = self.views[value]
        if view.offset != 0 or not view.is_contiguous:
            view = self._clone(builder, value)
        return view.build(builder, shape_of(value))

    def _block(self, block: Block) -> None:
        for op in list(block.ops)[:-1]:
            self._operation(op)

    def _operation(self, op: Operation) -> None:
        builder = TensorBuilder(self.shapes, op)
        if isinstance(op, CONTROL_FLOW):
            self._control_flow(builder, op)
        elif isinstance(op, GenericOp):
            self._block(op.body.block)
            if op.results:
                self._generic(builder, op)
        elif isinstance(op, LinkedCallOp):
            self._call(builder, op)
        elif any(map(is_tensor, (*op.operands, *op.results))):
            self.obsolete.append(op)
            if (view := self._tensor_op(builder, op)) is not None:
                self.views[op.results[0]] = view

    def _tensor_op(self, builder: TensorBuilder, op: Operation) -> View | None:
        match op:
            case tensor.DimOp():
                self.measurements.append((op, self.views[op.source]))
            case tensor.ExtractOp():
                source = self.views[op.tensor].build(
                    TensorBuilder(self.shapes, outside_payload(op))
                )
                self.loads[op.result] = builder.load(source, op.indices)
            case GlobalStoreOp():
                copy(builder, self.views[op.value], self.states[op.global_attr.string_value()])
            case _:
                return self._view(builder, op, self.shapes.sizes(op.results[0]))
        return None

    def _view(self, builder: TensorBuilder, op: Operation, sizes: Sizes) -> View:
        element = element_of(op.results[0])
        match op:
            case arith.ConstantOp():
                assert isinstance(op.value, DenseIntOrFPElementsAttr)
                return self._global("constant", op.value, constant=True)
            case tensor.EmptyOp():
                view = allocate(builder, element, sizes)
                self.undefined.add(view.buffer)
            case tensor.FromElementsOp():
                view = allocate(builder, element, sizes)
                flat = View.whole(view.buffer, (len(op.elements),)).build(builder)
                for position, value in enumerate(op.elements):
                    builder.store(value, flat, [position])
            case tensor.InsertOp():
                view = self._clone(builder, op.dest)
                builder.store(op.scalar, view.build(builder), op.indices)
            case tensor.InsertSliceOp():
                view = self._clone(builder, op.dest)
                part = view.slice(*self.shapes.box(op), kept_dimensions(op))
                self._copy(builder, self.views[op.source], part)
            case tensor.ExtractSliceOp():
                view = self.views[op.source].slice(*self.shapes.box(op), kept_dimensions(op))
            case arith.SelectOp():
                choices = [self._pointer(builder, value) for value in (op.lhs, op.rhs)]
                view = View.whole(builder.emit(arith.SelectOp(op.cond, *choices)), sizes)
            case GlobalLoadOp():
                view = allocate(builder, element, sizes)
                copy(builder, self.states[op.global_attr.string_value()], view)
            case tensor.CastOp() if not self.views[op.source].is_contiguous:
                view = replace(self.views[op.source], sizes=sizes)
            case _:
                assert isinstance(op, RESHAPES), op.name
                source = op.operands[0]
                reshaped = self.views[source].reshape(sizes)
                view = reshaped or View.whole(self._clone(builder, source).buffer, sizes)
        return view

    def _generic(self, builder: TensorBuilder, op: GenericOp) -> None:
        outputs = [self._clone(builder, value) for value in op.outputs]
        self.views.update(zip(op.results, outputs, strict=True))
        inputs = [self.views[v].build(builder) if is_tensor(v) else v for v in op.inputs]
        buffers = [view.build(builder) for view in outputs]
        payload = op.detach_region(op.body)
        builder.create(GenericOp, [inputs, buffers], [], op.properties, [payload])
        self.obsolete.append(op)

    def _call(self, builder: TensorBuilder, op: LinkedCallOp) -> None:
        passed = [self._pointer(builder, v) if is_tensor(v) else v for v in op.arguments]
        for result in op.results:
            self.views[result] = allocate(builder, element_of(result), shape_of(result))
            passed.append(self.views[result].buffer)
        builder.insert(LinkedCallOp(op.symbol.data, passed))
        self.obsolete.append(op)

    def _carried(self, builder: TensorBuilder, op: Operation) -> list[_Slot]:
        """A buffer for each slot whose sizes are known before `op`."""
        found: list[_Slot] = []
        inside = owners_in(op)
        for slots in slots_of(op):
            spare = [slot for slot in found if slot.fixed is not None]
            for index in range(len(slots)):
                if not is_tensor(value := (sent := slots.sent(index))[0]):
                    continue
                sizes = self.shapes.sizes(value)
                fixed = None
                if sizes == self.shapes.sizes(sent[-1]) and not any(
                    symbol.owner in inside for symbol in symbols_in(sizes)
                ):
                    fixed = _take_spare(spare, value, sizes) or allocate(
                        builder, element_of(value), sizes
                    )
                found.append(_Slot(slots, index, fixed))
        return found

    def _control_flow(self, builder: TensorBuilder, op: Operation) -> None:
        carried = self._carried(builder, op)
        pointers: dict[_Slot, int] = {}
        for slot in carried:
            received = slot.slots.received(slot.index)
            if slot.fixed is not None:
                self.views.update(dict.fromkeys(received, slot.fixed))
                continue
            buffers = slot.slots.reserve(memref_of(element_of(received[0]), shape_of(received[0])))
            pointers[slot] = len(slot.slots) - 1
            for value, buffer in zip(received, buffers, strict=True):
                self.views[value] = View.whole(buffer, self.shapes.sizes(value))
        self._send(op, carried, pointers)
        kept = self._keep_unchanged(builder, op, carried)
        for block in blocks_of(op):
            self._block(block)
            self._send(terminator(block), carried, pointers)
        self.views.update(kept)
        for slots in slots_of(op):
            self.carried.append((slots, [slot.index for slot in carried if slot.slots == slots]))

    def _keep_unchanged(
        self, builder: TensorBuilder, op: Operation, carried: list[_Slot]
    ) -> dict[SSAValue, View]:
        """Let a tensor that one branch passes on stand in its result's buffer throughout.

        An update under a condition can then be in place. The views to go back to are given.
        """
        kept: dict[SSAValue, View] = {}
        for slot in carried if isinstance(op, scf.IfOp) else ():
            earlier = [v for v in slot.slots.sent(slot.index) if v in self.views and v not in kept]
            if slot.fixed is not None and len(earlier) == 1:
                kept[earlier[0]] = self.views[earlier[0]]
                self._copy(builder, kept[earlier[0]], slot.fixed)
                self.views[earlier[0]] = slot.fixed
        return kept

    def _send(self, sender: Operation, carried: list[_Slot], pointers: dict[_Slot, int]) -> None:
        """Hand the sender's tensors on all at once: no buffer is written before all are read."""
        builder = TensorBuilder(self.shapes, sender)
        fixed_buffers = {slot.fixed.buffer for slot in carried if slot.fixed is not None}
        copies: list[tuple[View, View]] = []
        for slot in carried:
            if (skipped := dict(slot.slots.senders).get(sender)) is None:
                continue
            value = sender.operands[skipped + slot.index]
            view = self.views[value]
            if slot.fixed is None:
                clone = self._clone(builder, value, typed=True)
                sender.operands[skipped + pointers[slot]] = clone.buffer
            elif not view.is_same(slot.fixed):
                own = isinstance(view.buffer.owner, memref.AllocOp | memref.GetGlobalOp)
                safe = (own and view.buffer not in fixed_buffers) or isinstance(
                    sender, CONTROL_FLOW
                )
                copies.append((view if safe else self._clone(builder, value), slot.fixed))
        for source, fixed in copies:
            self._copy(builder, source, fixed)

    def _return(self, op: Operation) -> None:
        builder = TensorBuilder(self.shapes, op)

        def own(value: SSAValue) -> View:
            """No copy of a buffer that a call takes is ever elided, so none is made."""
            is_new = isinstance(value.owner, LinkedCallOp)
            return self.views[value] if is_new else self._clone(builder, value, typed=True)

        op.operands = [own(value).buffer if is_tensor(value) else value for value in op.operands]


def _take_spare(spare: list[_Slot], value: SSAValue, sizes: Sizes) -> View | None:
    """The two regions of a `while` never run together, so they can share buffers."""
    fitting = [
        slot
        for slot in spare
        if slot.fixed is not None
        and (slot.fixed.sizes, element_of(slot.fixed.buffer)) == (sizes, element_of(value))
    ]
    passed_on = [slot for slot in fitting if value in slot.slots.received(slot.index)]
    for slot in passed_on or fitting:
        spare.remove(slot)
        return slot.fixed
    return None


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Expects the graph stage's output, in which sizes have been checked."""

    name = "bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        states = {g.sym_name.data: g for g in op.ops if isinstance(g, ml_program.GlobalOp)}
        for function in tensor_functions(op):
            _Bufferizer(function, states).run()
            clean_up(function)
        for state in states.values():
            Rewriter.erase_op(state)
