// {"options": {}, "slack": {}}
func.func @main(%v0: memref<2xf16>, %v1: memref<2x13xf16>, %v2: memref<2xf16>) -> () {
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "reduction"]}
  ins(%v2 : memref<2xf16>) outs(%v0, %v1 : memref<2xf16>, memref<2x13xf16>) {
  ^bb0(%v3: f16, %v4: f16, %v5: f16):
    %v6 = arith.addf %v3, %v3 : f16
    %v7 = arith.maximumf %v6, %v4 : f16
    %v8 = arith.addf %v6, %v6 : f16
    linalg.yield %v7, %v8 : f16, f16
  }
  return
}
