"""Random named ops on memrefs. Each gives the buffer that it wrote, and what is known of that."""

from math import prod

from snitch_lowering.read.named_ops import REDUCTIONS, WINDOWS
from tests.fuzz.buffers import Extent, listed
from tests.fuzz.generics import clauses
from tests.fuzz.knowledge import ANY, PRECISION, SMALL, Known


def _float_type(kernel):
    return next((of for of in kernel.types if of in PRECISION), "f32")


def contraction(kernel):
    """A matmul, convolution or pooling."""
    c, function = kernel.choices, kernel.function
    name = "linalg.matmul" if c.chance(30) else c.pick(REDUCTIONS)
    row = REDUCTIONS[name]
    inputs, output = row.subscripts.split("->")
    first, second = inputs.split(",")
    letters = list(dict.fromkeys(output + second))
    windowed = any(letter in WINDOWS for letter in first)
    taps = [letter for letter in letters if windowed and letter in "trs"]
    extents = {letter: Extent(c.pick([3, 1, 2])) for letter in taps}
    others = [letter for letter in letters if letter not in taps]
    extents |= zip(
        others, kernel.new_loops(len(others), prod(e.size for e in extents.values())), strict=True
    )
    if windowed:  # MLIR refuses a window that is known to be empty.
        extents = {x: Extent(e.size, e.dynamic or e.size == 0) for x, e in extents.items()}
    steps = {"strides": [], "dilations": []}
    for window in (letter for letter in first if letter in WINDOWS):
        outer, inner = (extents[letter] for letter in WINDOWS[window])
        stride, dilation = (c.pick([1, 1, 2]) if name.count("_") > 1 else 1 for _ in steps)
        steps["strides"].append(stride)
        steps["dilations"].append(dilation)
        extents[window] = Extent(
            max(outer.size - 1, 0) * stride + (inner.size - 1) * dilation + 1, outer.dynamic
        )
    count = prod(extents[letter].size for letter in letters if letter not in output)
    narrow = wide = c.pick([of for of in kernel.types if of not in ("i1", "index")] or ["f32"])
    if row.quantized or "unsigned" in name:
        narrow, wide = "i8", "i32"
    known = ANY
    while wide in PRECISION:
        known = SMALL[wide] + (SMALL[narrow] * SMALL[narrow]).summed(count)
        if known.fits(wide) and (wide == "f64" or not c.chance(15)):
            break
        wide = "f64" if wide in ("f32", "f64") else "f32"
    ins = [
        function.initialized(narrow, [extents[x] for x in each], exact=True)
        for each in (first, second)
    ]
    ins += [function.scalar("i32") for _ in range(2 * row.quantized)]
    out = function.initialized(wide, [extents[x] for x in output], exact=True, writable=True)
    if c.chance(50):
        zero = function.emit(f"arith.constant {'0.0' if wide in PRECISION else 0} : {wide}")
        function.lines.append(f"linalg.fill ins({zero} : {wide}) outs({out} : {out.type})")
    attributes = listed(
        f"{key} = dense<{n}> : tensor<{len(n)}xi64>"
        for key, n in steps.items()
        if n and name.count("_") > 1
    )
    function.lines.append(f"{name} {{{attributes}}} {clauses(ins, [out])}")
    return out, known


def _source(kernel, element=None):
    c = kernel.choices
    earlier = [buffer for buffer in kernel.written if element is None and buffer.extents]
    if earlier and c.chance(60):
        return earlier[-1]
    loops = kernel.new_loops(c.between(1, 3))
    return kernel.function.initialized(
        element or c.pick(kernel.types), loops, exact=element is not None
    )


def movement(kernel):
    """A copy, a transposition or a broadcast."""
    c, function = kernel.choices, kernel.function
    source = _source(kernel)
    kind, extents = (
        c.pick(["memref.copy", "linalg.copy", "linalg.transpose", "linalg.broadcast"]),
        list(source.extents),
    )
    suffix = ""
    if kind == "linalg.transpose":
        order = c.shuffled(range(len(extents)))
        extents, suffix = [extents[axis] for axis in order], f"permutation = {order}"
    elif kind == "linalg.broadcast":
        extents.insert(axis := c.below(len(extents) + 1), Extent(c.pick([2, 1, 3])))
        suffix = f"dimensions = [{axis}]"
    out = function.initialized(source.element, extents, writable=True)
    if kind == "memref.copy":
        function.lines.append(f"memref.copy {source}, {out} : {source.type} to {out.type}")
    else:
        function.lines.append(f"{kind} {clauses([source], [out])} {suffix}")
    return out, source.known


def arithmetic(kernel):
    """An elementwise op, a map or a reduce."""
    c, function = kernel.choices, kernel.function
    of = _float_type(kernel)
    x = _source(kernel, of)
    if c.chance(35):
        axes = sorted(c.shuffled(range(len(x.extents)))[: c.between(1, 2)])
        out = function.initialized(
            of, [e for n, e in enumerate(x.extents) if n not in axes], exact=True, writable=True
        )
        total = x.known.summed(1 + prod(x.extents[axis].size for axis in axes))
        name, known = ("addf", total) if total.fits(of) else ("maximumf", x.known)
        function.lines.append(
            f"linalg.reduce {{ arith.{name} }} {clauses([x], [out])} dimensions = {axes}"
        )
        return out, known
    y = function.initialized(of, x.extents, exact=True)
    out = function.initialized(of, x.extents, writable=True)
    head = c.pick(
        [
            "linalg.add",
            "linalg.max",
            "linalg.map { arith.subf }",
            "linalg.elementwise kind=#linalg.elementwise_kind<sub>",
        ]
    )
    function.lines.append(f"{head} {clauses([x, y], [out])}")
    return out, x.known + y.known


def softmax(kernel):
    """In units of the last place of 1: 2 for each of two exps, 1/2 for each add and 4 at the end.

    The reference has 2 of its own, and an ULP may be half as large as that unit.
    """
    c, function = kernel.choices, kernel.function
    of = _float_type(kernel)
    x = _source(kernel, of)
    axis = c.below(len(x.extents))
    size = x.extents[axis].size
    if kernel.function.tame or size > 2 ** (PRECISION[of] - 6):
        return arithmetic(kernel)
    out = function.initialized(of, x.extents, writable=True)
    function.lines.append(f"linalg.softmax dimension({axis}) {clauses([x], [out])}")
    return out, Known(ulps=2 * (2 + 2 + 4 + 2) + size)
