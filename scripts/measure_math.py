"""Measure the error and the cycles of every float function, and write the table of docs/math.md.

python -m scripts.measure_math [FUNCTION ...]

With names, the rows of the other functions stay as they are.
"""

import sys
from pathlib import Path

import numpy as np

from snitch_backend.arrays import DTYPES
from tests.support.float_math import FUNCTIONS, Function, arguments, emulate, worst_case

PAGE = Path(__file__).parent.parent / "docs" / "math.md"
MARK = "<!-- The table below is written by scripts/measure_math.py. -->"
ELEMENTS: tuple[str, ...] = ("f64", "f32", "f16", "bf16")
RANDOM_VALUES = 4000
TIMED_ELEMENTS = 2048


def cell(function: Function, element: str) -> str:
    arrays = arguments(element, function.arity, RANDOM_VALUES, seed=1)
    worst, *_ = worst_case(function, arrays)
    if worst > function.most_ulp:
        raise SystemExit(f"{function.body} is off by {worst} ULP in {element}")
    typical = np.random.default_rng(0).uniform(-4, 4, (function.arity, TIMED_ELEMENTS))
    _, cycles = emulate(function.body, *typical.astype(DTYPES[element]))
    return f"{worst:.2f} | {cycles / TIMED_ELEMENTS:.1f}"


def main() -> None:
    header = "".join(f" {element} ULP | cycles |" for element in ELEMENTS)
    rows = [f"| Function |{header}", "|---|" + "---:|" * 2 * len(ELEMENTS)]
    text, _, table = PAGE.read_text(encoding="utf-8").partition(MARK)
    kept = dict[str, str]((row.split("`")[1], row) for row in table.splitlines() if "`" in row)
    for name, function in FUNCTIONS.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        kept[name] = f"| `{name}` | {' | '.join(cell(function, e) for e in ELEMENTS)} |"
        print(kept[name], flush=True)
    rows += [kept[name] for name in FUNCTIONS]
    PAGE.write_text("\n".join([text + MARK, "", *rows, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
