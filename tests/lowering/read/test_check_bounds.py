import numpy as np
import pytest

import snitch_backend
from snitch_backend import CheckFailed
from tests.support.reading import ramp
from tests.support.running import compiled, run_checked

X = ramp(10)
VIEW = "memref<5xf32, strided<[1], offset: ?>>"
EACH = """linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
    iterator_types = ["parallel"]}"""


def checked(text):
    return compiled(text, bounds_checks=True, verify=True)


def failure(program, *arguments):
    with pytest.raises(CheckFailed) as caught:
        program.run(*arguments)
    return str(caught.value).removeprefix("<text>:")


def test_a_store():
    f = checked("""func.func @f(%x: memref<2x?xf32>, %i: index, %j: index, %v: f32) {
      memref.store %v, %x[%i, %j] : memref<2x?xf32>
      return
    }""")
    x = ramp(2, 5)
    assert f.run(x, 1, 4, 77).memrefs[0][1, 4] == 77
    message = "2: memref.store is out of bounds in dimension {} of memref<2x?xf32>: index {}"
    assert failure(f, x, 0, 5, 77) == message.format(1, 5)
    assert failure(f, x, -1, 0, 77) == message.format(0, -1)


def test_a_subview_stops_the_run_only_if_it_is_used():
    f = checked(f"""func.func @f(%x: memref<10xf32>, %i: index, %write: i1, %v: f32) {{
      %s = memref.subview %x[%i][5][1] : memref<10xf32> to {VIEW}
      scf.if %write {{
        linalg.fill ins(%v : f32) outs(%s : {VIEW})
      }}
      return
    }}""")
    assert f.run(X, 5, True, 77).memrefs[0].tolist() == [*X[:5], *[77] * 5]
    assert f.run(X, 6, False, 77).memrefs[0].tolist() == X.tolist()
    assert failure(f, X, 6, True, 77) == (
        "2: memref.subview is out of bounds in dimension 0 of memref<10xf32>, "
        "used in line 4: index 6"
    )


def gather(rest, result):
    return f"""func.func @f(%x: tensor<10xf32>, %at: tensor<40xi64>, %mask: tensor<40xi1>)
        -> {result} {{
      %e = tensor.empty() : tensor<40xf32>
      %g = {EACH} ins(%at : tensor<40xi64>) outs(%e : tensor<40xf32>) {{
      ^bb0(%wide: i64, %old: f32):
        %i = arith.index_cast %wide : i64 to index
        %v = tensor.extract %x[%i] : tensor<10xf32>
        linalg.yield %v : f32
      }} -> tensor<40xf32>
      %n = arith.negf %g : tensor<40xf32>
      %zeros = arith.constant dense<0.0> : tensor<40xf32>
      %masked = arith.select %mask, %n, %zeros : tensor<40xi1>, tensor<40xf32>
      {rest}
      return %r : {result}
    }}"""


@pytest.mark.parametrize(
    ("rest", "result", "answer"),
    [
        ("%r = tensor.cast %masked : tensor<40xf32> to tensor<?xf32>", "tensor<?xf32>", np.copy),
        (
            "%r = tensor.extract_slice %n[0][30][1] : tensor<40xf32> to tensor<30xf32>",
            "tensor<30xf32>",
            lambda masked: masked[:30],
        ),
        (
            "%c7 = arith.constant 7 : index\n %r = tensor.extract %n[%c7] : tensor<40xf32>",
            "f32",
            lambda masked: masked[7],
        ),
        (
            """%zero = arith.constant dense<0.0> : tensor<f32>
            %r = linalg.reduce { arith.addf } ins(%masked : tensor<40xf32>)
              outs(%zero : tensor<f32>) dimensions = [0]""",
            "tensor<f32>",
            np.sum,
        ),
    ],
    ids=["select", "slice", "element", "sum"],
)
def test_a_gather_stops_the_run_only_if_it_is_used(rest, result, answer):
    f, at, mask = checked(gather(rest, result)), np.arange(40), np.arange(40) < 30
    at[:30] %= 10
    np.testing.assert_array_equal(f(X, at, mask), answer(-X[at % 10] * mask))
    for index, shown in (10, 10), (-1, -1), (2**32 + 1, 2**31 - 1):
        at[7] = index
        message = failure(f, X, at, mask)
        assert message.startswith("8: tensor.extract is out of bounds in dimension 0")
        assert message.endswith(f": index {shown}")


