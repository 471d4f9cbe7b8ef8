"""Nests give the reference's results under the emulator's checks, and fast where they can."""

import numpy as np
import pytest

from tests.lowering.kernel.kernels import MAXIMUM, ONE_HART, PRODUCT, SUM, Kernel
from tests.support.running import compiled, run_checked

FLOATS = ["f64", "f32", "f16"]


def matmul(m, k, n, element="f64", **options):
    return Kernel("m,k k,n m,n", {"m": m, "n": n, "k": k}, PRODUCT, element, **options)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("n", [0, 1, 3, 37])
def test_elementwise(element, n):
    Kernel("i i i", {"i": n}, SUM, element).run()


@pytest.mark.parametrize("fill", [None, 1.0])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 0, 5), (1, 2, 13), (3, 7, 2), (5, 3, 17)])
def test_matmul(shape, fill):
    matmul(*shape, fill=fill).run()


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 5), (1, 1, 1), (2, 9, 15), (3, 2, 8)])
def test_matmul_of_sizes_known_only_at_run_time(shape):
    matmul(*shape, fill=1.0, dynamic="kn").run()


@pytest.mark.parametrize(("shape", "least"), [((1, 16, 17), 0.8), ((3, 17, 29), 0.92)])
def test_prime_sizes_have_no_slow_path(shape, least):
    assert np.prod(shape) / matmul(*shape, fill=0.0).run().cycles > least


def test_a_lone_sum_is_split_into_chains():
    assert Kernel("i i -", {"i": 401}, PRODUCT, fill=0.0).run().cycles < 470


def test_a_reduction_that_is_not_associative_keeps_its_order():
    body = "%h = arith.mulf %v1, %v0; %r = arith.subf %v0, %h"
    Kernel("i,j i", {"i": 3, "j": 21}, body).run()


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("body", [SUM, MAXIMUM])
@pytest.mark.parametrize("n", [24, 25, 27])
def test_packed_reduction(element, body, n):
    kernel = Kernel("j -", {"j": n}, body, element, fill=-1.0)
    kernel.run()
    assert kernel.reasons()["packing"] is None


def test_packed_products_push_pairs_of_results():
    kernel = Kernel("m,k n,k m,n", {"m": 4, "n": 16, "k": 32}, PRODUCT, "f32", fill=0.0)
    assert kernel.run().cycles < 1400


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_packed_with_broadcast_operands(element):
    matmul(3, 5, 16, element, fill=1.0).run()
    Kernel("i,j i i,j", {"i": 3, "j": 16}, "%r = arith.subf %v1, %v0", element).run()


def test_f16_products_are_summed_in_f32_four_at_a_time():
    widen = "%a = arith.extf %v0 : f16 to f32; %b = arith.extf %v1 : f16 to f32"
    body = f"{widen}; %p = arith.mulf %a, %b; %r = arith.addf %v2, %p"
    kernel = Kernel("k n,k n", {"n": 8, "k": 128}, body, "f16", elements={2: "f32"})
    assert kernel.run().cycles < 400


@pytest.mark.parametrize("pitch", [6, 7])
def test_alignment_known_only_at_run_time(pitch):
    Kernel("i,j j i,j", {"i": 3, "j": pitch}, SUM, "f32", dynamic="j").run()


@pytest.mark.parametrize("n", [16, 17, 32])
def test_a_broadcast_longer_than_the_repeat_register_counts(n):
    Kernel("i i,j", {"i": 9, "j": n}, "%r = arith.negf %v0").run()


def test_more_loops_than_a_stream_has_dimensions():
    sizes = {"f": 4, "h": 3, "w": 4, "c": 2, "i": 3, "j": 2}
    kernel = Kernel("c,2*h+i,w+j f,c,i,j f,h,w", sizes, PRODUCT, fill=0.0)
    assert kernel.run().cycles < 1.3 * np.prod(list(sizes.values()))


def test_more_steps_than_an_frep_counts():
    kernel = Kernel("i j -", {"i": 530, "j": 500}, PRODUCT)
    assert kernel.run().cycles < 1.05 * 530 * 500


def test_more_operands_than_streams():
    body = "%a = arith.mulf %v0, %v1; %b = arith.subf %v2, %v3; %r = arith.addf %a, %b"
    kernel = Kernel("i i i i i", {"i": 41}, body)
    kernel.run()
    assert kernel.reasons()["frep"] == "there are more operands than streams"


def test_a_body_longer_than_an_frep():
    steps = "; ".join(f"%t{n + 1} = arith.subf %v0, %t{n}" for n in range(40))
    kernel = Kernel("i i", {"i": 64}, f"%t0 = arith.negf %v0; {steps}; %r = arith.negf %t40")
    assert kernel.run().cycles < 64 * 48
    assert kernel.reasons()["frep"] == "the body is too long"


