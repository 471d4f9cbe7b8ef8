// {"options": {}, "slack": {}}
func.func @main(%v0: memref<64xi16>, %v1: memref<64xi16>, %v2: memref<64x2xi16, strided<[3, 1], offset: 0>>, %v3: memref<2xi16>) -> () {
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "reduction"]}
  ins(%v3 : memref<2xi16>) outs(%v0, %v1, %v2 : memref<64xi16>, memref<64xi16>, memref<64x2xi16, strided<[3, 1], offset: 0>>) {
  ^bb0(%v4: i16, %v5: i16, %v6: i16, %v7: i16):
    %v8 = math.cttz %v4 : i16
    %v9 = arith.addi %v5, %v8 : i16
    %v10 = arith.addi %v8, %v8 : i16
    %v11 = arith.addi %v6, %v10 : i16
    %v12 = arith.addi %v10, %v10 : i16
    linalg.yield %v9, %v11, %v12 : i16, i16, i16
  }
  return
}
