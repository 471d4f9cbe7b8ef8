import numpy as np

from tests.support.reading import check, ramp


def test_transpose_reshape_and_copy():
    text = """func.func @f(%x: memref<12xf32>, %shape: memref<2xi32>, %out: memref<?x3xf32>) {
      %a = memref.assume_alignment %x, 4 : memref<12xf32>
      %m = memref.reshape %a(%shape) : (memref<12xf32>, memref<2xi32>) -> memref<3x?xf32>
      %t = memref.transpose %m (i, j) -> (j, i) : memref<3x?xf32> to memref<?x3xf32, strided<[1,
          ?]>>
      memref.copy %t, %out : memref<?x3xf32, strided<[1, ?]>> to memref<?x3xf32>
      return
    }"""
    check(text, ([ramp(12), np.int32([3, 4]), ramp(4, 3)], [ramp(12).reshape(3, 4).T]))


def test_realloc_scope_and_atomics():
    text = """func.func @f(%x: memref<3xi32, 1>, %v: i32) -> (i32, i32, i32, index) {
      %c1 = arith.constant 1 : index
      %small = memref.alloc() alignment = 64 : memref<3xi32>
      %plain = memref.memory_space_cast %x : memref<3xi32, 1> to memref<3xi32>
      memref.copy %plain, %small : memref<3xi32> to memref<3xi32>
      %big = memref.realloc %small : memref<3xi32> to memref<5xi32>
      %first = memref.atomic_rmw maxs %v, %big[%c1] : (i32, memref<5xi32>) -> i32
      %second = memref.generic_atomic_rmw %big[%c1] : memref<5xi32> {
      ^bb0(%old: i32):
        %new = arith.muli %old, %old : i32
        memref.atomic_yield %new : i32
      }
      %third = memref.alloca_scope -> i32 {
        %last = memref.load %big[%c1] alignment(4) nontemporal(true) : memref<5xi32>
        memref.alloca_scope.return %last : i32
      }
      %rank = memref.rank %big : memref<5xi32>
      memref.prefetch %big[%c1], read, locality<3>, data : memref<5xi32>
      memref.dealloc %big : memref<5xi32>
      return %first, %second, %third, %rank : i32, i32, i32, index
    }"""
    check(text, ([np.int32([1, -2, 3]), 5], [-2, 5, 25, 1]))


def test_view_of_bytes():
    text = """func.func @f(%bytes: memref<32xi8>, %out: memref<2x3xi32>) {
      %c8 = arith.constant 8 : index
      %v = memref.view %bytes[%c8][] : memref<32xi8> to memref<2x3xi32>
      memref.copy %v, %out : memref<2x3xi32> to memref<2x3xi32>
      return
    }"""
    raw = ramp(32, dtype=np.int8)
    check(text, ([raw, np.zeros((2, 3), np.int32)], [raw[8:].view(np.int32).reshape(2, 3)]))
