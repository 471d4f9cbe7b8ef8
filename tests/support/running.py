"""Compile text, run it under the emulator's checks, and compare it with the reference evaluator."""

from snitch_backend.arrays import conform_all, random_arguments
from snitch_backend.comparison import Checker, Tolerance
from snitch_backend.compiler import build, read_source
from snitch_backend.data_files import Call
from snitch_backend.options import make_target
from snitch_backend.sources import source_of
from snitch_lowering.pipeline import lower
from snitch_lowering.printing import module_text
from snitch_lowering.read import parse
from tests.support.fetch import aliasing_jumps


def check_round_trip(stage, module):
    """An observer of the stages: the IR must verify, and parse again from its text."""
    module.verify()
    parse(module_text(module), f"<after {stage}>").verify()
    if stage == "kernel":
        lower(last := module.clone())
        check_round_trip("riscv", last)


def lowered(model, through, *, entry=None, **options):
    """The module after the named stage. `options` are those of `snitch_backend.compile`."""
    module = read_source(source_of(model), entry, make_target(**options))
    lower(module, through)
    return module


def compiled(model, *, entry=None, verify=False, observer=None, **options):
    """With `verify`, the IR after each stage must verify, print and parse again."""
    observer = check_round_trip if verify else observer
    program = build(source_of(model), entry, make_target(**options), observer)
    assert not aliasing_jumps(program._image)
    return program


def run_checked(model, *arguments, rtol=None, atol=None, seed=1, max_cycles=20_000_000, **options):
    """Gives the `Run`, or raises `MismatchError`. Without arguments, they are seeded random."""
    program = compiled(model, **options)
    signature = program._manifest.signature
    arrays = conform_all(
        arguments or random_arguments(signature, seed, program._manifest.records), signature
    )
    run = program.run(*arrays, max_cycles=max_cycles)
    Checker(program._core, [Call(arrays)], Tolerance(rtol, atol)).check(0, run)
    return run
