"""Removes instructions, carried values, branches and loops that nothing with an effect needs."""

from itertools import compress

from snitch_lowering.riscv.code import Block, If, Node, RvFunction, RvLoop
from snitch_lowering.riscv.instructions import UNDEFINED, Effect, Instruction
from snitch_lowering.riscv.registers import Value

Item = Node | Value

_NOTHING = Instruction(UNDEFINED)


def remove_dead_code(function: RvFunction) -> None:
    needs: dict[Item, list[Item]] = {}
    pending: list[Item] = []
    _connect(function.body, [], needs, pending)
    live: set[Item] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs.get(item, ())
    _sweep(function.body, live)


def _connect(
    block: Block, around: list[Item], needs: dict[Item, list[Item]], roots: list[Item]
) -> None:
    for node in block.nodes:
        if isinstance(node, Instruction):
            needs[node] = [*node.sources, *around]
            if node.effect in (Effect.STORE, Effect.ORDERED) or node.uses_stream:
                roots.append(node)
            elif node.result is not None:
                needs[node.result] = [node]
            continue
        needs[node] = [*(node.control_values if type(node) is RvLoop else node.sources), *around]
        if isinstance(node, If):
            yields = zip(node.results, node.then.yields, node.otherwise.yields, strict=True)
            needs.update((result, [node, a, b]) for result, a, b in yields)
        elif isinstance(node, RvLoop):
            lists = node.parameters, node.initial, node.body.yields, node.results
            for parameter, initial, yielded, result in zip(*lists, strict=True):
                needs[result] = [node, yielded]
                needs[parameter] = [result, initial]
        else:
            roots.append(node)
        for inner in node.blocks:
            _connect(inner, [node], needs, roots)


def _sweep(block: Block, live: set[Item]) -> None:
    block.nodes = [node for node in block.nodes if node in live]
    for node in block.nodes:
        if not isinstance(node, If | RvLoop):
            continue
        kept = [result in live for result in node.results]
        node.results = list(compress(node.results, kept))
        if isinstance(node, RvLoop):
            node.parameters = list(compress(node.parameters, kept))
            pairs = zip(node.parameters, compress(node.initial, kept), strict=True)
            node.initial = [
                initial if parameter in live else Value(parameter.is_float, remat=_NOTHING)
                for parameter, initial in pairs
            ]
        for inner in node.blocks:
            inner.yields = list(compress(inner.yields, kept))
            _sweep(inner, live)
