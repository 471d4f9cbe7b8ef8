import pytest

from snitch_lowering.riscv.code import MARK, Instruction
from snitch_lowering.riscv.guard_far_jumps import guard_far_jumps


@pytest.mark.parametrize(
    ("between", "guarded"), [(10, False), (1010, True), (1023, True), (1500, False), (2050, True)]
)
def test_a_jump_of_about_4_kib_is_hidden_behind_a_backward_branch(between, guarded):
    def filler(count):
        return [Instruction("fence", None, (), ()) for _ in range(count)]

    jump, target = (Instruction(name, None, (), (".Lend",)) for name in ("j", MARK))
    code = guard_far_jumps([*filler(1), jump, *filler(between), target], ".L")
    start = [instruction.mnemonic for instruction in code[: code.index(jump)]]
    assert start == ([MARK, "fence", "bne"] if guarded else ["fence"])
