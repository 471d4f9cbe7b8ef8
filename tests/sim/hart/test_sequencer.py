import pytest

from snitch_isa.machine import Machine
from snitch_sim.errors import Deadlock, Misuse
from tests.support.assembly import TCDM, frep, read, run

ONE = "li t0, 1; fcvt.d.w fa0, t0\n"
COUNT = "fadd.d fa1, fa1, fa0"


def registers_after(code, *names, **options):
    stores = "".join(f"fsd {name}, {8 * n}(a0)\n" for n, name in enumerate(names))
    emulator = run({0: f"{ONE}{code}\nli a0, {TCDM}\n{stores}"}, **options)
    return read(emulator, TCDM, "<f8", len(names)).tolist()


def test_a_nest_runs_the_product_of_its_counts():
    code = f"""
        li t0, 2; li t1, 4
        frep.o t0, 3, 0, 0; {COUNT}
        frep.o t1, 1, 0, 0; fadd.d fa2, fa2, fa0
        fadd.d fa3, fa3, fa0
    """
    assert registers_after(code, "fa1", "fa2", "fa3") == [3, 15, 3]


def test_staggering_rotates_the_chosen_fields():
    code = f"li t0, 6; frep.o t0, 1, 2, 3; {COUNT}"
    assert registers_after(code, "fa1", "fa2", "fa3", "fa4") == [3, 2, 2, 0]


def test_the_depth_follows_the_machine():
    code = frep(3, *[COUNT] * 40)
    assert registers_after(code, "fa1", machine=Machine(frep_depth=64)) == [120]
    assert registers_after(code, "fa1", lenient=True) == [3 * 8 + 32]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (frep(0, COUNT), "count of 0 is truncated"),
        (frep(65537, COUNT), "count of 65537 is truncated"),
        (frep(2, "fcvt.s.w fa1, t0", COUNT), "bypasses the sequencer"),
        (frep(2, "fmv.x.w t1, fa0"), "repeats an instruction with an integer result"),
        (f"frep.o zero, 3, 0, 0; {COUNT}\n" * 3, "one frep too many"),
    ],
)
def test_misuse(code, message):
    with pytest.raises(Misuse, match=message):
        run({0: code})


def test_a_body_that_never_comes_is_named_in_a_deadlock():
    with pytest.raises(Deadlock, match="an frep waits for the rest of its body"):
        run({0: f"frep.o zero, 2, 0, 0; {COUNT}; wfi"})
