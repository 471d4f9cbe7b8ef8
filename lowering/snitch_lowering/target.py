"""What travels in a module's attributes, so that the IR after any stage is complete by itself.

That is the target, the entry's signature, the last stage, and what the passes note for reports.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    FunctionType,
    StringAttr,
)
from xdsl.ir import Data, Dialect, Operation, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from snitch_isa.errors import MachineError
from snitch_isa.machine import Machine
from snitch_lowering.dialects.fields import differences, plain, print_plain

TARGET_ATTRIBUTE = "snitch.target"
SIGNATURE_ATTRIBUTE = "snitch.signature"
STAGE_ATTRIBUTE = "snitch.stage"
RECORDS_ATTRIBUTE = "snitch.records"


@dataclass(frozen=True)
class Target:
    machine: Machine = field(default_factory=Machine)
    harts: int | None = None
    """Compute harts to use, or all of them."""
    resident: bool = False
    """Memref arguments are already in the TCDM."""
    fast_math: bool = False
    bounds_checks: bool = False
    no_asserts: bool = False
    trace: bool = False
    """Every operand of a dispatch is in DRAM, and complete, at the dispatch's marks."""
    arena_bytes: int = 64 << 20
    """DRAM for buffers whose size is known only at run time."""
    tiles: dict[str, list[int]] = field(default_factory=dict, hash=False)
    """Tile sizes that override the cost model's, by the name of the dispatch."""
    plans: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)
    """Likewise, fields that a dispatch's plan must have (docs/exploring.md#tuning)."""
    given: frozenset[str] = field(default=frozenset(), compare=False)
    """The fields that the user set. A stage's IR has its own target, which must agree in them."""

    @property
    def compute_harts(self) -> int:
        return self.harts or self.machine.compute_harts

    @property
    def dma_hart(self) -> int:
        return self.machine.compute_harts


@irdl_attr_definition
class TargetAttr(Data[Target]):
    """`#snitchc.target<{harts = 4, machine = {tcdm_bytes = 65536}}>`. The rest has its default."""

    name = "snitchc.target"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Target:
        position = parser.pos
        with parser.in_angle_brackets():
            fields = plain(parser.parse_attribute())
        try:
            target = Target(**fields | {"machine": Machine.from_table(fields.get("machine", {}))})
        except (MachineError, TypeError) as error:
            parser.raise_error(f"the target is wrong: {error}", position)
        sizes = [target.arena_bytes, *(n for each in target.tiles.values() for n in each)]
        harts = range(1, target.machine.compute_harts + 1)
        if target.compute_harts not in harts or not all(type(n) is int and n >= 0 for n in sizes):
            parser.raise_error("the target's harts, arena or tiles are out of range", position)
        return target

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_plain(printer, differences(asdict(self.data), asdict(Target())))


@irdl_attr_definition
class SignatureAttr(ParametrizedAttribute):
    """The entry as its caller sees it, before tensors become pointers. Names may be missing."""

    name = "snitchc.signature"

    function: StringAttr
    type: FunctionType
    argument_names: ArrayAttr[StringAttr]
    result_names: ArrayAttr[StringAttr]


class _Log(NamedTuple):
    """The first `length` of `entries`. A longer log shares the list, so adding copies nothing."""

    entries: list[dict[str, Any]]
    length: int


@irdl_attr_definition
class RecordsAttr(Data[_Log]):
    name = "snitchc.records"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Log:
        entries = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_attribute)
        notes = list(map(plain, entries))
        if not all(isinstance(note, dict) and "topic" in note for note in notes):
            parser.raise_error("expected records that each have a topic")
        return _Log(notes, len(notes))

    def print_parameter(self, printer: Printer) -> None:
        def line(entry: dict[str, Any]) -> None:
            printer.print_string("\n")
            print_plain(printer, entry)

        with printer.in_angle_brackets(), printer.indented(2):
            printer.print_list(self.data.entries[: self.data.length], line, ",")


Snitchc = Dialect("snitchc", [], [RecordsAttr, SignatureAttr, TargetAttr])


def set_target(module: Operation, target: Target) -> None:
    module.attributes[TARGET_ATTRIBUTE] = TargetAttr(target)


def target_of(op: Operation) -> Target:
    """The target of the module around `op`, or the default one."""
    module = op.get_toplevel_object()
    found = module.attributes.get(TARGET_ATTRIBUTE) if isinstance(module, Operation) else None
    return found.data if isinstance(found, TargetAttr) else Target()


def stage_of(module: Operation) -> str | None:
    """The last stage that the module went through. None for a model as a front end wrote it."""
    found = module.attributes.get(STAGE_ATTRIBUTE)
    return found.data if isinstance(found, StringAttr) else None


def _log(module: Operation) -> _Log:
    found = module.attributes.get(RECORDS_ATTRIBUTE)
    return found.data if isinstance(found, RecordsAttr) else _Log([], 0)


def record(op: Operation, topic: str, **facts: Any) -> None:
    """Note JSON-able facts for reports: `record(op, "frep", applied=False, reason="...")`.

    `op` is the module or any op in it. No pass may decide anything by a record.
    """
    module = cast(Operation, op.get_toplevel_object())
    entries, length = _log(module)
    if len(entries) > length:  # A clone of the module has added its own.
        entries = entries[:length]
    entries.append(json.loads(json.dumps({"topic": topic, **facts})))
    module.attributes[RECORDS_ATTRIBUTE] = RecordsAttr(_Log(entries, length + 1))


def records(module: Operation, topic: str | None = None) -> list[dict[str, Any]]:
    """What was recorded, in order: all of it, or one topic."""
    entries, length = _log(module)
    return [entry for entry in entries[:length] if topic in (None, entry["topic"])]
