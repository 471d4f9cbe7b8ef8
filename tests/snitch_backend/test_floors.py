"""Multiply-adds, floors and notes: of the model's work, whatever code it gets."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import snitch_backend
from tests.corpus.onnx_net import Net
from tests.support.command import succeed

STORED = Path(__file__).parents[1] / "stored"
X, W = "tensor<?x8xf32>", "tensor<8x8xf32>"
SQUARE = "tensor<16x16xf64>"
ZERO_ONE = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"


def matmul(result, a, b, into, of=SQUARE, other=None):
    return (
        f"{result} = linalg.matmul ins({a}, {b} : {of}, {other or of}) outs({into} : {of}) -> {of}"
    )


def function(arguments, result, *lines):
    body = "\n".join([ZERO_ONE, *lines])
    return f"func.func @main({arguments}) -> {result} {{\n{body}\n}}"


def by_dispatch(run):
    assert sum(d.multiply_adds for d in run.dispatches) == run.multiply_adds
    assert run.floor_cycles <= run.cycles
    return [d.multiply_adds for d in run.dispatches if d.multiply_adds]


@pytest.mark.parametrize("kind", ["f32", "f16", "int8"])
def test_a_network_has_the_products_and_the_floor_of_its_layers(kind, tmp_path):
    pytest.importorskip("iree.compiler")
    net = Net("floors", kind)
    features = net.conv(net.input(1, 3, 7, 5), 6, (3, 3))
    result = net.dense(net.reshape(features, 1, -1), 9)
    onnx.save(net.model(result), tmp_path / "model.onnx")
    run = snitch_backend.compile(tmp_path / "model.onnx").run(net.inputs[0].array)
    assert by_dispatch(run) == [7 * 5 * 6 * 27, 210 * 9]
    assert (run.multiply_adds, run.floor_cycles) == (net.products, net.floor_cycles(result))


def test_quantized_weights_count_at_their_stored_size(tmp_path):
    pytest.importorskip("iree.compiler")
    net = Net("floors", "int8")
    result = net.dense(net.input(1, 64), 64)
    onnx.save(net.model(result), tmp_path / "model.onnx")
    program = snitch_backend.compile(tmp_path / "model.onnx", machine={"dram_bytes_per_cycle": 8})
    run = program.run(net.inputs[0].array)
    (product,) = (d for d in run.dispatches if d.multiply_adds)
    assert 64 * 64 // 8 <= product.floor_cycles <= run.floor_cycles < 64 * 64 * 1.5 // 8


def test_dynamic_sizes_are_those_of_each_call_also_from_an_elf(tmp_path):
    product = matmul("%y", "%x", "%w", "%x", X, W)
    text = function(f"%x: {X}, %w: {W}", X, product, f"return %y : {X}")
    snitch_backend.compile(text).save(tmp_path / "a.elf")
    program = snitch_backend.load(tmp_path / "a.elf")
    for rows in 1, 37:
        run = program.run(np.ones((rows, 8), "f"), np.ones((8, 8), "f"))
        assert by_dispatch(run) == [rows * 64]
        assert run.floor_cycles == max(rows * 64 // 16, (2 * rows * 32 + 256) // 64)


def test_a_size_that_follows_the_loop_is_summed():
    whole = "tensor<12x8xf32>"
    text = function(
        f"%x: {whole}, %w: {W}, %n: index",
        whole,
        f"%r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> {whole} {{",
        f"%s = tensor.extract_slice %t[0, 0] [%i, 8] [1, 1] : {whole} to {X}",
        matmul("%y", "%s", "%w", "%s", X, W),
        f"%u = tensor.insert_slice %y into %t[0, 0] [%i, 8] [1, 1] : {X} into {whole}",
        f"scf.yield %u : {whole}\n}}\nreturn %r : {whole}",
    )
    run = snitch_backend.compile(text).run(np.ones((12, 8), "f"), np.zeros((8, 8), "f"), 7)
    assert by_dispatch(run) == [sum(range(7)) * 64]


def test_a_loop_that_the_data_end_follows_the_runs():
    text = function(
        f"%x: {SQUARE}, %limit: f64",
        SQUARE,
        f"%r = scf.while (%t = %x) : ({SQUARE}) -> {SQUARE} {{",
        f"%e = tensor.extract %t[%c0, %c0] : {SQUARE}\n%go = arith.cmpf olt, %e, %limit : f64",
        f"scf.condition(%go) %t : {SQUARE}\n}} do {{\n^bb0(%u: {SQUARE}):",
        matmul("%y", "%u", "%x", "%u"),
        f"scf.yield %y : {SQUARE}\n}}\nreturn %r : {SQUARE}",
    )
    program = snitch_backend.compile(text)
    for limit, trips in (0.5, 0), (7, 3):
        run = program.run(np.eye(16), limit)
        assert sum(by_dispatch(run)) == trips * 16**3


def test_the_calls_of_one_function_and_the_parts_of_a_split_sum_are_told_apart():
    vector = "tensor<4003xf64>"
    dot = f"""func.func private @dot(%a: {vector}, %b: {vector}, %s: tensor<f64>) -> tensor<f64> {{
      %r = linalg.dot ins(%a, %b : {vector}, {vector}) outs(%s : tensor<f64>) -> tensor<f64>
      return %r : tensor<f64>\n}}\n"""
    type = f"({vector}, {vector}, tensor<f64>) -> tensor<f64>"
    text = dot + function(
        f"%a: {vector}, %b: {vector}, %s: tensor<f64>",
        "tensor<f64>",
        f"%t = call @dot(%a, %b, %s) : {type}\n%u = call @dot(%b, %b, %t) : {type}",
        "return %u : tensor<f64>",
    )
    run = snitch_backend.compile(text).run(np.ones(4003), np.ones(4003), np.zeros(()))
    assert run.multiply_adds == 2 * 4003 and run.floor_cycles == 2 * 4003 * 8 // 64 + 1
    assert [d.multiply_adds for d in run.dispatches if d.multiply_adds > 3] == [4000, 4000]


def test_scalar_loops_count_and_a_table_counts_as_far_as_it_is_read():
    table = "memref<4096xf64>"
    text = function(
        f"%a: {table}, %n: index",
        "f64",
        "%zero = arith.constant 0.0 : f64",
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero) -> f64 {",
        f"%v = memref.load %a[%i] : {table}\n%p = arith.mulf %v, %v : f64",
        "%t = arith.addf %s, %p : f64\nscf.yield %t : f64\n}\nreturn %r : f64",
    )
    run = snitch_backend.compile(text).run(np.ones(4096), 80)
    assert (run.multiply_adds, run.floor_cycles) == (80, 10)


def test_a_size_that_the_data_decide_is_unknown():
    whole = "tensor<12x8xf32>"
    text = function(
        f"%x: {whole}, %w: {W}, %rows: tensor<1xindex>",
        X,
        "%n = tensor.extract %rows[%c0] : tensor<1xindex>",
        f"%s = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : {whole} to {X}",
        matmul("%y", "%s", "%w", "%s", X, W),
        f"return %y : {X}",
    )
    run = snitch_backend.compile(text).run(np.ones((12, 8), "f"), np.ones((8, 8), "f"), [5])
    assert run.multiply_adds is run.floor_cycles is None


def test_dispatches_that_share_code_all_get_its_notes(tmp_path):
    ints, types = "tensor<16x16xi64>", "tensor<16x16xi64>, tensor<16x16xi64>"
    (tmp_path / "model.mlir").write_text(
        function(
            f"%a: {ints}, %b: {ints}, %c: {ints}, %x: {SQUARE}",
            f"({types}, {SQUARE})",
            matmul("%p", "%a", "%b", "%c", ints),
            matmul("%y", "%x", "%x", "%x"),
            matmul("%q", "%b", "%c", "%a", ints),
            f"return %p, %q, %y : {types}, {SQUARE}",
        )
    )
    dispatches = succeed("run", tmp_path / "model.mlir", "--json").report["dispatches"]
    first, second, product = sorted(dispatches, key=lambda each: not each["notes"])
    assert first["plan"] == second["plan"] and first["line"] != second["line"]
    assert first["notes"] == second["notes"] and "no streams" in first["notes"][0]
    assert product["notes"] == [] and product["plan"]["loops"][:3] == [16, 16, 16]
    for dispatch in dispatches:
        assert {sum(hart.values()) for hart in dispatch["cycles_by_cause"]} == {dispatch["cycles"]}
    explained = succeed("run", tmp_path / "model.mlir", "--explain").output
    assert explained.count(first["notes"][0]) == 2 and "% fp_issue" in explained


def test_an_elf_of_the_first_release_reports_what_it_knows(tmp_path):
    report = succeed("run", STORED / "small.elf", "--json").report
    assert report["calls"][0]["multiply_adds"] is report["calls"][0]["floor_cycles"] is None
    for dispatch in report["dispatches"]:
        assert [dispatch[key] for key in ("floor_cycles", "plan", "notes")] == [None] * 3
        assert dispatch["cycles_by_cause"][0]["fp_issue"] > 0
    shown = succeed("run", STORED / "small.elf", "--explain", "--report", tmp_path / "a.html")
    assert "floor:           unknown" in shown.output
