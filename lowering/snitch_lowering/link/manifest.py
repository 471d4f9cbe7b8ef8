"""What an ELF says about the function in it (docs/elf-format.md)."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, cast

from xdsl.dialects.builtin import IntegerAttr, ModuleOp

from snitch_isa.machine import Machine
from snitch_lowering.analysis.resident import resident_bytes
from snitch_lowering.analysis.signature import Signature, signature_of
from snitch_lowering.link import MANIFEST_SECTION
from snitch_lowering.rewrite.scratch import scratch_bytes
from snitch_lowering.riscv.passes import STACK_ATTRIBUTE
from snitch_lowering.target import records, target_of

FORMAT_VERSION = 1
_STABLE_KEYS: dict[str, dict[str, type]] = {
    "dispatch": {"number": int, "name": str},
    "integer_arguments": {"small": list, "divisors": list},
    "ordered_arguments": {"pairs": list},
    "temporary_bytes": {"bytes": int},
}


class Slot(NamedTuple):
    """One argument of the compiled function, as the calling convention passes it."""

    role: Literal["value", "pointer", "size", "stride", "result", "scratch"]
    position: int = 0
    """Of the model's argument or result that it belongs to."""
    dimension: int = 0


def slots(signature: Signature) -> list[Slot]:
    found: list[Slot] = []
    for position, parameter in enumerate(signature.arguments):
        found.append(Slot("value" if parameter.kind == "scalar" else "pointer", position))
        found += (Slot("size", position, d) for d, n in enumerate(parameter.shape) if n is None)
        strides = enumerate(parameter.strides or ())
        found += (Slot("stride", position, d) for d, stride in strides if stride is None)
    found += (Slot("result", position) for position in range(len(signature.results)))
    return [*found, Slot("scratch")]


def slot_type(signature: Signature, slot: Slot) -> str:
    """The MLIR type that is passed. Pointers and sizes are both `index`."""
    return signature.arguments[slot.position].element if slot.role == "value" else "index"


def _checked_record(note: dict[str, Any]) -> dict[str, Any]:
    if not all(isinstance(note[k], of) for k, of in _STABLE_KEYS.get(note["topic"], {}).items()):
        raise TypeError(f"not a record: {note}")
    return note


@dataclass(frozen=True)
class Manifest:
    symbol: str
    signature: Signature
    machine: Machine
    harts: int
    scratch_bytes: int
    stack_bytes: int
    resident_bytes: int | None
    """The room for operands at the top of the free TCDM, if they are resident."""
    checks: tuple[str, ...]
    """The message of check N is at N - 1."""
    records: tuple[dict[str, Any], ...]
    """What the stages noted for reports. Only `_STABLE_KEYS` are part of the format."""
    any_timing: bool = True
    """The code is ordered for any memory. Without this key it may count on its own machine's."""

    def recorded(self, topic: str) -> list[dict[str, Any]]:
        return [entry for entry in self.records if entry["topic"] == topic]

    @property
    def all_harts(self) -> int:
        """The compute harts in use, over all clusters."""
        return self.harts * self.machine.clusters

    @property
    def dram_bytes_per_cycle(self) -> int:
        """Over all ports."""
        return self.machine.dram_bandwidth(self.machine.clusters)

    @property
    def dispatch_names(self) -> dict[int, str]:
        return {entry["number"]: entry["name"] for entry in self.recorded("dispatch")}

    @property
    def dispatch_nodes(self) -> dict[int, tuple[str, ...]]:
        entries = self.recorded("dispatch")
        return {entry["number"]: tuple(map(str, entry.get("nodes", ()))) for entry in entries}

    @staticmethod
    def of(module: ModuleOp, symbol: str) -> Manifest:
        target, notes = target_of(module), records(module)
        return Manifest(
            symbol=symbol,
            signature=signature_of(module),
            machine=target.machine,
            harts=target.compute_harts,
            stack_bytes=cast(IntegerAttr, module.attributes[STACK_ATTRIBUTE]).value.data,
            scratch_bytes=scratch_bytes(module),
            resident_bytes=resident_bytes(module) if target.resident else None,
            checks=tuple(m for n in notes if n["topic"] == "checks" for m in n["messages"]),
            records=tuple(n for n in notes if n["topic"] not in ("checks", "warning")),
        )

    def to_bytes(self) -> bytes:
        written = {"signature": asdict(self.signature), "machine": self.machine.to_toml()}
        return json.dumps({"format_version": FORMAT_VERSION} | vars(self) | written).encode()

    @staticmethod
    def from_bytes(data: bytes) -> Manifest:
        """Raises ValueError, with the cause, if the section is damaged or of another version."""
        try:
            fields = json.loads(data)
            if (version := fields["format_version"]) != FORMAT_VERSION:
                raise ValueError(
                    f"it has format version {version!r}, but this release reads "
                    f"{FORMAT_VERSION}; upgrade snitch-backend, or compile the model again"
                )
            resident = fields["resident_bytes"]
            return Manifest(
                symbol=str(fields["symbol"]),
                signature=Signature.from_json(fields["signature"]),
                machine=Machine.from_toml(fields["machine"]),
                harts=int(fields["harts"]),
                scratch_bytes=int(fields["scratch_bytes"]),
                stack_bytes=int(fields["stack_bytes"]),
                resident_bytes=None if resident is None else int(resident),
                checks=tuple(map(str, fields["checks"])),
                records=tuple(map(_checked_record, fields["records"])),
                any_timing=bool(fields.get("any_timing")),
            )
        except (
            json.JSONDecodeError,
            UnicodeError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            raise ValueError(
                f"its section {MANIFEST_SECTION} is damaged; compile it again"
            ) from error
