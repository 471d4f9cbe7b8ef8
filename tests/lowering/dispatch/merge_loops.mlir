// RUN: snitchc opt %s -p read-stage,flatten-stage,form-dispatches,merge-loops --split-input-file | filecheck %s

// CHECK-LABEL: func.func @dense
// CHECK:       shared_loops = 1
// CHECK-NEXT:  static_sizes = array<i64: 600, 0, 1, 0, 1>
func.func @dense(%x: memref<200x3xf32>, %y: memref<200x3xf32>) {
  linalg.exp ins(%x : memref<200x3xf32>) outs(%y : memref<200x3xf32>)
  return
}

// -----

// CHECK-LABEL: func.func @gaps
// CHECK:       shared_loops = 2
func.func @gaps(%x: memref<200x3xf32, strided<[4, 1]>>, %y: memref<200x3xf32>) {
  linalg.exp ins(%x : memref<200x3xf32, strided<[4, 1]>>) outs(%y : memref<200x3xf32>)
  return
}
