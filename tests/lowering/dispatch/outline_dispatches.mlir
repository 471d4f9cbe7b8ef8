// RUN: snitchc opt %s -p read-stage,flatten-stage,dispatch-stage | filecheck %s

// The first two products differ only in their operands. The third has another start value.
// CHECK:       cluster.run "dispatch_0_product_32x32x32" @__snitch_dispatch_0(%a, %w, %b)
// CHECK:       cluster.run "dispatch_1_product_32x32x32" @__snitch_dispatch_0(%b, %v, %a)
// CHECK:       cluster.run "dispatch_2_product_32x32x32" @__snitch_dispatch_1(%a, %w, %b)
// CHECK:       func.func private @__snitch_dispatch_0({{.*}}#cluster.facts<{shared_loops = 2}>
// CHECK:       func.func private @__snitch_dispatch_1(
// CHECK-NEXT:  arith.constant -0.0
// CHECK-NOT:   func.func
func.func @main(%a: memref<32x32xf64>, %w: memref<32x32xf64>, %v: memref<32x32xf64>, %b: memref<32x32xf64>) {
  %zero = arith.constant 0.0 : f64
  %minus_zero = arith.constant -0.0 : f64
  linalg.fill ins(%zero : f64) outs(%b : memref<32x32xf64>)
  linalg.matmul ins(%a, %w : memref<32x32xf64>, memref<32x32xf64>) outs(%b : memref<32x32xf64>)
  linalg.fill ins(%zero : f64) outs(%a : memref<32x32xf64>)
  linalg.matmul ins(%b, %v : memref<32x32xf64>, memref<32x32xf64>) outs(%a : memref<32x32xf64>)
  linalg.fill ins(%minus_zero : f64) outs(%b : memref<32x32xf64>)
  linalg.matmul ins(%a, %w : memref<32x32xf64>, memref<32x32xf64>) outs(%b : memref<32x32xf64>)
  return
}
