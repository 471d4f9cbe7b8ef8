"""Places the operands of one call in a program's image, and reads them back afterwards."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.dialects.builtin import i8

from snitch_backend.arrays import device_dtype, dtype_of
from snitch_backend.errors import InputError
from snitch_isa.image import Image, Segment, Symbol
from snitch_lowering.analysis.amounts import Given
from snitch_lowering.analysis.overlap import distinct
from snitch_lowering.analysis.resident import resident_offsets
from snitch_lowering.analysis.signature import Parameter
from snitch_lowering.link import startup
from snitch_lowering.link.data import ALIGNMENT_BYTES
from snitch_lowering.link.manifest import Manifest, Slot, slots
from snitch_lowering.reference import Evaluator

ReadMemory = Callable[[int, int], bytes]


def row_major(shape: Sequence[int], fixed: Sequence[int | None]) -> tuple[int, ...]:
    strides: list[int] = []
    following = 1
    for size, stride in zip(reversed(shape), reversed(fixed), strict=True):
        strides.append(following if stride is None else stride)
        following = abs(strides[-1]) * size
    return tuple(reversed(strides))


def _strides(parameter: Parameter, array: np.ndarray) -> tuple[int, ...]:
    """Dynamic strides are the array's own if they can be, and else any that keep elements apart."""
    shape, fixed = array.shape, parameter.strides
    if fixed is None or None not in fixed:
        return row_major(shape, fixed or [None] * len(shape))
    pairs = list(zip(fixed, array.strides, strict=True))
    own = tuple(abs(given) // array.itemsize if s is None else s for s, given in pairs)
    for strides in own, row_major(shape, fixed):
        if distinct([step for step in zip(shape, strides, strict=True) if step[0] > 1]):
            return strides
    reach = 1 + sum(abs(s or 0) * max(n - 1, 0) for s, n in zip(fixed, shape, strict=True))
    outer = row_major(
        [n if s is None else 1 for s, n in zip(fixed, shape, strict=True)], [None] * len(shape)
    )
    return tuple(reach * step if s is None else s for s, step in zip(fixed, outer, strict=True))


@dataclass
class Buffer:
    """An operand in memory, with a parameter whose sizes and strides are all known."""

    parameter: Parameter
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    resident: bool = False
    address: int = 0
    """In DRAM, of the lowest byte."""
    tcdm_address: int = 0

    @property
    def _span(self) -> tuple[int, int]:
        span = replace(self.parameter, shape=self.shape, strides=self.strides).span
        assert span is not None
        return span

    @property
    def size_bytes(self) -> int:
        first, end = self._span
        return (end - first) * self.parameter.element_bytes

    @property
    def lead_bytes(self) -> int:
        """What negative strides reach before the first element."""
        return -self._span[0] * self.parameter.element_bytes

    @property
    def padding_bytes(self) -> int:
        """Before the lowest byte, so that the first element starts a word."""
        return -self.lead_bytes % 8

    @property
    def pointer(self) -> int:
        return (self.tcdm_address if self.resident else self.address) + self.lead_bytes

    def view(self, memory: bytes | memoryview) -> np.ndarray:
        dtype = device_dtype(self.parameter)
        if prod(self.shape) == 0:
            return np.empty(self.shape, dtype)
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, memory, self.lead_bytes, strides)

    def read(self, memory: ReadMemory) -> np.ndarray:
        stored = self.view(memory(self.address, self.size_bytes) if self.size_bytes else b"")
        return stored.astype(dtype_of(self.parameter), order="C")


def _contiguous(parameter: Parameter, shape: Sequence[int], address: int = 0) -> Buffer:
    strides = row_major(shape, [None] * len(shape))
    return Buffer(parameter, tuple(shape), strides, address=address)


