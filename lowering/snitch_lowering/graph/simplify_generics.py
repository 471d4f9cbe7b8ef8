"""Rebuild each generic with only the loops, operands and results that it needs."""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import SSAValue

from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.operations import element_of, erase, is_deeply_pure, used_values
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.composer import Composer, without_unit_loops
from snitch_lowering.graph.structured import Structured
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def _live_outputs(generic: Structured) -> list[int]:
    """The results that are used, and those whose running value the others depend on."""
    live = [k for k, result in enumerate(generic.op.results) if result.first_use is not None]
    live = live or [0]
    accumulators = generic.payload.args[len(generic.inputs) :]
    while len(live) < len(generic.outputs):
        needed = {generic.yielded[k] for k in live}
        for op in reversed(list(generic.payload.ops)[:-1]):
            if not needed.isdisjoint(op.results) or not is_deeply_pure(op):
                needed.update(used_values(op))
        more = [k for k, value in enumerate(accumulators) if value in needed and k not in live]
        if not more:
            break
        live += more
    return sorted(live)


def simplify(builder: TensorBuilder, generic: Structured) -> None:
    kept, loops = without_unit_loops(generic.bounds)
    parallel = generic.parallel
    composer = Composer(builder, [generic.bounds[d] for d in kept], [parallel[d] for d in kept])
    arguments: list[SSAValue | None] = [None] * len(generic.payload.args)
    for k in generic.read_inputs:
        arguments[k] = composer.read(generic.input_at(k, loops))
    live = _live_outputs(generic)
    for k in range(len(generic.outputs)):
        output = generic.output_at(k, loops)
        if k in live and not generic.overwrites(k):
            arguments[len(generic.inputs) + k] = composer.update(output)
            continue
        if generic.reads_output(k):
            arguments[len(generic.inputs) + k] = composer.read(output)
        if k in live:
            fresh = builder.empty(builder.shapes.sizes(output.tensor), element_of(output.tensor))
            composer.update(Element(fresh, output.indices))
    yielded = generic.inline(composer.body, loops, arguments)
    for k, result in zip(live, composer.finish([yielded[k] for k in live]), strict=True):
        builder.replace(generic.op.results[k], result)
    erase(generic.op)


@dataclass(frozen=True)
class SimplifyGenericsPass(TensorPass):
    """Fold views, transpositions, broadcasts and fills into the maps and payloads of their users.

    Loops of one iteration and dead results go. An output that is overwritten starts from
    `tensor.empty`, and its old value, if the payload reads that, becomes an input.
    """

    name = "simplify-generics"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.walk(function):
            if (generic := Structured.of(shapes, op)) is None:
                continue
            if 0 in generic.bounds:
                TensorBuilder(shapes, op).replace_origin(generic.op.outputs)
            else:
                simplify(TensorBuilder(shapes, op), generic)
