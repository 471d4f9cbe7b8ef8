"""Jumps of every length, assembled, and followed through the image to their targets."""

from itertools import count
from random import Random

import numpy as np
import pytest

from snitch_isa.linker import link
from snitch_isa.machine import Machine
from snitch_isa.program import Label, Program
from snitch_lowering.riscv.instructions import MARK, Instruction
from snitch_lowering.riscv.layout import assembled
from snitch_lowering.riscv.registers import ZERO
from snitch_lowering.riscv.relax import relax
from tests.lowering.riscv.harness import run
from tests.support.fetch import aliasing_jumps

FILLER = Instruction("fence", immediates=(15, 15))


def jump(mnemonic, label):
    return Instruction(mnemonic, None, () if mnemonic == "j" else (ZERO, ZERO), (label,))


def mark(label):
    return Instruction(MARK, immediates=(label,))


def relaxed(code):
    return relax(code, (f".L{n}" for n in count()))


def linked(code, offset=0):
    program = Program()
    program.section(".text").extend([Label("_start"), *map(assembled, [FILLER] * offset + code)])
    return link(program)


@pytest.mark.parametrize("mnemonic", ["j", "beq", "loop"])
def test_no_length_near_4_kib_aliases_at_any_place_in_a_line(mnemonic):
    unguarded = 0
    for between in (1007, 1008, 1009, 1022, 1023, 1024, 1038, 1039, 1040):
        body = [FILLER] * between
        if mnemonic == "loop":
            code = [mark("to"), *body, jump("bne", "to")]
        else:
            code = [jump(mnemonic, "to"), *body, mark("to")]
        for offset in 0, 1, 14, 15:
            assert not aliasing_jumps(linked(relaxed(code), offset))
            unguarded += len(aliasing_jumps(linked(code, offset)))
    assert unguarded


def test_many_crossing_jumps_are_settled_together_and_need_no_help_from_the_assembler():
    random, code = Random(0), []
    for n in range(40):
        code += [mark(f"top{n}")] + [FILLER] * random.choice((0, 30, 500))
        code += [jump(random.choice(("j", "blt")), f"end{random.randrange(8)}") for _ in range(20)]
    for n in reversed(range(40)):
        code += [jump("bne", f"top{n}")] + [mark(f"end{n}")] * (n < 8) + [FILLER] * 7
    assert aliasing_jumps(linked(code))
    image = linked(code := relaxed(code))
    assert not aliasing_jumps(image)
    assert image.end - Machine.dram_base == 4 * sum(each.mnemonic != MARK for each in code)


def test_a_loop_and_a_branch_longer_than_a_jal_reaches(monkeypatch):
    """The reach is cut down, since a mebibyte of code takes too long for every run of the tests."""
    for module in "relax", "frame":
        monkeypatch.setattr(f"snitch_lowering.riscv.{module}.JUMP_REACH_BYTES", 5000)
    buffer, values = "memref<?xi32>", range(24)
    loads = [
        f"%n{n} = arith.constant {n} : index %v{n} = memref.load %a[%n{n}] : {buffer}"
        for n in values
    ]
    stores = [f"memref.store %v{23 - n}, %a[%n{n}] : {buffer}" for n in values]
    text = f"""func.func @f(%a: {buffer}, %b: memref<?xindex>) {{
      {" ".join(loads)}
      %trips = memref.load %b[%n0] : memref<?xindex>
      scf.for %i = %n0 to %trips step %n1 {{
        {" ".join(stores * 60)}
      }}
      return
    }}"""
    for trips in 0, 2:
        _, result, _ = run(text, np.arange(24, dtype=np.int32), np.array([trips], np.int32))
        assert result.tolist() == sorted(values, reverse=bool(trips))
