"""If, Loop and Scan."""

from collections.abc import Sequence
from typing import Any, cast

from snitch_backend.importers.onnx_layer.control import branch, repeat_while, scan
from snitch_backend.importers.onnx_layer.elements import (
    Unsupported,
)
from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.rules.sequences import Tensors
from snitch_backend.importers.onnx_layer.values import END, Value
from snitch_backend.importers.onnx_layer.walk import (
    Subgraph,
    names_read,
    needed_for,
)

_MOST_TRIPS_COUNTED = 1024
"""At compile time. A longer loop is counted when it runs."""


@rule("If", typed=False)
def either(
    g: Graph, condition: Value, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Value]:
    return branch(condition, then_branch, else_branch)


@rule("Scan", typed=False)
def over_rows(
    g: Graph,
    *inputs: Value,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    carried = len(inputs) - num_scan_inputs

    def entry(listed: Sequence[int], n: int) -> int:
        return listed[n] if listed else 0

    tables = [x.move_axis(entry(scan_input_axes, n), 0) for n, x in enumerate(inputs[carried:])]

    def step(number: Value, states: list[Value]) -> list[Value]:
        numbers = (
            -1 - number if entry(scan_input_directions, n) else number for n in range(len(tables))
        )
        return body(*states, *map(Value.take, tables, numbers))

    results = scan(g, tables[0].size(0), list(inputs[:carried]), step)
    for n, rows in enumerate(results[carried:]):
        rows = rows.slice(0, -1, -END, -1) if entry(scan_output_directions, n) else rows
        results[carried + n] = rows.move_axis(0, entry(scan_output_axes, n))
    return results


def _appended(body: Subgraph, position: int) -> str:
    """The tensor that the body adds to the end of a sequence that it carries."""
    sequence, result = body.inputs[2 + position], body.outputs[1 + position]
    users = [node for node in body.proto.node if sequence in names_read(node)]
    if [(n.op_type, len(list(filter(None, n.input))), *n.output) for n in users] != [
        ("SequenceInsert", 2, result)
    ]:
        raise Unsupported("its body may only append to a sequence; use a scan output instead")
    return users[0].input[1]


def _deciding(body: Subgraph, carried: int) -> list[int]:
    """The positions of the carried values that the condition depends on."""
    found: list[int] = []
    while True:
        names = {body.outputs[0], *(body.outputs[1 + n] for n in found)}
        needed_for(body.proto.node, names)
        if (more := [n for n in range(carried) if body.inputs[2 + n] in names]) == found:
            return found
        found = more


def _while(
    body: Subgraph, limit: Value | None, going: Value, start: list[Any], positions: list[int]
) -> list[Value]:
    """Run the loop on the carried values at `positions`. Gives the trip count, and then those."""
    g = going.graph
    outputs = [body.outputs[0], *(body.outputs[1 + n] for n in positions)]

    def within(going: Value, number: Value) -> Value:
        return going.reshape() if limit is None else going.reshape() & (number < limit)

    def step(values: list[Value]) -> list[Value]:
        given = dict(zip(positions, values[2:], strict=True))
        states = (given.get(n) for n in range(len(start)))
        going, *results = body(values[1], g.constant(True), *states, outputs=outputs)
        return [within(going, values[1] + 1), values[1] + 1, *results]

    first = [within(going, g.integers(0)), g.integers(0), *(start[n] for n in positions)]
    values, mark = first, len(g.text.lines)
    for _ in range(_MOST_TRIPS_COUNTED):
        if any(value.array is None for value in values):
            break
        if not values[0].number():
            return values[1:]
        values = step(values)
    del g.text.lines[mark:]
    return repeat_while(first, step)[1:]


def _never_stops(body: Subgraph, going: Value) -> bool:
    name = body.outputs[0]
    producers = {output: node for node in body.proto.node for output in node.output}
    while name in producers and producers[name].op_type == "Identity":
        name = producers[name].input[0]
    return going.number() is True and name == body.inputs[1]


@rule("Loop", typed=False)
def loop(
    g: Graph, limit: Value | None = None, going: Value | None = None, *start: Any, body: Subgraph
) -> list[Any]:
    """Scan outputs need the trip count beforehand. If a condition decides, a first loop counts."""
    limit = limit and limit.reshape()
    tensors = [n for n, value in enumerate(start) if isinstance(value, Value)]
    sequences = [n for n, value in enumerate(start) if isinstance(value, Tensors)]
    stacked = [*(_appended(body, n) for n in sequences), *body.outputs[1 + len(start) :]]
    if limit is not None and (going is None or _never_stops(body, going)):
        count = limit.op("Max", 0)
    elif going is None and limit is None:
        raise Unsupported("it has neither a trip count nor a condition, so it never ends")
    elif not stacked:
        return _while(body, limit, cast(Value, going), list(start), tensors)[1:]
    else:
        count = _while(body, limit, cast(Value, going), list(start), _deciding(body, len(start)))[0]

    def step(number: Value, values: list[Value]) -> list[Value]:
        states = map(dict(zip(tensors, values, strict=True)).get, range(len(start)))
        outputs = [*(body.outputs[1 + n] for n in tensors), *stacked]
        return body(number, g.constant(True), *states, outputs=outputs)

    trips = count if count.array is None else count.number()
    results = iter(scan(g, trips, [start[n] for n in tensors], step))
    final: dict[int, Any] = {n: next(results) for n in tensors}
    final |= {n: Tensors((*start[n].chunks, next(results))) for n in sequences}
    return [*(final[n] for n in range(len(start))), *results]
