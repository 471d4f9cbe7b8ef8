"""A compiled function that can be called, saved and loaded."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from snitch_backend.arrays import conform_all, in_order
from snitch_backend.errors import InputError
from snitch_backend.execution import Execution, Watch
from snitch_backend.files import MOST_ELF_BYTES, StrPath, read_bytes, write_file
from snitch_backend.measurements import Run
from snitch_backend.translation import public_errors
from snitch_isa.elf_reader import read_elf
from snitch_isa.elf_writer import write_executable
from snitch_isa.image import Image
from snitch_lowering.flatten.memref_ops import global_symbol
from snitch_lowering.link import startup
from snitch_lowering.link.manifest import SECTION, Manifest
from snitch_sim.emulator import DEFAULT_MAX_CYCLES


class Program:
    """Made by `compile` or `load`. Its globals persist from one call to the next."""

    def __init__(self, image: Image, manifest: Manifest, core: ModuleOp | None = None) -> None:
        self._fresh_image = self._image = image
        self._manifest = manifest
        self._core = core
        """The function as it was read, for the reference evaluator."""

    @property
    def name(self) -> str:
        return self._manifest.signature.name

    @property
    def argument_types(self) -> tuple[str, ...]:
        """In MLIR's spelling, without layouts: `("memref<4x?xf32>", "f64")`."""
        return tuple(map(str, self._manifest.signature.arguments))

    @property
    def result_types(self) -> tuple[str, ...]:
        return tuple(map(str, self._manifest.signature.results))

    @property
    def argument_names(self) -> tuple[str, ...]:
        """An ONNX model's own names; otherwise `in0`, `in1`, ..."""
        return tuple(p.name or f"in{n}" for n, p in enumerate(self._manifest.signature.arguments))

    @property
    def result_names(self) -> tuple[str, ...]:
        """An ONNX model's own names; otherwise `out0`, `out1`, ..."""
        return tuple(p.name or f"out{n}" for n, p in enumerate(self._manifest.signature.results))

    @property
    def temporary_bytes(self) -> int:
        """Of the buffers that pass values between loop nests."""
        return sum(entry["bytes"] for entry in self._manifest.recorded("temporary_bytes"))

    def __repr__(self) -> str:
        arguments, results = ", ".join(self.argument_types), ", ".join(self.result_types)
        return f"<Program {self.name}({arguments}) -> ({results})>"

    def __call__(self, /, *arguments: ArrayLike, **named: ArrayLike) -> Any:
        """Call it like a function: memref arguments are updated in place, if they are arrays.

        Returns None, the only result, or a tuple of results. Raises as `run` does.
        """
        values = in_order(arguments, named, self._manifest.signature)
        run = self.run(*values)
        # Only what changed: another argument may be a view of the same memory.
        arrays = [
            (position, array, after.view(array.dtype.newbyteorder("=")).astype(array.dtype))
            for position, after in run.memrefs.items()
            if isinstance(array := values[position], np.ndarray)
        ]
        for position, array, after in [c for c in arrays if c[1].tobytes() != c[2].tobytes()]:
            if not array.flags.writeable:
                raise InputError(f"the call writes in{position}, which is read-only; pass a copy")
            array[...] = after
        return run.results[0] if len(run.results) == 1 else run.results or None

    def run(
        self,
        *arguments: ArrayLike,
        max_cycles: int = DEFAULT_MAX_CYCLES,
        progress: Callable[[int], None] | None = None,
    ) -> Run:
        """Call it, and give the results with the cycles and the profile. No argument is changed.

        Args:
            max_cycles: Raise `RunError` after this many.
            progress: Is given the cycles so far, a few times a second.

        Raises:
            InputError: An argument has the wrong shape or type.
            CheckFailed: One of the model's run-time checks failed. The globals are as before.
            RunError: The emulator stopped the program.
        """
        if not isinstance(max_cycles, int | np.integer) or max_cycles < 1:
            raise InputError(f"max_cycles must be a positive integer, not {max_cycles!r}")
        return self._finish(self._start(arguments, Watch(max_cycles, progress)))

    def reset(self) -> None:
        """Give the globals their initial values again."""
        self._image = self._fresh_image

    def save(self, path: StrPath) -> None:
        """Write the ELF that `snitchc compile` writes. Its globals have their initial values."""
        write_file(path, write_executable(self._fresh_image))

    @public_errors()
    def _start(self, arguments: tuple[ArrayLike, ...], watch: Watch) -> Execution:
        arrays = conform_all(arguments, self._manifest.signature)
        return Execution(self._image, self._manifest, arrays, watch)

    @public_errors()
    def _finish(self, execution: Execution) -> Run:
        run = execution.run()
        for name, symbol in self._image.symbols.items():
            segment = self._image.segment_at(symbol.address)
            if name.startswith(global_symbol("")) and symbol.size and segment and segment.writable:
                state = execution.emulator.read(symbol.address, symbol.size)
                self._image = self._image.with_bytes(symbol.address, state)
        return run


@public_errors()
def load(path: StrPath) -> Program:
    """Load an ELF that `snitchc compile` or `Program.save` wrote.

    Raises:
        InputError: The file is missing, damaged, or not such an ELF.
    """
    image = read_elf(read_bytes(path, MOST_ELF_BYTES), str(path))
    if SECTION not in image.notes:
        raise InputError(f"{path}: not written by `snitchc compile`; use `snitchc sim` to run it")
    try:
        manifest = Manifest.from_bytes(image.notes[SECTION])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    needed = (startup.ARGUMENTS, startup.COPIES, startup.CALL, startup.RETURN, startup.CYCLES)
    if missing := [name for name in needed if name not in image.symbols]:
        raise InputError(f"{path}: lacks the symbol {missing[0]}; do not strip the file")
    return Program(image, manifest)
