"""Random graphs on tensors: arithmetic, reductions, views, updates, control flow and state."""

from dataclasses import replace
from math import prod

from tests.fuzz.cases import Case
from tests.fuzz.graph_writer import LIMIT, GraphWriter, commas, dims, handed_on, is_float

MOST_ELEMENTS = 6000


def arithmetic(w, name, a, b, element):
    floats = {"add": "addf", "sub": "subf", "mul": "mulf", "max": "maximumf", "min": "minimumf"}
    integers = {"add": "addi", "sub": "subi", "mul": "muli", "max": "maxsi", "min": "minsi"}
    return w.emit(f"arith.{(floats if is_float(element) else integers)[name]} {a}, {b} : {element}")


def clamp(w, value, element):
    value = arithmetic(w, "max", value, w.scalar(-LIMIT, element), element)
    return arithmetic(w, "min", value, w.scalar(LIMIT, element), element)


def less(w, a, b, element):
    return w.emit(f"arith.{'cmpf olt' if is_float(element) else 'cmpi slt'}, {a}, {b} : {element}")


def convert(w, value, source, target):
    if source == target:
        return value
    wider = int(target[1:]) > int(source[1:])
    if is_float(source):
        name = ("extf" if wider else "truncf") if is_float(target) else "fptosi"
    else:
        name = "sitofp" if is_float(target) else "extsi" if wider else "trunci"
    return w.emit(f"arith.{name} {value} : {source} to {target}")


def loop_index(w, rank, element):
    index = w.emit(f"linalg.index {w.c.below(rank)} : index")
    index = w.emit(f"arith.remui {index}, {w.index(50)} : index")
    return convert(w, w.emit(f"arith.index_cast {index} : index to i32"), "i32", element)


def combine(w, a, b, element):
    kind = w.c.pick(["add", "sub", "mul", "max", "min", "select", "curve"])
    if kind == "select" or (kind == "curve" and not is_float(element)):
        return w.emit(
            f"arith.select {less(w, a, w.scalar(1, element), element)}, {a}, {b} : {element}"
        )
    if kind == "curve":
        # Of a whole number, 7 tanh is never near a half.
        curve = w.emit(f"math.tanh {arithmetic(w, 'sub', a, b, element)} : {element}")
        curve = arithmetic(w, "mul", curve, w.scalar(7, element), element)
        return w.emit(f"math.roundeven {curve} : {element}")
    result = arithmetic(w, kind, a, b, element)
    return result if kind in ("max", "min") else clamp(w, result, element)


def flag(w):
    """A condition on the data."""
    tensor = w.pick(lambda t: prod(t.shape)) or w.source("i32", (3,))
    return less(w, element_of(w, tensor), w.scalar(1, tensor.element), tensor.element)


def position(w, size):
    counters = [name for name, count in w.counters if count <= size]
    if counters and w.c.chance(70):
        return w.c.pick(counters)
    return (w.hidden_index if w.c.chance(15) else w.index)(w.c.below(size))


def element_of(w, tensor):
    indices = commas(position(w, size) for size in tensor.shape)
    return w.emit(f"tensor.extract {tensor.name}[{indices}] : {tensor.type}")


def elementwise(w, x):
    loops = list(range(x.rank))
    inputs = [(x, dims(loops))]
    for _ in range(w.c.below(3)):
        order = w.c.shuffled(loops)[: w.c.between(0, x.rank)] if w.c.chance(40) else loops
        inputs.append((w.like(x.element, [x.shape[d] for d in order]), dims(order)))
    element = w.c.pick(w.elements) if w.c.chance(20) else x.element
    in_place = w.c.chance(20)
    out = w.like(element, x.shape) if in_place else w.empty(element, x.shape, x.dynamic)

    def payload(value, *others):
        for other in others[:-1] or [w.scalar(3, x.element)]:
            value = combine(w, value, other, x.element)
        if loops and w.c.chance(15):
            value = combine(w, value, loop_index(w, x.rank, x.element), x.element)
        value = convert(w, value, x.element, element)
        return combine(w, value, others[-1], element) if in_place and w.c.chance(70) else value

    return w.generic(x.rank, inputs, (out, dims(loops)), payload)


