"""Products of seeded random shapes, which show what the chosen benchmarks cannot."""

import itertools
import random
import statistics

from bench.markdown import against, paragraph, table
from bench.measuring import measure
from snitch_isa.machine import Machine
from tests.corpus import generate
from tests.corpus.generate import Case

SEED = 0
GEMMS = 50
MATRIX_VECTOR_SHAPES = 20
ONE_HART_SAMPLE = 150
ONE_HART_ROWS = (1, 2, 3, 8)
ONE_HART_SIDES = range(16, 68)
ELEMENT_BYTES = 8

Shape = tuple[int, int, int]
"""M, K and N."""


def least_cycles(machine: Machine, products: int, elements: int) -> float:
    """The roofline of f64 work that no schedule can avoid: each element crosses the bus once."""
    transfer = elements * ELEMENT_BYTES / machine.dram_bytes_per_cycle
    return max(products / machine.compute_harts, transfer)


def _label(shape: Shape) -> str:
    return "x".join(map(str, shape))


def summary(
    shares: dict[str, dict[Shape, float]], median_goal: float, worst_goal: float | None
) -> str:
    """A row for each set of shapes."""
    rows = []
    for label, by_shape in shares.items():
        median, ranked = (
            statistics.median(by_shape.values()),
            sorted(by_shape, key=by_shape.__getitem__),
        )
        worst = by_shape[ranked[0]]
        rows.append(
            (
                label,
                len(by_shape),
                f"{median:.1%}",
                against(f"{median_goal:.0%}", median >= median_goal),
                f"{worst:.1%}",
                None if worst_goal is None else against(f"{worst_goal:.0%}", worst >= worst_goal),
                ", ".join(map(_label, ranked[:3])),
            )
        )
    return table(("Product", "Shapes", "Median", "Goal", "Worst", "Goal", "Worst MxKxN"), rows)


def gemm_section() -> list[str]:
    draw, harts = random.Random(SEED).randint, Machine().compute_harts
    shares: dict[Shape, float] = {}
    for _ in range(GEMMS):
        m, k, n = shape = draw(48, 300), draw(48, 300), draw(48, 300)
        cycles = measure(f"gemm_{_label(shape)}", generate.gemm(m, k, n, "f64")).run.cycles
        shares[shape] = m * k * n / harts / cycles
    method = f"""f64 `linalg.matmul` on tensors in DRAM, with seeded random sides from 48 to 300.
        The figure is the share of peak, M x K x N / ({harts} x cycles), DMA included."""
    return [paragraph(method), summary({"GEMM": shares}, 0.90, 0.75)]


def _matrix_vector(k: int, n: int, transposed: bool) -> Case:
    if not transposed:
        return generate.gemm(1, k, n, "f64")
    lines = generate.contraction("matmul_transpose_b", "f64")
    return generate.graph("f64", [(1, k), (n, k)], (1, n), lines, lambda x, w: x @ w.T)


def matrix_vector_section() -> list[str]:
    draw = random.Random(SEED).randint
    shapes = [(1, draw(300, 1500), draw(300, 1500)) for _ in range(MATRIX_VECTOR_SHAPES)]
    shares: dict[str, dict[Shape, float]] = {}
    for layout, shape in itertools.product(("KxN", "NxK"), shapes):
        _, k, n = shape
        case = _matrix_vector(k, n, transposed=layout == "NxK")
        cycles = measure(f"matvec_{_label(shape)}_{layout}", case).run.cycles
        roofline = least_cycles(Machine(), k * n, k * n + k + n)
        shares.setdefault(f"Weights {layout}", {})[shape] = roofline / cycles
    method = """f64, with seeded random K and N from 300 to 1,500. The weights are an argument in
        DRAM, so the compiler cannot choose their layout. The figure is the share of the roofline:
        the cycles that the DMA needs to move each operand once, over the cycles taken."""
    return [paragraph(method), summary(shares, 0.80, None)]


def one_hart_shapes() -> list[Shape]:
    """17 is among the corners as the shortest side that no unrolling divides."""
    edges = ONE_HART_SIDES[0], 17, ONE_HART_SIDES[-1]
    every = list(itertools.product(ONE_HART_ROWS, ONE_HART_SIDES, ONE_HART_SIDES))
    sample = random.Random(SEED).sample(every, ONE_HART_SAMPLE)
    return sorted({*sample, *itertools.product(ONE_HART_ROWS, edges, edges)})


def one_hart_section() -> list[str]:
    shares: dict[Shape, float] = {}
    for shape in one_hart_shapes():
        m, k, n = shape
        case = generate.micro_matmul(m, k, n, "f64")
        cycles = measure(f"matmul_{_label(shape)}", case, fast_math=False).run.cycles
        shares[shape] = m * k * n / cycles
    method = f"""f64 on memrefs with `--harts 1 --resident`; M is 1, 2, 3 or 8, and K and N are from
        16 to 67, primes included. The shapes are a seeded sample of {ONE_HART_SAMPLE}, and all
        whose K and N are 16, 17 or 67. The figure is M x K x N / cycles."""
    return [paragraph(method), summary({"Matmul": shares}, 0.92, 0.75)]
