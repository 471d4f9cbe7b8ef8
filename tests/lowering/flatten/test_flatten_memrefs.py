"""Views, control flow and the calling convention, run on the device and compared with NumPy."""

import numpy as np
import pytest

from snitch_backend import CheckFailed, CompileError, InputError
from tests.support.running import compiled, run_checked

RANDOM = np.random.default_rng(0)


def copy_kernel(source, destination):
    return f"""
    func.func @copy(%a: {source}, %b: {destination}) {{
      memref.copy %a, %b : {source} to {destination}
      return
    }}"""


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        "memref<5x7xf32, strided<[11, 1], offset: 3>>",
        "memref<5x7xf32, strided<[1, 5]>>",
        "memref<5x7xf32, strided<[-7, -1], offset: 34>>",
        "memref<?x?xf32, strided<[?, ?], offset: ?>>",
        "memref<?x7xf32, strided<[2, ?]>>",
    ],
)
def test_arrays_hold_the_logical_contents_of_any_layout(layout, resident):
    a = RANDOM.random((10, 21), np.float32)[::2, ::3]
    kernel = copy_kernel(layout, "memref<?x?xf32>")
    run = compiled(kernel, resident=resident).run(a, np.zeros((5, 7), np.float32))
    assert np.array_equal(run.memrefs[1], a) and np.array_equal(run.memrefs[0], a)


def test_sizes_that_disagree_fail_a_check_at_their_line():
    program = compiled(copy_kernel("memref<?xf64>", "memref<?xf64>"))
    assert program.run(np.ones(0), np.ones(0)).memrefs[1].shape == (0,)
    with pytest.raises(CheckFailed, match=r":3: .*sizes differ"):
        program.run(np.ones(40), np.ones(41))


def test_a_cast_to_a_wrong_size_fails():
    program = compiled("""
    func.func @f(%a: memref<?xf64>) -> f64 {
      %b = memref.cast %a : memref<?xf64> to memref<3xf64>
      %c2 = arith.constant 2 : index
      %x = memref.load %b[%c2] : memref<3xf64>
      return %x : f64
    }""")
    assert program([1.0, 2.0, 3.0]) == 3.0
    with pytest.raises(CheckFailed, match="wrong size"):
        program([1.0, 2.0])


def test_a_load_out_of_range_gives_some_element():
    program = compiled("""
    func.func @f(%a: memref<?x2xi32>, %i: index) -> i32 {
      %x = memref.load %a[%i, %i] : memref<?x2xi32>
      return %x : i32
    }""")
    a = np.array([[5, 6], [7, 8]], np.int32)
    assert program(a, 1) == 8
    assert all(program(a, index) in a for index in (-1, 2, 2**31 - 1, -(2**31)))


def test_a_shift_within_one_buffer_runs_in_order():
    run = compiled("""
    func.func @f(%a: memref<41xf64>) {
      %low = memref.subview %a[0] [40] [1] : memref<41xf64> to memref<40xf64, strided<[1]>>
      %high = memref.subview %a[1] [40] [1]
          : memref<41xf64> to memref<40xf64, strided<[1], offset: 1>>
      linalg.add ins(%low, %high : memref<40xf64, strided<[1]>>,
                                   memref<40xf64, strided<[1], offset: 1>>)
                 outs(%high : memref<40xf64, strided<[1], offset: 1>>)
      return
    }""").run(np.arange(41.0))
    assert np.array_equal(run.memrefs[0], np.arange(41.0).cumsum())


