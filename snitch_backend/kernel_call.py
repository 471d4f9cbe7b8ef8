"""Makes a whole program of a hand-written function: adds a caller and places its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snitch_backend.errors import InputError
from snitch_isa.image import Image, Symbol
from snitch_isa.linker import link
from snitch_isa.machine import Machine
from snitch_isa.program import Align, Item, Label, Op, Program, Ref, Zeros
from snitch_sim.emulator import Emulator

START = "_start"
_CYCLES = "cycles"
_ARGUMENT_REGISTERS = 8
_ALIGNMENT_BYTES = 64
_FP_LOADS = {"float64": "fld", "float32": "flw", "float16": "flh"}


def labels_of(program: Program) -> list[str]:
    """Those in the code."""
    sections = [section for section in program.sections.values() if section.kind == "text"]
    return [item.name for s in sections for item in s.items if isinstance(item, Label)]


def _choose_entry(program: Program, entry: str | None, name: str) -> str:
    labels = [label for label in labels_of(program) if not label.startswith(".L")]
    exported = [label for label in labels if label in program.exported]
    candidates = [entry] if entry else exported or labels[:1]
    if len(candidates) != 1 or candidates[0] not in labels:
        listed = ", ".join(exported or labels) or "no function at all"
        problem = f"no function `{entry}`" if entry else f"no `{START}`"
        raise InputError(f"{name}: {problem}; choose one with --entry. It has {listed}")
    return candidates[0]


@dataclass(frozen=True)
class KernelCall:
    """A call under `ilp32d`, with arrays in the TCDM, since streams can reach nothing else."""

    image: Image
    arguments: Sequence[np.ndarray]

    @classmethod
    def build(
        cls,
        program: Program,
        name: str,
        entry: str | None,
        arguments: Sequence[np.ndarray],
        machine: Machine,
        on_all_harts: bool,
    ) -> "KernelCall":
        """Adds to `program`. Array K gets the symbol `memK`."""
        entry = _choose_entry(program, entry, name)
        symbols = _place(arguments, machine)
        loads = _load_arguments(arguments, symbols)
        program.section(".text.caller").extend(_caller(entry, loads, machine, on_all_harts))
        for symbol, size_bytes in (("tohost", 8), ("fromhost", 8), (_CYCLES, 4)):
            program.section(".bss.caller").extend((Align(8), Label(symbol), Zeros(size_bytes)))
        return cls(link(program).with_symbols(symbols), arguments)

    def write_arguments(self, emulator: Emulator) -> None:
        for position, array in enumerate(self.arguments):
            emulator.write(f"mem{position}", array.tobytes())

    def arrays(self, emulator: Emulator) -> dict[str, np.ndarray]:
        """After the call."""
        return {
            f"mem{n}": np.frombuffer(emulator.read(f"mem{n}"), array.dtype).reshape(array.shape)
            for n, array in enumerate(self.arguments)
            if array.ndim
        }

    def cycles(self, emulator: Emulator) -> int:
        return int.from_bytes(emulator.read(_CYCLES, 4), "little")


def _place(arguments: Sequence[np.ndarray], machine: Machine) -> dict[str, Symbol]:
    """Scalars get a place too, from which the caller loads them."""
    symbols: dict[str, Symbol] = {}
    used_bytes = 0
    for position, array in enumerate(arguments):
        if not array.dtype.isnative or array.dtype.kind in "SUMm":
            raise InputError(f"argument {position} must hold little-endian numbers")
        symbols[f"mem{position}"] = Symbol(machine.tcdm_base + used_bytes, array.nbytes)
        used_bytes += array.nbytes + -array.nbytes % _ALIGNMENT_BYTES
    if used_bytes > machine.scratch_bytes:
        raise InputError(
            f"the arguments take {used_bytes:,} B, but the TCDM has {machine.scratch_bytes:,} B"
            " free; use smaller arrays"
        )
    return symbols


def _load_arguments(arguments: Sequence[np.ndarray], symbols: dict[str, Symbol]) -> list[Op]:
    ops: list[Op] = []
    integers = floats = 0
    for position, array in enumerate(arguments):
        address = symbols[f"mem{position}"].address
        if array.ndim == 0 and array.dtype.name in _FP_LOADS:
            ops += [
                Op("li", ("t0", address)),
                Op(_FP_LOADS[array.dtype.name], (f"fa{floats}", 0, "t0")),
            ]
            floats += 1
        elif array.ndim or (array.dtype.kind in "biu" and -(2**31) <= int(array) < 2**32):
            ops.append(Op("li", (f"a{integers}", address if array.ndim else int(array))))
            integers += 1
        else:
            raise InputError(f"argument {position} must be an array, a float or a 32-bit integer")
    if max(integers, floats) > _ARGUMENT_REGISTERS:
        raise InputError(
            f"only {_ARGUMENT_REGISTERS} arrays or integers and {_ARGUMENT_REGISTERS} floats can be"
            f" passed; for more, write a `{START}` that calls the function"
        )
    return ops


def _caller(entry: str, loads: list[Op], machine: Machine, on_all_harts: bool) -> list[Item]:
    """Hart 0 times the call, until the FPU has issued everything and the stores have landed."""
    park = Ref(".Lcaller_park")
    barrier = [Op("csrr", ("zero", 0x7C2))] * on_all_harts
    return [
        Align(4),
        Label(START),
        Op("csrw", ("mie", "zero")),
        Op("csrr", ("s0", "mhartid")),
        *[Op("addi", ("s0", "s0", -machine.first_hart_id))] * bool(machine.first_hart_id),
        *[Op("bnez", ("s0", park))] * (not on_all_harts),
        Op("li", ("t0", machine.stack_bytes)),
        Op("mul", ("t0", "t0", "s0")),
        Op("li", ("sp", machine.tcdm_base + machine.tcdm_bytes)),
        Op("sub", ("sp", "sp", "t0")),
        *loads,
        Op("fence"),
        *barrier,
        Op("csrr", ("s1", "mcycle")),
        Op("call", (Ref(entry),)),
        Op("fmv.x.w", ("t0", "fa0")),
        Op("mv", ("t0", "t0")),
        Op("fence"),
        *barrier,
        Op("csrr", ("t0", "mcycle")),
        Op("bnez", ("s0", park)),
        Op("sub", ("t0", "t0", "s1")),
        Op("la", ("t1", Ref(_CYCLES))),
        Op("sw", ("t0", 0, "t1")),
        Op("fence"),
        Op("li", ("t0", 1)),
        Op("la", ("t1", Ref("tohost"))),
        Op("sw", ("t0", 0, "t1")),
        Label(".Lcaller_park"),
        Op("wfi"),
    ]
