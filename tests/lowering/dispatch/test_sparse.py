"""Sums whose bounds come from data: CSR products and bags, against SciPy and NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from snitch_backend import CompileError, InputError
from tests.corpus.science import csr_matvec
from tests.support.memories import Dram, run_on
from tests.support.running import compiled, run_checked

LEVELS = "map = (d0, d1) -> (d0 : dense, d1 : compressed)"


def product(op, matrix, other, result, element="f64", encoding=LEVELS):
    a = f"tensor<{matrix}x{element}, #sparse_tensor.encoding<{{ {encoding} }}>>"
    b, c = (f"tensor<{shape}x{element}>" for shape in (other, result))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.{op} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


def with_rows(lengths, columns, dtype=np.float64):
    """Small integers, whose sums are exact in any order."""
    random = np.random.default_rng(len(lengths))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    entries = random.integers(-4, 5, starts[-1]), random.integers(0, columns, starts[-1])
    return sparse.csr_array((entries[0].astype(dtype), entries[1], starts), (len(lengths), columns))


def integers(*shape, dtype=np.float64):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


ROWS = {
    "even": [40] * 300,
    "none": [0] * 300,
    "one entry": [0] * 299 + [1],
    "one huge": [0] * 100 + [12_000] + [0] * 198 + [3],
    "mostly empty": [0, 0, 0, 0, 0, 0, 0, 0, 0, 97] * 30,
    "rising": list(range(300)),
}


@pytest.fixture(scope="module")
def matvec():
    return compiled(product("matvec", "300x500", "500", "300"), verify=True)


@pytest.mark.parametrize("rows", ROWS)
def test_the_harts_share_the_entries_whatever_the_rows_are(matvec, rows):
    a, x, y = with_rows(ROWS[rows], 500), integers(500), integers(300)
    run = matvec.run(a, x, y)
    assert (run.results[0] == y + a @ x).all()
    longest_part = 300 if a.nnz < 8 or rows == "one huge" else 300 / 8
    assert run.cycles < 3000 + 0.4 * a.nnz + 45 * longest_part


def test_on_slow_memory_with_garbage_in_the_tcdm(matvec):
    a, x, y = with_rows(ROWS["rising"], 500), integers(500), integers(300)
    run = run_on(Dram(100, 32), matvec, matvec._expanded([a, x, y]), 1_000_000)
    assert (run.results[0] == y + a @ x).all()


def test_a_column_out_of_range_gives_some_value_and_spares_the_other_rows(matvec):
    a, x, y = with_rows(ROWS["even"], 500), integers(500), integers(300)
    columns = a.indices.astype(np.int32)
    columns[40:80] = np.linspace(-(2**31), 2**31 - 1, 40)
    columns[41:60] = np.arange(500, 14_000, 700)[:19]
    got = matvec(a.indptr.astype(np.int32), columns, a.data, x, y)
    assert (np.delete(got, 1) == np.delete(y + a @ x, 1)).all()


@pytest.mark.parametrize("change", ["swap", "past the end", "reversed"])
def test_bounds_that_are_not_in_order_mean_what_the_loops_say(change):
    case = csr_matvec(60, 50, 10)
    starts, columns = (array.copy() for array in case.integers)
    match change:
        case "swap":
            starts[[20, 41]] = starts[[41, 20]]
        case "past the end":
            starts[-1] += 9
        case _:
            starts = starts[::-1].copy()
    run_checked(case.text, *(integers(*shape) for shape in case.shapes), starts, columns)


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (0, 5, {}),
        (3, 4, {}),
        (4000, 700, {}),
        (50, 20_000, {}),
        (200, 90, {"harts": 3}),
        (900, 90, {"machine": {"clusters": 3}}),
        (900, 90, {"machine": {"tcdm_bytes": 48 << 10}}),
    ],
)
def test_dynamic_sizes_and_other_machines(rows, columns, options):
    encoding = f"{LEVELS}, posWidth = 64, crdWidth = 16"
    program = compiled(product("matvec", "?x?", "?", "?", encoding=encoding), **options)
    a = with_rows(np.arange(rows) % 7, columns)
    x, y = integers(columns), integers(rows)
    assert (program(a.tocoo(), x, y) == y + a @ x).all()


@pytest.mark.parametrize(("element", "width"), [("f64", 24), ("f32", 64), ("f32", 17), ("i32", 5)])
def test_times_a_dense_matrix(element, width):
    dtype = {"f64": np.float64, "f32": np.float32, "i32": np.int32}[element]
    text = product("matmul", "150x400", f"400x{width}", f"150x{width}", element)
    a = with_rows(np.arange(150) % 31, 400, dtype)
    b, c = integers(400, width, dtype=dtype), integers(150, width, dtype=dtype)
    run = compiled(text, verify=True).run(a, b, c)
    assert (run.results[0] == c + a @ b).all()
    assert run.cycles < 20 * a.nnz


def generic(maps, loops, body, vector, result):
    a = f"tensor<20x30xf64, #sparse_tensor.encoding<{{ {LEVELS} }}>>"
    b, c = f"tensor<{vector}xf64>", f"tensor<{result}xf64>"
    maps = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = {loops}}}
          ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%x: f64, %y: f64, %z: f64):
        %t = arith.{body} %x, %y : f64
        %s = arith.addf %z, %t : f64
        linalg.yield %s : f64
      }} -> {c}
      return %r : {c}
    }}"""