@pytest.mark.parametrize(
    ("access", "name"),
    [
        ("%v = memref.load %x[%i] : memref<10xf32>", "load"),
        ("memref.store %old, %x[%i] : memref<10xf32> %v = arith.negf %old : f32", "store"),
        (
            "%v = scf.if %c -> f32 { %u = memref.load %x[%i] : memref<10xf32> scf.yield %u : f32 }"
            " else { scf.yield %old : f32 }",
            "load",
        ),
    ],
    ids=["load", "store", "branch"],
)
def test_a_payload_on_memrefs(access, name):
    text = f"""func.func @f(%x: memref<10xf32>, %at: memref<40xindex>, %y: memref<40xf32>,
        %c: i1) {{
      {EACH} ins(%at : memref<40xindex>) outs(%y : memref<40xf32>) {{
      ^bb0(%i: index, %old: f32):
        {access}
        linalg.yield %v : f32
      }}
      return
    }}"""
    at = np.arange(40) % 10
    run_checked(text, X, at, ramp(40), True, bounds_checks=True)
    at[33] = 1 << 28
    message = failure(checked(text), X, at, ramp(40), True)
    assert message.startswith(f"6: memref.{name} is out") and message.endswith(f"index {1 << 28}")


def test_a_branch_in_a_payload_on_tensors():
    text = gather("%r = arith.negf %g : tensor<40xf32>", "tensor<40xf32>").replace(
        "%v = tensor.extract %x[%i] : tensor<10xf32>",
        """%most = arith.constant 12 : index
        %c = arith.cmpi ult, %i, %most : index
        %v = scf.if %c -> f32 { %u = tensor.extract %x[%i] : tensor<10xf32> scf.yield %u : f32 }
          else { %z = arith.constant 0.0 : f32 scf.yield %z : f32 }""",
    )
    f, at, mask = checked(text), np.arange(40), np.ones(40, bool)
    assert failure(f, X, np.minimum(at, 10), mask).endswith("index 10")
    at[10:12] = 99
    np.testing.assert_array_equal(f(X, at, mask), -np.pad(X, (0, 30)))


def test_a_scatter():
    f = checked("""func.func @f(%u: tensor<2x1xf32>, %x: tensor<10xf32>, %at: tensor<2x1xindex>)
        -> tensor<10xf32> {
      %r = tensor.scatter %u into %x[%at] scatter_dims([0]) unique
        : (tensor<2x1xf32>, tensor<10xf32>, tensor<2x1xindex>) -> tensor<10xf32>
      return %r : tensor<10xf32>
    }""")
    assert f([[7], [8]], X, [[9], [0]]).tolist() == [8, *X[1:9], 7]
    assert failure(f, [[7], [8]], X, [[9], [10]]).endswith("of tensor<10xf32>: index 10")


def test_what_is_evidently_in_bounds_costs_nothing():
    text = """func.func @f(%x: memref<10xf32>, %y: memref<10xf32>) {
      affine.for %i = 0 to 9 {
        %v = affine.load %x[%i + 1] : memref<10xf32>
        affine.store %v, %y[%i] : memref<10xf32>
      }
      return
    }"""
    assert checked(text).run(X, X + 1).cycles == compiled(text).run(X, X + 1).cycles


def test_no_asserts_drops_only_the_models_own(tmp_path):
    text = """func.func @f(%x: tensor<?xf32>) -> tensor<10xf32> {
      %false = arith.constant false
      cf.assert %false, "never"
      %y = tensor.cast %x : tensor<?xf32> to tensor<10xf32>
      return %y : tensor<10xf32>
    }"""
    assert failure(snitch_backend.compile(text), X) == "3: never"
    f = snitch_backend.compile(text, no_asserts=True)
    assert f(X).tolist() == X.tolist() and failure(f, X[:9]).startswith("4: ")
    (tmp_path / "m.mlir").write_text(text.replace("?", "10"))
    assert [row.status for row in snitch_backend.support(tmp_path, no_asserts=True)] == ["right"]
