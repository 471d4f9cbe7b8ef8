"""Gives each instruction that overwrites an operand (`vfmac`, `vfsum`) a copy that it may destroy.

Doing so before scheduling lets the copies be issued early enough.
"""

from snitch_lowering.riscv.code import Node, RvFunction
from snitch_lowering.riscv.instructions import Instruction, move
from snitch_lowering.riscv.liveness import Liveness
from snitch_lowering.riscv.registers import Value


def copy_accumulators(function: RvFunction) -> None:
    every = function.body.walk()
    accumulating = [node for node in every if isinstance(node, Instruction) and node.reads_result]
    dying = Liveness(function).dying if accumulating else {}
    shared = {node for node in accumulating if node.sources[-1] not in dying[node]}
    for block in function.body.all_blocks() if shared else ():
        nodes: list[Node] = []
        for node in block.nodes:
            if isinstance(node, Instruction) and node in shared:
                nodes.append(move(copy := Value(is_float=True), node.sources[-1]))
                node.sources = *node.sources[:-1], copy
            nodes.append(node)
        block.nodes = nodes
