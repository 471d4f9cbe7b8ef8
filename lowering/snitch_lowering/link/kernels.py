"""The user's own code for the functions that a model only declares (docs/kernels.md)."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp

from snitch_isa.machine import Machine
from snitch_isa.program import Align, Item, Label, Op, Program, Ref, Word
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.cluster import LinkedCallOp
from snitch_lowering.errors import CompileError

_T = TypeVar("_T")


class LinkedFile(NamedTuple):
    name: str
    program: Program

    @property
    def functions(self) -> list[str]:
        """The labels in its code, exported or not."""
        sections = self.program.sections.values()
        return list(_labels(item for s in sections if s.kind == "text" for item in s.items))


def _labels(items: Iterable[Item]) -> Iterator[str]:
    return (item.name for item in items if type(item) is Label)


def _defined(program: Program) -> set[str]:
    labels = _labels(item for section in program.sections.values() for item in section.items)
    return {*labels, *program.constants}


def require_defined(module: ModuleOp, files: Sequence[LinkedFile]) -> None:
    """An executable has no later linker to leave a function to."""
    exported = [name for file in files for name in file.functions if name in file.program.exported]
    for call in find_ops(module, LinkedCallOp):
        if (name := call.symbol.data) in exported:
            continue
        way_out = "add its definition, give its code with --link, or write an object"
        if hiding := [file.name for file in files if name in file.functions]:
            way_out = f"{hiding[0]} does not export it, so add `.globl {name}`"
        elif files:
            way_out = f"--link gives only: {', '.join(exported[:12]) or 'no function'}"
        raise CompileError.at(call, f"@{name} is not defined in this file; {way_out}")


def _add(program: Program, file: LinkedFile, suffix: str, machine: Machine) -> None:
    own = file.program
    local = _defined(own) - own.exported

    def name_of(symbol: str) -> str:
        return symbol + suffix if symbol in local else symbol

    def renamed(value: _T) -> _T | Ref:
        if not isinstance(value, Ref):
            return value
        return value._replace(symbol=name_of(value.symbol), minus=name_of(value.minus))

    def moved(item: Item) -> Item:
        match item:
            case Op():
                return item._replace(operands=tuple(map(renamed, item.operands)))
            case Label():
                return item._replace(name=name_of(item.name))
            case Word():
                return item._replace(value=renamed(item.value))
        return item

    for section in (section for section in own.sections.values() if section.kind != "note"):
        line = [Align(machine.icache_line_bytes)] * (section.kind == "text")
        items = program.section(section.name + suffix, section.kind)
        items += *line, *map(moved, section.items), *line
    program.constants |= {name_of(k): renamed(v) for k, v in own.constants.items()}
    program.sizes |= {name_of(k): renamed(v) for k, v in own.sizes.items()}


def add_kernels(
    program: Program, code: Sequence[Item], files: Sequence[LinkedFile], machine: Machine
) -> None:
    """What a file does not export gets a suffix, so that it clashes with nothing."""
    callees = (item.operands[0] for item in code if type(item) is Op and item.mnemonic == "call")
    called = {callee.symbol for callee in callees if isinstance(callee, Ref)}
    if not (linked := called - set(_labels(code))) and not files:
        return
    owners = dict.fromkeys(_defined(program), "the compiled program")
    if taken := sorted(linked & owners.keys()):
        raise CompileError(f"the compiled program uses the name of @{taken[0]}; rename it")
    for number, file in enumerate(files, 1):
        for name in sorted(file.program.exported & _defined(file.program)):
            if name in owners:
                raise CompileError(f"{owners[name]} defines `{name}` too; rename it", file.name)
            owners[name] = file.name
        _add(program, file, f".link{number}", machine)
