"""The working form as xDSL ops, and back without loss.

Each register that a function reads is an op at its top, and so is each `rematerialized` constant.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import builtin, riscv, riscv_func, riscv_snitch, rv32
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, IntegerType, StringAttr, UnitAttr, i32
from xdsl.dialects.riscv.attrs import i12, si12, ui5, ui12
from xdsl.dialects.riscv.ops import GetFloatRegisterOp, LabelOp
from xdsl.dialects.riscv.registers import FloatRegisterType, IntRegisterType, RISCVRegisterType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import rv
from snitch_lowering.errors import CompileError
from snitch_lowering.riscv import code
from snitch_lowering.riscv.code import Call, If, Node, Return, RvFunction, RvLoop, Test
from snitch_lowering.riscv.instructions import MARK, Effect, Instruction
from snitch_lowering.riscv.registers import NAMES, Place, StackSlot, Value, register_named

_CLASSES: dict[str, type[Operation]] = {
    op.name.partition(".")[2]: op
    for dialect in (riscv.RISCV, rv32.RV32, riscv_snitch.RISCV_Snitch)
    for op in dialect.operations
} | {MARK: LabelOp}
_MNEMONICS = {op: mnemonic for mnemonic, op in _CLASSES.items()}
_GETTERS = rv32.GetRegisterOp, GetFloatRegisterOp
_IMMEDIATES: dict[str, tuple[tuple[str, IntegerType], ...]] = {
    mnemonic: immediates
    for immediates, mnemonics in {
        (("immediate", si12),): "addi slti sltiu andi ori xori lb lbu lh lhu lw sb sh sw scfgwi",
        (("immediate", i12),): "flw fld fsw fsd",
        (("immediate", ui5),): "slli srli srai",
        (("immediate", i32),): "li",
        (("csr", ui12),): "csrrs",
        (("csr", ui12), ("immediate", ui5)): "csrrsi csrrci",
        (("config", ui5),): "dmcpyi",
        (("status", ui5),): "dmstati",
        (("label", i32),): MARK,
    }.items()
    for mnemonic in mnemonics.split()
}
"""The names and types that xDSL's ops give them."""


def _attribute(datum: object, bits: IntegerType = i32) -> Attribute:
    match datum:
        case int() | StackSlot():
            return IntegerAttr(datum if isinstance(datum, int) else datum.offset or 0, bits)
        case Value(is_float, register):
            kind = FloatRegisterType if is_float else IntRegisterType
            return kind.from_name("" if register is None else NAMES[register])
        case [*items]:
            return ArrayAttr(map(_attribute, items))
        case _:
            return StringAttr(str(datum))


def _attributes(**data: object) -> dict[str, Attribute]:
    return {name: _attribute(datum) for name, datum in data.items() if datum is not None}


def _datum(attribute: Any) -> Any:
    match attribute:
        case IntegerAttr():
            return attribute.value.data
        case RISCVRegisterType():
            return register_named(attribute.register_name)
        case ArrayAttr():
            return tuple(map(_datum, attribute))
        case _:
            return None if attribute is None else attribute.data


def _first_source(instruction: Instruction) -> int:
    """xDSL puts the base of a store, and an accumulator, before the other operands."""
    return -(instruction.reads_result or instruction.unit in ("store", "fstore"))