def move(w, x):
    """A transposition, broadcast or reversal."""
    added = [w.c.pick(w.sizes)] if x.rank < 4 and w.c.chance(30) else []
    shape, dynamic = [*x.shape, *added], [*x.dynamic, *w.mask(len(added))]
    order = w.c.shuffled(range(len(shape)))
    out = w.empty(x.element, [shape[d] for d in order], [dynamic[d] for d in order])
    results = [
        f"{n - 1} - d{d}" if n and not hidden and w.c.chance(10) else f"d{d}"
        for d, (n, hidden) in enumerate(zip(x.shape, x.dynamic, strict=True))
    ]
    return w.generic(len(shape), [(x, results)], (out, dims(order)), lambda value, _: value)


def accumulator(w, element, shape, dynamic):
    return w.like(element, shape) if w.c.chance(30) else w.filled(element, shape, dynamic)


def bounded(w, x):
    loops = dims(range(x.rank))
    out = w.empty(x.element, x.shape, x.dynamic)
    return w.generic(x.rank, [(x, loops)], (out, loops), lambda v, _: clamp(w, v, x.element))


def reduce(w, x):
    kept = [d for d in range(x.rank) if w.c.chance(50)]
    out = accumulator(w, x.element, [x.shape[d] for d in kept], [x.dynamic[d] for d in kept])
    kind = w.c.pick(["add", "max", "min"])
    inputs, output = [(x, dims(range(x.rank)))], (out, dims(kept))
    result = w.generic(x.rank, inputs, output, lambda a, b: arithmetic(w, kind, a, b, x.element))
    result = bounded(w, result) if kind == "add" else result
    if w.c.chance(50):
        return result
    w.tensors.append(result)
    inputs.append((result, dims(kept)))
    output = w.empty(x.element, x.shape, x.dynamic), dims(range(x.rank))
    return w.generic(x.rank, inputs, output, lambda a, b, _: combine(w, a, b, x.element))


def scan(w, x):
    """A running maximum: two results, of which the graph may use either, both or none."""
    if not x.rank:
        return None
    along = w.c.below(x.rank)
    kept = [d for d in range(x.rank) if d != along]
    whole = w.empty(x.element, x.shape, x.dynamic)
    last = accumulator(w, x.element, [x.shape[d] for d in kept], [x.dynamic[d] for d in kept])

    def payload(value, _, best):
        return commas([arithmetic(w, "max", value, best, x.element)] * 2)

    loops = dims(range(x.rank))
    results = w.generics(x.rank, [(x, loops)], [(whole, loops), (last, dims(kept))], payload)
    first, second = w.c.shuffled(results)
    w.tensors.append(first)
    return second


def contract(w, x):
    """A product with a matrix, or a window over the last dimension."""
    if not x.rank:
        return None
    rows, n, k = list(range(x.rank - 1)), x.rank - 1, x.rank
    if x.shape[-1] > 1 and w.c.chance(30):
        width, stride = w.c.between(1, min(3, x.shape[-1])), w.c.between(1, 2)
        columns = (x.shape[-1] - width) // stride + 1
        weights, last = (w.like(x.element, [width]), dims([k])), f"d{n} * {stride} + d{k}"
    else:
        columns, last = w.c.pick(w.sizes), f"d{k}"
        order = w.c.shuffled([n, k])
        weights = (
            w.like(x.element, [columns if d == n else x.shape[-1] for d in order]),
            dims(order),
        )
    out = accumulator(w, x.element, [*x.shape[:-1], columns], [*x.dynamic[:-1], *w.mask(1)])

    def payload(a, b, total):
        return arithmetic(w, "add", total, arithmetic(w, "mul", a, b, x.element), x.element)

    inputs = [(x, [*dims(rows), last]), weights]
    return bounded(w, w.generic(x.rank + 1, inputs, (out, dims([*rows, n])), payload))


def gather(w, x):
    if not x.rank or not prod(x.shape):
        return None
    along, regular = w.c.below(x.rank), w.c.chance(30)
    count = w.c.between(1, x.shape[along]) if regular else w.c.pick(w.sizes)
    rows = w.like("i32", [count])
    shape = [count if d == along else n for d, n in enumerate(x.shape)]
    size = w.size(x, along)

    def payload(row, _):
        indices = [w.emit(f"linalg.index {d} : index") for d in range(x.rank)]
        if regular:
            shift = w.index(x.shape[along] - count)
            indices[along] = w.emit(f"arith.addi {indices[along]}, {shift} : index")
        else:
            row = w.emit(f"arith.index_cast {w.emit(f'math.absi {row} : i32')} : i32 to index")
            indices[along] = w.emit(f"arith.remui {row}, {size} : index")
        return w.emit(f"tensor.extract {x.name}[{commas(indices)}] : {x.type}")

    output = w.empty(x.element, shape, x.dynamic), dims(range(x.rank))
    return w.generic(x.rank, [(rows, dims([along]))], output, payload)


