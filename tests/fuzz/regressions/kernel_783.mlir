// {"options": {"machine": {"clusters": 4, "first_hart_id": 0, "dram_ports": 1}}, "slack": {"mem0": [7, true]}, "rounds": false, "dividing": 783, "types": ["float64", "float64", "int8"]}
func.func @main(%v0: memref<3x5x1xf64>, %v1: memref<2x5x2xf64, strided<[2, 5, 25], offset: 16>>, %v2: memref<5x3xi8, strided<[?, ?], offset: ?>>) -> () {
  %v92 = arith.constant 2 : index
  %v93 = arith.constant 0 : index
  %v94 = arith.constant 1 : index
  %v95 = arith.constant 0 : index
  %v96 = arith.constant 2 : index
  %v97 = arith.constant 0 : index
  %v98 = memref.load %v1[%v95, %v96, %v97] : memref<2x5x2xf64, strided<[2, 5, 25], offset: 16>>
  %v99 = arith.constant 0.00000000000000000e+00 : f64
  %v100 = arith.cmpf ogt, %v98, %v99 : f64
  %v101 = arith.select %v100, %v92, %v94 : index
  scf.for %v102 = %v93 to %v101 step %v94 {
    linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0 floordiv 3, d1, (d2 + 1) mod 2)>, affine_map<(d0, d1, d2) -> (d1, 2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]}
    ins(%v1, %v2 : memref<2x5x2xf64, strided<[2, 5, 25], offset: 16>>, memref<5x3xi8, strided<[?, ?], offset: ?>>) outs(%v0 : memref<3x5x1xf64>) {
    ^bb0(%v3: f64, %v4: i8, %v5: f64):
      %v6 = math.log1p %v3 : f64
      %v7 = arith.constant 7 : i8
      %v8 = arith.andi %v4, %v7 : i8
      %v9 = arith.shrsi %v4, %v8 : i8
      %v10 = math.ctlz %v4 : i8
      %v11 = arith.minsi %v4, %v4 : i8
      %v12 = arith.constant 3 : i8
      %v13 = arith.andi %v4, %v12 : i8
      %v14 = arith.uitofp %v13 : i8 to f64
      %v15 = math.fma %v14, %v3, %v3 : f64
      %v16 = arith.mulf %v3, %v15 : f64
      %v17 = arith.muli %v11, %v11 : i8
      %v18 = arith.constant 2.00000000000000000e+00 : f64
      %v19 = arith.addf %v18, %v15 : f64
      %v20 = arith.mulf %v16, %v19 : f64
      %v21 = arith.mulf %v20, %v20 : f64
      %v22 = arith.divf %v3, %v16 : f64
      %v23 = arith.addf %v16, %v21 : f64
      %v24 = arith.subi %v17, %v11 : i8
      %v25 = arith.subf %v23, %v23 : f64
      %v26 = arith.constant 2.00000000000000000e+00 : f64
      %v27 = arith.subf %v25, %v26 : f64
      %v28 = arith.mulf %v21, %v21 : f64
      %v29 = arith.constant -6.40000000000000000e+01 : f64
      %v30 = arith.maxnumf %v21, %v29 : f64
      %v31 = arith.constant 6.40000000000000000e+01 : f64
      %v32 = arith.minnumf %v30, %v31 : f64
      %v33 = arith.fptosi %v32 : f64 to i8
      %v34 = arith.maxui %v17, %v33 : i8
      %v35 = arith.subf %v16, %v25 : f64
      %v36 = arith.constant 0.00000000000000000e+00 : f64
      %v37 = arith.maxnumf %v16, %v36 : f64
      %v38 = arith.constant 9.22337203685477581e+18 : f64
      %v39 = arith.minnumf %v37, %v38 : f64
      %v40 = arith.fptoui %v39 : f64 to i64
      %v41 = arith.constant -4611686018427387905 : i64
      %v42 = arith.andi %v40, %v41 : i64
      %v43 = arith.bitcast %v42 : i64 to f64
      %v44 = arith.addf %v19, %v43 : f64
      %v45 = math.ctlz %v34 : i8
      %v46 = arith.mulf %v23, %v21 : f64
      %v47 = math.log10 %v15 : f64
      %v48 = arith.maximumf %v23, %v25 : f64
      %v49 = arith.constant 1 : i8
      %v50 = arith.divui %v34, %v49 : i8
      %v51 = arith.addf %v35, %v48 : f64
      %v52 = arith.constant 7 : i8
      %v53 = arith.floordivsi %v50, %v52 : i8
      %v54 = arith.constant 1 : i8
      %v55 = arith.addi %v11, %v54 : i8
      %v56 = arith.cmpi ugt, %v55, %v54 : i8
      %v57 = arith.constant 5 : i8
      %v58 = arith.select %v56, %v11, %v57 : i8
      %v59 = arith.ceildivui %v50, %v58 : i8
      %v60 = arith.andi %v59, %v59 : i8
      %v61 = arith.mulf %v22, %v48 : f64
      %v62 = arith.addi %v9, %v60 : i8
      %v63 = arith.constant 0.00000000000000000e+00 : f64
      %v64 = arith.maxnumf %v48, %v63 : f64
      %v65 = arith.constant 1.28000000000000000e+02 : f64
      %v66 = arith.minnumf %v64, %v65 : f64
      %v67 = arith.fptoui %v66 : f64 to i8
      %v68 = arith.constant 1 : i8
      %v69 = arith.addi %v67, %v68 : i8
      %v70 = arith.cmpi ugt, %v69, %v68 : i8
      %v71 = arith.constant 5 : i8
      %v72 = arith.select %v70, %v67, %v71 : i8
      %v73 = arith.ceildivui %v62, %v72 : i8
      %v74 = arith.andi %v9, %v10 : i8
      %v75 = arith.minui %v74, %v74 : i8
      %v76 = arith.constant 5.00000000000000000e-01 : f64
      %v77 = arith.addf %v15, %v76 : f64
      %v78 = arith.muli %v75, %v75 : i8
      %v79 = arith.constant 3.00000000000000000e+00 : f64
      %v80 = arith.cmpf uge, %v77, %v79 : f64
      %v81 = arith.select %v80, %v60, %v9 : i8
      %v82 = math.trunc %v25 : f64
      %v83 = math.asinh %v23 : f64
      %v84 = arith.constant 3 : i8
      %v85 = arith.andi %v24, %v84 : i8
      %v86 = arith.uitofp %v85 : i8 to f64
      %v87 = arith.constant 1.00000000000000000e+00 : f64
      %v88 = arith.negf %v86 : f64
      %v89 = math.exp %v88 : f64
      %v90 = arith.addf %v89, %v87 : f64
      %v91 = arith.divf %v87, %v90 : f64
      linalg.yield %v91 : f64
    }
  }
  return
}
