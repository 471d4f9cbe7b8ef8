"""A differential test: compile, emulate, and compare with the reference evaluator."""

import json
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr

from snitch_backend.comparison import outputs
from snitch_backend.compiler import build, read_source
from snitch_backend.sources import source_of
from snitch_isa.machine import Machine
from snitch_lowering.analysis.arrays import BFLOAT16, stored_dtype
from snitch_lowering.pipeline import lower
from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from snitch_lowering.reference.buffers import allocate
from snitch_lowering.target import Target
from tests.fuzz.knowledge import ANY, Known, mismatch

MOST_CYCLES = 100_000_000


@dataclass
class Case:
    text: str
    arguments: list = field(repr=False)
    options: dict = field(default_factory=dict)
    """Fields of the `Target`, with `machine` as a dictionary."""
    known: dict = field(default_factory=dict, repr=False)
    """By the name of an output, `mem0` or `out0`. One that is left out must be exact."""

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
        path.write_text(f"// {json.dumps({'options': self.options, 'slack': slack})}\n{self.text}")
        np.savez_compressed(
            path.with_suffix(".npz"), **{f"in{n}": a for n, a in enumerate(self.arguments)}
        )

    @staticmethod
    def load(path):
        text = path.read_text()
        header = json.loads(text.partition("\n")[0].removeprefix("//"))
        with np.load(path.with_suffix(".npz")) as data:
            arrays = [data[f"in{n}"] for n in range(len(data))]
        arrays = [array.view(BFLOAT16) if array.dtype.kind == "V" else array for array in arrays]
        known = {
            key: Known(ulps=ulps, signed_zero=zero) for key, (ulps, zero) in header["slack"].items()
        }
        return Case(text, arrays, header["options"], known)

    def evaluated(self, module):
        evaluator, copies = Evaluator(module), [np.array(array) for array in self.arguments]
        results, types = evaluator.call(*copies), evaluator.function.function_type.inputs
        return outputs(
            results, {n: copies[n] for n, of in enumerate(types) if isinstance(of, MemRefType)}
        )

    def expected(self):
        return self.evaluated(read(self.text))

    def compare(self, got, want):
        faults = ((key, mismatch(got[key], want[key], self.known.get(key, ANY))) for key in want)
        return "; ".join(f"{key} {fault}" for key, fault in faults if fault)

    def check(self):
        """Raises on a crash, on misuse of the hardware and on a wrong result. Gives the run."""
        want = self.expected()
        run = build(source_of(self.text), None, self.target).run(
            *self.arguments, max_cycles=MOST_CYCLES
        )
        if faults := self.compare(outputs(run.results, run.memrefs), want):
            raise WrongResult(faults)
        return run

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

        lower(module, "dispatch", observe)
        return wrong[0] if wrong else "a stage after dispatch"


class WrongResult(AssertionError):
    pass


def describe(case, error):
    """One line that is the same for failures of one kind, as far as that can be told."""
    if isinstance(error, WrongResult):
        return f"wrong result from {case.first_wrong_stage()}: {error}"
    while error.__cause__ is not None:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    frame = [each for each in frames if "site-packages" not in each.filename][-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    return f"{type(error).__name__} at {place}:{frame.lineno}: {' '.join(str(error).split())[:300]}"
