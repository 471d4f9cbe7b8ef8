// {"options": {"resident": true}, "slack": {}}
memref.global "private" constant @g3 : memref<1x3xf32> = dense<"0x000020c000004040000020c0">
func.func @main(%v0: memref<33x1xf32>, %v1: memref<f32, strided<[], offset: 0>>, %v2: f32, %v12: f32) -> (f32, f32) {
  %v3 = memref.get_global @g3 : memref<1x3xf32>
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, (d1 + 1) mod 3)>, affine_map<(d0, d1) -> (d1, d0)>], iterator_types = ["parallel", "parallel"]}
  ins(%v1, %v2, %v3 : memref<f32, strided<[], offset: 0>>, f32, memref<1x3xf32>) outs(%v0 : memref<33x1xf32>) {
  ^bb0(%v4: f32, %v5: f32, %v6: f32, %v7: f32):
    %v8 = arith.addf %v7, %v7 : f32
    %v9 = math.fma %v7, %v8, %v8 : f32
    %v10 = math.asinh %v9 : f32
    %v11 = arith.divf %v9, %v5 : f32
    linalg.yield %v11 : f32
  }
  %v13 = arith.constant 32 : index
  %v14 = arith.constant 0 : index
  %v15 = memref.load %v0[%v13, %v14] : memref<33x1xf32>
  %v16 = arith.constant 2.00000000000000000e+00 : f32
  %v17 = arith.addf %v12, %v16 : f32
  return %v15, %v17 : f32, f32
}