def test_a_transposed_product():
    text = generic(["i, j", "i", "j"], '["reduction", "parallel"]', "mulf", 20, 30)
    a, x, y = with_rows(range(20), 30), integers(20), integers(30)
    assert (compiled(text)(a, x, y) == y + a.T @ x).all()


def test_entries_that_are_not_stored_count_where_they_matter():
    text = generic(["i, j", "j", "i"], '["parallel", "reduction"]', "addf", 30, 20)
    a, x, y = with_rows(range(20), 30), integers(30), integers(20)
    assert (compiled(text)(a, x, y) == y + (a.toarray() + x).sum(1)).all()


def test_other_encodings_are_refused_by_name():
    with pytest.raises(CompileError, match=r"d0 : compressed, d1 : compressed.* use CSR"):
        compiled(product("matvec", "3x4", "4", "3", encoding=LEVELS.replace("dense", "compressed")))


def test_a_matrix_that_does_not_suit(matvec):
    with pytest.raises(InputError, match="must be a matrix of 300 x 500"):
        matvec(sparse.eye_array(3), integers(500), integers(300))
    with pytest.raises(InputError, match="argument 1 is a sparse matrix, but its type has no CSR"):
        matvec(with_rows(ROWS["none"], 500), sparse.eye_array(500), integers(300))
    narrow = compiled(product("matvec", "2x300", "300", "2", encoding=f"{LEVELS}, crdWidth = 8"))
    with pytest.raises(InputError, match="does not fit i8; raise posWidth or crdWidth"):
        narrow(sparse.csr_array(np.ones((2, 300))), integers(300), integers(2))


BAGS = """
func.func @f(%table: tensor<5000x64xf32>, %indices: tensor<1280xi64>, %offsets: tensor<64xi64>)
    -> tensor<64x64xf32> {
  %one = arith.constant 1 : index
  %bags = arith.constant 64 : index
  %count = arith.constant 1280 : i64
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %sums = linalg.generic {
      indexing_maps = [affine_map<(b, p, f) -> (p)>, affine_map<(b, p, f) -> (b)>,
                       affine_map<(b, p, f) -> (b, f)>],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%indices, %offsets : tensor<1280xi64>, tensor<64xi64>) outs(%zeros : tensor<64x64xf32>) {
  ^bb0(%index: i64, %start: i64, %old: f32):
    %b = linalg.index 0 : index
    %p = linalg.index 1 : index
    %f = linalg.index 2 : index
    %following = arith.addi %b, %one : index
    %is_last = arith.cmpi eq, %following, %bags : index
    %next = tensor.extract %offsets[%following] : tensor<64xi64>
    %end = arith.select %is_last, %count, %next : i64
    %at = arith.index_cast %p : index to i64
    %started = arith.cmpi sle, %start, %at : i64
    %unfinished = arith.cmpi slt, %at, %end : i64
    %inside = arith.andi %started, %unfinished : i1
    %row = arith.index_cast %index : i64 to index
    %weight = tensor.extract %table[%row, %f] : tensor<5000x64xf32>
    %sum = arith.addf %weight, %old : f32
    %r = arith.select %inside, %sum, %old : f32
    linalg.yield %r : f32
  } -> tensor<64x64xf32>
  return %sums : tensor<64x64xf32>
}"""


@pytest.mark.parametrize("ordered", [True, False])
def test_bags_with_offsets(ordered):
    random, table = np.random.default_rng(0), integers(5000, 64, dtype=np.float32)
    indices, offsets = random.integers(0, 5000, 1280), np.sort(random.integers(0, 1280, 64))
    offsets[[5, 9]] = offsets[[5, 9]] if ordered else (1 << 40, -3)
    run = compiled(BAGS, verify=True).run(table, indices, offsets)
    ends = np.clip([*offsets, 1280], 0, 1280)
    expected = [table[indices[a:b]].sum(0) for a, b in pairwise(ends)]
    assert (run.results[0] == expected).all()
    assert not ordered or run.cycles < 20_000
