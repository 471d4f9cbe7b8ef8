import re

import numpy as np
import pytest

from snitch_backend import CompileError, SnitchError
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.printing import module_text
from snitch_lowering.target import records
from tests.support.networks import Network, matrix_product
from tests.support.running import compiled, lowered, run_checked

DYNAMIC_PRODUCT = """
func.func @main(%a: memref<?x?xf64>, %b: memref<?x?xf64>, %c: memref<?x?xf64>) {
  %zero = arith.constant 0.0 : f64
  linalg.fill ins(%zero : f64) outs(%c : memref<?x?xf64>)
  linalg.matmul ins(%a, %b : memref<?x?xf64>, memref<?x?xf64>) outs(%c : memref<?x?xf64>)
  return
}"""


def two_layers():
    net = Network()
    x = net.tensor(1, 200)
    for k, n in (200, 240), (240, 161):
        y = net.product(x, net.tensor(n, k, constant=True), transposed=True)
        x = net.biased(y, net.tensor(n, constant=True))
    return net.text(x), net.arguments


def ops(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


@pytest.mark.parametrize("harts", [1, 3, 8])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1201), (7, 161, 7), (1, 1201, 7), (1, 161, 161)])
def test_ragged_products_are_right(m, k, n, harts):
    text, arguments = matrix_product(m, k, n, transposed=True)
    run_checked(text, *arguments, harts=harts)


def test_one_program_serves_every_size_on_the_tuned_path():
    program, random = compiled(DYNAMIC_PRODUCT), np.random.default_rng(0)
    for m, k, n in (0, 5, 3), (4, 0, 3), (1, 1, 1), (37, 300, 5), (96, 96, 96):
        a, b = random.random((m, k)), random.random((k, n))
        run = program.run(a, b, np.ones((m, n)))
        np.testing.assert_allclose(run.memrefs[2], a @ b, rtol=1e-12)
    assert run.fpu_utilization > 0.85


def test_a_long_sum_is_shared_among_the_harts():
    net = Network()
    x = net.tensor(20_003)
    body = ["%m = arith.mulf %x0, %x0", "%r = arith.addf %x1, %m"]
    total = net.generic("+i", [(x, "i")], (net.zeros(()), ""), body)
    run = run_checked(net.text(total), *net.arguments)
    assert run.cycles < 20_003 / 4


def test_activations_stay_in_the_tcdm_and_weights_are_fetched_ahead():
    text, arguments = two_layers()
    run = run_checked(text, *arguments)
    weights_bytes = 8 * (200 * 240 + 240 * 168)
    assert run.profile.dma_bytes == weights_bytes + 8 * (200 + 240 + 168 + 161)
    assert run.cycles < weights_bytes / 64 * 1.2


@pytest.mark.parametrize("tiles", [[1, 1, 50], [5, 9, 7], [0, 16, 0], [24, 0, 1]])
def test_any_tiles_that_fit_are_right(tiles):
    text, arguments = matrix_product(24, 50, 19, "f32", constant=True)
    options = {"tiles": {"dispatch_0_product_24x19x50": tiles}}
    (dispatch,) = records(lowered(text, "cluster", **options), "dispatch")
    assert dispatch["tiles"] == [
        size or whole for size, whole in zip(tiles, (24, 19, 50), strict=True)
    ]
    run_checked(text, *arguments, **options)


@pytest.mark.parametrize(
    ("tiles", "message"),
    [
        ({"dispatch_0_product_200x200x200": [0, 0, 0]}, "do not fit"),
        ({"dispatch_0_product_200x200x200": [8, 8]}, "one size for each loop"),
    ],
)
def test_other_tiles_are_refused(tiles, message):
    with pytest.raises(CompileError, match=message):
        compiled(matrix_product(200, 200, 200)[0], tiles=tiles)


def test_tiles_find_a_renumbered_dispatch_by_its_kind_and_sizes():
    text, _ = matrix_product(24, 50, 19)
    tiles = {"dispatch_7_product_24x19x50": [8, 19, 25], "first": [8, 8, 8]}
    with pytest.warns(
        match="'first' are not used; the dispatches are: dispatch_0_product_24x19x50"
    ):
        (dispatch,) = records(lowered(text, "plan", tiles=tiles), "dispatch")
    assert dispatch["tiles"] == [8, 19, 25]


def layers(count, rows):
    net = Network("f32")
    x = net.tensor(rows, 96)
    for _ in range(count):
        x = net.biased(
            net.product(x, net.tensor(96, 96, constant=True)), net.tensor(96, constant=True)
        )
    return net.text(x), net.arguments


