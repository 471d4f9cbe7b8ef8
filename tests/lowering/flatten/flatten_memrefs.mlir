// RUN: snitchc opt %s -p flatten-memrefs --split-input-file | filecheck %s

// Static views fold into strides, the unit loop goes, and the reduction is not parallel.
// CHECK-LABEL: func.func @matvec(%x: memref<8xf64>, %w: memref<128xf64>, %y: memref<4xf64>)
// CHECK-NEXT:  "nest.loops"(%x, %w, %y)
// CHECK-SAME:  static_sizes = array<i64: 4, 8, 0, 0, 1, 18, 32, 1, 0, 1, 0>
// CHECK-SAME:  parallel_loops = array<i64: 1, 0>
func.func @matvec(%x: memref<1x8xf64>, %w: memref<8x16xf64>, %y: memref<1x4xf64>) {
  %v = memref.subview %w[1, 2] [4, 8] [2, 1] : memref<8x16xf64> to memref<4x8xf64, strided<[32, 1], offset: 18>>
  linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %v : memref<1x8xf64>, memref<4x8xf64, strided<[32, 1], offset: 18>>) outs(%y : memref<1x4xf64>) {
  ^bb0(%a: f64, %b: f64, %c: f64):
    %p = arith.mulf %a, %b : f64
    %s = arith.addf %c, %p : f64
    linalg.yield %s : f64
  }
  return
}

// -----

// Dynamic sizes and strides follow their pointer, and sizes that must agree are checked.
// CHECK-LABEL: func.func @dynamic(%a: memref<?xf32>, %{{.*}}: index, %{{.*}}: index, %b: memref<?xf32>, %{{.*}}: index)
// CHECK:       "cluster.check"
// CHECK-SAME:  sizes differ along loop d0
// CHECK:       "nest.loops"(%a, %b,
func.func @dynamic(%a: memref<?xf32, strided<[?], offset: ?>>, %b: memref<?xf32>) {
  "memref.copy"(%a, %b) : (memref<?xf32, strided<[?], offset: ?>>, memref<?xf32>) -> ()
  return
}

// -----

// Iterations that write the same element are not parallel, whatever the generic says.
// CHECK-LABEL: func.func @window
// CHECK:       parallel_loops = array<i64: 0, 0>
func.func @window(%a: memref<4x3xf32>, %b: memref<6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<4x3xf32>) outs(%b : memref<6xf32>) {
  ^bb0(%x: f32, %y: f32):
    %s = arith.addf %x, %y : f32
    linalg.yield %s : f32
  }
  return
}

// -----

// A shift within one buffer keeps the order of a plain loop; disjoint columns need not.
// CHECK-LABEL: func.func @overlap
// CHECK:       "nest.loops"() <{{.*}}parallel_loops = array<i64: 0>
// CHECK:       memref.load %a
// CHECK:       memref.store
// CHECK:       "nest.loops"(%a, %a) <{{.*}}parallel_loops = array<i64: 1>
func.func @overlap(%a: memref<9xf32>) {
  %low = memref.subview %a[0] [8] [1] : memref<9xf32> to memref<8xf32, strided<[1]>>
  %high = memref.subview %a[1] [8] [1] : memref<9xf32> to memref<8xf32, strided<[1], offset: 1>>
  "memref.copy"(%low, %high) : (memref<8xf32, strided<[1]>>, memref<8xf32, strided<[1], offset: 1>>) -> ()
  %even = memref.subview %a[0] [4] [2] : memref<9xf32> to memref<4xf32, strided<[2]>>
  %odd = memref.subview %a[1] [4] [2] : memref<9xf32> to memref<4xf32, strided<[2], offset: 1>>
  "memref.copy"(%even, %odd) : (memref<4xf32, strided<[2]>>, memref<4xf32, strided<[2], offset: 1>>) -> ()
  return
}

// -----

// Only the index that is not known to be in range is clamped. The result is built in place.
// CHECK:       func.func @gather(%table: memref<40xf32>, %rows: memref<3xindex>, %[[OUT:.*]]: memref<12xf32>)
// CHECK-NOT:   memref.alloc
// CHECK:       "nest.loops"(%rows, %[[OUT]])
// CHECK:       arith.minui
// CHECK-NOT:   arith.minui
// CHECK:       memref.load %table
func.func @gather(%table: memref<10x4xf32>, %rows: memref<3xindex>) -> memref<3x4xf32> {
  %out = memref.alloc() : memref<3x4xf32>
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%rows : memref<3xindex>) outs(%out : memref<3x4xf32>) {
  ^bb0(%row: index, %old: f32):
    %j = linalg.index 1 : index
    %x = memref.load %table[%row, %j] : memref<10x4xf32>
    linalg.yield %x : f32
  }
  return %out : memref<3x4xf32>
}

// -----

// A branch gives only the offset, in which its sides differ; a loop drops what it never changes.
// CHECK-LABEL: func.func @choices
// CHECK:       scf.if %c -> (index)
// CHECK:       scf.for %{{.*}} = %{{.*}} to %n step %{{.*}} iter_args(%{{.*}} = %a, %{{.*}} = %b) -> (memref<8xf32>, memref<8xf32>)
func.func @choices(%c: i1, %n: index, %a: memref<8xf32>, %b: memref<8xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = scf.if %c -> (memref<4xf32, strided<[1], offset: ?>>) {
    %v = memref.subview %a[%c1] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: ?>>
    scf.yield %v : memref<4xf32, strided<[1], offset: ?>>
  } else {
    %v = memref.subview %a[%c0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: ?>>
    scf.yield %v : memref<4xf32, strided<[1], offset: ?>>
  }
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b, %h = %half)
      -> (memref<8xf32>, memref<8xf32>, memref<4xf32, strided<[1], offset: ?>>) {
    %x = memref.load %h[%c0] : memref<4xf32, strided<[1], offset: ?>>
    memref.store %x, %p[%c0] : memref<8xf32>
    scf.yield %q, %p, %h : memref<8xf32>, memref<8xf32>, memref<4xf32, strided<[1], offset: ?>>
  }
  %y = memref.load %r#0[%c1] : memref<8xf32>
  return %y : f32
}

// -----

// A result of dynamic shape is an arena buffer, whose address and sizes go to the caller's record.
// CHECK:       func.func @copy(%a: memref<?xf32>, %{{.*}}: index, %[[RECORD:.*]]: memref<3xindex>)
// CHECK:       %[[COPY:.*]] = memref.alloc(%{{.*}}) : memref<?xf32>
// CHECK:       %[[ADDRESS:.*]] = cluster.address_of %[[COPY]]
// CHECK:       memref.store %[[ADDRESS]], %[[RECORD]]
func.func @copy(%a: memref<?x3xf32>) -> memref<?x3xf32> {
  return %a : memref<?x3xf32>
}

// -----

// A loop is cut where a quotient steps, so that nothing is loaded in the payload.
// CHECK-LABEL: func.func @upsample
// CHECK-NEXT:  "nest.loops"(%a, %b)
// CHECK-SAME:  static_sizes = array<i64: 4, 2, 2, 3, 0, 3, 0, 0, 1, 0, 12, 6, 3, 1>
// CHECK-SAME:  parallel_loops = array<i64: 1, 1, 1, 1>
func.func @upsample(%a: memref<4x3xf32>, %b: memref<8x6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i floordiv 2, j mod 3)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%a : memref<4x3xf32>) outs(%b : memref<8x6xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  }
  return
}
