// RUN: snitchc opt %s -p read-stage,flatten-stage,pad-in-tiles --split-input-file | filecheck %s

// The fill and the copy are gone, and the window reads the argument through a padded access.
// CHECK-LABEL: func.func @copied
// CHECK-NOT:   memref.alloc
// CHECK:       "nest.loops"(%x, %w, %y)
// CHECK-SAME:  #nest.padding<{extents = [8, 22], low = [0, 1], sizes = [8, 20], strides = [20, 1], value = [0, 0, 128, 63]}>
// CHECK-NOT:   nest.loops
func.func @copied(%x: memref<8x20xf32>, %w: memref<3xf32>, %y: memref<8x20xf32>) {
  %one = arith.constant 1.0 : f32
  %padded = memref.alloc() : memref<8x22xf32>
  %inside = memref.subview %padded[0, 1] [8, 20] [1, 1] : memref<8x22xf32> to memref<8x20xf32, strided<[22, 1], offset: 1>>
  linalg.fill ins(%one : f32) outs(%padded : memref<8x22xf32>)
  linalg.copy ins(%x : memref<8x20xf32>) outs(%inside : memref<8x20xf32, strided<[22, 1], offset: 1>>)
  linalg.generic {indexing_maps = [affine_map<(c, i, k) -> (c, i + k)>, affine_map<(c, i, k) -> (k)>, affine_map<(c, i, k) -> (c, i)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%padded, %w : memref<8x22xf32>, memref<3xf32>) outs(%y : memref<8x20xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %old, %p : f32
    linalg.yield %s : f32
  }
  return
}

// -----

// The window overwrites the source, so the interior is kept, but without its border.
// CHECK-LABEL: func.func @overwritten
// CHECK:       memref.alloc() : memref<160xf32>
// CHECK-COUNT-2: "nest.loops"
// CHECK-SAME:  #nest.padding
// CHECK-NOT:   nest.loops
func.func @overwritten(%y: memref<8x20xf32>, %w: memref<3xf32>) {
  %one = arith.constant 1.0 : f32
  %padded = memref.alloc() : memref<8x22xf32>
  %inside = memref.subview %padded[0, 1] [8, 20] [1, 1] : memref<8x22xf32> to memref<8x20xf32, strided<[22, 1], offset: 1>>
  linalg.fill ins(%one : f32) outs(%padded : memref<8x22xf32>)
  linalg.copy ins(%y : memref<8x20xf32>) outs(%inside : memref<8x20xf32, strided<[22, 1], offset: 1>>)
  linalg.generic {indexing_maps = [affine_map<(c, i, k) -> (c, i + k)>, affine_map<(c, i, k) -> (k)>, affine_map<(c, i, k) -> (c, i)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%padded, %w : memref<8x22xf32>, memref<3xf32>) outs(%y : memref<8x20xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %old, %p : f32
    linalg.yield %s : f32
  }
  return
}

// -----

// Scalar code reads the border, so it has to exist.
// CHECK-LABEL: func.func @loaded
// CHECK:       memref.alloc() : memref<176xf32>
// CHECK-NOT:   nest.padding
func.func @loaded(%x: memref<8x20xf32>, %w: memref<3xf32>, %y: memref<8x20xf32>, %i: index) -> f32 {
  %one = arith.constant 1.0 : f32
  %padded = memref.alloc() : memref<8x22xf32>
  %inside = memref.subview %padded[0, 1] [8, 20] [1, 1] : memref<8x22xf32> to memref<8x20xf32, strided<[22, 1], offset: 1>>
  linalg.fill ins(%one : f32) outs(%padded : memref<8x22xf32>)
  linalg.copy ins(%x : memref<8x20xf32>) outs(%inside : memref<8x20xf32, strided<[22, 1], offset: 1>>)
  linalg.generic {indexing_maps = [affine_map<(c, i, k) -> (c, i + k)>, affine_map<(c, i, k) -> (k)>, affine_map<(c, i, k) -> (c, i)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%padded, %w : memref<8x22xf32>, memref<3xf32>) outs(%y : memref<8x20xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %old, %p : f32
    linalg.yield %s : f32
  }
  %value = memref.load %padded[%i, %i] : memref<8x22xf32>
  return %value : f32
}
