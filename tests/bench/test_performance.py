from bench.measuring import measure
from bench.nsnet2 import ARITHMETIC, cycles_by_use
from bench.performance import SECTIONS, with_section
from bench.sweeps import summary
from tests.corpus import generate


def test_a_section_is_replaced_and_the_others_are_kept():
    (first, _), (second, _), *_ = SECTIONS.values()
    page = with_section(with_section("", second, ["old"]), first, ["a", "b"])
    assert with_section(page, second, ["new"]).endswith(
        f"\n\n## {first}\n\na\n\nb\n\n## {second}\n\nnew\n"
    )


def test_a_missed_goal_is_marked_and_its_shape_named():
    shares = {(1, 2, 3): 0.95, (4, 5, 6): 0.5, (7, 8, 9): 0.9}
    assert summary({"GEMM": shares}, 0.9, 0.75).endswith(
        "| GEMM | 3 | 90.0% | 90% | 50.0% | 75%, **missed** | 4x5x6, 7x8x9, 1x2x3 |"
    )


def test_the_uses_account_for_every_cycle_of_the_compute_harts():
    counters = measure("gemm", generate.gemm(16, 16, 16, "f64")).counters
    uses = cycles_by_use(counters)
    assert uses.total() == 8 * counters.cycles
    assert uses[ARITHMETIC] >= 16**3 and min(uses.values()) >= 0
