"""Write kernels whose shape, layout or type is a small step off the easy path.

python -m tests.corpus.awkward FOLDER
"""

import sys
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.corpus.generate import Case, contraction, generic, graph, shaped, softmax, write
from tests.corpus.science import floored, reduced

NARROW = {"bf16": ml_dtypes.bfloat16, "f8E5M2": ml_dtypes.float8_e5m2}


def dynamic(case: Case, sizes: dict[int, str], result_sizes: tuple[int, ...] = ()) -> Case:
    """The same function, with sizes that only the run knows. Each is `argument, axis` there."""
    text = case.text
    for size in sizes:
        text = text.replace(f"<{size}x", "<?x").replace(f"x{size}x", "x?x")
    lines = []
    for size in result_sizes:
        argument, axis = map(int, sizes[size].split(","))
        shape = ["?" if n in sizes else n for n in case.shapes[argument]]
        lines += [
            f"%axis{size} = arith.constant {axis} : index",
            f"%n{size} = tensor.dim %a{argument}, %axis{size} : {shaped('tensor', shape, 'f32')}",
        ]
    lines += [f"%empty = tensor.empty({', '.join(f'%n{size}' for size in result_sizes)})"]
    return replace(case, text=text.replace("%empty = tensor.empty()", "\n  ".join(lines)))


