"""A compiled function that can be called, saved and loaded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from snitch_backend.arrays import conform_all, in_order
from snitch_backend.errors import InputError
from snitch_backend.execution import Execution, Watch
from snitch_backend.files import MOST_ELF_BYTES, StrPath, read_bytes, write_file
from snitch_backend.measurements import Run
from snitch_backend.operands import ReadMemory
from snitch_backend.shared_memory import SharedMemory, groups_of, overlapping_pairs
from snitch_backend.sparse import expanded
from snitch_backend.translation import public_errors
from snitch_isa.elf_reader import read_elf
from snitch_isa.elf_writer import write_executable
from snitch_isa.image import Image, Symbol
from snitch_lowering.flatten.memref_ops import global_symbol
from snitch_lowering.link import MANIFEST_SECTION, startup
from snitch_lowering.link.kernels import LinkedFile
from snitch_lowering.link.manifest import Manifest
from snitch_lowering.read.lower_sparse_arguments import SPARSE_ARGUMENTS
from snitch_lowering.read.shared_arguments import ORDERED_ARGUMENTS, share_arguments
from snitch_lowering.target import stage_of
from snitch_sim.emulator import DEFAULT_MAX_CYCLES


class Program:
    """Made by `compile` or `load`. Its globals persist from one call to the next."""

    def __init__(
        self,
        image: Image,
        manifest: Manifest,
        core: ModuleOp | None = None,
        linked: Sequence[LinkedFile] = (),
    ) -> None:
        self._fresh_image = self._image = image
        self._manifest = manifest
        self._core = core
        """The function as it was read, for the reference evaluator."""
        self._linked = linked
        self._variants: dict[object, Program] = {}
        """The function compiled again, by the way in which its arguments overlap."""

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
        values = in_order(self._expanded(arguments), named, self._manifest.signature)
        run = self.run(*values)
        arrays = [
            (position, array, after.view(array.dtype.newbyteorder("=")).astype(array.dtype))
            for position, after in run.memrefs.items()
            if isinstance(array := values[position], np.ndarray)
        ]
        # Read-only arrays come last: one may be a view of memory that is written through another.
        for position, array, after in sorted(arrays, key=lambda each: not each[1].flags.writeable):
            if array.tobytes() == after.tobytes():
                continue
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

        A `scipy.sparse` matrix stands for all the arguments of a CSR tensor.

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
        signature, watch = self._manifest.signature, Watch(max_cycles, progress)
        arguments = self._expanded(arguments)
        arrays = conform_all(arguments, signature)
        if not (pairs := overlapping_pairs(arguments, signature.arguments)):
            return self._finish(self._start(tuple(arrays), watch))
        memories = [
            SharedMemory({p: np.asarray(arguments[p]) for p in group}, signature.arguments)
            for group in groups_of(pairs)
        ]
        notes = self._manifest.recorded(ORDERED_ARGUMENTS)
        if ordered := [pair for note in notes for pair in pairs if pair in note["pairs"]]:
            run = self._run_variant(arrays, memories, ordered[0], watch)
        else:
            # An ELF that has no such note gets one buffer for one array, and may be right with it.
            apart = [array.view() for array in arrays] if notes else arrays
            run = self._finish(self._start(tuple(apart), watch))
            for memory in memories:
                memory.merge(run.memrefs)
        for memory in memories:
            run.memrefs.update(memory.contents())
        return run

    def _expanded(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        notes = self._manifest.recorded(SPARSE_ARGUMENTS)
        return tuple(expanded(arguments, self._manifest.signature.arguments, notes))

    def _run_variant(
        self, arrays: list[np.ndarray], memories: list[SharedMemory], pair: list[int], watch: Watch
    ) -> Run:
        from snitch_backend.compiler import build_core  # It imports this module.

        if self._core is None or stage_of(self._core) != "read":
            raise InputError(
                f"in{pair[0]} and in{pair[1]} share memory, and one is used after the other is "
                "written, which a loaded ELF or a stage's IR cannot do; pass a copy, or call what "
                "`compile` gives for the model"
            )
        layouts = tuple((memory.placements(), memory.bytes.size) for memory in memories)
        if layouts not in self._variants:
            module = self._core.clone()
            for layout in layouts:
                share_arguments(module, *layout)
            self._variants[layouts] = build_core(module, linked=self._linked)
        variant = self._variants[layouts]
        for memory in memories:
            for number, position in enumerate(memory.views):
                arrays[position] = memory.bytes[: 0 if number else None]
        variant._take_globals(self._image.symbols, self._image.read)
        run = variant._finish(variant._start(tuple(arrays), watch))
        self._take_globals(variant._image.symbols, variant._image.read)
        for memory in memories:
            memory.bytes[:] = run.memrefs[min(memory.views)]
        return run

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
        self._take_globals(self._image.symbols, execution.emulator.read)
        return run

    def _take_globals(self, symbols: Mapping[str, Symbol], read: ReadMemory) -> None:
        for name, symbol in self._image.symbols.items():
            segment = self._image.segment_at(symbol.address)
            is_global = name.startswith(global_symbol("")) and name in symbols
            if is_global and symbol.size and segment and segment.writable:
                state = read(symbols[name].address, symbol.size)
                self._image = self._image.with_bytes(symbol.address, state)


@public_errors()
def load(path: StrPath) -> Program:
    """Load an ELF that `snitchc compile` or `Program.save` wrote.

    Raises:
        InputError: The file is missing, damaged, or not such an ELF.
    """
    image = read_elf(read_bytes(path, MOST_ELF_BYTES), str(path))
    if MANIFEST_SECTION not in image.notes:
        raise InputError(f"{path}: not written by `snitchc compile`; use `snitchc sim` to run it")
    try:
        manifest = Manifest.from_bytes(image.notes[MANIFEST_SECTION])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    needed = (startup.ARGUMENTS, startup.COPIES, startup.CALL, startup.RETURN, startup.CYCLES)
    if missing := [name for name in needed if name not in image.symbols]:
        raise InputError(f"{path}: lacks the symbol {missing[0]}; do not strip the file")
    return Program(image, manifest)
