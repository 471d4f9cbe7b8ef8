// RUN: snitchc opt %s -p read-stage,flatten-stage,form-dispatches,name-dispatches --split-input-file | filecheck %s

// A fill, a product and its epilogue share the two parallel loops. The next product reads whole
// rows, and takes its own fill along, however early that came.
// CHECK:         label = "dispatch_0_product_32x24x16", shared_loops = 2
// CHECK:         nest.yield %zero
// CHECK:         arith.mulf
// CHECK:         math.exp
// CHECK:         label = "dispatch_1_product_32x24x24", shared_loops = 2
// CHECK:         nest.yield %zero
// CHECK:         arith.mulf
// CHECK-NOT:     cluster.dispatch
func.func @layers(%a: memref<32x16xf64>, %b: memref<16x24xf64>, %c: memref<32x24xf64>, %d: memref<24x24xf64>, %e: memref<32x24xf64>) {
  %zero = arith.constant 0.0 : f64
  linalg.fill ins(%zero : f64) outs(%e : memref<32x24xf64>)
  linalg.fill ins(%zero : f64) outs(%c : memref<32x24xf64>)
  linalg.matmul ins(%a, %b : memref<32x16xf64>, memref<16x24xf64>) outs(%c : memref<32x24xf64>)
  linalg.exp ins(%c : memref<32x24xf64>) outs(%c : memref<32x24xf64>)
  linalg.matmul ins(%c, %d : memref<32x24xf64>, memref<24x24xf64>) outs(%e : memref<32x24xf64>)
  return
}

// -----

// A chain over rows shares the loop over the rows.
// CHECK-LABEL:   func.func @rows
// CHECK:         shared_loops = 1
// CHECK-NOT:     cluster.dispatch
func.func @rows(%x: memref<32x40xf32>, %y: memref<32x40xf32>) {
  linalg.softmax dimension(1) ins(%x : memref<32x40xf32>) outs(%y : memref<32x40xf32>)
  return
}

// -----

// The second nest reads what other iterations of the first wrote.
// CHECK-LABEL:   func.func @crossed
// CHECK:         label = "dispatch_0_map_40x40"
// CHECK:         label = "dispatch_1_map_40x40"
func.func @crossed(%x: memref<41x40xf64>, %y: memref<40x40xf64>) {
  %top = memref.subview %x[0, 0] [40, 40] [1, 1] : memref<41x40xf64> to memref<40x40xf64, strided<[40, 1]>>
  %low = memref.subview %x[1, 0] [40, 40] [1, 1] : memref<41x40xf64> to memref<40x40xf64, strided<[40, 1], offset: 40>>
  linalg.exp ins(%top : memref<40x40xf64, strided<[40, 1]>>) outs(%top : memref<40x40xf64, strided<[40, 1]>>)
  linalg.exp ins(%low : memref<40x40xf64, strided<[40, 1], offset: 40>>) outs(%y : memref<40x40xf64>)
  return
}

// -----

// CHECK-LABEL:   func.func @scalar
// CHECK-NOT:     cluster.dispatch
func.func @scalar(%x: memref<4x4xf64>) {
  linalg.exp ins(%x : memref<4x4xf64>) outs(%x : memref<4x4xf64>)
  return
}
