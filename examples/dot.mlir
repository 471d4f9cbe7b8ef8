// A micro-kernel: try it with --harts 1 --resident.
func.func @dot(%a: memref<128xf64>, %b: memref<128xf64>, %sum: memref<f64>) {
  linalg.dot ins(%a, %b : memref<128xf64>, memref<128xf64>) outs(%sum : memref<f64>)
  return
}
