"""Gives each jump a form that reaches its target, and a length that cannot starve fetch.

A hart prefetches the target of the next `jal` or backward branch in its line. If the two lines are
a multiple of 4 KiB apart, it drops the target and asks again for as long as it waits there, and a
few such harts shut out every other hart's fetch (docs/hardware.md#timing). So no length may come
within a line of such a multiple. That holds wherever the code is placed.

Padding goes at the lower end of a jump's span, and the code is laid out from its end. Then nothing
that is added changes the length of a jump that has been settled.
"""

from collections.abc import Iterator

from snitch_isa.fields import FIELDS
from snitch_isa.machine import Machine
from snitch_lowering.riscv.code import NEGATED
from snitch_lowering.riscv.instructions import MARK, Instruction
from snitch_lowering.riscv.words import fits_immediate

JUMP_REACH_BYTES = FIELDS["jump"].values[-1]
_BRANCH_REACH_BYTES = FIELDS["branch"].values[-1]
_ALIAS_BYTES = 4096
_BRANCH, _JUMP, _TAIL = range(3)
_SIZES = {MARK: 0, "la": 8, "call": 8, "tail": 8}


def _size_bytes(instruction: Instruction) -> int:
    if instruction.mnemonic != "li":
        return _SIZES.get(instruction.mnemonic, 4)
    value = int(instruction.immediates[0])
    return 4 if fits_immediate(value) or value % 4096 == 0 else 8


def _plan(length: int, is_prefetched: bool) -> tuple[int, int]:
    """The shortest form, and the bytes of padding. A forward branch is not prefetched."""
    if length <= _BRANCH_REACH_BYTES and not is_prefetched:
        return _BRANCH, 0
    margin = Machine.icache_line_bytes
    multiple, past = divmod(length + margin - 4, _ALIAS_BYTES)
    padding = max(2 * margin - 4 - past, 0) if multiple else 0
    if length + padding > JUMP_REACH_BYTES:
        return _TAIL, 0
    return _BRANCH if length + padding <= _BRANCH_REACH_BYTES else _JUMP, padding


def _with_label(mnemonic: str, label: int | str) -> Instruction:
    return Instruction(mnemonic, immediates=(label,))


def _gap(size_bytes: int, end: str) -> list[Instruction]:
    nops = [Instruction("nop")] * (size_bytes // 4 - 1)
    return [_with_label("j", end), *nops, _with_label(MARK, end)] if size_bytes else []


def _jump(jump: Instruction, form: int, padding: int, labels: Iterator[str]) -> list[Instruction]:
    """`tail` overwrites t1, which code of that length leaves alone."""
    if form == _BRANCH:
        return [jump]
    code = [_with_label("j" if form == _JUMP else "tail", jump.immediates[0])]
    code += _gap(padding, next(labels))
    if jump.mnemonic == "j":
        return code
    skip = Instruction("b" + NEGATED[jump.mnemonic[1:]], None, jump.sources, (next(labels),))
    return [skip, *code, _with_label(MARK, skip.immediates[0])]


def relax(code: list[Instruction], labels: Iterator[str]) -> list[Instruction]:
    """A loop's branch is laid out before its length is known, so start again if one must grow."""
    forms: dict[Instruction, int] = {}
    while True:
        reverse: list[Instruction] = []
        size, assumed = 0, dict(forms)
        ends: dict[int | str, int] = {}
        """By label: the bytes from it, or from the jump back to it, to the end of the code."""
        loops: dict[int | str, Instruction] = {}
        for each in reversed(code):
            parts = [each]
            if each.mnemonic == MARK:
                if (label := each.immediates[0]) in loops:
                    form, padding = _plan(size - ends[label], is_prefetched=True)
                    if form > forms.get(loops[label], _BRANCH):
                        forms[loops[label]] = form
                    parts += _gap(padding, next(labels))
                ends[label] = size + sum(map(_size_bytes, parts))
            elif each.mnemonic == "j" or each.unit == "branch":
                if (label := each.immediates[0]) in ends:
                    form, padding = _plan(size + 4 - ends[label], each.mnemonic == "j")
                    parts = _jump(each, max(form, _JUMP) if padding else form, padding, labels)
                else:
                    parts = _jump(each, forms.get(each, _BRANCH), 0, labels)
                    loops[label], ends[label] = each, size + 4
            reverse += reversed(parts)
            size += sum(map(_size_bytes, parts))
        if forms == assumed:
            return reverse[::-1]