@pytest.mark.parametrize("rows", [1, 12])
def test_equal_layers_share_their_code(rows):
    def nests(count):
        return len(ops(lowered(layers(count, rows)[0], "cluster"), NestOp))

    assert nests(12) == nests(8)
    text, arguments = layers(6, rows)
    assert len(run_checked(text, *arguments).dispatches) == 6


@pytest.mark.parametrize("edit", ["tiles = [200, 200, 200]", "tiles = [8]", "tiles = [0, 8, 8]"])
def test_an_edited_plan_that_cannot_work_is_refused(edit):
    text = module_text(lowered(matrix_product(200, 200, 200)[0], "plan"))
    with pytest.raises(CompileError, match="the plan does not suit"):
        compiled(re.sub(r"tiles = \[[\d, ]+\](?=, estimated_cycles = \d+}>)", edit, text))


def test_one_hart_on_resident_operands_needs_no_barrier():
    text = DYNAMIC_PRODUCT.replace("?", "8")
    module = lowered(text, "cluster", harts=1, resident=True)
    assert ops(module, NestOp)
    assert not ops(module, cluster.BarrierOp | cluster.DmaStartOp)


def test_a_check_in_a_payload_ends_the_run_with_its_message():
    program = compiled("""
    func.func @main(%x: memref<100xi32>) {
      %limit = arith.constant 7 : i32
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%x : memref<100xi32>) {
      ^bb0(%v: i32):
        %small = arith.cmpi slt, %v, %limit : i32
        cf.assert %small, "too large"
        %r = arith.addi %v, %v : i32
        linalg.yield %r : i32
      }
      return
    }""")
    x = np.ones(100, np.int32)
    assert (program.run(x).memrefs[0] == 2).all()
    x[93] = 7
    with pytest.raises(SnitchError, match="too large"):
        program.run(x)


def test_rows_of_dynamic_length_are_one_dispatch_however_long():
    program = compiled(
        """
    func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)
          -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }""",
    )
    for shape in (19, 7), (3, 256), (9, 257), (2, 3000), (0, 4):
        x = np.random.default_rng(0).uniform(-4, 4, shape).astype(np.float32)
        run = program.run(x)
        np.testing.assert_allclose(
            run.results[0], np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5
        )
        assert [dispatch.runs for dispatch in run.dispatches] == [1]


def test_a_failed_check_stops_the_loop_that_it_guards():
    program = compiled("""
    func.func @main(%x: memref<100xi32>) {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %limit = arith.constant 64 : i32
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%x : memref<100xi32>) {
      ^bb0(%v: i32):
        %small = arith.cmpi ult, %v, %limit : i32
        cf.assert %small, "too many trips"
        %r = scf.for %i = %zero to %v step %one iter_args(%bits = %zero) -> i32 : i32 {
          %next = arith.xori %bits, %i : i32
          scf.yield %next : i32
        }
        linalg.yield %r : i32
      }
      return
    }""")
    x = np.full(100, 3, np.int32)
    assert (program.run(x).memrefs[0] == 0 ^ 1 ^ 2).all()
    x[50] = 400_000_000
    with pytest.raises(SnitchError, match="too many trips"):
        program.run(x, max_cycles=100_000)


def test_a_nest_reads_what_an_overlapping_write_before_it_left():
    run_checked("""
    #each = affine_map<(i, j) -> (i, j)>
    #overlapping = affine_map<(i, j) -> (i + j)>
    func.func @main(%x: memref<6x3xf64>, %y: memref<8xf64>, %z: memref<3xf64>) {
      linalg.generic {indexing_maps = [#each, #overlapping],
                      iterator_types = ["reduction", "reduction"]}
          ins(%x : memref<6x3xf64>) outs(%y : memref<8xf64>) {
      ^bb0(%a: f64, %old: f64):
        %r = arith.addf %a, %old : f64
        linalg.yield %r : f64
      }
      linalg.generic {indexing_maps = [#overlapping, #each, affine_map<(i, j) -> (j)>],
                      iterator_types = ["reduction", "parallel"]}
          ins(%y, %x : memref<8xf64>, memref<6x3xf64>) outs(%z : memref<3xf64>) {
      ^bb0(%a: f64, %b: f64, %old: f64):
        %m = arith.mulf %a, %b : f64
        %r = arith.addf %m, %old : f64
        linalg.yield %r : f64
      }
      return
    }""")
