memref.global "private" @calls : memref<i32> = dense<0>

func.func @scale(%x: tensor<?x3xf32>, %filled: memref<4xf64>, %by: f32) -> (tensor<?x3xf32>, i32) {
  %zero = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %by, %zero : f32
  cf.assert %positive, "the scale must be positive"
  %y = linalg.map ins(%x : tensor<?x3xf32>) outs(%x : tensor<?x3xf32>) (%v: f32) {
    %scaled = arith.mulf %v, %by : f32
    linalg.yield %scaled : f32
  }
  %wide = arith.extf %by : f32 to f64
  linalg.fill ins(%wide : f64) outs(%filled : memref<4xf64>)
  %calls = memref.get_global @calls : memref<i32>
  %old = memref.load %calls[] : memref<i32>
  %one = arith.constant 1 : i32
  %new = arith.addi %old, %one : i32
  memref.store %new, %calls[] : memref<i32>
  return %y, %new : tensor<?x3xf32>, i32
}
