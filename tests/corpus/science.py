"""Write stencils, sparse products and other kernels of numerical code.

python -m tests.corpus.science FOLDER
"""

import itertools
import sys
from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np

from tests.corpus.generate import Case, Shape, contraction, generic, graph, shaped, write

HARTS, DMA_BYTES_PER_CYCLE = 8, 64
PRODUCT = "%p = arith.mulf %v0, %v1; %r = arith.addf %v2, %p; linalg.yield %r"


def floored(case: Case, instructions: int, moved_bytes: int) -> Case:
    return case.cycles(floor=max(instructions // HARTS, moved_bytes // DMA_BYTES_PER_CYCLE))


def star(rank: int, radius: int) -> list[Shape]:
    return [o for o in box(rank, radius) if sum(step != 0 for step in o) <= 1]


def box(rank: int, radius: int) -> list[Shape]:
    return list(itertools.product(range(-radius, radius + 1), repeat=rank))


def stencil(inner: Shape, offsets: list[Shape]) -> Case:
    """One sweep with a weight for each point, written as slices of the grid, as NumPy code is."""
    radius = max(max(offset) for offset in offsets)
    grid = tuple(n + 2 * radius for n in inner)
    weights = [round(0.1 + 0.013 * i, 3) for i in range(len(offsets))]
    loops = "ijk"[: len(inner)]

    def lines(whole: str, part: str) -> list[str]:
        slices = [
            f"%s{i} = tensor.extract_slice %a0{[radius + o for o in offset]} {list(inner)} "
            f"{[1] * len(inner)} : {whole} to {part}"
            for i, offset in enumerate(offsets)
        ]
        body = [
            f"%w{i} = arith.constant {w}; %p{i} = arith.mulf %v{i}, %w{i}"
            for i, w in enumerate(weights)
        ]
        body += [
            f"%t{i} = arith.addf %{'t' if i > 1 else 'p'}{i - 1}, %p{i}"
            for i in range(1, len(weights))
        ]
        body += [f"linalg.yield %t{len(weights) - 1}"]
        operands = {f"%s{i}": part for i in range(len(offsets))} | {"%empty": part}
        maps = [", ".join(loops)] * len(operands)
        return [
            *slices,
            "%result = " + generic(maps, " ".join(loops), operands, "f64", ";".join(body)),
        ]

    def reference(x: np.ndarray) -> np.ndarray:
        def shifted(offset: Shape) -> np.ndarray:
            return x[
                tuple(slice(radius + o, radius + o + n) for o, n in zip(offset, inner, strict=True))
            ]

        return sum(w * shifted(offset) for w, offset in zip(weights, offsets, strict=True))

    case = graph("f64", [grid], inner, lines, reference)
    return floored(case, len(offsets) * prod(inner), 8 * (prod(grid) + prod(inner)))


def jacobi(size: int, steps: int) -> Case:
    """A time loop over affine loops on memrefs, as a C front end writes it."""
    grid = shaped("memref", (size, size), "f64")

    def sweep(source: str, target: str) -> str:
        places = ["%i, %j", "%i, %j - 1", "%i, %j + 1", "%i + 1, %j", "%i - 1, %j"]
        body = [f"%v{n} = affine.load {source}[{p}] : {grid}" for n, p in enumerate(places)]
        body += [
            f"%t{n} = arith.addf %{'t' if n > 1 else 'v'}{n - 1}, %v{n} : f64" for n in range(1, 5)
        ]
        body += ["%r = arith.mulf %t4, %fifth : f64", f"affine.store %r, {target}[%i, %j] : {grid}"]
        inside = "".join(f"        {line}\n" for line in body)
        loops = (
            f"    affine.for %i = 1 to {size - 1} {{\n      affine.for %j = 1 to {size - 1} {{\n"
        )
        return f"{loops}{inside}      }}\n    }}\n"

    text = (
        f"func.func @main(%a: {grid}, %b: {grid}) {{\n  %fifth = arith.constant 0.2 : f64\n"
        f"  affine.for %t = 0 to {steps} {{\n{sweep('%a', '%b')}{sweep('%b', '%a')}  }}\n"
        "  return\n}\n"
    )

    def reference(a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
        for _ in range(steps):
            for x, y in (a, b), (b, a):
                around = x[1:-1, :-2] + x[1:-1, 2:] + x[2:, 1:-1] + x[:-2, 1:-1]
                y[1:-1, 1:-1] = 0.2 * (x[1:-1, 1:-1] + around)
        return {"mem0": a, "mem1": b}

    case = Case(text, "f64", [(size, size)] * 2, reference)
    return floored(case, 2 * steps * 5 * (size - 2) ** 2, 4 * 8 * size**2)


def csr_matvec(rows: int, columns: int, per_row: int) -> Case:
    """The loops that MLIR's sparsifier makes of a CSR matrix times a vector."""
    random = np.random.default_rng([rows, columns])
    lengths = random.integers(0, 2 * per_row + 1, rows)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    places = np.concatenate([np.sort(random.choice(columns, n, replace=False)) for n in lengths])
    stored = len(places)
    values, x, y = (shaped("memref", (n,), "f64") for n in (stored, columns, rows))
    positions, coordinates = (
        shaped("memref", (rows + 1,), "i32"),
        shaped("memref", (stored,), "i32"),
    )
    text = f"""\
func.func @main(%values: {values}, %x: {x}, %y: {y},
                %positions: {positions}, %coordinates: {coordinates}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = arith.constant {rows} : index
  scf.for %i = %c0 to %rows step %c1 {{
    %before = memref.load %y[%i] : {y}
    %next = arith.addi %i, %c1 : index
    %p0 = memref.load %positions[%i] : {positions}
    %p1 = memref.load %positions[%next] : {positions}
    %from = arith.index_castui %p0 : i32 to index
    %to = arith.index_castui %p1 : i32 to index
    %sum = scf.for %p = %from to %to step %c1 iter_args(%partial = %before) -> (f64) {{
      %c = memref.load %coordinates[%p] : {coordinates}
      %j = arith.index_castui %c : i32 to index
      %a = memref.load %values[%p] : {values}
      %b = memref.load %x[%j] : {x}
      %product = arith.mulf %a, %b : f64
      %added = arith.addf %partial, %product : f64
      scf.yield %added : f64
    }}
    memref.store %sum, %y[%i] : {y}
  }}
  return
}}
"""

    def reference(a, vector, before, _starts, indices) -> dict[str, np.ndarray]:
        row_of = np.repeat(np.arange(rows), lengths)
        return {"mem2": before + np.bincount(row_of, a * vector[indices], rows)}

    integers = (starts, places.astype(np.int32))
    case = Case(text, "f64", [(stored,), (columns,), (rows,)], reference, integers=integers)
    return floored(case, stored, 12 * stored + 8 * columns + 20 * rows)


def embedding_bags(table: int, width: int, bags: int, per_bag: int) -> Case:
    """Sums of rows of a table that is far larger than the TCDM."""
    rows, picks = shaped("tensor", (table, width), "f32"), shaped("tensor", (bags, per_bag), "i64")
    out = shaped("tensor", (bags, width), "f32")
    text = f"""\
func.func @main(%table: {rows}, %picks: {picks}) -> {out} {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : {out}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {out}) -> {out}
  %result = linalg.generic {{
      indexing_maps = [affine_map<(b, p, w) -> (b, p)>, affine_map<(b, p, w) -> (b, w)>],
      iterator_types = ["parallel", "reduction", "parallel"]}}
      ins(%picks : {picks}) outs(%zeros : {out}) {{
  ^bb0(%pick: i64, %sum: f32):
    %row = arith.index_cast %pick : i64 to index
    %column = linalg.index 2 : index
    %value = tensor.extract %table[%row, %column] : {rows}
    %added = arith.addf %sum, %value : f32
    linalg.yield %added : f32
  }} -> {out}
  return %result : {out}
}}
"""
    integers = (np.random.default_rng(table).integers(0, table, (bags, per_bag)),)
    case = Case(
        text, "f32", [(table, width)], lambda t, p: {"out0": t[p].sum(1)}, integers=integers
    )
    return floored(case, bags * per_bag * width // 2, 4 * bags * (per_bag + 1) * width)


def reduced(
    maps: list[str], loops: str, body: str, element: str = "f64"
) -> Callable[..., list[str]]:
    def lines(*types: str) -> list[str]:
        *inputs, out = types
        operands = {f"%a{i}": type_ for i, type_ in enumerate(inputs)} | {"%zeros": out}
        return [
            f"%zeros = linalg.fill ins(%zero : {element}) outs(%empty : {out}) -> {out}",
            "%result = " + generic(maps, loops, operands, element, body),
        ]

    return lines


def small_products(batch: int, n: int) -> Case:
    shape = (batch, n, n)
    case = graph("f64", [shape, shape], shape, contraction("batch_matmul", "f64"), np.matmul)
    return floored(case, batch * n**3, 3 * 8 * prod(shape))


def column_sums(rows: int, columns: int) -> Case:
    lines = reduced(["i, j", "j"], "+i j", "%r = arith.addf %v0, %v1; linalg.yield %r", "f32")
    case = graph("f32", [(rows, columns)], (columns,), lines, lambda x: x.sum(0))
    return floored(case, rows * columns // 2, 4 * rows * columns)


def long_dot(n: int) -> Case:
    return floored(
        graph("f64", [(n,), (n,)], (), reduced(["i", "i", ""], "+i", PRODUCT), np.dot), n, 16 * n
    )


def distances(points: int, centres: int, width: int) -> Case:
    body = (
        "%d = arith.subf %v0, %v1; %p = arith.mulf %d, %d; %r = arith.addf %v2, %p; linalg.yield %r"
    )
    lines = reduced(["i, k", "j, k", "i, j"], "i j +k", body)

    def reference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((x[:, None] - y) ** 2).sum(-1)

    case = graph("f64", [(points, width), (centres, width)], (points, centres), lines, reference)
    return floored(case, 2 * points * centres * width, 8 * points * (width + centres))


CASES = {
    "science/star_2d": stencil((126, 126), star(2, 1)).cycles(target=12_700),
    "science/star_2d_radius_3": stencil((122, 122), star(2, 3)).cycles(target=30_000),
    "science/box_2d": stencil((126, 126), box(2, 1)).cycles(target=22_000),
    "science/star_3d": stencil((30, 30, 30), star(3, 1)).cycles(target=31_000),
    "science/box_3d": stencil((22, 22, 22), box(3, 1)).cycles(target=44_000),
    "science/jacobi_loops": jacobi(64, 10).cycles(target=61_000),
    "science/csr_matvec": csr_matvec(1000, 2000, 50).cycles(target=21_500),
    "science/embedding_bags": embedding_bags(20_000, 64, 64, 20).cycles(target=15_000),
    "science/small_products": small_products(300, 12).cycles(target=72_000),
    "science/column_sums": column_sums(1000, 100).cycles(target=8_200),
    "science/long_dot": long_dot(100_000).cycles(target=27_200),
    "science/distances": distances(1000, 10, 24).cycles(target=64_500),
}

if __name__ == "__main__":
    write(CASES, Path(sys.argv[1]))