def product(m: int, k: int, n: int) -> Case:
    case = graph("f32", [(m, k), (k, n)], (m, n), contraction("matmul", "f32"), np.matmul)
    return floored(case, m * k * n // 2, 4 * (m * k + k * n + m * n))


def narrow_product(size: int, element: str, sums: str) -> Case:
    """f32 arguments, rounded to a type that NumPy's files cannot hold, then multiplied."""
    narrow, wide = (shaped("tensor", (size, size), name) for name in (element, sums))

    def lines(a: str, _b: str, c: str) -> list[str]:
        return [
            *(f"%n{i} = arith.truncf %a{i} : {a} to {narrow}" for i in range(2)),
            f"%zeros = arith.constant dense<0.0> : {wide}",
            f"%{'result' if wide == c else 'sums'} = linalg.matmul "
            f"ins(%n0, %n1 : {narrow}, {narrow}) outs(%zeros : {wide}) -> {wide}",
            *([] if wide == c else [f"%result = arith.extf %sums : {wide} to {c}"]),
        ]

    def reference(*arguments: np.ndarray) -> np.ndarray:
        return np.matmul(*(x.astype(NARROW[element]).astype(np.float64) for x in arguments))

    case = graph("f32", [(size, size)] * 2, (size, size), lines, reference)
    lanes = 8 // np.dtype(NARROW[element]).itemsize
    tolerance = (2e-2, 1e-1) if sums == "f16" else None
    return floored(replace(case, tolerance=tolerance), size**3 // lanes, 12 * size**2)


def conv(layout: str, size: int, channels: int, filters: int) -> Case:
    image, kernel = layout.split("_")
    extent = {"n": 1, "c": channels, "f": filters}

    def shape(letters: str, side: int) -> tuple[int, ...]:
        return tuple(extent.get(letter, side) for letter in letters)

    def reference(x: np.ndarray, w: np.ndarray) -> np.ndarray:
        axes = (image.index("h"), image.index("w"))
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axes)
        taps = kernel.replace("h", "i").replace("w", "j")
        return np.einsum(f"{image}ij,{taps}->{image.replace('c', 'f')}", windows, w)

    shapes = [shape(image, size + 2), shape(kernel, 3)]
    lines = contraction(f"conv_2d_{layout}", "f32")
    case = graph("f32", shapes, shape(image.replace("c", "f"), size), lines, reference)
    return floored(case, 9 * channels * filters * size**2 // 2, 0)


def scaled_rows(rows: int, columns: int) -> Case:
    def lines(x: str, gain: str, y: str) -> list[str]:
        operands, body = (
            {"%a0": x, "%a1": gain, "%empty": y},
            "%r = arith.mulf %v0, %v1; linalg.yield %r",
        )
        return ["%result = " + generic(["i, j", "j", "i, j"], "i j", operands, "f32", body)]

    case = graph("f32", [(rows, columns), (columns,)], (rows, columns), lines, np.multiply)
    return floored(case, 0, 8 * rows * columns)


def total(n: int) -> Case:
    lines = reduced(["i", ""], "+i", "%r = arith.addf %v0, %v1; linalg.yield %r", "f32")
    return floored(
        replace(graph("f32", [(n,)], (), lines, np.sum), tolerance=(1e-4, 1e-2)), n // 2, 4 * n
    )


def any_strides(rows: int, columns: int) -> Case:
    """Contiguous arrays, given to a kernel that was promised nothing."""
    view = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    text = (
        f"func.func @main(%a: {view}, %b: {view}, %c: {view}) {{\n"
        f"  linalg.add ins(%a, %b : {view}, {view}) outs(%c : {view})\n  return\n}}\n"
    )
    case = Case(text, "f32", [(rows, columns)] * 3, lambda a, b, _c: {"mem2": a + b})
    return floored(case, 0, 12 * rows * columns)


def every_other_column(rows: int, columns: int) -> Case:
    def lines(x: str, y: str) -> list[str]:
        return [f"%result = tensor.extract_slice %a0[0, 0] [{rows}, {columns}] [1, 2] : {x} to {y}"]

    case = graph("f32", [(rows, 2 * columns)], (rows, columns), lines, lambda x: x[:, ::2])
    return floored(case, 0, 8 * rows * columns)


def argmax(n: int) -> Case:
    """Picks the next token from a vocabulary's logits. The place comes back as an f32."""
    row = shaped("tensor", (n,), "f32")
    text = f"""\
func.func @main(%logits: {row}) -> tensor<f32> {{
  %lowest = arith.constant dense<0xFF800000> : tensor<f32>
  %first = arith.constant dense<0> : tensor<i64>
  %found:2 = linalg.generic {{
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}}
      ins(%logits : {row}) outs(%lowest, %first : tensor<f32>, tensor<i64>) {{
  ^bb0(%x: f32, %best: f32, %place: i64):
    %i = linalg.index 0 : index
    %here = arith.index_cast %i : index to i64
    %larger = arith.maximumf %x, %best : f32
    %better = arith.cmpf ogt, %x, %best : f32
    %kept = arith.select %better, %here, %place : i64
    linalg.yield %larger, %kept : f32, i64
  }} -> (tensor<f32>, tensor<i64>)
  %result = arith.sitofp %found#1 : tensor<i64> to tensor<f32>
  return %result : tensor<f32>
}}
"""
    case = Case(text, "f32", [(n,)], lambda x: {"out0": x.argmax()}, tolerance=(0, 0))
    return floored(case, n // 2, 4 * n)


CASES = {
    "awkward/conv_nhwc": conv("nhwc_hwcf", 14, 32, 32).cycles(target=122_000),
    "awkward/conv_odd_width": conv("nchw_fchw", 15, 15, 17).cycles(target=42_000),
    "awkward/product_batch_2": product(2, 600, 600).cycles(target=49_000),
    "awkward/product_4096x3x3": product(4096, 3, 3).cycles(target=6_500),
    "awkward/product_dynamic": dynamic(
        product(1, 500, 700), {1: "0,0", 500: "0,1", 700: "1,1"}, (1, 700)
    ).cycles(target=29_000),
    "awkward/sum_dynamic": dynamic(total(65_536), {65_536: "0,0"}).cycles(target=6_500),
    "awkward/softmax_dynamic_row": dynamic(
        floored(softmax(1, 16_384, "f32"), 0, 8 * 16_384), {1: "0,0", 16_384: "0,1"}, (1, 16_384)
    ).cycles(target=36_000),
    "awkward/any_strides": any_strides(128, 128).cycles(target=4_500),
    "awkward/rows_of_5": scaled_rows(4096, 5).cycles(target=5_000),
    "awkward/every_other_column": every_other_column(128, 128).cycles(target=5_200),
    "awkward/argmax": argmax(32_003).cycles(target=10_000),
    "narrow/product_bf16": narrow_product(128, "bf16", "f32").cycles(target=82_000),
    "narrow/product_f8": narrow_product(128, "f8E5M2", "f16").cycles(target=48_000),
}

if __name__ == "__main__":
    write(CASES, Path(sys.argv[1]))
