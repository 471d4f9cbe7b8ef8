"""A differential test: compile, emulate, and compare with the reference evaluator."""

import json
import traceback
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr, TensorType

from snitch_backend import CompileError
from snitch_backend.comparison import Tolerance, difference, outputs
from snitch_backend.compiler import build, read_source
from snitch_backend.sources import source_of
from snitch_isa.machine import Machine
from snitch_lowering.analysis.arrays import stored_dtype
from snitch_lowering.pipeline import lower
from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from snitch_lowering.reference.buffers import allocate
from snitch_lowering.target import Target
from tests.fuzz.knowledge import ANY, Known, mismatch
from tests.support.clusters import dividing_at_random
from tests.support.memories import OTHER_DRAMS, Dram, noting, run_on

MOST_CYCLES = 100_000_000
_CLUSTERS = 1, 1, 1, 1, 1, 1, 2, 3, 4, 5, 8
_REFUSALS_OF_TILES = "smaller ones", "longer than 1"


def _storable(array):
    return array.view("V1") if np.asarray(array).dtype.name.startswith("float8") else array


@dataclass
class Case:
    text: str
    arguments: list = field(repr=False)
    options: dict = field(default_factory=dict)
    """Fields of the `Target`, with `machine` as a dictionary."""
    known: dict = field(default_factory=dict, repr=False)
    """By the name of an output, `mem0` or `out0`. One that is left out must be exact."""
    rounds: bool = False
    """Its sums are inexact, so the outputs are compared as `snitchc run --check` does."""
    dividing: int | None = None
    """If there is one, the seed by which dispatches are divided among clusters."""

    def on_clusters(self, seed, clusters=None):
        """Draws their number, unless it is given. The cost model would divide few such cases."""
        random = Random(seed)
        if (clusters := clusters or random.choice(_CLUSTERS)) > 1:
            machine = {"clusters": clusters, "first_hart_id": random.choice([0, 1])}
            machine["dram_ports"] = random.choice([1, 1, 2])
            self.options["machine"] = self.options.get("machine", {}) | machine
            self.dividing = seed if random.random() < 0.85 else None
        return self

    @property
    def target(self):
        return Target(**self.options | {"machine": Machine(**self.options.get("machine", {}))})

    def save(self, path):
        """An MLIR file whose first line holds the options, and the arguments beside it."""
        slack = {
            key: [k.ulps, k.signed_zero]
            for key, k in self.known.items()
            if k.ulps or not k.signed_zero
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        header = {"options": self.options, "slack": slack, "rounds": self.rounds}
        header["dividing"] = self.dividing
        header["types"] = [np.asarray(array).dtype.name for array in self.arguments]
        path.write_text(f"// {json.dumps(header)}\n{self.text}")
        np.savez_compressed(
            path.with_suffix(".npz"),
            **{f"in{n}": _storable(a) for n, a in enumerate(self.arguments)},
        )

    @staticmethod
    def load(path):
        text = path.read_text()
        header = json.loads(text.partition("\n")[0].removeprefix("//"))
        with np.load(path.with_suffix(".npz")) as data:
            arrays = [data[f"in{n}"] for n in range(len(data))]
        types = header.get("types", ["bfloat16"] * len(arrays))
        arrays = [
            array.view(getattr(ml_dtypes, name)) if array.dtype.kind == "V" else array
            for array, name in zip(arrays, types, strict=True)
        ]
        known = {
            key: Known(ulps=ulps, signed_zero=zero) for key, (ulps, zero) in header["slack"].items()
        }
        rounds, dividing = header.get("rounds", False), header.get("dividing")
        return Case(text, arrays, header["options"], known, rounds, dividing)

    def evaluated(self, module):
        evaluator, copies = Evaluator(module), [np.array(array) for array in self.arguments]
        results, types = evaluator.call(*copies), evaluator.function.function_type.inputs
        return outputs(
            results, {n: copies[n] for n, of in enumerate(types) if isinstance(of, MemRefType)}
        )

    def expected(self):
        return self.evaluated(read(self.text))

    def compare(self, got, want):
        def differ(key):
            if self.rounds:
                return difference(got[key], want[key], Tolerance())
            return mismatch(got[key], want[key], self.known.get(key, ANY))

        return "; ".join(f"{key} {fault}" for key in want if (fault := differ(key)))

    def drams(self):
        """One of the usual other boards, and two at random. The same for a case that was saved."""
        random = Random(self.text.rpartition("func.func")[2])
        far = Dram(random.randint(21, 150), random.choice([64, 64, 32, 16]))
        near = Dram(random.randint(5, 20), random.choice([64, random.randint(6, 63)]))
        return random.choice(OTHER_DRAMS), far, near

    def check(self):
        """Raises on a crash, on misuse of the hardware and on a wrong result."""
        want = self.expected()
        try:
            with nullcontext() if self.dividing is None else dividing_at_random(self.dividing):
                program = build(source_of(self.text), None, self.target)
        except CompileError as error:
            if self.options.get("tiles") and str(error).endswith(_REFUSALS_OF_TILES):
                return
            raise
        first = None
        for dram in self.drams():
            with noting(dram):
                run = run_on(dram, program, self.arguments, MOST_CYCLES)
                got = outputs(run.results, run.memrefs)
                first = first or got
                if faults := self.compare(got, want):
                    raise WrongResult(faults)
                if changed := [key for key in got if got[key].tobytes() != first[key].tobytes()]:
                    raise WrongResult(f"the bits of {changed[0]} depend on the timing")

    def flat_outputs(self, module, signature):
        """Evaluate flat form, which takes a pointer, sizes and strides for each memref."""
        evaluator, given, buffers = Evaluator(module), [], {}
        wanted = evaluator.function.function_type.inputs.data
        for position, (array, of) in enumerate(zip(self.arguments, signature.inputs, strict=True)):
            if not isinstance(of, MemRefType):
                given.append(array)
                continue
            buffer = allocate(of, array.shape)
            buffer.array[...] = array
            (length,) = wanted[len(given)].get_shape()
            buffers[position] = buffer
            given.append(
                buffer.base[buffer.offset :][: None if length == DYNAMIC_INDEX else length]
            )
            given += [
                n
                for n, size in zip(buffer.shape, of.get_shape(), strict=True)
                if size == DYNAMIC_INDEX
            ]
            given += [
                n
                for n, s in zip(buffer.strides, of.get_strides(), strict=True)
                if s is None and isinstance(of.layout, StridedLayoutAttr)
            ]
        results = [np.zeros(1, stored_dtype(of)) for of in signature.outputs]
        evaluator.call(*given, *results)
        memrefs = {n: buffer.array.astype(self.arguments[n].dtype) for n, buffer in buffers.items()}
        return outputs([result[0] for result in results], memrefs)

    def first_wrong_stage(self):
        """The first stage whose IR the reference evaluates to a wrong result."""
        want, module = self.expected(), read_source(source_of(self.text), None, self.target)
        signature = Evaluator(module).function.function_type
        wrong = []

        def observe(stage, module):
            flat = stage in ("flatten", "dispatch")
            got = self.flat_outputs(module, signature) if flat else self.evaluated(module)
            wrong.extend([stage] * bool(self.compare(got, want)))

        on_tensors = any(
            isinstance(of, TensorType) for of in (*signature.inputs, *signature.outputs)
        )
        last = "memory" if on_tensors else "dispatch"
        lower(module, last, observe)
        return wrong[0] if wrong else f"a stage after {last}"


class WrongResult(AssertionError):
    pass


def describe(case, error):
    """One line that is the same for failures of one kind, as far as that can be told."""
    notes = "".join(f", {note}" for note in getattr(error, "__notes__", ()))
    if isinstance(error, WrongResult):
        return f"wrong result from {case.first_wrong_stage()}{notes}: {error}"
    while error.__cause__ is not None:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    frame = [each for each in frames if "site-packages" not in each.filename][-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    message = " ".join(str(error).split())[:300]
    return f"{type(error).__name__} at {place}:{frame.lineno}{notes}: {message}"
