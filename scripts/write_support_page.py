"""Writes docs/support.md from real runs: `python -m scripts.write_support_page CORPUS PAGE`.

Each op becomes a small kernel for each of its types, which `snitch_backend.support` then compiles,
emulates and compares with the reference evaluator. CORPUS is what tests/corpus/generate.py wrote.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snitch_backend import SupportRow, support
from snitch_backend.arrays import DTYPES, is_float
from snitch_backend.commands.support import matrix
from snitch_backend.data_files import save_arrays
from snitch_backend.files import write_file
from snitch_lowering.analysis.multiply_adds import MULTIPLY_ADDS, MultiplyAdd
from snitch_lowering.read.named_ops import REDUCTIONS, WINDOWS, NamedOp

FLOATS = ("f64", "f32", "f16", "bf16", "f8E5M2", "f8E4M3")
INTEGERS = ("i1", "i8", "i16", "i32", "i64", "index")
LENGTH = 67

FLOAT_OPS = {
    1: "arith.negf"
    + "".join(
        f" math.{name}"
        for name in (
            *("absf", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos"),
            *("cosh", "erf", "erfc", "exp", "exp2", "expm1", "floor", "log", "log10", "log1p"),
            *("log2", "round", "roundeven", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
        )
    ),
    2: "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.maximumf arith.minimumf "
    "arith.maxnumf arith.minnumf math.atan2 math.copysign math.powf",
    3: "math.fma",
}
INTEGER_OPS = {
    1: "math.absi math.ctlz math.ctpop math.cttz",
    2: "arith.addi arith.subi arith.muli arith.divsi arith.divui arith.ceildivsi arith.ceildivui "
    "arith.floordivsi arith.remsi arith.remui arith.andi arith.ori arith.xori arith.shli "
    "arith.shrsi arith.shrui arith.maxsi arith.maxui arith.minsi arith.minui math.ipowi",
}
LOOP_SIZES = dict(
    zip("bcdfghijklmnrstw", (2, 3, 3, 4, 2, 4, 2, 3, 9, 2, 5, 6, 2, 3, 2, 5), strict=True)
)


class Case(NamedTuple):
    row: str
    column: str
    text: str
    arguments: list[np.ndarray]


def _values(element: str, shape: Sequence[int], low: float, high: float) -> np.ndarray:
    values = np.random.default_rng(len(shape) + int(high)).uniform(low, high, shape)
    dtype = DTYPES[element]
    return (values if is_float(dtype) else np.floor(values)).astype(dtype)


def _elementwise(row: str, column: str, inputs: Sequence[str], result: str, op: str) -> Case:
    """`op` gives `%r` from `%x0`, `%x1`, ... The values keep to where MLIR defines every op."""
    elements = [*inputs, result]
    types = [f"memref<{LENGTH}x{element}>" for element in elements]
    names = [f"%a{n}" for n in range(len(elements))]
    text = f"""func.func @f({", ".join(map("{}: {}".format, names, types))}) {{
      linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * len(types))}]}}
          ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}) {{
      ^bb0({", ".join(f"%x{n}: {element}" for n, element in enumerate(elements))}):
        %r = {op}
        linalg.yield %r : {result}
      }}
      return
    }}"""
    first = (0, 2) if inputs[0] == "i1" else (-100, 100)
    if inputs[0] in FLOATS:
        first = (-3, 3)
    bounds = [first, *[(1, 7)] * len(inputs)]
    arrays = [_values(e, [LENGTH], *b) for e, b in zip(elements, bounds, strict=True)]
    return Case(row, column, text, arrays)


def _scalar_cases(table: dict[int, str], elements: Sequence[str], compare: str) -> Iterator[Case]:
    for element in elements:
        for count, names in table.items():
            operands = ", ".join(f"%x{n}" for n in range(count))
            for name in names.split():
                # On i1, a shift by one or a signed division by true has no defined result.
                if element != "i1" or not name.endswith(
                    ("shli", "shrsi", "shrui", "divsi", "remsi")
                ):
                    op = f"{name} {operands} : {element}"
                    yield _elementwise(name, element, [element] * count, element, op)
        op = f"{compare}, %x0, %x1 : {element}"
        yield _elementwise(compare.split()[0], element, [element] * 2, "i1", op)
        op = f"arith.select %x0, %x1, %x2 : {element}"
        yield _elementwise("arith.select", element, ["i1", element, element], element, op)


def _cast(source: str, result: str) -> str | None:
    if "index" in (source, result):
        return "index_cast" if source != result and {source, result} <= {*INTEGERS} else None
    if (source in FLOATS) != (result in FLOATS):
        return "sitofp" if result in FLOATS else None if result == "i1" else "fptosi"
    before, after = (int(name.lstrip("bfi").partition("E")[0]) for name in (source, result))
    if before == after:
        return None
    if source in FLOATS:
        return "extf" if before < after else "truncf"
    return "extsi" if before < after else "trunci"


def _cast_cases() -> Iterator[Case]:
    for source in (*FLOATS, *INTEGERS):
        for result in (*FLOATS, *INTEGERS):
            if (name := _cast(source, result)) is not None:
                op = f"arith.{name} %x0 : {source} to {result}"
                yield _elementwise(source, result, [source], result, op)


def _named_case(name: str, reduction: NamedOp, element: str) -> Case:
    def size(letter: str) -> int:
        return 1 + sum(LOOP_SIZES[part] - 1 for part in WINDOWS.get(letter, letter))

    subscripts = reduction.subscripts.replace("->", ",").split(",")
    shapes = [[size(letter) for letter in subscript] for subscript in subscripts]
    types = [f"memref<{''.join(f'{n}x' for n in shape)}{element}>" for shape in shapes]
    arrays = [_values(element, shape, -2 - n, 3 + n) for n, shape in enumerate(shapes)]
    if reduction.quantized:
        types[2:2], arrays[2:2] = [element] * 2, [np.array(n, DTYPES[element]) for n in (1, 2)]
    names = [f"%a{n}" for n in range(len(types))]
    text = f"""func.func @f({", ".join(map("{}: {}".format, names, types))}) {{
      {name} ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]})
      return
    }}"""
    return Case(name, element, text, arrays)


def _named_cases() -> Iterator[Case]:
    for name, reduction in REDUCTIONS.items():
        on_integers = reduction.quantized or "unsigned" in name
        for element in ("i32",) if on_integers else ("f64", "f32", "i32"):
            yield _named_case(name, reduction, element)


def _product_case(row: MultiplyAdd) -> Case:
    """Integers are summed in i32, whatever carries them."""
    operand, sums = str(row.operand), "i32" if row.carrier else str(row.accumulator)
    shapes = (16, 64), (16, 64), (16, 16)
    elements = operand, operand, sums
    a, b, c = (f"tensor<{m}x{n}x{e}>" for (m, n), e in zip(shapes, elements, strict=True))
    text = f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul_transpose_b ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    arrays = [np.floor(_values(e, s, -1, 2)) for e, s in zip(elements, shapes, strict=True)]
    arrays = [array.astype(DTYPES[e]) for array, e in zip(arrays, elements, strict=True)]
    return Case(operand, sums, text, arrays)


def _multiply_adds() -> str:
    lines = ["| Operands | Sums | Instruction | Products a cycle |", "|---|---|---|---:|"]
    for row in MULTIPLY_ADDS:
        operand = f"{row.operand}, held as {row.carrier}" if row.carrier else row.operand
        lines.append(f"| {operand} | {row.accumulator} | `{row.instruction}` | {row.lanes} |")
    return "\n".join(lines)


def _cell(row: SupportRow | None) -> str:
    if row is None:
        return ""
    if row.status != "right":
        return f"**{row.status}**"
    return "FREP" if row.frep else "streams" if row.streams else "loop"


def _grid(corner: str, cases: Sequence[Case], executor: Executor) -> str:
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(folder, str(number), "model.mlir") for number in range(len(cases))]
        for model, case in zip(models, cases, strict=True):
            model.parent.mkdir()
            model.write_text(case.text)
            save_arrays(
                model.with_name("data.npz"), {f"in{n}": a for n, a in enumerate(case.arguments)}
            )
        rows = support(models, executor=executor, harts=1, resident=True)
    found = {(case.row, case.column): row for case, row in zip(cases, rows, strict=True)}
    columns = [e for e in (*FLOATS, *INTEGERS) if any(case.column == e for case in cases)]
    lines = [f"| {corner} | {' | '.join(columns)} |", "|---" * (1 + len(columns)) + "|"]
    for name in dict.fromkeys(case.row for case in cases):
        lines.append(f"| `{name}` | {' | '.join(_cell(found.get((name, c))) for c in columns)} |")
    lines += ("", f"{sum(row.status == 'right' for row in rows)} of {len(rows)} kernels are right.")
    lines += (f"- `{key[0]}` on {key[1]}: {row.reason}" for key, row in found.items() if row.reason)
    return "\n".join(lines)


def _distinct_models(folder: Path) -> list[Path]:
    """Cases that call different functions of one file each have a copy of it."""
    first: dict[bytes, Path] = {}
    for model in sorted(folder.rglob("model.mlir")):
        first.setdefault(model.read_bytes(), model)
    return list(first.values())


def page(corpus: Path, executor: Executor) -> str:
    def rows(*paths: Path, **options: Any) -> str:
        return matrix(support(paths, executor=executor, **options), "markdown")

    small = Path(__file__).parents[1] / "tests/corpus"
    return f"""\