def test_maps_with_floordiv_and_mod_round_down():
    a = np.arange(12.0).reshape(3, 4)
    run = compiled("""
    func.func @f(%a: memref<3x4xf64>, %b: memref<20xf64>) {
      linalg.generic {
          indexing_maps = [affine_map<(i) -> ((i - 9) floordiv 8 + 2 - i floordiv 16,
                                              (i - 9) mod 4)>,
                           affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%a : memref<3x4xf64>) outs(%b : memref<20xf64>) {
      ^bb0(%x: f64, %y: f64):
        linalg.yield %x : f64
      }
      return
    }""").run(a, np.zeros(20))
    i = np.arange(20)
    assert np.array_equal(run.memrefs[1], a[(i - 9) // 8 + 2 - i // 16, (i - 9) % 4])


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(("flag", "trips"), [(True, 0), (False, 3)])
def test_memrefs_pass_through_selects_branches_and_loops(flag, trips, resident):
    text = """
    !row = memref<?xf64, strided<[?], offset: ?>>
    func.func @f(%flag: i1, %n: index, %a: memref<24x24xf64>, %b: memref<24xf64>) -> f64 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %t = memref.alloc() : memref<24xf64>
      memref.copy %b, %t : memref<24xf64> to memref<24xf64>
      %line = scf.if %flag -> (!row) {
        %v = memref.subview %a[2, 0] [1, 24] [1, 1]
            : memref<24x24xf64> to memref<24xf64, strided<[1], offset: 48>>
        %w = memref.cast %v : memref<24xf64, strided<[1], offset: 48>> to !row
        scf.yield %w : !row
      } else {
        %v = memref.subview %a[0, 5] [24, 1] [1, 1]
            : memref<24x24xf64> to memref<24xf64, strided<[24], offset: 5>>
        %w = memref.cast %v : memref<24xf64, strided<[24], offset: 5>> to !row
        scf.yield %w : !row
      }
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %b, %q = %t)
          -> (memref<24xf64>, memref<24xf64>) {
        linalg.add ins(%p, %line : memref<24xf64>, !row) outs(%q : memref<24xf64>)
        scf.yield %q, %p : memref<24xf64>, memref<24xf64>
      }
      %s = arith.select %flag, %r#1, %r#0 : memref<24xf64>
      %last:2 = scf.while (%v = %line, %k = %c0) : (!row, index) -> (!row, index) {
        %more = arith.cmpi slt, %k, %n : index
        scf.condition(%more) %v, %k : !row, index
      } do {
      ^bb0(%v: !row, %k: index):
        %size = memref.dim %v, %c0 : !row
        %less = arith.subi %size, %c1 : index
        %rest = memref.subview %v[1] [%less] [1] : !row to !row
        %next = arith.addi %k, %c1 : index
        scf.yield %rest, %next : !row, index
      }
      %x = memref.load %s[%c1] : memref<24xf64>
      %y = memref.load %last#0[%c1] : !row
      %sum = arith.addf %x, %y : f64
      return %sum : f64
    }"""
    a, b = RANDOM.random((24, 24)), RANDOM.random(24)
    line = a[2] if flag else a[:, 5]
    run = run_checked(text, flag, trips, a, b, resident=resident, verify=True)
    assert run.results[0] == pytest.approx(b[1] + trips * line[1] + line[1 + trips])


def test_results_of_every_kind():
    program = compiled("""
    func.func @f(%a: memref<?x3xi16>, %b: memref<4xf32>)
        -> (memref<?x3xi16>, memref<4xf32>, memref<4xf32>, memref<4xf32>, index, i1) {
      %c0 = arith.constant 0 : index
      %true = arith.constant true
      %n = memref.dim %a, %c0 : memref<?x3xi16>
      %t = memref.alloc() : memref<4xf32>
      linalg.add ins(%b, %b : memref<4xf32>, memref<4xf32>) outs(%t : memref<4xf32>)
      return %a, %t, %t, %b, %n, %true
          : memref<?x3xi16>, memref<4xf32>, memref<4xf32>, memref<4xf32>, index, i1
    }""")
    b = np.arange(4, dtype=np.float32)
    for rows in 0, 9:
        a = np.arange(3 * rows, dtype=np.int16).reshape(rows, 3)
        for got, want in zip(program(a, b), (a, 2 * b, 2 * b, b, rows, True), strict=True):
            assert np.array_equal(got, want) and got.dtype == np.asarray(want).dtype


def test_a_dynamic_size_that_overflows_fails_a_check():
    program = compiled("""
    func.func @f(%n: index) -> memref<?x?xi8> {
      %t = memref.alloc(%n, %n) : memref<?x?xi8>
      %one = arith.constant 1 : i8
      linalg.fill ins(%one : i8) outs(%t : memref<?x?xi8>)
      return %t : memref<?x?xi8>
    }""")
    assert program(5).sum() == 25
    for size in 65536, -3:
        with pytest.raises(CheckFailed, match=r"negative|overflows"):
            program(size)


def test_resident_operands_must_fit_the_tcdm():
    with pytest.raises(CompileError, match="leave out --resident"):
        compiled(copy_kernel("memref<9000xf64>", "memref<9000xf64>"), resident=True)
    program = compiled(copy_kernel("memref<?xf64>", "memref<?xf64>"), resident=True)
    with pytest.raises(InputError, match="leave out --resident"):
        program.run(np.ones(9000), np.ones(9000))


@pytest.mark.parametrize("shape", [(9, 33), (3, 5, 33)])
def test_sizes_that_were_checked_equal_let_nests_share_a_dispatch(shape):
    type = f"memref<{'?x' * len(shape)}f32>"
    text = f"""func.func @f(%x: {type}, %y: {type}) {{
      linalg.softmax dimension({len(shape) - 1}) ins(%x : {type}) outs(%y : {type})
      return
    }}"""
    run = run_checked(text, RANDOM.random(shape, np.float32), np.zeros(shape, np.float32))
    assert len(run.dispatches) == 1


def test_a_view_that_a_loop_carries_may_overlap_what_its_body_writes():
    run_checked("""
    !any = memref<64xf64, strided<[1], offset: ?>>
    !high = memref<64xf64, strided<[1], offset: 1>>
    func.func @f(%a: memref<65xf64>, %b: memref<64xf64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %first = memref.cast %b : memref<64xf64> to !any
      %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%view = %first) -> !any {
        %high = memref.subview %a[1] [64] [1] : memref<65xf64> to !high
        linalg.add ins(%view, %b : !any, memref<64xf64>) outs(%high : !high)
        %low = memref.subview %a[0] [64] [1] : memref<65xf64> to memref<64xf64, strided<[1]>>
        %next = memref.cast %low : memref<64xf64, strided<[1]>> to !any
        scf.yield %next : !any
      }
      return
    }""")


ANY = "memref<4xi32, strided<[1], offset: ?>>"
CHOICES = {
    "select": f"%m = arith.select %c, %p, %q : {ANY}",
    "if": f"%m = scf.if %c -> {ANY} {{ scf.yield %p : {ANY} }} else {{ scf.yield %q : {ANY} }}",
    "for": f"""%n = arith.index_castui %c : i1 to index
      %m = scf.for %i = %c0 to %n step %c1 iter_args(%r = %q) -> {ANY} {{
        scf.yield %p : {ANY} }}""",
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_chosen_memref_keeps_its_base_pointer(choice):
    a, b = (f"memref<4xi32, strided<[1], offset: {n}>>" for n in (2, 3))
    text = f"""func.func @f(%c: i1, %a: {a}, %b: {b}) -> (i32, index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %p = memref.cast %a : {a} to {ANY}
      %q = memref.cast %b : {b} to {ANY}
      {CHOICES[choice]}
      %v = memref.reinterpret_cast %m to offset: [4], sizes: [1], strides: [1]
        : {ANY} to memref<1xi32, strided<[1], offset: 4>>
      %x = memref.load %v[%c0] : memref<1xi32, strided<[1], offset: 4>>
      %base, %offset, %size, %stride = memref.extract_strided_metadata %m
        : {ANY} -> memref<i32>, index, index, index
      return %x, %offset : i32, index
    }}"""
    program, x, y = compiled(text), np.int32([10, 11, 12, 13]), np.int32([20, 21, 22, 23])
    assert (program(True, x, y), program(False, x, y)) == ((12, 2), (21, 3))