def test_integers_and_loop_indices():
    index = "%i = linalg.index 1 : index; %j = arith.index_cast %i : index to i32"
    body = f"{index}; %p = arith.muli %v0, %j; %r = arith.addi %v1, %p"
    kernel = Kernel("i,j i", {"i": 5, "j": 11}, body, "i32")
    kernel.run()
    assert kernel.reasons()["streams"] == "an operand does not fill words"


def test_a_transposed_f32_operand_says_why_it_is_not_packed():
    kernel = Kernel("j,i i,j", {"i": 4, "j": 6}, "%r = arith.negf %v0", "f32")
    kernel.run()
    assert kernel.reasons()["packing"] == "no loop walks every operand with stride 0 or 1"


SEVERAL_OUTPUTS = """
func.func @main(%x: memref<5x9xf64>, %old: memref<5x9xf64>, %scan: memref<5x9xf64>,
                %sum: memref<5xf64>) {
  linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<5x9xf64>)
      outs(%old, %scan, %sum : memref<5x9xf64>, memref<5x9xf64>, memref<5xf64>) {
  ^bb0(%v: f64, %o: f64, %unused: f64, %total: f64):
    %t = arith.addf %total, %o : f64
    linalg.yield %v, %t, %t : f64, f64, f64
  }
  return
}
"""


def test_a_scan_that_overwrites_what_it_reads():
    run_checked(SEVERAL_OUTPUTS, **ONE_HART)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("op", ["maximumf", "minimumf"])
@pytest.mark.parametrize(("maps", "fill"), [("i,j i", None), ("j,i i", -0.0)])
def test_extremes_pass_on_nan_and_order_zeros(element, op, maps, fill):
    kernel = Kernel(maps, {"i": 8, "j": 16}, f"%r = arith.{op} %v0, %v1", element, fill=fill)
    terms, old = kernel.arguments()
    rows = terms if maps == "i,j i" else terms.T
    rows[0, 3], rows[1, 15], rows[2, 0], rows[2, 5], old[3] = (
        np.nan,
        np.inf,
        np.inf,
        -np.inf,
        np.nan,
    )
    rows[4], rows[5], old[4:6] = -0.0, 0.0, -0.0
    start = old if fill is None else np.full_like(old, fill)
    expected = getattr(np, op[:-1]).reduce(np.c_[start, rows], axis=1)
    compiled(kernel.text, **ONE_HART)(terms, old)
    np.testing.assert_array_equal(old, expected)
    assert list(np.signbit(old[4:6])) == [True, op == "minimumf"]


def test_a_maximum_that_passes_on_nan_takes_under_three_cycles_a_word():
    assert Kernel("i,j i", {"i": 8, "j": 100}, MAXIMUM, fill=0.0).run().cycles < 3 * 800


def test_short_rows_with_work_of_their_own_run_side_by_side():
    body = "%s = math.rsqrt %v1; %r = arith.mulf %v0, %s"
    kernel = Kernel("i,j i i,j", {"i": 41, "j": 6}, body)
    x, scales, y = kernel.arguments()
    assert run_checked(kernel.text, x, scales + 3, y, **ONE_HART).cycles < 41 * 75


@pytest.mark.parametrize(("element", "n"), [("f64", 7), ("f64", 16), ("f32", 18)])
def test_a_stream_shared_by_two_movers(element, n):
    matmul(8, 41, n, element).run(harts=2)


@pytest.mark.parametrize("element", ["i1", "i8", "i32", "i64", "bf16"])
def test_other_types_are_copied_a_word_at_a_time(element):
    buffer = f"memref<403x{element}>"
    text = f"""func.func @main(%x: {buffer}, %y: {buffer}) {{
      memref.copy %x, %y : {buffer} to {buffer}
      return
    }}"""
    assert run_checked(text, **ONE_HART).cycles < 500


@pytest.mark.parametrize(("element", "value"), [("i1", 1), ("i8", -3), ("i16", 258), ("i64", -1)])
def test_integers_are_filled_a_word_at_a_time(element, value):
    buffer = f"memref<403x{element}>"
    text = f"""func.func @main(%y: {buffer}) {{
      %value = arith.constant {value} : {element}
      linalg.fill ins(%value : {element}) outs(%y : {buffer})
      return
    }}"""
    assert run_checked(text, **ONE_HART).cycles < 60 + 403 * int(element[1:]) / 64 + 50


def test_windows_of_the_output_that_overlap():
    Kernel("i j i+j", {"i": 9, "j": 8}, PRODUCT).run()
