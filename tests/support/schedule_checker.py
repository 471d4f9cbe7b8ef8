"""An independent check of hart form: whatever the timing, no access overtakes one that it needs.

It runs the index arithmetic and control flow of all harts side by side, from the call to the
return, and notes the bytes of every nest, load, store and transfer. It knows nothing of plans or
tiles. A transfer is under way from its launch until a wait for the completed id covers it, and a
hart's access until a barrier does. Only a barrier of all clusters orders those of two clusters.

A program that depends on its arguments is followed for several made-up sizes and values when it is
compiled, and again with the real ones at each call. Values that nests compute are always made up.
"""

import contextlib
import weakref
from collections import Counter
from math import prod
from unittest.mock import patch

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, IndexType, MemRefType

from snitch_backend.arrays import conform_all
from snitch_backend.program import Program
from snitch_lowering.analysis.signature import SIGNATURE_ATTRIBUTE, signature_of
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.link import startup
from snitch_lowering.link.manifest import Slot, slots
from snitch_lowering.pipeline import PIPELINE
from snitch_lowering.rewrite.scratch import scratch_bytes
from snitch_lowering.target import target_of
from tests.support.schedule.accesses import Buffer, SharedElements
from tests.support.schedule.clusters import Cluster, follow_all
from tests.support.schedule.harts import RUNTIME_PREFIX, Abandoned
from tests.support.schedule.memory import Memory
from tests.support.schedule.steps import Function, signed

_SIZES = 5, 1, 0, 70, 300
"""Each is given to all dynamic dimensions in one run."""
_STEPS = 5_000_000
_MADE_UP_STEPS = 100_000
"""A made-up value may keep a loop going for ever, and a made-up size may be far too large."""

OUTCOMES = Counter()
"""How the runs of this process ended."""


def _made_up_address(number, in_dram=True):
    """So far apart that no made-up size reaches from one buffer to the next."""
    distance = (number + 1 << 40) + (1 << 31) + (number % 32 << 26)
    return distance if in_dram else -distance


def _reader(data):
    return lambda offset, size: data[offset : offset + size] if offset >= 0 else b""


class Run:
    """One call of the function, on all harts of all clusters."""

    def __init__(self, schedule, seed, steps):
        self.schedule, self.memory = schedule, Memory(seed)
        self.steps_left = steps * schedule.machine.clusters
        self.globals = {}
        for number, (name, data) in enumerate(schedule.globals.items(), len(schedule.types)):
            address = _made_up_address(number)
            self.globals[name] = self.memory.pointer(Buffer(f"@{name}", address))
            if data is not None:
                self.memory.contents[address] = _reader(data)

    def spend(self, steps):
        self.steps_left -= steps
        if self.steps_left < 0:
            raise Abandoned("cut short")

    def pointer(self, number, address):
        return self.memory.pointer(Buffer(f"argument {number}", address))

    def follow(self, arguments):
        """Gives the `CheckFails` that ended the run, if one did."""
        try:
            failed = self._follow(arguments)
        except Abandoned as reason:
            OUTCOMES[str(reason)] += 1
            return None
        OUTCOMES["ended at a check" if failed else "followed to the return"] += 1
        return failed

    def _follow(self, arguments):
        clusters = [Cluster(number, self) for number in range(self.schedule.machine.clusters)]
        follow_all(clusters, arguments)
        return clusters[0].failed