def box(w, x):
    """The text of a slice of `x`, and the shape and mask of the part."""
    offsets, sizes, strides, shape, dynamic = [], [], [], [], []
    for d, whole in enumerate(x.shape):
        counters = [(name, count) for name, count in w.counters if 0 < count <= whole]
        if counters and w.c.chance(60):
            (offset, count), stride = w.c.pick(counters), 1
            size = w.c.pick([1, whole - count + 1])
        elif whole and w.c.chance(60):
            offset, stride = w.c.below(whole), w.c.pick([1, 1, 2, 3])
            size = w.c.between(min(1, *w.sizes), (whole - offset - 1) // stride + 1)
            offset, stride = (
                w.hidden_index(n) if w.c.chance(w.dynamism // 2) else n for n in (offset, stride)
            )
        else:
            offset, size, stride = 0, whole, 1
        hidden = x.dynamic[d] if size == whole else w.c.chance(w.dynamism)
        offsets.append(offset)
        strides.append(stride)
        sizes.append((w.size(x, d) if size == whole else w.find_size(size)) if hidden else size)
        if hidden or size != 1 or w.c.chance(50):
            shape.append(size)
            dynamic.append(hidden)
    return f"[{commas(offsets)}] [{commas(sizes)}] [{commas(strides)}]", shape, dynamic


def extract_slice(w, x, where=None):
    text, shape, dynamic = where or box(w, x)
    return w.define(
        x.element, shape, dynamic, f"tensor.extract_slice {x.name}{text} : {x.type} to RESULT"
    )


def insert_slice(w, x):
    text, shape, dynamic = where = box(w, x)
    if w.c.chance(60):
        old = extract_slice(w, x, where if w.c.chance(80) else None)
        part = transformed(w, old if list(old.shape) == shape else w.like(x.element, shape))
    else:
        part = w.like(x.element, shape)
    part = w.cast(part, dynamic)
    text = f"tensor.insert_slice {part.name} into {x.name}{text} : {part.type} into RESULT"
    return w.define(x.element, x.shape, x.dynamic, text)


def insert(w, x):
    if not prod(x.shape):
        return None
    value = combine(w, element_of(w, x), w.scalar(2, x.element), x.element)
    indices = commas(position(w, size) for size in x.shape)
    text = f"tensor.insert {value} into {x.name}[{indices}] : RESULT"
    return w.define(x.element, x.shape, x.dynamic, text)


def factors(w, size):
    first = w.c.pick([n for n in range(1, size + 1) if size % n == 0] or [2])
    return [first, size // first]


def collapse(w, x):
    if x.rank < 2:
        return None
    groups = [[0]]
    for d in range(1, x.rank):
        groups.append([d]) if w.c.chance(30) else groups[-1].append(d)
    shape = [prod(x.shape[d] for d in group) for group in groups]
    dynamic = [any(x.dynamic[d] for d in group) for group in groups]
    text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into RESULT"
    return w.define(x.element, shape, dynamic, text) if len(groups) < x.rank else None


def expand(w, x):
    if not 0 < x.rank < 5:
        return None
    along = w.c.below(x.rank)
    parts = factors(w, x.shape[along])
    shape = [*x.shape[:along], *parts, *x.shape[along + 1 :]]
    dynamic = [*x.dynamic[:along], False, *x.dynamic[along:]]
    sizes = [w.size(x, d) if x.dynamic[d] else n for d, n in enumerate(x.shape)]
    if x.dynamic[along]:
        parts[1] = w.emit(f"arith.divsi {sizes[along]}, {w.index(parts[0])} : index")
    sizes[along : along + 1] = parts
    groups = [[d + (d > along)] + [d + 1] * (d == along) for d in range(x.rank)]
    text = f"tensor.expand_shape {x.name} {groups} output_shape [{commas(sizes)}]"
    return w.define(x.element, shape, dynamic, f"{text} : {x.type} into RESULT")


def reshape(w, x):
    shape = factors(w, prod(x.shape))
    shape[1:] = factors(w, shape[1]) if w.c.chance(40) else shape[1:]
    dynamic = w.mask(len(shape))
    sizes = commas(
        w.find_size(n) if hidden else w.index(n) for n, hidden in zip(shape, dynamic, strict=True)
    )
    of = f"tensor<{len(shape)}xindex>"
    operand = w.emit(f"tensor.from_elements {sizes} : {of}")
    text = f"tensor.reshape {x.name}({operand}) : ({x.type}, {of}) -> RESULT"
    return w.define(x.element, shape, dynamic, text)


def cast(w, x):
    return w.cast(x, w.mask(x.rank))


def concatenated(w, parts, along, dynamic):
    shape = list(parts[0].shape)
    shape[along] = sum(part.shape[along] for part in parts)
    names, types = commas(p.name for p in parts), commas(p.type for p in parts)
    return w.define(
        parts[0].element,
        shape,
        dynamic,
        f"tensor.concat dim({along}) {names} : ({types}) -> RESULT",
    )


def concat(w, x):
    if not x.rank:
        return None
    along, parts = w.c.below(x.rank), [x]
    for _ in range(w.c.between(1, 2)):
        shape = [w.c.pick([n, 2]) if d == along else n for d, n in enumerate(x.shape)]
        other = w.like(x.element, shape)
        parts.append(w.cast(transformed(w, other) if w.c.chance(50) else other, x.dynamic))
    return concatenated(w, w.c.shuffled(parts), along, x.dynamic)


def pad(w, x):
    if not x.rank:
        return None
    amounts = [[w.c.pick([0, 0, 1, 2]) for _ in x.shape] for _ in range(2)]
    shape = [sum(sizes) for sizes in zip(x.shape, *amounts, strict=True)]
    low, high = (
        commas(
            w.hidden_index(n) if hidden and w.c.chance(30) else n
            for n, hidden in zip(side, x.dynamic, strict=True)
        )
        for side in amounts
    )
    indices, value = commas(f"{w.name()}: index" for _ in shape), w.scalar(5, x.element)
    region = f"{{\n^bb0({indices}):\ntensor.yield {value} : {x.element}\n}}"
    text = f"tensor.pad {x.name} low[{low}] high[{high}] {region} : {x.type} to RESULT"
    return w.define(x.element, shape, x.dynamic, text)


def select(w, x):
    other = w.cast(transformed(w, x) if w.c.chance(50) else w.like(x.element, x.shape), x.dynamic)
    return w.define(
        x.element, x.shape, x.dynamic, f"arith.select {flag(w)}, {x.name}, {other.name} : RESULT"
    )


def state(w, x):
    """Exchange a tensor with a global."""
    if not prod(x.shape):
        return None
    x, symbol = w.cast(x, [False] * x.rank), f"@state{len(w.globals)}"
    initial = f"{w.literal(x.element, x.shape)} : {x.type}"
    w.globals.append(f"ml_program.global private mutable {symbol}({initial}) : {x.type}")
    old = w.define(x.element, x.shape, x.dynamic, f"ml_program.global_load {symbol} : RESULT")
    w.tensors.append(old)
    new = w.cast(transformed(w, old) if w.c.chance(80) else x, x.dynamic)
    w.lines.append(f"ml_program.global_store {symbol} = {new.name} : {new.type}")
    return w.c.pick([old, new])


def transformed(w, x):
    """Another tensor of the shape and element type of `x`."""
    result = w.c.pick([elementwise, elementwise, insert, insert_slice, move])(w, x)
    fits = result is not None and (result.element, result.shape) == (x.element, x.shape)
    return result if fits else bounded(w, x)


def region_body(w, carried):
    """Some ops, and then a value for each of `carried`."""
    grow(w, w.c.below(3))
    values = [transformed(w, x) if w.c.chance(60) else w.like(x.element, x.shape) for x in carried]
    return [w.cast(value, x.dynamic) for value, x in zip(values, carried, strict=True)]


def renamed(w, tensors):
    return [replace(tensor, name=w.name()) for tensor in tensors]


def carried_with(w, x):
    return [x, *(w.pick() for _ in range(w.c.below(3)))]


def branch(w, x):
    results = renamed(w, carried := carried_with(w, x))
    condition, types = flag(w), commas(t.type for t in carried)
    w.lines.append(f"{commas(t.name for t in results)} = scf.if {condition} -> ({types}) {{")
    for end in "} else {", "}":
        with w.scope():
            values = carried if w.c.chance(30) else region_body(w, carried)
            w.lines += [f"scf.yield {handed_on(values)}", end]
    w.tensors += results[1:]
    return results[0]


def open_for(w, carried, trips):
    results, inner, counter = renamed(w, carried), renamed(w, carried), w.name()
    stop = w.hidden_index(trips) if w.c.chance(40) else w.index(trips)
    bounds = f"{w.index(0)} to {stop} step {w.index(1)}"
    initial = commas(f"{a.name} = {b.name}" for a, b in zip(inner, carried, strict=True))
    w.lines.append(
        f"{commas(t.name for t in results)} = scf.for {counter} = {bounds}"
        f" iter_args({initial}) -> ({commas(t.type for t in carried)}) {{"
    )
    return results, inner, counter


def for_loop(w, x):
    trips = w.c.pick([2, 3, 1, 0])
    results, inner, counter = open_for(w, carried_with(w, x), trips)
    with w.scope(*inner):
        w.counters.append((counter, trips))
        w.lines += [f"scf.yield {handed_on(region_body(w, inner))}", "}"]
    w.tensors += results[1:]
    return results[0]


def growing_loop(w, x):
    """The carried tensor is longer after each iteration."""
    if not x.rank:
        return None
    trips, dynamic = w.c.below(4), [True, *x.dynamic[1:]]
    (result,), (inner,), _ = open_for(w, [w.cast(x, dynamic)], trips)
    with w.scope():
        longer = concatenated(w, [inner, w.cast(transformed(w, x), dynamic)], 0, dynamic)
        w.lines += [f"scf.yield {handed_on([longer])}", "}"]
    return replace(result, shape=(x.shape[0] * (trips + 1), *x.shape[1:]))


def while_loop(w, x):
    carried = carried_with(w, x)
    results, tested, inner = (renamed(w, carried) for _ in range(3))
    trips, (before, after) = w.c.below(4), (w.name(), w.name())
    start, stop, one = w.index(0), w.hidden_index(trips), w.index(1)
    initial = commas(f"{a.name} = {b.name}" for a, b in zip(tested, carried, strict=True))
    types = commas(["index", *(t.type for t in carried)])
    names = commas([w.name(), *(t.name for t in results)])
    w.lines.append(
        f"{names} = scf.while ({before} = {start}, {initial}) : ({types}) -> ({types}) {{"
    )
    with w.scope(*tested):
        passed = region_body(w, tested) if w.c.chance(30) else tested
        going = w.emit(f"arith.cmpi slt, {before}, {stop} : index")
        w.lines.append(f"scf.condition({going}) {handed_on(passed, (before, 'index'))}")
    w.lines.append(
        f"}} do {{\n^bb0({commas([f'{after}: index', *(f'{t.name}: {t.type}' for t in inner)])}):"
    )
    with w.scope(*inner):
        w.counters.append((after, trips))
        values, following = region_body(w, inner), w.emit(f"arith.addi {after}, {one} : index")
        w.lines += [f"scf.yield {handed_on(values, (following, 'index'))}", "}"]
    w.tensors += results[1:]
    return results[0]


STEPS = (
    [elementwise] * 5 + [move, reduce, extract_slice] * 2 + [contract, gather, insert_slice, insert]
)
STEPS += [collapse, collapse, expand, reshape, cast, scan, concat, pad, select, state]
CONTROL = [branch, for_loop, for_loop, while_loop, growing_loop]


def grow(w, steps):
    for _ in range(steps):
        step = w.c.pick(CONTROL if w.depth < 2 and w.c.chance(12) else STEPS)
        result = step(w, w.pick())
        if result is not None and prod(result.shape) <= MOST_ELEMENTS:
            w.tensors.append(result)


def random_graph(c):
    w = GraphWriter(c)
    w.tensors.append(w.source(c.pick(w.elements), w.shape()))
    grow(w, c.between(1, 12))
    results = [w.tensors[-1], *(w.pick() for _ in range(c.below(3)))]
    arguments = [value for _, _, value in w.arguments]
    options = {"harts": c.pick([None, None, 1, 3])}
    if c.chance(25):
        options["machine"] = {"tcdm_bytes": 32768}
    return Case(w.text(results), arguments, options)
