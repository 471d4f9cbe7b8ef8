"""Named structured ops to `linalg.generic`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import cast

from xdsl.dialects.builtin import DictionaryAttr, f64, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr

from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of
from snitch_lowering.read.lowering import Lowering, LoweringPass, tensors_only
from snitch_lowering.read.named_ops import ELEMENTWISE, FUNCTIONS, REDUCTIONS, WINDOWS, NamedOp
from snitch_lowering.read.source_op import (
    as_keyword,
    attribute,
    has,
    indexing_maps,
    ins_and_outs,
    integer,
    integers,
    require,
)
from snitch_lowering.rewrite.builder import SCALAR_OPS, Builder, Subscripts, Values, is_float


def _apply(b: Builder, function: str, *operands: SSAValue) -> SSAValue:
    element = operands[-1].type
    if function == "reciprocal":
        return _apply(b, "div", b.constant(1, element), *operands)
    if function == "square":
        return _apply(b, "mul", *operands, *operands)
    row = FUNCTIONS.get(function.removesuffix("_signed"))
    require(row is not None, f"an elementwise function, not `{function}`")
    assert row is not None
    name = (
        row.on_floats
        if is_float(element)
        else (element == i1 and row.on_booleans) or row.on_integers
    )
    require(name, f"another element type than {element} for `{function}`")
    return b.scalar(cast(str, name), *operands)


def _is_unsigned(op: Operation) -> bool:
    if has(op, "cast"):
        return as_keyword(attribute(op, "cast")) == "cast_unsigned"
    return op.name.endswith("_unsigned")


def _build(
    b: Builder,
    op: Operation,
    subscripts: Sequence[Subscripts],
    loops: int,
    payload: Callable[..., Values],
) -> Values:
    """Indexing maps that the op spells out replace `subscripts`."""
    if has(op, "indexing_maps") and (maps := indexing_maps(op)):
        subscripts, loops = [each.results for each in maps], maps[0].num_dims
    ins, outs = ins_and_outs(op)
    require(len(subscripts) == len(op.operands), f"{len(subscripts)} operands")
    return tensors_only(b.generic(ins, outs, subscripts, payload, loops))


def _window_steps(op: Operation, name: str, count: int) -> list[int]:
    steps = integers(op, name) if has(op, name) else [1] * count
    require(len(steps) == count and min(steps, default=1) > 0, f"{count} positive {name}")
    return steps


def _subscripts(op: Operation, row: NamedOp) -> tuple[list[Subscripts], int]:
    """The output's loops come first, then the others in the second input's order."""
    inputs, output = row.subscripts.split("->")
    first, second = inputs.split(",")
    loops = list(dict.fromkeys(output + second))
    exprs = {letter: AffineExpr.dimension(number) for number, letter in enumerate(loops)}
    windows = [letter for letter in first if letter in WINDOWS]
    strides, dilations = (_window_steps(op, key, len(windows)) for key in ("strides", "dilations"))
    for window, stride, dilation in zip(windows, strides, dilations, strict=True):
        outer, inner = WINDOWS[window]
        exprs[window] = exprs[outer] * stride + exprs[inner] * dilation
    operands = [first, second, *([""] * 2 * row.quantized), output]
    return [[exprs[letter] for letter in operand] for operand in operands], len(loops)


def _reduction(b: Builder, op: Operation) -> Values:
    row = REDUCTIONS.get(op.name, NamedOp(""))
    unsigned = _is_unsigned(op)

    def payload(*elements: SSAValue) -> Values:
        *inputs, total = elements
        used = inputs if row.combine == "product" else inputs[:1]
        terms = [b.convert(value, total.type, unsigned) for value in used]
        if row.combine != "product":
            return [_apply(b, row.combine, total, *terms)]
        if row.quantized:
            terms = [_apply(b, "sub", *terms[0::2]), _apply(b, "sub", *terms[1::2])]
        return [_apply(b, "add", total, _apply(b, "mul", *terms))]

    subscripts, loops = _subscripts(op, row) if row.subscripts else ([], 0)
    return _build(b, op, subscripts, loops, payload)


def _elementwise(b: Builder, op: Operation) -> Values:
    function = op.name.removeprefix("linalg.")
    if function == "elementwise":
        function = as_keyword(attribute(op, "kind"))
    elif function.startswith("elemwise"):
        default = "add" if function.endswith("binary") else "exp"
        function = as_keyword(attribute(op, "fun")) if has(op, "fun") else default
    unsigned = _is_unsigned(op)

    def payload(*elements: SSAValue) -> Values:
        *inputs, old = elements
        flags = inputs[:1] if function == "select" else []
        operands = flags + [b.convert(value, old.type, unsigned) for value in inputs[len(flags) :]]
        return operands if function in ("copy", "fill") else [_apply(b, function, *operands)]

    subscripts = [range(rank_of(value)) for value in op.operands]
    return _build(b, op, subscripts, rank_of(op.operands[-1]), payload)


def _written_payload(b: Builder, op: Operation, elements: Values) -> Values:
    if not has(op, "payload"):
        return b.absorb(op.regions[0], elements)
    name = as_keyword(attribute(op, "payload"))
    require(name in SCALAR_OPS, f"an op of arith or math in braces, not {name}")
    properties = dict(cast(DictionaryAttr, attribute(op, "payload_attributes")).data)
    result = element_of(op.operands[-1].type)
    scalar = SCALAR_OPS[name].create(
        operands=elements, result_types=[result], properties=properties
    )
    return [b.emit(scalar)]


def _map(b: Builder, op: Operation) -> Values:
    # Newer versions of MLIR give the region an argument for the output too.
    count = len(op.regions[0].block.args) if op.regions else len(op.operands) - 1
    rank = rank_of(op.operands[-1])
    subscripts = [range(rank)] * len(op.operands)
    return _build(b, op, subscripts, rank, lambda *args: _written_payload(b, op, args[:count]))


def _kept(op: Operation, name: str, rank: int) -> list[int]:
    dropped = integers(op, name)
    require(len(set(dropped) & set(range(rank))) == len(dropped), f"distinct {name} below {rank}")
    return [axis for axis in range(rank) if axis not in dropped]


def _reduce(b: Builder, op: Operation) -> Values:
    count, rank = len(op.operands) // 2, rank_of(op.operands[0])
    subscripts = [range(rank)] * count + [_kept(op, "dimensions", rank)] * count

    def payload(*elements: SSAValue) -> Values:
        # The short form hands its op the accumulator first.
        return _written_payload(b, op, elements[::-1] if has(op, "payload") else elements)

    ins, outs = op.operands[:count], op.operands[count:]
    return tensors_only(b.generic(ins, outs, subscripts, payload, rank))


def _transpose(b: Builder, op: Operation) -> Values:
    permutation = integers(op, "permutation")
    loops = range(len(permutation))
    require(sorted(permutation) == list(loops), f"a permutation, not {permutation}")
    subscripts = [[permutation.index(axis) for axis in loops], loops]
    return _build(b, op, subscripts, len(loops), lambda element, _: [element])


def _broadcast(b: Builder, op: Operation) -> Values:
    rank = rank_of(op.operands[-1])
    subscripts = [_kept(op, "dimensions", rank), range(rank)]
    return _build(b, op, subscripts, rank, lambda element, _: [element])


def _fill_rng(b: Builder, op: Operation) -> Values:
    """The linear congruential generator that defines the op."""
    least, most, seed, out = op.operands

    def element(indices: list[SSAValue]) -> SSAValue:
        state = seed
        for index in indices:
            state = _apply(b, "add", b.convert(index, i32), state)
            state = _apply(b, "mul", state, b.constant(1103515245, i32))
            state = _apply(b, "add", state, b.constant(12345, i32))
        shifted = _apply(b, "add", b.constant(2147483647, f64), b.convert(state, f64))
        scale = _apply(b, "mul", _apply(b, "sub", most, least), b.constant(2.3283064e-10, f64))
        value = _apply(b, "add", _apply(b, "mul", shifted, scale), least)
        return b.convert(value, element_of(out.type))

    return tensors_only([b.generate(out, element)])


def softmax(b: Builder, source: SSAValue, out: SSAValue, axis: int) -> SSAValue:
    """exp(x - max) times the reciprocal of its sum: one division for each row.

    The maximum may skip a NaN, which still reaches the whole row through the sum.
    """
    element: Attribute = element_of(out.type)
    every = range(rank_of(source))
    require(axis in every, f"a dimension below {len(every)}")
    row = [loop for loop in every if loop != axis]
    sizes = [b.dim(source, loop) for loop in row]

    def per_row(name: str, first: float, values: SSAValue) -> SSAValue:
        start = b.copy(b.constant(first, element), b.empty(sizes, element, is_tensor(out)))
        return b.generic([values], [start], [every, row], lambda x, y: [b.scalar(name, y, x)])[0]

    def each(values: SSAValue, of_row: SSAValue, body: Callable[..., SSAValue]) -> SSAValue:
        subscripts = [every, row, every]
        return b.generic([values, of_row], [out], subscripts, lambda x, y, _: [body(x, y)])[0]

    largest = per_row("arith.maxnumf", -inf, source)
    powers = each(source, largest, lambda x, most: _apply(b, "exp", _apply(b, "sub", x, most)))
    total = per_row("arith.addf", 0, powers)
    scales = b.empty(sizes, element, is_tensor(out))
    scales = b.map([total], scales, lambda x: _apply(b, "reciprocal", x))
    return each(powers, scales, lambda x, scale: _apply(b, "mul", x, scale))


def _softmax(b: Builder, op: Operation) -> Values:
    source, out = op.operands
    return tensors_only([softmax(b, source, out, integer(op, "dimension"))])


_LOWERINGS: Mapping[str, Lowering] = (
    dict.fromkeys((*REDUCTIONS, "linalg.contract"), _reduction)
    | dict.fromkeys(ELEMENTWISE, _elementwise)
    | {
        "linalg.broadcast": _broadcast,
        "linalg.fill_rng_2d": _fill_rng,
        "linalg.map": _map,
        "linalg.reduce": _reduce,
        "linalg.softmax": _softmax,
        "linalg.transpose": _transpose,
    }
)


@dataclass(frozen=True)
class GeneralizeNamedOpsPass(LoweringPass):
    """Write each named structured op as the generic that defines it."""

    name = "generalize-named-ops"
    lowerings = _LOWERINGS
