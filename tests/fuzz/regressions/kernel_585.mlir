// {"options": {}, "slack": {}, "rounds": false, "dividing": null, "types": ["int64", "int64", "int64", "int64", "int64", "int64", "int64", "int64", "int64", "int64"]}
func.func private @f50(%v4: memref<?x?x?xindex>, %v8: memref<?x?x?xindex>, %v34: memref<?x?x?xindex>, %v0: memref<?x?x?xindex>, %v37: memref<?x?x?xindex, strided<[?, ?, 1], offset: ?>>) {
  linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d2, d1, d0)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
  ins(%v4, %v8, %v37 : memref<?x?x?xindex>, memref<?x?x?xindex>, memref<?x?x?xindex, strided<[?, ?, 1], offset: ?>>) outs(%v0, %v34 : memref<?x?x?xindex>, memref<?x?x?xindex>) {
  ^bb0(%v38: index, %v39: index, %v40: index, %v41: index, %v42: index):
    %v43 = linalg.index 0 : index
    %v44 = linalg.index 1 : index
    %v45 = linalg.index 2 : index
    %v46 = linalg.index 3 : index
    %v47 = arith.cmpi ult, %v40, %v41 : index
    %v48 = arith.select %v47, %v40, %v41 : index
    %v49 = arith.select %v47, %v46, %v42 : index
    linalg.yield %v48, %v49 : index, index
  }
  return
}
func.func @main(%v1: index, %v2: index, %v3: index, %v4: memref<?x?x?xindex>, %v5: memref<3x?x?xindex>, %v7: memref<?x?xindex, strided<[?, ?], offset: ?>>, %v8: memref<?x?x?xindex>, %v34: memref<?x?x?xindex>, %v35: memref<?x?x?xindex>, %v36: index) -> () {
  %v0 = memref.alloca(%v1, %v2, %v3) : memref<?x?x?xindex>
  %v6 = memref.subview %v5[1, 2, 0] [1, %v2, %v1] [1, 1, 2] : memref<3x?x?xindex> to memref<?x?xindex, strided<[?, 2], offset: ?>>
  linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d2, d1, d0)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]}
  ins(%v6, %v7, %v8 : memref<?x?xindex, strided<[?, 2], offset: ?>>, memref<?x?xindex, strided<[?, ?], offset: ?>>, memref<?x?x?xindex>) outs(%v0, %v4 : memref<?x?x?xindex>, memref<?x?x?xindex>) {
  ^bb0(%v9: index, %v10: index, %v11: index, %v12: index, %v13: index):
    %v14 = arith.minui %v11, %v11 : index
    %v15 = arith.maxsi %v14, %v14 : index
    %v16 = arith.maxui %v13, %v13 : index
    %v17 = arith.subi %v16, %v16 : index
    %v18 = arith.subi %v17, %v17 : index
    %v19 = arith.maxsi %v13, %v16 : index
    %v20 = arith.constant 6 : index
    %v21 = arith.shrui %v13, %v20 : index
    %v22 = arith.maxui %v21, %v21 : index
    %v23 = arith.cmpi ugt, %v22, %v10 : index
    %v27 = scf.if %v23 -> (index) {
      %v24 = arith.constant 8 : index
      %v25 = arith.shrui %v22, %v24 : index
      scf.yield %v25 : index
    } else {
      %v26 = arith.minui %v22, %v19 : index
      scf.yield %v26 : index
    }
    %v28 = arith.constant 31 : index
    %v29 = arith.andi %v19, %v28 : index
    %v30 = arith.shrui %v27, %v29 : index
    %v31 = arith.constant 31 : index
    %v32 = arith.andi %v10, %v31 : index
    %v33 = arith.shli %v30, %v32 : index
    linalg.yield %v15, %v33 : index, index
  }
  %v37 = memref.subview %v35[0, 1, 1] [%v3, %v2, %v36] [1, 1, 1] : memref<?x?x?xindex> to memref<?x?x?xindex, strided<[?, ?, 1], offset: ?>>
  func.call @f50(%v4, %v8, %v34, %v0, %v37) : (memref<?x?x?xindex>, memref<?x?x?xindex>, memref<?x?x?xindex>, memref<?x?x?xindex>, memref<?x?x?xindex, strided<[?, ?, 1], offset: ?>>) -> ()
  return
}