class OpWriter:
    def __init__(self, is_allocated: bool) -> None:
        self._is_allocated = is_allocated
        self._top: list[Operation] = []
        self._values: dict[Value, SSAValue] = {}

    def function(self, function: RvFunction) -> riscv_func.FuncOp:
        region = self._region(function.body, [value for value, _ in function.arguments])
        Block.insert_ops_before(region.block, self._top, next(iter(region.ops)))
        op = riscv_func.FuncOp(function.name, region, (region.block.arg_types, ()))
        op.attributes |= _attributes(places=[place for _, place in function.arguments] or None)
        return op

    def _read(self, value: Value) -> SSAValue:
        if value not in self._values:
            if value.remat is None:
                op = self._op(_GETTERS[value.is_float], (), [value])
            else:
                op = self._instruction(value.remat.on(value, value.remat.sources))
                op.attributes["rematerialized"] = UnitAttr()
            self._top.append(op)
            self._values[value] = op.results[0]
        return self._values[value]

    def _op(
        self, kind: type[Operation], read: Iterable[Value], results: Sequence[Value], **parts: Any
    ) -> Operation:
        types = [_attribute(result) for result in results]
        op = kind.create(operands=list(map(self._read, read)), result_types=types, **parts)
        defined = zip(results, op.results, strict=True)
        self._values.update((value, ssa) for value, ssa in defined if value.register is None)
        return op

    def _region(
        self, block: code.Block, parameters: Sequence[Value] = (), loop: RvLoop | None = None
    ) -> Region:
        out = Block(arg_types=map(_attribute, parameters))
        self._values.update(zip(parameters, out.args, strict=True))
        in_frep = loop is not None and loop.is_frep
        out.add_ops(self._node(node, in_frep) for node in block.nodes)
        if loop is not None and in_frep:  # xDSL cannot parse an attribute of the FREP itself.
            next(iter(out.ops)).attributes |= _attributes(line=loop.line)
        if not isinstance(out.last_op, rv.EarlyReturnOp):
            values = block.yields
            if loop is not None and not in_frep:
                yielded = dict(zip(loop.results, values, strict=True))
                values = [*values, *(yielded.get(v, v) for v in loop.control_values)]
            end = riscv_snitch.FrepYieldOp if in_frep else rv.BlockYieldOp
            out.add_op(self._op(end, values, ()))
        return Region(out)

    def _node(self, node: Node, in_frep: bool) -> Operation:
        if isinstance(node, Instruction):
            # To xDSL, an FREP that reads an integer register has a side effect.
            return self._instruction(node, not in_frep or all(s.is_float for s in node.sources))
        if isinstance(node, Call | Return):
            passed = node.arguments + (node.results if isinstance(node, Call) else [])
            attributes = _attributes(places=[place for _, place in passed] or None)
            if isinstance(node, Return):
                return self._op(rv.EarlyReturnOp, node.sources, (), attributes=attributes)
            kind, properties = rv.InternalCallOp, _attributes(callee=node.symbol)
            read, results = node.sources, [value for value, _ in node.results]
        elif isinstance(node, If):
            kind, properties = rv.ConditionalOp, _attributes(condition=node.test.condition)
            flags = {"unlikely": node.unlikely, "divides_harts": node.divides_harts}
            attributes = {name: UnitAttr() for name, flag in flags.items() if flag}
            read, results = node.sources, node.results
        elif isinstance(node.control, Test):
            kind, properties = rv.DoWhileOp, _attributes(condition=node.control.condition)
            attributes, read, results = {}, node.initial, node.results
        else:
            kind, properties, attributes = riscv_snitch.FrepOuterOp, {}, {}
            read, results = (node.control, *node.initial), node.results
        op = self._op(kind, read, results, properties=properties, attributes=attributes)
        loop = node if isinstance(node, RvLoop) else None
        for block in node.blocks:
            op.add_region(self._region(block, loop.parameters if loop else (), loop))
        return op

    def _instruction(self, instruction: Instruction, may_be_upstream: bool = True) -> Operation:
        mnemonic, sources, data = instruction.mnemonic, instruction.sources, instruction.immediates
        results = () if instruction.result is None else (instruction.result,)
        names = _IMMEDIATES.get(mnemonic, ())
        if may_be_upstream and mnemonic in _CLASSES and len(data) == len(names):
            first = _first_source(instruction)
            op = self._op(_CLASSES[mnemonic], sources[first:] + sources[:first], results)
            where = op.properties if instruction.unit == "dma" else op.attributes
            where.update((n, _attribute(d, bits)) for (n, bits), d in zip(names, data, strict=True))
        else:
            properties = _attributes(mnemonic=mnemonic, immediates=data or None)
            op = self._op(rv.AnyInstructionOp, sources, results, properties=properties)
        if not self._is_allocated and instruction.effect is not Effect.NONE:
            op.attributes |= _attributes(effect=instruction.effect.value, root=instruction.root)
        return op