def _result_buffer(result: Parameter, resident: bool) -> Buffer:
    if result.span is None:
        return _contiguous(Parameter("memref", "index"), [1 + len(result.shape)])
    buffer = _contiguous(result, [size or 0 for size in result.shape])
    return replace(buffer, resident=resident and result.kind != "scalar")


class Operands:
    """The arguments and results of one call, in DRAM behind the program."""

    def __init__(self, manifest: Manifest, start: int, arguments: Sequence[np.ndarray]) -> None:
        self._manifest = manifest
        self._arrays = arguments
        signature, resident = manifest.signature, manifest.resident_bytes is not None
        self._arguments: dict[int, Buffer] = {}
        for position, parameter in enumerate(signature.arguments):
            if parameter.kind != "scalar":
                array = arguments[position]
                buffer = Buffer(parameter, array.shape, _strides(parameter, array), resident)
                self._arguments[position] = self._twin(array, buffer) or buffer
        self._results = [_result_buffer(result, resident) for result in signature.results]
        self._buffers = list(
            {id(b): b for b in (*self._arguments.values(), *self._results)}.values()
        )
        self._start = self._end = start + -start % ALIGNMENT_BYTES
        self._place_in_dram()
        self._place_in_tcdm()

    def _twin(self, array: np.ndarray, buffer: Buffer) -> Buffer | None:
        """One array passed as two memrefs is one buffer, as it would be from C."""
        if buffer.parameter.kind != "memref":
            return None
        twins = (b for p, b in self._arguments.items() if self._arrays[p] is array and b == buffer)
        return next(twins, None)

    def _place_in_dram(self) -> None:
        machine = self._manifest.machine
        for buffer in self._buffers:
            buffer.address = self._end + buffer.padding_bytes
            # An empty buffer still gets memory: a clamped load reads its first element.
            self._end = buffer.address + max(buffer.size_bytes, 1)
            self._end += -self._end % ALIGNMENT_BYTES
        if (needed := self._end - machine.dram_base) > machine.dram_bytes:
            raise InputError(
                f"the program and its operands take {needed:,} B but the DRAM has "
                f"{machine.dram_bytes:,} B; use smaller inputs, or a machine with more `dram_bytes`"
            )

    def _place_in_tcdm(self) -> None:
        machine, room = self._manifest.machine, self._manifest.resident_bytes or 0
        buffers = [buffer for buffer in self._buffers if buffer.resident]
        *offsets, needed = resident_offsets([b.padding_bytes + b.size_bytes for b in buffers])
        if needed > room:
            raise InputError(
                f"the operands take {needed:,} B but {room:,} B of the TCDM are kept for them; "
                "use smaller inputs, or leave out --resident"
            )
        base = machine.tcdm_base + machine.scratch_bytes - room
        for buffer, offset in zip(buffers, offsets, strict=True):
            buffer.tcdm_address = base + offset + buffer.padding_bytes

    def _slot(self, slot: Slot) -> bytes:
        match slot.role:
            case "value":
                value = self._arrays[slot.position]
                if value.dtype.kind in "bi":
                    return struct.pack("<q", int(value))
                return value.tobytes().ljust(startup.SLOT_BYTES, b"\xff")
            case "pointer":
                number = self._arguments[slot.position].pointer
            case "size":
                number = self._arguments[slot.position].shape[slot.dimension]
            case "stride":
                number = self._arguments[slot.position].strides[slot.dimension]
            case "result":
                number = self._results[slot.position].pointer
            case "scratch":
                number = self._manifest.machine.tcdm_base
        return struct.pack("<q", number)

    @property
    def given(self) -> Given:
        """The call's sizes and integers, as the model names them and as flat form does."""
        given: dict[tuple[str | int, ...], int] = {}
        for number, slot in enumerate(slots(self._manifest.signature)):
            given["slot", number] = value = int.from_bytes(self._slot(slot), "little", signed=True)
            if slot.role == "size":
                given["size", slot.position, slot.dimension] = value
            elif slot.role == "value":
                given["value", slot.position] = value
        return given

    def flat_arguments(self) -> list[np.ndarray]:
        """The arguments of the function in flat form, for the reference evaluator."""
        arrays: list[np.ndarray] = []
        for slot in slots(self._manifest.signature)[:-1]:
            if slot.role == "value":
                arrays.append(self._arrays[slot.position])
            elif slot.role in ("size", "stride"):
                arrays.append(np.frombuffer(self._slot(slot), "<i8").reshape(()))
            else:
                buffer = (self._results if slot.role == "result" else self._arguments)[
                    slot.position
                ]
                if buffer.lead_bytes:
                    raise InputError("flat form cannot be checked if a stride is negative")
                memory = memoryview(bytearray(buffer.size_bytes))
                if slot.role == "pointer":
                    buffer.view(memory)[...] = self._arrays[slot.position]
                arrays.append(np.frombuffer(memory, device_dtype(buffer.parameter)))
        return arrays

    def evaluated(self, evaluator: Evaluator) -> ReadMemory:
        """Run flat form in the reference evaluator, and give the memory that it leaves."""
        evaluator.call(*(arrays := self.flat_arguments()))
        by_role = {"pointer": self._arguments, "result": self._results}
        memory = {
            by_role[slot.role][slot.position].address: array
            for slot, array in zip(slots(self._manifest.signature), arrays, strict=False)
            if slot.role in by_role
        }

        def read(address: int, size: int) -> bytes:
            found = memory[address] if address in memory else evaluator.buffer_at(address, i8)
            return found.tobytes()[:size]

        return read

    def loaded_into(self, image: Image) -> Image:
        """The image with the inputs in place, the start-up code's tables filled, and symbols."""
        memory = memoryview(bytearray(self._end - self._start))
        symbols: dict[str, Symbol] = {}
        for position, buffer in self._arguments.items():
            start = buffer.address - self._start
            buffer.view(memory[start : start + buffer.size_bytes])[...] = self._arrays[position]
            prefix = "mem" if buffer.parameter.kind == "memref" else "in"
            symbols[f"{prefix}{position}"] = Symbol(buffer.address, buffer.size_bytes, True)
        for position, buffer in enumerate(self._results):
            symbols[f"out{position}"] = Symbol(buffer.address, buffer.size_bytes, True)
        if len(memory):
            image = image.with_segment(
                Segment(".operands", self._start, len(memory), bytes(memory))
            )
        arguments = b"".join(map(self._slot, slots(self._manifest.signature)))
        image = image.with_bytes(image.symbols[startup.ARGUMENTS].address, arguments)
        copies = [(b.address, b.tcdm_address, b.size_bytes) for b in self._buffers if b.resident]
        if copies:
            table = np.array(copies, "<u4").tobytes()
            image = image.with_bytes(image.symbols[startup.COPIES].address, table)
        return image.with_symbols(symbols)

    @property
    def outputs(self) -> dict[str, Buffer]:
        """By `outK` and `memK`. A result of dynamic shape has its record here."""
        memrefs = {f"mem{n}": b for n, b in self._arguments.items() if b.parameter.kind == "memref"}
        return {f"out{n}": buffer for n, buffer in enumerate(self._results)} | memrefs

    def results(self, memory: ReadMemory) -> tuple[np.ndarray, ...]:
        arrays: list[np.ndarray] = []
        for result, buffer in zip(self._manifest.signature.results, self._results, strict=True):
            if result.span is None:
                address, *shape = buffer.read(memory).tolist()
                buffer = _contiguous(result, shape, address % (1 << 32))
            arrays.append(buffer.read(memory))
        return tuple(arrays)

    def memrefs(self, memory: ReadMemory) -> dict[int, np.ndarray]:
        return {
            position: buffer.read(memory)
            for position, buffer in self._arguments.items()
            if buffer.parameter.kind == "memref"
        }
