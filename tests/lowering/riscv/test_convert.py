"""Every level of the back end verifies, prints, parses, and goes on to the same code."""

import pytest
from xdsl.dialects.builtin import ModuleOp

from snitch_isa.instructions import BY_MNEMONIC
from snitch_lowering import kernel
from snitch_lowering.dialects import rv
from snitch_lowering.printing import module_text
from snitch_lowering.read import make_context, parse
from snitch_lowering.riscv import PASSES
from snitch_lowering.riscv.code import Block, RvFunction
from snitch_lowering.riscv.convert import OpWriter, read_functions
from snitch_lowering.riscv.instructions import Instruction
from snitch_lowering.riscv.passes import assembly_of
from snitch_lowering.riscv.registers import ZERO, Value
from tests.lowering.riscv.test_calls import outliner, program
from tests.lowering.riscv.test_selection import RandomProgram
from tests.support.running import lowered


def read_again(module):
    module.verify()
    return parse(module_text(module), "level.mlir")


def check_levels(module):
    expected = assembly_of(module.clone())
    for step in PASSES:
        step.apply(make_context(), module)
        module = read_again(module)
    assert assembly_of(module) == expected


@pytest.mark.parametrize("seed", range(2))
def test_integer_programs(seed):
    check_levels(parse(RandomProgram(seed).text, "test.mlir"))


def test_streams_transfers_and_calls():
    module = lowered(program(3)[0], "cluster")
    outliner(3)("cluster", module)
    for step in kernel.PASSES:
        step.apply(make_context(), module)
    check_levels(module)


def test_each_instruction_on_registers_alone_keeps_its_operands():
    kinds = {"rd": False, "rs1": False, "rs2": False, "frd": True, "frs1": True, "frs2": True}
    kinds["frs3"] = True
    body, arguments = Block(), []
    for row in BY_MNEMONIC.values():
        fields = [field for field in row.fields if not field.startswith("rm")]
        if fields[:1] in (["rd"], ["frd"]) and kinds.keys() >= set(fields):
            result, *sources = (Value(kinds[f]) for f in fields + fields[:1] * row.reads_rd)
            body.nodes.append(Instruction(row.mnemonic, result, tuple(sources)))
            arguments += ((source, ZERO) for source in sources)
    module = ModuleOp([OpWriter(False).function(RvFunction("f", arguments, body))])
    (read,) = read_functions(read_again(module))
    assert [node.mnemonic for node in read.body.nodes] == [node.mnemonic for node in body.nodes]
    assert [s for node in read.body.nodes for s in node.sources] == [a for a, _ in read.arguments]
    ours = {op.mnemonic.data for op in module.walk() if isinstance(op, rv.AnyInstructionOp)}
    assert ours.isdisjoint(("fadd.d", "vfmac.s", "mulhu")) and "vfmac.h" in ours
