// RUN: snitchc opt %s -p read-stage,flatten-stage,fold-into-reductions --split-input-file | filecheck %s

// The fill and the bias become the init, and the ReLU the finish. Adding 0 keeps the sign of a
// result whose bias and products are all -0. The temporary is gone.
// CHECK-LABEL: func.func @dense
// CHECK-NOT:   memref.alloc
// CHECK:       "nest.loops"
// CHECK:         [[START:%\w+]] = arith.addf %{{.*}}, %zero
// CHECK-NEXT:    nest.yield [[START]]
// CHECK:         arith.mulf
// CHECK:         nest.yield
// CHECK-NOT:     arith.addf
// CHECK:         arith.maximumf
// CHECK-NOT:   nest.loops
func.func @dense(%a: memref<32x16xf64>, %w: memref<16x24xf64>, %b: memref<24xf64>, %y: memref<32x24xf64>) {
  %zero = arith.constant 0.0 : f64
  %sums = memref.alloc() : memref<32x24xf64>
  linalg.fill ins(%zero : f64) outs(%sums : memref<32x24xf64>)
  linalg.matmul ins(%a, %w : memref<32x16xf64>, memref<16x24xf64>) outs(%sums : memref<32x24xf64>)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %b : memref<32x24xf64>, memref<24xf64>) outs(%y : memref<32x24xf64>) {
  ^bb0(%sum: f64, %bias: f64, %old: f64):
    %biased = arith.addf %sum, %bias : f64
    %r = arith.maximumf %biased, %zero : f64
    linalg.yield %r : f64
  }
  return
}

// -----

// A fill of more than the output, and a long epilogue, stay nests of their own.
// CHECK-LABEL: func.func @apart
// CHECK-COUNT-3: "nest.loops"
func.func @apart(%a: memref<32x16xf64>, %x: memref<16xf64>, %y: memref<33xf64>) {
  %zero = arith.constant 0.0 : f64
  %part = memref.subview %y[0] [32] [1] : memref<33xf64> to memref<32xf64, strided<[1]>>
  linalg.fill ins(%zero : f64) outs(%y : memref<33xf64>)
  linalg.matvec ins(%a, %x : memref<32x16xf64>, memref<16xf64>) outs(%part : memref<32xf64, strided<[1]>>)
  linalg.exp ins(%part : memref<32xf64, strided<[1]>>) outs(%part : memref<32xf64, strided<[1]>>)
  return
}

// -----

// The caller sees the sums, so they must be stored. The second epilogue would overwrite what later
// sums still read.
// CHECK-LABEL: func.func @needed
// CHECK-COUNT-4: "nest.loops"
func.func @needed(%a: memref<32x32xf64>, %x: memref<32xf64>, %sums: memref<32xf64>, %y: memref<32xf64>) {
  %zero = arith.constant 0.0 : f64
  linalg.fill ins(%zero : f64) outs(%sums : memref<32xf64>)
  linalg.matvec ins(%a, %x : memref<32x32xf64>, memref<32xf64>) outs(%sums : memref<32xf64>)
  linalg.negf ins(%sums : memref<32xf64>) outs(%y : memref<32xf64>)
  %more = memref.alloc() : memref<32xf64>
  linalg.fill ins(%zero : f64) outs(%more : memref<32xf64>)
  linalg.matvec ins(%a, %x : memref<32x32xf64>, memref<32xf64>) outs(%more : memref<32xf64>)
  linalg.negf ins(%more : memref<32xf64>) outs(%x : memref<32xf64>)
  return
}
