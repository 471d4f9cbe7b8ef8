// {"options": {"harts": 1}, "slack": {"mem2": [0, false]}}
func.func @main(%v0: memref<?x?xf32, strided<[?, 1], offset: 3>>, %v1: memref<?x?xf32>, %v2: memref<?x?xf32>) -> () {
  linalg.matmul {} ins(%v0, %v1 : memref<?x?xf32, strided<[?, 1], offset: 3>>, memref<?x?xf32>) outs(%v2 : memref<?x?xf32>)
  return
}
