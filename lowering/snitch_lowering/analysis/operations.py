"""What passes ask of any op or value: its shape, its purity, and what it holds and uses."""

from collections.abc import Hashable, Iterator
from math import prod
from typing import TypeVar, cast

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, ShapedType, TensorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, blocks_of

SMALL_ELEMENTS = 16
"""Work on tensors up to this size is scalar code, not a dispatch."""

RESHAPES = (tensor.CollapseShapeOp, tensor.ExpandShapeOp, tensor.CastOp)
VIEWS = (*RESHAPES, tensor.ExtractSliceOp)

_PURE_DIALECTS = ("arith.", "math.", "tensor.", "affine.apply", "linalg.index")
_PURE_DIALECTS += ("fpu.instruction", "fpu.bits", "fpu.retype", "fpu.watch")
_PURE_DIALECTS += ("cluster.assume", "cluster.address_of", "cluster.buffer_at", "cluster.hart_id")
_PURE_DIALECTS += ("cluster.place", "chip.part", "chip.hart_id")
_STRUCTURE = {"scf.for", "scf.if", "scf.while", "scf.yield", "scf.condition", "linalg.yield"}
_READS = {
    "memref.alloc",
    "memref.dim",
    "memref.get_global",
    "memref.load",
    "memref.reinterpret_cast",
    "ml_program.global_load",
    "ml_program.global_load_const",
}


_OpT = TypeVar("_OpT", bound=Operation)


def all_ops(root: Operation) -> list[Operation]:
    """What `root.walk()` gives, in a fifth of the time."""
    found = [root]
    for region in root.regions:
        block = region.first_block
        while block is not None:
            op = block.first_op
            while op is not None:
                found += all_ops(op) if op.regions else (op,)
                op = op.next_op
            block = block.next_block
    return found


def find_ops(root: Operation, *types: type[_OpT]) -> list[_OpT]:
    """The ops of exactly these types in `root`, in order. `isinstance` is slow on ops."""
    return [cast(_OpT, op) for op in all_ops(root) if type(op) in types]


def is_tensor(value: SSAValue) -> bool:
    return type(value.type) is TensorType


def is_memref(value: SSAValue) -> bool:
    return type(value.type) is MemRefType


def shape_of(value: SSAValue) -> tuple[int, ...]:
    """The shape in the type, with DYNAMIC_INDEX for a `?`. A scalar has no dimension."""
    return value.type.get_shape() if isinstance(value.type, ShapedType) else ()


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value))


def element_of(of: SSAValue | Attribute) -> Attribute:
    """The element type of a tensor or memref, or of such a type. A scalar is its own element."""
    of = of.type if isinstance(of, SSAValue) else of
    return of.element_type if isinstance(of, TensorType | MemRefType) else of


def element_count(value: SSAValue) -> int | None:
    shape = shape_of(value)
    return None if DYNAMIC_INDEX in shape else prod(shape)


def is_small(value: SSAValue) -> bool:
    return (count := element_count(value)) is not None and count <= SMALL_ELEMENTS


def is_tensor_generic(op: object) -> bool:
    return type(op) is GenericOp and bool(op.results)


def is_pure(op: Operation) -> bool:
    """The op itself, whatever its regions hold, neither touches memory nor ends the run."""
    return op.name.startswith(_PURE_DIALECTS) or op.name in _STRUCTURE or is_tensor_generic(op)


def is_arithmetic(op: Operation) -> bool:
    """Pure, and without regions: it may move wherever its operands are known."""
    return not op.regions and is_pure(op)


def is_removable(op: Operation) -> bool:
    """The op itself, whatever its regions hold, matters only through its results."""
    return is_pure(op) or op.name in _READS


def is_deeply_pure(op: Operation) -> bool:
    return all(map(is_pure, all_ops(op))) if op.regions else is_pure(op)


def functions_of(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if type(op) is func.FuncOp]


def tensor_functions(module: ModuleOp) -> list[func.FuncOp]:
    """The functions that the passes on tensors have any work in."""

    def has_tensors(function: func.FuncOp) -> bool:
        arguments = (value for block in blocks_of(function) for value in block.args)
        results = (value for op in function.walk() for value in op.results)
        return any(map(is_tensor, arguments)) or any(map(is_tensor, results))

    return list(filter(has_tensors, functions_of(module)))


def code_blocks(op: Operation) -> Iterator[Block]:
    """The blocks of a function and of its control flow, outermost first, without payloads."""
    for block in blocks_of(op):
        yield block
        for inner in list(block.ops):
            if isinstance(inner, CONTROL_FLOW):
                yield from code_blocks(inner)


def code_ops(op: Operation) -> list[Operation]:
    """The ops outside payloads in program order, each before those in its regions."""
    found: list[Operation] = []
    for block in blocks_of(op):
        for inner in block.ops:
            found.append(inner)
            if isinstance(inner, CONTROL_FLOW):
                found += code_ops(inner)
    return found


def used_values(op: Operation) -> list[SSAValue]:
    """The operands of `op`, and what its regions use from outside."""
    if not op.regions:
        return list(op.operands)
    inside = owners_in(op)
    used = (value for inner in all_ops(op) for value in inner.operands)
    return list(dict.fromkeys(value for value in used if value.owner not in inside))


def owners_in(op: Operation) -> set[Operation | Block]:
    """The op, and the ops and blocks in it: the owners of the values that it defines."""
    ops = all_ops(op)
    return {*ops, *(block for inner in ops for block in blocks_of(inner))}


def structure_of(block: Block) -> Hashable:
    """Equal for two blocks that do the same to their arguments, and to what they capture."""
    numbers: dict[SSAValue, int] = {}

    def number(value: SSAValue) -> Hashable:
        # As text, -0.0 differs from 0.0.
        if value.owner.__class__ is arith.ConstantOp:
            return str(cast(arith.ConstantOp, value.owner).value)
        return numbers.setdefault(value, len(numbers)), value.type

    def of(block: Block) -> Hashable:
        return *map(number, block.args), *(
            (
                op.name,
                *op.properties.items(),
                *op.attributes.items(),
                *map(number, (*op.operands, *op.results)),
                *(tuple(map(of, region.blocks)) for region in op.regions),
            )
            for op in block.ops
        )

    return of(block)


def under_views(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, VIEWS):
        value = value.owner.operands[0]
    return value


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def erase(op: Operation) -> None:
    """Erase an op whose remaining users, if it has any, are about to be erased too."""
    Rewriter.erase_op(op, safe_erase=False)


def move(op: Operation, point: InsertPoint) -> None:
    op.detach()
    Rewriter.insert_op(op, point)
