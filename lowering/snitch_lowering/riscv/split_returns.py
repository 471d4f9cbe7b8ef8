"""Gives each side of a function's last branch its own return.

The DMA hart's program and the compute harts' then share no registers, and each saves only what it
uses.
"""

from dataclasses import replace

from snitch_lowering.riscv.code import Block, If, Return
from snitch_lowering.riscv.instructions import Instruction


def split_returns(block: Block) -> None:
    *nodes, leave = block.nodes
    assert isinstance(leave, Return)
    fences: list[Instruction] = []
    while nodes and isinstance(last := nodes[-1], Instruction) and last.mnemonic == "fence":
        fences.append(last)
        nodes.pop()
    if not nodes or not isinstance(branch := nodes[-1], If) or branch.unlikely:
        return
    block.nodes = nodes
    for side in branch.then, branch.otherwise:
        yielded = dict(zip(branch.results, side.yields, strict=True))
        values = [(yielded.get(value, value), place) for value, place in leave.arguments]
        side.nodes += [*map(replace, fences), Return(values)]
        side.yields = []
        split_returns(side)
    branch.results = []
