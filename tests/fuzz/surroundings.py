"""Ways to write one generic: as it is, tiled, as scalar loops, or under control flow."""

from dataclasses import replace
from math import prod

from tests.fuzz.buffers import Memref, listed
from tests.fuzz.generics import Operand, may_repeat, plain, typed
from tests.fuzz.knowledge import PRECISION
from tests.fuzz.payloads import Payload, firm

REPEATS = 3


def as_it_is(function, op):
    function.lines += op.text()


def _flag(function):
    """An argument, or a test of an element that an earlier op may have written."""
    c = function.choices
    usable = [
        v for v in function.views if v.known and firm(v.known) and all(e.size for e in v.extents)
    ]
    if not usable or not c.chance(65):
        return function.scalar("i1")
    source = c.pick(usable)
    at = listed(function.index(c.below(extent.size)) for extent in source.extents)
    p = Payload(
        c, [], [source.element], tame=function.tame, names=function.names, lines=function.lines
    )
    element = p.emit(f"memref.load {source}[{at}] : {source.type}", source.element)
    return p.compare(
        "ogt" if source.element in PRECISION else "sgt", element, p.constant(source.element, 0)
    )


def in_branch(function, op):
    flag, way = _flag(function), function.choices.below(4)
    label = function.name()[1:]
    before, after = [
        ([f"scf.if {flag} {{"], ["}"]),
        ([f"scf.if {flag} {{", "} else {"], ["}"]),
        (
            [f"cf.cond_br {flag}, ^{label}, ^{label}_end", f"^{label}:"],
            [f"cf.br ^{label}_end", f"^{label}_end:"],
        ),
        (
            [
                f"%{label} = arith.index_castui {flag} : i1 to index",
                f"scf.index_switch %{label} case 1 {{",
            ],
            ["scf.yield", "}", "default {", "}"],
        ),
    ][way]
    function.lines += [*before, *op.text(), *after]


def repeated(function, op):
    c = function.choices
    trips = function.index(c.pick([2, 1, 0, REPEATS]), dynamic=c.chance(50))
    zero, one = function.index(0), function.index(1)
    if c.chance(30):
        trips = function.emit(f"arith.select {_flag(function)}, {trips}, {one} : index")
    i, j, more, following = (function.name() for _ in range(4))
    if c.chance(30):
        function.lines += [
            f"scf.while ({i} = {zero}) : (index) -> index {{",
            f"{more} = arith.cmpi slt, {i}, {trips} : index",
            f"scf.condition({more}) {i} : index",
            f"}} do {{\n^bb0({j}: index):",
            *op.text(),
            f"{following} = arith.addi {j}, {one} : index",
            f"scf.yield {following} : index\n}}",
        ]
    else:
        function.lines.append(f"scf.for {i} = {zero} to {trips} step {one} {{")
        body = [f"scf.if {_flag(function)} {{", *op.text(), "}"] if c.chance(35) else op.text()
        function.lines += [*body, "}"]


def in_callee(function, op):
    """Whatever the op uses is passed under the same name."""
    words = set(" ".join(op.text()).translate(str.maketrans("(),[]", "     ")).split())
    known = [value for value, _ in function.arguments] + function.views + function.scalars
    passed = list({value.name: value for value in known if value.name in words}.values())
    callee, types = f"@f{function.name()[2:]}", listed(value.type for value in passed)
    function.preamble += [
        f"func.func private {callee}({listed(f'{value}: {value.type}' for value in passed)}) {{",
        *op.text(),
        "return\n}",
    ]
    function.lines.append(f"func.call {callee}({listed(passed)}) : ({types}) -> ()")


def _bound(function, extent):
    size = function.size(extent)
    return size if extent.dynamic else function.index(size)


def tiled(function, op):
    """One parallel loop in tiles, the last of which may be short."""
    c = function.choices
    loop = c.pick(op.parallel)
    extent, start = op.loops[loop], function.name()
    step = max(c.pick([4, 1, 3, 8]), extent.size // 4)
    stop, zero, stride = _bound(function, extent), function.index(0), function.index(step)
    heads = [
        f"scf.for {start} = {zero} to {stop} step {stride} {{",
        f"affine.for {start} = 0 to {stop} step {step} {{",
        f"scf.forall ({start}) = (0) to ({stop}) step ({step}) {{",
        f"scf.parallel ({start}) = ({zero}) to ({stop}) step ({stride}) {{",
    ]
    function.lines.append(c.pick(heads))
    size = step
    if extent.dynamic or extent.size % step:
        size = function.emit(f"affine.min affine_map<(i)[n] -> ({step}, n - i)>({start})[{stop}]")

    def tile(operand):
        whole, cut = operand.value, [index == f"d{loop}" for index in operand.indices]
        if not any(cut):
            return operand
        sizes = [
            size
            if is_cut
            else n
            if n is not None
            else function.emit(f"memref.dim {whole}, {function.index(axis)} : {whole.type}")
            for axis, (is_cut, n) in enumerate(zip(cut, whole.shape, strict=True))
        ]
        view = function.subview(
            whole, [start if is_cut else 0 for is_cut in cut], sizes, [1] * len(cut), whole.extents
        )
        return Operand(view, operand.indices)

    part = replace(op, inputs=[*map(tile, op.inputs)], outputs=[*map(tile, op.outputs)])
    function.lines += [*part.text(), "}"]


def as_scalar_loops(function, op):
    c = function.choices
    counters = [str(position) for position in op.positions] or [function.name() for _ in op.loops]
    bounds = [_bound(function, extent) for extent in op.loops]
    zero, one, affine = function.index(0), function.index(1), c.chance(50)
    for counter, bound in zip(counters, bounds, strict=True):
        function.lines.append(
            f"affine.for {counter} = 0 to {bound} {{"
            if affine
            else f"scf.for {counter} = {zero} to {bound} step {one} {{"
        )

    def place(operand):
        if affine:
            indices = listed(operand.indices)
            for loop, counter in reversed(list(enumerate(counters))):
                indices = indices.replace(f"d{loop}", counter)
        else:
            maps = (op.map(Operand(None, [index])) for index in operand.indices)
            indices = listed(
                function.emit(f"affine.apply {each}({listed(counters)})") for each in maps
            )
        return f"{operand.value}[{indices}] : {operand.value.type}"

    dialect = "affine" if affine else "memref"
    for operand, argument in zip(op.operands, op.arguments, strict=True):
        if isinstance(operand.value, Memref):
            function.lines.append(f"{argument} = {dialect}.load {place(operand)}")
        else:
            function.lines.append(
                f"{argument} = scf.execute_region -> {argument.type}"
                f" {{ scf.yield {typed([operand.value])} }}"
            )
    function.lines += op.lines
    for operand, value in zip(op.outputs, op.yielded, strict=True):
        function.lines.append(f"{dialect}.store {value}, {place(operand)}")
    function.lines += ["}"] * len(counters)


def write(function, op):
    """Append the op in one of its forms."""
    ways = {as_it_is: 70, in_callee: 4}
    if all(operand.value.known is not None for operand in op.outputs):
        ways |= {in_branch: 9} | ({repeated: 9} if may_repeat(op) else {})
    simple = {index for operand in op.operands for index in operand.indices} <= {
        *plain(range(len(op.loops)))
    }
    if op.parallel and simple and not op.positions:
        ways[tiled] = 7
    if prod(extent.size for extent in op.loops) <= 200:
        ways[as_scalar_loops] = 7
    function.choices.weighted(ways)(function, op)