def read_functions(module: builtin.ModuleOp) -> list[RvFunction]:
    functions = [_OpReader().function(op) for op in module.ops if type(op) is riscv_func.FuncOp]
    called = {op.callee.data for op in find_ops(module, rv.InternalCallOp)}
    return [replace(function, is_internal=function.name in called) for function in functions]


class _OpReader(dict[SSAValue, Value]):
    def __missing__(self, value: SSAValue) -> Value:
        if not isinstance(value.type, RISCVRegisterType):
            raise CompileError(f"`{value.type}` is not a register")
        is_float = isinstance(value.type, FloatRegisterType)
        self[value] = _datum(value.type) if value.type.is_allocated else Value(is_float)
        return self[value]

    def function(self, op: riscv_func.FuncOp) -> RvFunction:
        arguments = self._passed(op, op.body.block.args)
        return RvFunction(op.sym_name.data, arguments, self._block(op.body.block))

    def _all(self, values: Iterable[SSAValue]) -> list[Value]:
        return [self[value] for value in values]

    def _passed(self, op: Operation, values: Sequence[SSAValue]) -> list[tuple[Value, Place]]:
        incoming = isinstance(op, riscv_func.FuncOp)
        places = _datum(op.attributes.get("places")) or ()
        slots = (StackSlot(False, p, incoming) if isinstance(p, int) else p for p in places)
        return list(zip(self._all(values), slots, strict=True))

    def _block(self, block: Block) -> code.Block:
        out = code.Block()
        for op in block.ops:
            if isinstance(op, rv.BlockYieldOp | riscv_snitch.FrepYieldOp):
                out.yields = self._all(op.operands)
            elif "rematerialized" in op.attributes:
                self[op.results[0]].remat = self._instruction(op)
            elif not isinstance(op, _GETTERS):
                out.nodes.append(self._node(op))
        return out

    def _node(self, op: Operation) -> Node:
        read, results = self._all(op.operands), self._all(op.results)
        blocks = [self._block(region.block) for region in op.regions]
        match op:
            case rv.EarlyReturnOp():
                return Return(self._passed(op, op.operands))
            case rv.InternalCallOp():
                passed = self._passed(op, (*op.operands, *op.results))
                return Call(passed[: len(read)], op.callee.data, passed[len(read) :])
            case rv.ConditionalOp():
                flags = (name in op.attributes for name in ("unlikely", "divides_harts"))
                return If(Test(op.condition.data, *read), blocks[0], blocks[1], results, *flags)
            case riscv_snitch.FrepOuterOp():
                parameters = self._all(op.body.block.args)
                line = _datum(next(iter(op.body.ops)).attributes.get("line"))
                return RvLoop(blocks[0], read[0], parameters, read[1:], results, line)
            case rv.DoWhileOp(body=Region(block=body)):
                *blocks[0].yields, left, right = blocks[0].yields
                own = self._all((*body.args, *(r for inner in body.ops for r in inner.results)))
                carried = reversed(list(zip(blocks[0].yields, results, strict=True)))
                after = {yielded: result for yielded, result in carried if yielded in own}
                test = Test(op.condition.data, after.get(left, left), after.get(right, right))
                return RvLoop(blocks[0], test, self._all(body.args), read, results)
            case _:
                return self._instruction(op)

    def _instruction(self, op: Operation) -> Instruction:
        result, sources = next(iter(self._all(op.results)), None), self._all(op.operands)
        if isinstance(op, rv.AnyInstructionOp):
            instruction = Instruction(op.mnemonic.data, immediates=_datum(op.immediates) or ())
        elif type(op) in _MNEMONICS:
            instruction = Instruction(mnemonic := _MNEMONICS[type(op)])
            data = (op.get_attr_or_prop(name) for name, _ in _IMMEDIATES.get(mnemonic, ()))
            instruction.immediates, first = tuple(map(_datum, data)), -_first_source(instruction)
            sources = sources[first:] + sources[:first]
        else:
            raise CompileError.at(op, f"`{op.name}` is not an op that `select-instructions` writes")
        instruction.effect = Effect(_datum(op.attributes.get("effect")))
        instruction.root = _datum(op.attributes.get("root"))
        return instruction.on(result, tuple(sources))
