"""Gathers, searches, sorts, short rows and dynamic sizes: their answers, and that they are fast."""

import numpy as np
import pytest

from tests.corpus.awkward import any_strides, argmax, dynamic, product, scaled_rows, total
from tests.corpus.science import box, embedding_bags, star, stencil
from tests.support.running import compiled, run_checked

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((3000, 64, 9, 7), {}),
        ((3000, 33, 1, 130), {}),
        ((900, 5, 40, 3), {}),
        ((20, 4, 70, 2), {}),
        ((90, 9000, 2, 3), {}),
        ((3000, 48, 30, 5), {"machine": {"clusters": 2, "tcdm_bytes": 32 << 10}}),
    ],
)
def test_rows_gathered_from_a_table(sizes, options):
    case = embedding_bags(*sizes)
    table = RANDOM.integers(-9, 9, sizes[:2]).astype(np.float32)
    picks = case.integers[0].copy()
    picks[0, :2] = -1, 1 << 40  # Some row, and no trap.
    got = compiled(case.text, verify=True, **options)(table, picks)
    assert (got[1:] == table[picks[1:]].sum(1)).all()


def lookup(index, count, clamp=""):
    return f"""func.func @f(%t: tensor<200xf64>, %i: tensor<{count}x{index}>)
        -> tensor<{count}xf64> {{
      %e = tensor.empty() : tensor<{count}xf64>
      %nine = arith.constant 9 : index
      %r = linalg.generic {{
          indexing_maps = [affine_map<(d) -> (d)>, affine_map<(d) -> (d)>],
          iterator_types = ["parallel"]}}
          ins(%i : tensor<{count}x{index}>) outs(%e : tensor<{count}xf64>) {{
      ^bb0(%a: {index}, %o: f64):
        %j = arith.index_castui %a : {index} to index
        %k = arith.minui %j, %nine : index
        %v = tensor.extract %t[{clamp or "%j"}] : tensor<200xf64>
        %s = arith.mulf %v, %v : f64
        linalg.yield %s : f64
      }} -> tensor<{count}xf64>
      return %r : tensor<{count}xf64>
    }}"""


@pytest.mark.parametrize("index", ["i8", "i16", "i32"])
def test_elements_go_by_an_indirect_stream(index):
    indices = RANDOM.integers(0, 200, 4001).astype(f"u{int(index[1:]) // 8}")
    run = run_checked(lookup(index, 4001), RANDOM.random(200), indices)
    assert run.cycles < 0.6 * 4001


def test_a_clamp_of_the_models_own_is_kept():
    run_checked(lookup("i32", 900, "%k"), RANDOM.random(200), np.arange(900, dtype=np.int32))


def rows_to_search():
    plain = RANDOM.standard_normal(7003).astype(np.float32)
    yield plain
    yield np.sort(plain)
    yield np.round(plain)
    yield np.full_like(plain, -np.inf)
    yield np.where(plain > 1, np.float32(0), np.float32(-0.0))
    for place in (0, 3000, 7002):
        yield np.where(np.arange(7003) == place, np.float32("nan"), plain)


@pytest.mark.parametrize(
    ("predicate", "op"), [("ogt", "maximumf"), ("oge", "maxnumf"), ("ult", "minimumf")]
)
def test_a_search_by_blocks_finds_what_the_loop_does(predicate, op):
    text = argmax(7003).text.replace("ogt", predicate).replace("maximumf", op)
    text = text.replace("0xFF800000", "0x7F800000") if "min" in op else text
    program, compare = compiled(text, verify=True), {"gt": np.greater, "ge": np.greater_equal}
    keep = {"maximumf": np.maximum, "maxnumf": np.fmax, "minimumf": np.minimum}[op]
    for row in rows_to_search():
        best = np.concatenate([[np.inf if "min" in op else -np.inf], row])
        best = keep.accumulate(best)[:-1]
        better = compare[predicate[1:]](row, best) if "max" in op else ~(row >= best)
        assert program(row) == max(np.flatnonzero(better), default=0)
    assert program.run(next(rows_to_search())).cycles < 6000


