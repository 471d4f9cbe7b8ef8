// RUN: snitchc opt %s -p read-stage,flatten-stage,split-reductions --split-input-file | filecheck %s

// Eight partial sums of 1,250 terms start from -0.0 and are added up; three terms are left over.
// CHECK-LABEL: func.func @long
// CHECK:       memref.alloc() : memref<8xf64>
// CHECK:       arith.constant -0.0
// CHECK:       static_sizes = array<i64: 8, 1250, 0, 1250, 1, 0, 1250, 1, 0, 1, 0>
// CHECK:       static_sizes = array<i64: 8, 0, 1, 0, 0>
// CHECK:       static_sizes = array<i64: 3, 10000, 1, 10000, 1, 0, 0>
func.func @long(%x: memref<10003xf64>, %y: memref<10003xf64>, %sum: memref<f64>) {
  linalg.dot ins(%x, %y : memref<10003xf64>, memref<10003xf64>) outs(%sum : memref<f64>)
  return
}

// -----

// CHECK-LABEL: func.func @short
// CHECK-NOT:   memref.alloc
func.func @short(%x: memref<100xf64>, %y: memref<100xf64>, %sum: memref<f64>) {
  linalg.dot ins(%x, %y : memref<100xf64>, memref<100xf64>) outs(%sum : memref<f64>)
  return
}
