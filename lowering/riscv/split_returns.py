"""Gives each side of a function's last branch its own return.

The DMA hart's program and the compute harts' then share no registers, and each saves only what it
uses.
"""

from lowering.riscv.code import Block, If, Return


def split_returns(block: Block) -> None:
    match block.nodes[-2:]:
        case [If(unlikely=False) as branch, Return() as leave]:
            block.nodes.pop()
            for side in branch.then, branch.otherwise:
                yielded = dict(zip(branch.results, side.yields, strict=True))
                values = [(yielded.get(value, value), place) for value, place in leave.values]
                side.nodes.append(Return(values))
                side.yields = []
                split_returns(side)
            branch.results = []
        case _:
            pass