def sort(shape, kept):
    values, places = (f"tensor<{shape[0]}x{shape[1]}x{of}>" for of in ("f32", "i32"))
    out = f"tensor<{shape[0]}x{kept}xi32>"
    return f"""func.func @f(%v: {values}, %p: {places}) -> {out} {{
      %s:2 = tm_tensor.sort dimension(1) outs(%v, %p : {values}, {places}) {{
      ^bb0(%a: f32, %b: f32, %c: i32, %d: i32):
        %t = arith.cmpf oge, %a, %b : f32
        tm_tensor.yield %t : i1
      }} -> {values}, {places}
      %r = tensor.extract_slice %s#1[0, 0] [{shape[0]}, {kept}] [1, 1] : {places} to {out}
      return %r : {out}
    }}"""


@pytest.mark.parametrize(
    ("shape", "kept", "most_cycles"),
    [((1, 9001), 5, 45_000), ((3, 1000), 40, 250_000), ((16, 40), 40, 40_000)],
)
def test_a_sort_does_only_what_is_used_and_shares_its_rows(shape, kept, most_cycles):
    values = np.round(RANDOM.standard_normal(shape), 1).astype(np.float32)
    places = np.indices(shape, np.int32)[1]
    run = compiled(sort(shape, kept), verify=True).run(values, places)
    assert (run.results[0] == np.argsort(-values, kind="stable")[:, :kept]).all()
    assert run.cycles < most_cycles


@pytest.mark.parametrize("shape", [(1001, 3), (700, 5), (300, 15)])
def test_short_odd_rows(shape):
    assert run_checked(scaled_rows(*shape).text).cycles < 900 + 0.2 * np.prod(shape)


def test_sums_along_different_loops_are_two_passes():
    text = """func.func @f(%x: memref<90x70xf32>, %a: memref<90xf32>, %b: memref<70xf32>) {
      linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                           affine_map<(i, j) -> (j)>],
          iterator_types = ["reduction", "reduction"]}
          ins(%x : memref<90x70xf32>) outs(%a, %b : memref<90xf32>, memref<70xf32>) {
      ^bb0(%v: f32, %p: f32, %q: f32):
        %s = arith.addf %v, %p : f32
        %t = arith.addf %v, %q : f32
        linalg.yield %s, %t : f32, f32
      }
      return
    }"""
    assert run_checked(text, atol=1e-4).cycles < 2500


def test_every_version_of_a_dynamic_product():
    case = dynamic(product(2, 3, 5), {2: "0,0", 3: "0,1", 5: "1,1"}, (2, 5))
    program = compiled(case.text, verify=True)
    for m, k, n in (1, 301, 67), (50, 33, 7), (9, 20, 41), (30, 17, 19), (0, 3, 4), (1, 0, 9):
        a, b = (RANDOM.integers(-9, 9, shape).astype(np.float32) for shape in ((m, k), (k, n)))
        assert (program(a, b) == a @ b).all()


def test_a_dynamic_sum_is_shared_only_if_it_is_long():
    program = compiled(dynamic(total(77), {77: "0,0"}).text)
    short, long = (program.run(np.ones(n, np.float32)) for n in (9, 20_001))
    assert (short.results[0], long.results[0]) == (9, 20_001)
    assert short.cycles < 450 and long.cycles < 2600


def test_every_version_for_dynamic_strides():
    program = compiled(any_strides(1, 1).text, verify=True)
    whole = RANDOM.integers(-9, 9, (80, 90)).astype(np.float32)
    for a in whole[:40, :45].copy(), whole[:40, :45], whole[::2, ::2], whole[:45, :40].T:
        program(a, a + 1, result := np.zeros_like(a))
        assert (result == 2 * a + 1).all()


@pytest.mark.parametrize(
    ("inner", "offsets"),
    [((37, 41), star(2, 2)), ((9, 10, 11), box(3, 1)), ((3000,), star(1, 4)), ((5, 3), box(2, 1))],
)
def test_stencils_of_other_sizes(inner, offsets):
    cycles = run_checked(stencil(inner, offsets).text, verify=True).cycles
    assert cycles < 900 + 1.6 * len(offsets) * np.prod(inner) / 8
