"""Loops, branches and checks, written in `scf` and `cf`.

IREE's own `Loop` has no scan outputs and needs a trip count, and its `If` loses constants.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from snitch_backend.importers.onnx_layer.elements import INT64, Unsupported
from snitch_backend.importers.onnx_layer.graph import Graph
from snitch_backend.importers.onnx_layer.text import quoted, tensor_type
from snitch_backend.importers.onnx_layer.values import Shape, Size, Value

Values = list[Value]


def _type(value: Value, shape: Shape | None = None) -> str:
    return tensor_type(value.dtype, value.shape if shape is None else shape)


def _types(values: Values) -> str:
    return ", ".join(map(_type, values))


def _common(a: Value, b: Value) -> Value:
    """A value, yet to be defined, of a type that can hold either."""
    if (a.rank, a.dtype) != (b.rank, b.dtype):
        raise Unsupported("the rank or the type of a result depends on the path taken; fix both")
    shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
    return a.graph.new(a.dtype, shape)


def _cast_all(g: Graph, values: Values, like: Values) -> list[str]:
    return [g.text.builtin(v, other.shape) for v, other in zip(values, like, strict=True)]


def _bind_all(g: Graph, like: Values, names: Sequence[str]) -> Values:
    pairs = zip(like, names, strict=True)
    return [g.text.bind(g.new(value.dtype, value.shape), name) for value, name in pairs]


def require(condition: Value, message: str) -> None:
    """End the run with `message` unless the condition holds."""
    text = condition.graph.text
    if not condition.number():
        message = f"{text.origins[text.origin - 1].description}: {message}"
        text.add(f"cf.assert {text.element(condition)}, {quoted(message)}")


def _copied(value: Value) -> Value:
    """IREE turns a branch that only passes tensors on into a select, which it then refuses."""
    g, of = value.graph, _type(value)
    dynamic = ", ".join(g.text.index(size) for size in value.sizes if isinstance(size, Value))
    empty = g.text.define(f"tensor.empty({dynamic}) : {of}")
    copy = f"linalg.copy ins({g.text.builtin(value)} : {of}) outs({empty} : {of}) -> {of}"
    return g.text.bind(g.new(value.dtype, value.shape), g.text.define(copy))


def branch(condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
    if condition.array is not None:
        return then() if condition.number() else otherwise()
    g, flag = condition.graph, condition.graph.text.element(condition)
    outer = g.text.lines
    sides: list[tuple[list[str], Values]] = []
    for side in then, otherwise:
        g.text.lines = []
        sides.append((g.text.lines, side()))
    results = [_common(a, b) for a, b in zip(sides[0][1], sides[1][1], strict=True)]
    for lines, values in sides:
        g.text.lines = lines
        yielded = _cast_all(g, list(map(_copied, values)), results)
        g.text.add(f"scf.yield {', '.join(yielded)} : {_types(results)}")
    g.text.lines, names = outer, [g.text.name() for _ in results]
    outer.append(f"{', '.join(names)} = scf.if {flag} -> ({_types(results)}) {{")
    outer += (*sides[0][0], "} else {", *sides[1][0])
    g.text.add("}")
    return _bind_all(g, results, names)


def choose(cases: Sequence[tuple[Value, Callable[[], Values]]], what: str) -> Values:
    """The first case whose condition holds, among all that an operand `what` may ask for."""
    if not cases:
        raise Unsupported(f"no {what} can give the declared shape; make it an initializer")
    (condition, build), *others = cases
    if others:
        return branch(condition, build, lambda: choose(others, what))
    require(condition, f"the given {what} cannot give the shape that the model declares")
    return build()


class _Body(NamedTuple):
    carried: Values
    """Their types hold for every iteration."""
    arguments: list[str]
    lines: list[str]


def _trace(g: Graph, start: Values, body: Callable[[Values], Values]) -> _Body:
    """Build the body, again with fewer sizes fixed for as long as it changes one."""
    outer, carried = g.text.lines, start
    while True:
        g.text.lines, arguments = [], [g.text.name() for _ in start]
        results = body(_bind_all(g, carried, arguments))
        common = [_common(a, b) for a, b in zip(carried, results, strict=True)]
        if all(a.shape == b.shape for a, b in zip(carried, common, strict=True)):
            break
        carried = common
    g.text.add(f"scf.yield {', '.join(_cast_all(g, results, carried))} : {_types(carried)}")
    lines, g.text.lines = g.text.lines, outer
    return _Body(carried, arguments, lines)


def _initialized(g: Graph, traced: _Body, start: Values) -> str:
    pairs = zip(traced.arguments, _cast_all(g, start, traced.carried), strict=True)
    return ", ".join(f"{argument} = {value}" for argument, value in pairs)


def repeat_while(start: Values, body: Callable[[Values], Values]) -> Values:
    """The first of the values is the condition."""
    g = start[0].graph
    traced = _trace(g, start, body)
    types, names = _types(traced.carried), [g.text.name() for _ in start]
    tested = traced._replace(arguments=[g.text.name() for _ in start])
    head = f"scf.while ({_initialized(g, tested, start)}) : ({types}) -> ({types})"
    g.text.lines.append(f"{', '.join(names)} = {head} {{")
    flag = g.text.element(_bind_all(g, traced.carried[:1], tested.arguments[:1])[0])
    g.text.add(f"scf.condition({flag}) {', '.join(tested.arguments)} : {types}")
    pairs = zip(traced.arguments, traced.carried, strict=True)
    block = f"^bb0({', '.join(f'{name}: {_type(value)}' for name, value in pairs)}):"
    g.text.lines += ("} do {", block, *traced.lines)
    g.text.add("}")
    return _bind_all(g, traced.carried, names)


def _with_row(rows: Value, row: Value, position: str) -> Value:
    g, row = rows.graph, row.unsqueeze(0)
    row = g.refined(row, (1, *rows.shape[1:]))
    offsets = ", ".join([position, *["0"] * (row.rank - 1)])
    sizes = ", ".join(str(n) if isinstance(n, int) else g.text.index(n) for n in row.sizes)
    inserted = g.text.define(
        f"tensor.insert_slice {g.text.builtin(row)} into {g.text.builtin(rows)}[{offsets}] "
        f"[{sizes}] [{', '.join(['1'] * row.rank)}] : {_type(row)} into {_type(rows)}"
    )
    return g.text.bind(g.new(rows.dtype, rows.shape), inserted)


def scan(
    g: Graph,
    count: Size,
    start: Values,
    body: Callable[[Value, Values], Values],
    rows_like: Values | None = None,
) -> Values:
    """Call `body` with each iteration's number and the carried values, which it gives anew.

    What it gives beyond those is stacked along a new first axis. `rows_like` has the shapes of
    those rows; without it, the first iteration tells them.
    """
    carried, mark = len(start), len(g.text.lines)
    if rows_like is None or count == 1:
        first = body(g.integers(0), start)
        rows_like = first[carried:]
        if count == 1:
            return [*first[:carried], *(row.unsqueeze(0) for row in rows_like)]
        if all(row.is_static for row in rows_like):
            del g.text.lines[mark:]
    start = [*start, *(g.full([count, *row.sizes], 0, row.dtype) for row in rows_like)]
    position = g.text.name()

    def iteration(values: Values) -> Values:
        number = g.text.define(f"arith.index_cast {position} : index to i64")
        number = g.text.define(f"tensor.from_elements {number} : tensor<i64>")
        results = body(g.text.bind(g.new(INT64, ()), number), values[:carried])
        pairs = zip(values[carried:], results[carried:], strict=True)
        return [*results[:carried], *(_with_row(rows, row, position) for rows, row in pairs)]

    traced = _trace(g, start, iteration)
    names = [g.text.name() for _ in start]
    bounds = f"{position} = {g.text.index(0)} to {g.text.index(count)} step {g.text.index(1)}"
    head = f"scf.for {bounds} iter_args({_initialized(g, traced, start)})"
    g.text.lines += (f"{', '.join(names)} = {head} -> ({_types(traced.carried)}) {{", *traced.lines)
    g.text.add("}")
    return _bind_all(g, traced.carried, names)
