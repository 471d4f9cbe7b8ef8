import numpy as np
import pytest

from snitch_lowering.target import records
from tests.support.running import lowered, run_checked

SQUARE = "memref<12x12xf64>"


def function(body):
    """`load` and `store` are affine ones, on the square matrices %a, %b and %c."""
    lines = [
        f"{line.replace('load', 'affine.load').replace('store', 'affine.store')} : {SQUARE}"
        if "]" in line
        else line
        for line in body.splitlines()
    ]
    return f"""func.func @f(%a: {SQUARE}, %b: {SQUARE}, %c: {SQUARE}, %n: index) -> f64 {{
      %zero = arith.constant 0.0 : f64
      {chr(10).join(lines)}
      return {"%result" if "%result" in body else "%zero"} : f64
    }}"""


def run(body):
    rng = np.random.default_rng(0)
    return run_checked(function(body), *rng.integers(-4, 5, (3, 12, 12)).astype(float), 11)


RAISED = {
    "matmul in memory": """affine.for %i = 0 to 12 { affine.for %j = 0 to 12 {
        store %zero, %c[%i, %j]
        affine.for %k = 0 to %n {
          %x = load %a[%i, %k]
          %y = load %b[%k, %j]
          %z = load %c[%i, %j]
          %s = math.fma %x, %y, %z : f64
          store %s, %c[%i, %j]
        } } }""",
    "hoisted load": """affine.for %i = 1 to %n step 2 { affine.for %k = 0 to 12 {
        %x = load %a[%i, 11 - %k]
        affine.for %j = 0 to 12 {
          %z = load %c[%i, %j]
          %s = arith.addf %x, %z : f64
          store %s, %c[%i, %j]
        } } }""",
    "window carried through two loops": """affine.for %i = 0 to 10 { affine.for %j = 0 to 10 {
        %sum = affine.for %r = 0 to 3 iter_args(%t = %zero) -> f64 {
          %row = affine.for %s = 0 to 3 iter_args(%u = %t) -> f64 {
            %x = load %a[%i + %r, %j + %s]
            %v = arith.addf %u, %x : f64
            affine.yield %v : f64
          }
          affine.yield %row : f64
        }
        store %sum, %c[%j, %i]
        } }""",
    "row by row": """affine.for %i = 0 to 12 {
        %most = affine.for %j = 0 to 12 iter_args(%t = %zero) -> f64 {
          %x = load %a[%i, %j]
          %m = arith.maximumf %t, %x : f64
          affine.yield %m : f64
        }
        affine.for %j = 0 to 12 {
          %x = load %a[%i, %j]
          %d = arith.subf %x, %most : f64
          store %d, %a[%i, %j]
        } }""",
    "scalar result and a loop that indexes nothing": """
        %result = affine.for %r = 0 to 3 iter_args(%t = %zero) -> f64 {
          %row = affine.for %i = 0 to %n iter_args(%u = %t) -> f64 {
            %x = load %a[%i, %i]
            %v = arith.addf %u, %x : f64
            affine.yield %v : f64
          }
          affine.yield %row : f64
        }""",
}

KEPT = {
    "an iteration uses what another one writes": """affine.for %i = 1 to %n {
        %x = load %a[0, %i - 1]
        store %x, %a[0, %i]
        }""",
    "different iterations may write one element": """affine.for %i = 0 to 6 { affine.for %j = 0 to
        6 {
        %x = load %a[%i, %j]
        store %x, %c[0, %i + %j]
        } }""",
    "an inner loop uses what another iteration": """affine.for %i = 0 to 12 {
        affine.for %j = 0 to 12 {
          %x = load %a[%i, %j]
          store %x, %b[0, %j]
        }
        %y = load %b[0, 11 - %i]
        store %y, %c[0, %i]
        }""",
    "the bounds of a loop depend on another": """affine.for %i = 0 to 12 { affine.for %j = 0 to %i {
        store %zero, %c[%i, %j]
        } }""",
    "a loaded value is used across an inner loop": """affine.for %i = 0 to 12 {
        %x = load %a[%i, 3]
        affine.for %j = 0 to 12 {
          %y = load %a[%i, %j]
          %s = arith.addf %x, %y : f64
          store %s, %a[%i, %j]
        } }""",
}


@pytest.mark.parametrize("name", RAISED)
def test_a_raised_nest_is_right_and_leaves_no_loop(name):
    assert run(RAISED[name]).dispatches
    assert not any(op.name == "scf.for" for op in lowered(function(RAISED[name]), "memory").walk())


@pytest.mark.parametrize("reason", KEPT)
def test_a_dependence_keeps_the_loop(reason):
    run(KEPT[reason])
    assert records(lowered(function(KEPT[reason]), "memory"), "raise_loops")[0][
        "reason"
    ].startswith(reason)


def test_loops_over_the_elements_of_tensors():
    text = """func.func @f(%x: tensor<9x7xf32>) -> tensor<7x9xf32> {
      %e = tensor.empty() : tensor<7x9xf32>
      %r = affine.for %i = 0 to 9 iter_args(%a = %e) -> tensor<7x9xf32> {
        %row = affine.for %j = 0 to 7 iter_args(%b = %a) -> tensor<7x9xf32> {
          %v = tensor.extract %x[%i, %j] : tensor<9x7xf32>
          %set = tensor.insert %v into %b[%j, %i] : tensor<7x9xf32>
          affine.yield %set : tensor<7x9xf32>
        }
        affine.yield %row : tensor<7x9xf32>
      }
      return %r : tensor<7x9xf32>
    }"""
    assert len(run_checked(text).dispatches) == 1


def test_a_load_far_out_of_range_that_a_select_drops():
    text = """func.func @f(%x: memref<40xf64>, %y: memref<40xf64>, %shift: index) {
      %zero = arith.constant 0.0 : f64
      %size = arith.constant 40 : index
      affine.for %i = 0 to 40 {
        %at = arith.addi %i, %shift : index
        %v = memref.load %x[%at] : memref<40xf64>
        %inside = arith.cmpi ult, %at, %size : index
        %kept = arith.select %inside, %v, %zero : f64
        memref.store %kept, %y[%i] : memref<40xf64>
      }
      return
    }"""
    for shift in -100_000, 3:
        assert run_checked(text, np.arange(40.0), np.ones(40), shift).dispatches
