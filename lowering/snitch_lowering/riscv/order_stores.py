"""Fences FP accesses after integer stores, which the hardware does not order.

A buffer has one element type, so the two meet only where storage is reused or viewed as another
type. The buffers that one innermost loop reaches are in use together and therefore apart.
"""

from collections.abc import Sequence

from snitch_lowering.riscv.code import (
    Block,
    Effect,
    If,
    Instruction,
    Loop,
    Node,
    memory_fence,
    walk,
)

Roots = frozenset[object]
"""Where accesses lie. None is anywhere."""


def order_stores(block: Block, stored: Roots = frozenset()) -> Roots:
    """Gives the roots of the integer stores that may be in flight after the block."""
    nodes: list[Node] = []
    for node in block.nodes:
        if isinstance(node, If):
            stored = order_stores(node.then, stored) | order_stores(node.otherwise, stored)
        elif isinstance(node, Loop) and any(isinstance(n, Loop) for n in walk(node.body)):
            stored = order_stores(node.body, stored | _unfenced(node.body))
        elif isinstance(node, Instruction) and node.mnemonic == "fence":
            stored = frozenset()
        elif isinstance(node, Loop) or (
            isinstance(node, Instruction) and node.effect is not Effect.NONE
        ):
            inside = list(walk(node.body)) if isinstance(node, Loop) else [node]
            reached = _roots(inside, ("fload", "fstore"))
            if stored and reached and (None in stored | reached or stored & reached):
                nodes.append(memory_fence())
                stored = frozenset()
            stored |= _unfenced(node.body if isinstance(node, Loop) else Block([node]))
        nodes.append(node)
    block.nodes = nodes
    return frozenset() if block.returns else stored


def _roots(nodes: Sequence[Node], units: tuple[str, ...]) -> Roots:
    return frozenset(
        node.root
        for node in nodes
        if isinstance(node, Instruction) and node.effect is not Effect.NONE and node.unit in units
    )


def _unfenced(block: Block) -> Roots:
    """The roots of the integer stores after the block's own last fence."""
    fences = (
        i for i, n in enumerate(block.nodes) if isinstance(n, Instruction) and n.mnemonic == "fence"
    )
    return _roots(list(walk(Block(block.nodes[max(fences, default=0) :]))), ("store",))