# What is supported

`make docs` writes this page. Each entry was compiled, run in the emulator under its checks for
misuse, and compared with known answers or with the reference evaluator. To get the same table
for your own files, run `snitchc support PATH`.

## Ops and types

Each op ran as a kernel with `--harts 1 --resident`, the elementwise ones on {LENGTH} elements. A
cell says what the right result came from: `FREP` (a hardware loop), `streams` (a plain loop fed by
streams) or `loop` (loads and stores). An empty cell was not tried. [math.md](math.md) has the
accuracy and the cost of each function.

### Floating-point ops

{_grid("Op", list(_scalar_cases(FLOAT_OPS, FLOATS, "arith.cmpf olt")), executor)}

### Integer ops

{_grid("Op", list(_scalar_cases(INTEGER_OPS, INTEGERS, "arith.cmpi slt")), executor)}

### Casts

With `extf`, `truncf`, `fptosi`, `sitofp`, `extsi`, `trunci` or `index_cast`.

{_grid("From, to", list(_cast_cases()), executor)}

### Multiply-adds

This is the table that the compiler chooses from; [types.md](types.md) explains it. The grid below
it has a matrix product for each row.

{_multiply_adds()}

{_grid("Operands, sums", list(map(_product_case, MULTIPLY_ADDS)), executor)}

### Named products, convolutions and poolings

{_grid("Op", list(_named_cases()), executor)}

## Kernels and models

The files are in `tests/corpus`, or are written by `tests/corpus/generate.py`.
[performance.md](performance.md) sets their cycles against floors and peers.

### Micro-kernels, with `--harts 1 --resident --fast-math`

{rows(corpus / "micro", harts=1, resident=True, fast_math=True)}

### Kernels on the whole cluster, operands in DRAM

{rows(*_distinct_models(corpus / "kernels"), corpus / "cluster")}

### Whole models

{rows(small / "models", small / "graphs", small / "imported")}
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("page", type=Path)
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        write_file(args.page, page(args.corpus, pool))