class Schedule:
    """A module after the cluster stage. Later changes to the module do not affect it."""

    def __init__(self, module):
        functions = [op for op in module.ops if isinstance(op, func.FuncOp)]
        called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
        (entry,) = (op for op in functions if op.sym_name.data not in called)
        self.functions = {op.sym_name.data: Function(op) for op in functions}
        self.entry, self.machine = entry.sym_name.data, target_of(module).machine
        self.scratch_bytes = scratch_bytes(module)
        self.types = [argument.type for argument in entry.args[:-1]]
        self.parameters, self.slots = (), [Slot("value")] * len(self.types)
        if SIGNATURE_ATTRIBUTE in module.attributes:  # Flat form that a test has written lacks one.
            signature = signature_of(module)
            self.parameters, self.slots = signature.arguments, slots(signature)[:-1]
        self.resident = [isinstance(a.type, MemRefType) and in_tcdm(a) for a in entry.args[:-1]]
        self.globals = {
            op.sym_name.data: _known_contents(op)
            for op in module.ops
            if isinstance(op, memref.GlobalOp)
        }
        self.fill_globals = {
            f"@{op.sym_name.data}"
            for op in module.ops
            if isinstance(op, memref.GlobalOp) and _repeats_one_word(op)
        }
        self.varies = not all(isinstance(type_, MemRefType | AnyFloat) for type_ in self.types)
        """The way through the program may differ from call to call."""

    def check(self):
        # An index argument may be the step of a view, whose elements a made-up value makes overlap.
        given = zip(self.slots, self.types, strict=True)
        steps = any(slot.role == "value" and type_ == IndexType() for slot, type_ in given)
        for seed, size in enumerate(_SIZES):
            with contextlib.suppress(*[SharedElements] * steps):
                self._check_made_up(seed, size)
            if not self.varies:
                break

    def _check_made_up(self, seed, size):
        """An argument that a check compares with another value gets that value in the next try."""
        corrected = {}
        while True:
            run = Run(self, seed, _MADE_UP_STEPS if self.varies else _STEPS)
            failed = run.follow(self._made_up_arguments(run, size, corrected))
            self.varies |= run.memory.guessed
            untried = [pair for pair in (failed.args if failed else ()) if pair[0] not in corrected]
            if not untried:
                return
            corrected.update(untried[:1])

    def _made_up_arguments(self, run, size, corrected):
        arguments, shapes = [], [list(parameter.shape) for parameter in self.parameters]
        for number, (slot, type_) in enumerate(zip(self.slots, self.types, strict=True)):
            if isinstance(type_, MemRefType):
                value = run.pointer(number, _made_up_address(number, not self.resident[number]))
            elif slot.role == "size":
                value = shapes[slot.position][slot.dimension] = corrected.get(number, size)
            elif slot.role == "stride":
                strides = self.parameters[slot.position].strides
                shape = [max(n, 1) for n in shapes[slot.position]]
                static = sum(abs(s or 0) * (n - 1) for s, n in zip(strides, shape, strict=True))
                inner = zip(strides[slot.dimension + 1 :], shape[slot.dimension + 1 :], strict=True)
                value = (static + 1) * prod(n for stride, n in inner if stride is None)
            else:
                value = run.memory.guess(type_)
            arguments.append(corrected.get(number, value))
        return arguments

    def check_call(self, read, scalars):
        """`read` gives the emulator's memory before the call; `scalars` are by position."""
        run, arguments = Run(self, len(_SIZES), _STEPS), []
        words = np.frombuffer(read(startup.ARGUMENTS), "<i8").tolist()
        for number, (slot, word) in enumerate(zip(self.slots, words, strict=False)):
            if slot.role in ("pointer", "result"):
                word &= 0xFFFF_FFFF
                if slot.role == "pointer" and not self.resident[number]:
                    run.memory.contents[word] = lambda at, size, base=word: read(base + at, size)
                arguments.append(run.pointer(number, word))
            else:
                is_scalar = slot.role == "value"
                arguments.append(scalars[slot.position].item() if is_scalar else signed(word))
        run.follow(arguments)


def _repeats_one_word(op):
    data = getattr(getattr(op.initial_value, "data", None), "data", b"")
    return op.constant is not None and len(data) > 8 and data[8:] == data[:-8]


def _known_contents(op):
    if op.constant is not None and isinstance(op.initial_value, DenseIntOrFPElementsAttr):
        return op.initial_value.data.data
    return bytes(8) if op.sym_name.data.startswith(RUNTIME_PREFIX) else None


def check_schedule(module):
    schedule = Schedule(module)
    schedule.check()
    return schedule


@contextlib.contextmanager
def checking_schedules():
    """Check every module that goes through the cluster stage, and every call of a program."""
    last_pass = type(PIPELINE["cluster"][-1])
    apply, create, start = last_pass.apply, Program.__init__, Program._start
    latest, schedules = [None], weakref.WeakKeyDictionary()

    def checked_apply(self, context, module):
        apply(self, context, module)
        latest[0] = check_schedule(module)

    def remembering(program, image, manifest, *arguments, **named):
        create(program, image, manifest, *arguments, **named)
        schedule, latest[0] = latest[0], None
        if schedule is not None and schedule.varies and program._core is not None:
            schedules[program] = schedule

    def checked_start(program, arguments, *others, **named):
        execution = start(program, arguments, *others, **named)
        if program in schedules:
            scalars = conform_all(arguments, program._manifest.signature)
            schedules[program].check_call(execution.emulator.read, scalars)
        return execution

    with (
        patch.object(last_pass, "apply", checked_apply),
        patch.multiple(Program, __init__=remembering, _start=checked_start),
    ):
        yield
