// {"options": {}, "slack": {"mem0": [4, true], "mem10": [0, false]}}
func.func @main(%v1: memref<f64>, %v2: memref<f64>, %v3: memref<f64>, %v4: memref<f64>, %v13: f64, %v14: memref<f64>, %v15: memref<f64>, %v40: memref<1x2x13xf64, strided<[?, ?, 3], offset: ?>>, %v41: memref<13x2x1xf64>, %v42: memref<4xf64>, %v43: memref<f64>) -> () {
  %v0 = memref.alloc() : memref<f64>
  linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}
  ins(%v2, %v3, %v4 : memref<f64>, memref<f64>, memref<f64>) outs(%v0, %v1 : memref<f64>, memref<f64>) {
  ^bb0(%v5: f64, %v6: f64, %v7: f64, %v8: f64, %v9: f64):
    %v10 = arith.addf %v7, %v7 : f64
    %v11 = arith.addf %v5, %v10 : f64
    linalg.yield %v10, %v11 : f64, f64
  }
  %v12 = memref.alloca() : memref<f64>
  linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}
  ins(%v0, %v1, %v4, %v2, %v13, %v14, %v15 : memref<f64>, memref<f64>, memref<f64>, memref<f64>, f64, memref<f64>, memref<f64>) outs(%v1, %v12 : memref<f64>, memref<f64>) {
  ^bb0(%v16: f64, %v17: f64, %v18: f64, %v19: f64, %v20: f64, %v21: f64, %v22: f64, %v23: f64, %v24: f64):
    %v25 = arith.subf %v18, %v22 : f64
    %v26 = math.absf %v19 : f64
    %v27 = arith.addf %v16, %v26 : f64
    %v28 = arith.addf %v17, %v16 : f64
    %v29 = math.absf %v28 : f64
    %v30 = arith.addf %v16, %v29 : f64
    %v31 = math.tan %v30 : f64
    %v32 = arith.cmpf oeq, %v27, %v30 : f64
    %v33 = arith.select %v32, %v31, %v16 : f64
    %v34 = math.powf %v26, %v18 : f64
    %v35 = arith.mulf %v28, %v30 : f64
    linalg.yield %v34, %v35 : f64, f64
  }
  linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}
  ins(%v12 : memref<f64>) outs(%v0 : memref<f64>) {
  ^bb0(%v36: f64, %v37: f64):
    %v38 = arith.mulf %v36, %v37 : f64
    %v39 = arith.subf %v37, %v37 : f64
    linalg.yield %v39 : f64
  }
  linalg.transpose ins(%v40 : memref<1x2x13xf64, strided<[?, ?, 3], offset: ?>>) outs(%v41 : memref<13x2x1xf64>) permutation = [2, 1, 0]
  linalg.reduce { arith.addf } ins(%v42 : memref<4xf64>) outs(%v43 : memref<f64>) dimensions = [0]
  return
}
