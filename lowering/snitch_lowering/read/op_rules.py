"""What MLIR's verifier demands of the ops of core form, and xDSL's does not."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, Region
from xdsl.ir.affine import AffineDimExpr, AffineExpr
from xdsl.traits import SymbolTable

from snitch_lowering.analysis.arrays import dtype_of
from snitch_lowering.analysis.layouts import BOX_KEYS, groups_of
from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.read import limits
from snitch_lowering.read.source_op import indexing_maps, integer, integers, require

_CORNER_LOOPS = 6
"""An index that depends on more loops than this is not checked against its operand's size."""


def _listed(types: Sequence[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def _ends_with(region: Region, name: str, types: Sequence[Attribute], skip: int = 0) -> None:
    ending = region.block.last_op
    require(ending is not None and ending.name == name, f"its region to end with {name}")
    given = cast(Operation, ending).operand_types[skip:]
    if tuple(given) != tuple(types):
        require(False, f"{name} of {_listed(types)}, not {_listed(given)}")


def _agree(a: int, b: int) -> bool:
    return a == b or DYNAMIC_INDEX in (a, b)


def loop_sizes(op: linalg.GenericOp) -> dict[int, int]:
    """The size of each loop that some operand has as a dimension of its own, static if any is."""
    sizes: dict[int, int] = {}
    for number, (operand, each) in enumerate(zip(op.operands, indexing_maps(op), strict=True)):
        for axis, (expr, size) in enumerate(zip(each.results, shape_of(operand), strict=True)):
            if not isinstance(expr, AffineDimExpr):
                continue
            found = sizes.setdefault(expr.position, size)
            if not _agree(found, size):
                wanted = (
                    f"dimension {axis} of operand {number}, {operand.type}, to have size {found}"
                )
                require(False, f"{wanted} as an earlier operand does")
            sizes[expr.position] = max(found, size)
    return sizes


def _corners(expr: AffineExpr, sizes: dict[int, int]) -> list[int]:
    """The index at each corner of the loops that it depends on, if their sizes are static."""
    used = expr.used_dims()
    if len(used) > _CORNER_LOOPS or any(sizes[loop] == DYNAMIC_INDEX for loop in used):
        return []
    ends = [(0, sizes[loop] - 1) if loop in used else (0,) for loop in range(len(sizes))]
    return [expr.eval(corner, []) for corner in product(*ends)]


def _generic(op: Operation) -> None:
    assert isinstance(op, linalg.GenericOp)
    _ends_with(op.body, "linalg.yield", [element_of(value.type) for value in op.outputs])
    results = [value.type for value in op.outputs if is_tensor(value)]
    require(list(op.result_types) == results, "a result of the type of each tensor output")


def _shapes(op: Operation) -> None:
    """The operands must agree on the size of each loop, and hold every element that is indexed."""
    assert isinstance(op, linalg.GenericOp)
    loops, maps = len(op.iterator_types), indexing_maps(op)
    require(len(maps) == len(op.operands), "an indexing map for each operand")
    for number, (operand, each) in enumerate(zip(op.operands, maps, strict=True)):
        require(
            (each.num_dims, each.num_symbols) == (loops, 0),
            f"maps of {loops} loops, without symbols",
        )
        if len(each.results) != rank_of(operand):
            require(False, f"operand {number}, {operand.type}, to have rank {len(each.results)}")
    sizes = loop_sizes(op)
    require(loops <= limits.RANK, f"at most {limits.RANK} loops, which is the limit")
    for loop in range(loops):
        require(loop in sizes, f"some map to have d{loop} alone as a result, to give its size")
    if 0 in sizes.values():
        return
    for number, (operand, each) in enumerate(zip(op.operands, indexing_maps(op), strict=True)):
        for axis, (expr, size) in enumerate(zip(each.results, shape_of(operand), strict=True)):
            if isinstance(expr, AffineDimExpr):
                continue
            for index in _corners(expr, sizes):
                if index < 0 or 0 <= size <= index:
                    place = f"dimension {axis} of operand {number}, {operand.type}"
                    require(False, f"`{expr}` to stay inside {place}, but it reaches {index}")


def _index(op: Operation) -> None:
    loops = len(cast(linalg.GenericOp, op.parent_op()).iterator_types)
    require(0 <= integer(op, "dim") < loops, f"a loop below {loops}")


def _terminator(op: Operation) -> None:
    require(op.next_op is None, "it to be the last op of its region")


def _for(op: Operation) -> None:
    _ends_with(op.regions[0], "scf.yield", op.result_types)
    require(op.operand_types[3:] == tuple(op.result_types), "a result for each carried value")
    step = known(op.operands[2])
    require(not isinstance(step, int) or step > 0, "a positive step")


def _if(op: Operation) -> None:
    for region in op.regions if op.results or op.regions[1].blocks else op.regions[:1]:
        require(region.blocks and not region.block.args, "two regions without arguments")
        _ends_with(region, "scf.yield", op.result_types)


def _while(op: Operation) -> None:
    before, after = op.regions
    _ends_with(before, "scf.condition", op.result_types, skip=1)
    _ends_with(after, "scf.yield", op.operand_types)
    require(before.block.arg_types == tuple(op.operand_types), "an argument for each operand")
    require(after.block.arg_types == tuple(op.result_types), "an argument for each result")


def _function(op: Operation) -> None:
    _ends_with(op.regions[0], "func.return", cast(FuncOp, op).function_type.outputs.data)
    require(isinstance(op.parent_op(), ModuleOp), "it outside any other function")


def _constant(op: Operation) -> None:
    require(not isinstance(op.results[0].type, MemRefType), "a scalar or a tensor")


def _compare(op: Operation) -> None:
    require(op.operands[0].type == op.operands[1].type, "operands of one type")
    require(0 <= integer(op, "predicate") < (10 if op.name == "arith.cmpi" else 16), "a predicate")


def _resize_float(op: Operation) -> None:
    source, result = (dtype_of(value.type).itemsize for value in (*op.operands, *op.results))
    wider = op.name == "arith.extf"
    require(
        source != result and (result > source) == wider,
        "a wider result" if wider else "a narrower result",
    )


def _bitcast(op: Operation) -> None:
    types = (op.operands[0].type, op.results[0].type)
    require(
        not any(of == INDEX or isinstance(of, ShapedType) for of in types), "integers or floats"
    )


def _same_elements(op: Operation) -> None:
    source, result = element_of(op.operands[0].type), element_of(op.results[0].type)
    require(source == result, "one element type")


def _cast(op: Operation) -> None:
    _same_elements(op)
    source, result = shape_of(op.operands[0]), shape_of(op.results[0])
    require(len(source) == len(result) and all(map(_agree, source, result)), "shapes that agree")


def _empty(op: Operation) -> None:
    count = shape_of(op.results[0]).count(DYNAMIC_INDEX)
    require(len(op.operands) == count, f"{count} sizes, one for each `?`")


def _dim(op: Operation) -> None:
    axis, rank = known(op.operands[1]), rank_of(op.operands[0])
    require(rank and (not isinstance(axis, int) or 0 <= axis < rank), f"a dimension below {rank}")


def _element(op: Operation) -> None:
    shaped, *indices = op.operands[op.name in ("memref.store", "tensor.insert") :]
    require(len(indices) == rank_of(shaped), f"{rank_of(shaped)} indices")


def _from_elements(op: Operation) -> None:
    shape = shape_of(op.results[0])
    require(DYNAMIC_INDEX not in shape and prod(shape) == len(op.operands), "each element once")


def _slice(op: Operation) -> None:
    _same_elements(op)
    inserts = op.name == "tensor.insert_slice"
    whole, part = (op.operands[1], op.operands[0]) if inserts else (op.operands[0], op.results[0])
    lists = [integers(op, key) for key in BOX_KEYS]
    require(all(len(each) == rank_of(whole) for each in lists), "a slice of each dimension")
    remaining = list(shape_of(part))
    for offset, size, stride, bound in zip(*lists, shape_of(whole), strict=True):
        if remaining and remaining[0] == size:
            remaining.pop(0)
        else:
            require(size == 1, f"the shape of {part.type} to be the slice's sizes")
        require(size >= 0 or size == DYNAMIC_INDEX, "sizes that are not negative")
        if DYNAMIC_INDEX not in (offset, size, stride, bound) and size > 0:
            last = offset + (size - 1) * stride
            inside = min(offset, last) >= 0 and max(offset, last) < bound
            require(inside, f"a slice inside a size of {bound}, not from {offset} to {last}")
    require(not remaining, f"the shape of {part.type} to be the slice's sizes")


def _subview(op: Operation) -> None:
    """A layout that says otherwise than the slice would be believed wherever the type travels."""
    _slice(op)
    whole, part = (cast(MemRefType, value.type) for value in (op.operands[0], op.results[0]))
    offsets, steps = integers(op, "static_offsets"), integers(op, "static_strides")
    strides, start = whole.get_strides() or (), whole.get_offset()
    if start is not None and None not in strides and DYNAMIC_INDEX not in offsets:
        start += sum(at * (stride or 0) for at, stride in zip(offsets, strides, strict=True))
        require(part.get_offset() in (None, start), f"offset {start} in the result's layout")
    sizes = integers(op, "static_sizes")
    long = [(s, n) for s, n, size in zip(strides, steps, sizes, strict=True) if size != 1]
    written = zip(part.get_strides() or (), part.get_shape(), strict=True)
    for (stride, step), given in zip(long, (s for s, size in written if size != 1), strict=True):
        if stride is not None and step != DYNAMIC_INDEX:
            require(
                given in (None, stride * step), f"stride {stride * step} in the result's layout"
            )


def _reassociate(op: Operation) -> None:
    _same_elements(op)
    shapes = shape_of(op.operands[0]), shape_of(op.results[0])
    short, long = shapes if "expand" in op.name else shapes[::-1]
    groups = groups_of(op)
    require(len(groups) == len(short), f"{len(short)} groups of dimensions")
    if not short:
        require(all(_agree(size, 1) for size in long), "sizes of 1 for a value of rank 0")
        return
    require(
        [axis for group in groups for axis in group] == [*range(len(long))], "each dimension once"
    )
    for group, size in zip(groups, short, strict=True):
        parts = [long[axis] for axis in group]
        require(
            DYNAMIC_INDEX in parts or _agree(prod(parts), size), f"{parts} to multiply to {size}"
        )
    if "expand" in op.name:
        sizes = integers(op, "static_output_shape")
        require(len(sizes) == len(long) and all(map(_agree, sizes, long)), "the result's shape")
        require(sizes.count(DYNAMIC_INDEX) == len(op.operands) - 1, "a value for each dynamic size")


def _pad(op: Operation) -> None:
    _same_elements(op)
    _ends_with(op.regions[0], "tensor.yield", [element_of(op.results[0].type)])


def _get_global(op: Operation) -> None:
    assert isinstance(op, memref.GetGlobalOp)
    target = SymbolTable.lookup_symbol(op, op.name_)
    is_global = isinstance(target, memref.GlobalOp) and target.type == op.memref.type
    require(is_global, f"{op.name_} to be a memref.global of type {op.memref.type}")


FIRST_RULES: dict[str, Callable[[Operation], None]] = {"linalg.generic": _shapes} | dict.fromkeys(
    ("memref.load", "memref.store", "tensor.extract", "tensor.insert"), _element
)
"""These come before xDSL's own check, whose messages for the same faults say less."""

RULES: dict[str, Callable[[Operation], None]] = {
    name: rule
    for rule, names in {
        _bitcast: "arith.bitcast",
        _cast: "memref.cast tensor.cast",
        _compare: "arith.cmpf arith.cmpi",
        _constant: "arith.constant",
        _dim: "memref.dim tensor.dim",
        _empty: "tensor.empty",
        _for: "scf.for",
        _from_elements: "tensor.from_elements",
        _function: "func.func",
        _generic: "linalg.generic",
        _get_global: "memref.get_global",
        _if: "scf.if",
        _index: "linalg.index",
        _pad: "tensor.pad",
        _reassociate: (
            "memref.collapse_shape memref.expand_shape tensor.collapse_shape tensor.expand_shape"
        ),
        _resize_float: "arith.extf arith.truncf",
        _same_elements: "memref.reinterpret_cast tensor.reshape",
        _slice: "tensor.extract_slice tensor.insert_slice",
        _subview: "memref.subview",
        _terminator: "func.return linalg.yield scf.condition scf.yield tensor.yield",
        _while: "scf.while",
    }.items()
    for name in names.split()
}
