"""What to compile for, and what the passes note on the way.

Both travel in the module's attributes, so the IR after any stage is complete by itself.
"""

import json
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Operation

from snitch_isa.machine import Machine

TARGET_ATTRIBUTE = "snitch.target"
RECORDS_ATTRIBUTE = "snitch.records"


@dataclass(frozen=True)
class Target:
    machine: Machine = field(default_factory=Machine)
    harts: int | None = None
    """Compute harts to use, or all of them."""
    resident: bool = False
    """Memref arguments are already in the TCDM."""
    fast_math: bool = False
    trace: bool = False
    """Every operand of a dispatch is in DRAM, and complete, at the dispatch's marks."""
    arena_bytes: int = 64 << 20
    """DRAM for buffers whose size is known only at run time."""
    tiles: dict[str, list[int]] = field(default_factory=dict)
    """Tile sizes that override the cost model's, by the name of the dispatch."""

    @property
    def compute_harts(self) -> int:
        return self.harts or self.machine.compute_harts

    @property
    def dma_hart(self) -> int:
        return self.machine.compute_harts


def set_target(module: Operation, target: Target) -> None:
    fields = asdict(target) | {"machine": target.machine.to_toml()}
    module.attributes[TARGET_ATTRIBUTE] = StringAttr(json.dumps(fields))


@lru_cache(maxsize=16)
def _decode_target(text: str) -> Target:
    fields = json.loads(text)
    return Target(**fields | {"machine": Machine.from_toml(fields.get("machine", ""))})


def target_of(op: Operation) -> Target:
    """The target of the module around `op`. Keys that the attribute omits have their defaults."""
    module = op.get_toplevel_object()
    found = module.attributes.get(TARGET_ATTRIBUTE) if isinstance(module, Operation) else None
    return _decode_target(found.data) if isinstance(found, StringAttr) else Target()


def _recorded(module: Operation) -> tuple[StringAttr, ...]:
    found = module.attributes.get(RECORDS_ATTRIBUTE)
    entries = found.data if isinstance(found, ArrayAttr) else ()
    return tuple(entry for entry in entries if isinstance(entry, StringAttr))


def record(op: Operation, topic: str, **facts: Any) -> None:
    """Note JSON-able facts for reports: `record(op, "frep", applied=False, reason="...")`.

    `op` is the module or any op in it.
    """
    module = op.get_toplevel_object()
    assert isinstance(module, Operation)
    entry = StringAttr(json.dumps({"topic": topic, **facts}))
    module.attributes[RECORDS_ATTRIBUTE] = ArrayAttr((*_recorded(module), entry))


def records(module: Operation, topic: str | None = None) -> list[dict[str, Any]]:
    """What was recorded, in order: all of it, or one topic."""
    start = "{" if topic is None else json.dumps({"topic": topic})[:-1]
    return [json.loads(entry.data) for entry in _recorded(module) if entry.data.startswith(start)]
