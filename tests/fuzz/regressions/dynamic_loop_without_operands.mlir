// {"options": {}, "slack": {"mem12": [0, false]}}
func.func @main(%v1: index, %v2: index, %v4: memref<?x?xbf16>, %v120: memref<14x14x14xi32>, %v122: memref<14xi32>, %v124: memref<16x14x30xi32>, %v125: index, %v127: memref<14x14xi32>, %v128: i32, %v156: memref<14xf64>, %v157: memref<14xbf16>, %v172: memref<14x?xbf16, strided<[?, ?], offset: 3>>, %v179: memref<14xf32>, %v180: memref<?xbf16, strided<[1], offset: 3>>, %v189: index) -> () {
  %v0 = memref.alloc(%v1, %v2) : memref<?x?xf64>
  %v3 = memref.alloca(%v1, %v2) : memref<?x?xbf16>
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]}
  ins(%v4 : memref<?x?xbf16>) outs(%v0, %v3 : memref<?x?xf64>, memref<?x?xbf16>) {
  ^bb0(%v5: bf16, %v6: f64, %v7: bf16):
    %v8 = linalg.index 0 : index
    %v9 = linalg.index 1 : index
    %v10 = arith.extf %v5 : bf16 to f32
    %v11 = arith.extf %v5 : bf16 to f32
    %v12 = arith.addf %v10, %v11 : f32
    %v13 = arith.index_castui %v8 : index to i8
    %v14 = arith.constant 7 : i8
    %v15 = arith.andi %v13, %v14 : i8
    %v16 = arith.constant -6.40000000000000000e+01 : bf16
    %v17 = arith.maxnumf %v5, %v16 : bf16
    %v18 = arith.constant 6.40000000000000000e+01 : bf16
    %v19 = arith.minnumf %v17, %v18 : bf16
    %v20 = arith.fptosi %v19 : bf16 to i8
    %v21 = arith.shli %v20, %v15 : i8
    %v22 = arith.divf %v5, %v5 : bf16
    %v23 = arith.addi %v21, %v21 : i8
    %v24 = arith.mulf %v5, %v5 : bf16
    %v25 = arith.addf %v24, %v5 : bf16
    %v26 = math.roundeven %v25 : bf16
    %v27 = arith.andi %v21, %v21 : i8
    %v28 = arith.constant 3 : i8
    %v29 = arith.andi %v23, %v28 : i8
    %v30 = arith.uitofp %v29 : i8 to f64
    %v31 = arith.extf %v22 : bf16 to f64
    %v32 = arith.constant 5.00000000000000000e-01 : f64
    %v33 = arith.subf %v30, %v32 : f64
    %v34 = arith.truncf %v12 : f32 to bf16
    %v35 = arith.constant 3.00000000000000000e+00 : bf16
    %v36 = math.copysign %v26, %v35 : bf16
    %v37 = arith.addi %v21, %v27 : i8
    %v38 = arith.cmpf ord, %v36, %v36 : bf16
    %v44 = scf.if %v38 -> (i8) {
      %v39 = arith.constant 7 : i8
      %v40 = arith.andi %v21, %v39 : i8
      %v41 = math.ipowi %v27, %v40 : i8
      scf.yield %v41 : i8
    } else {
      %v42 = arith.cmpf oge, %v22, %v36 : bf16
      %v43 = arith.select %v42, %v37, %v37 : i8
      scf.yield %v43 : i8
    }
    %v45 = arith.subf %v26, %v26 : bf16
    %v46 = arith.cmpf ule, %v33, %v33 : f64
    %v47 = arith.select %v46, %v12, %v12 : f32
    %v48 = arith.constant -6.40000000000000000e+01 : f32
    %v49 = arith.maxnumf %v12, %v48 : f32
    %v50 = arith.constant 6.40000000000000000e+01 : f32
    %v51 = arith.minnumf %v49, %v50 : f32
    %v52 = arith.fptosi %v51 : f32 to i8
    %v53 = arith.cmpi ugt, %v23, %v52 : i8
    %v54 = arith.select %v53, %v36, %v22 : bf16
    %v55 = arith.cmpf ogt, %v33, %v33 : f64
    %v58 = scf.if %v55 -> (i8) {
      %v56 = math.absi %v27 : i8
      scf.yield %v56 : i8
    } else {
      %v57 = arith.subi %v37, %v44 : i8
      scf.yield %v57 : i8
    }
    %v59 = math.sqrt %v5 : bf16
    %v60 = arith.sitofp %v21 : i8 to f32
    %v61 = arith.constant -1.00000000000000000e+00 : f32
    %v62 = arith.constant 1.00000000000000000e+00 : f32
    %v63 = arith.negf %v61 : f32
    %v64 = math.exp %v63 : f32
    %v65 = arith.addf %v64, %v62 : f32
    %v66 = arith.divf %v62, %v65 : f32
    %v67 = arith.subf %v33, %v33 : f64
    %v68 = arith.extf %v22 : bf16 to f32
    %v69 = math.fma %v12, %v68, %v47 : f32
    %v70 = arith.minsi %v58, %v58 : i8
    %v71 = arith.andi %v70, %v23 : i8
    %v72 = arith.subf %v69, %v12 : f32
    %v73 = arith.mulf %v22, %v59 : bf16
    %v74 = arith.mulf %v47, %v72 : f32
    %v75 = arith.addf %v12, %v72 : f32
    %v76 = arith.subf %v12, %v75 : f32
    %v77 = arith.addf %v67, %v67 : f64
    %v78 = arith.truncf %v33 upward : f64 to bf16
    %v79 = arith.mulf %v78, %v73 : bf16
    %v80 = arith.extf %v59 : bf16 to f32
    %v81 = arith.constant -2.50000000000000000e-01 : f32
    %v82 = arith.subf %v76, %v81 : f32
    %v83 = math.sqrt %v74 : f32
    %v84 = arith.subf %v82, %v82 : f32
    %v85 = arith.addi %v70, %v71 : i8
    %v86 = arith.extf %v5 : bf16 to f64
    %v87 = arith.addf %v86, %v33 : f64
    %v88 = arith.mulf %v87, %v87 : f64
    %v89 = arith.minsi %v58, %v71 : i8
    %v90 = arith.subf %v45, %v5 : bf16
    %v91 = arith.constant 1.00000000000000000e+00 : f64
    %v92 = arith.negf %v67 : f64
    %v93 = math.exp %v92 : f64
    %v94 = arith.addf %v93, %v91 : f64
    %v95 = arith.divf %v91, %v94 : f64
    %v96 = arith.maximumf %v33, %v67 : f64
    %v97 = arith.addf %v33, %v96 : f64
    %v98 = arith.andi %v70, %v27 : i8
    %v99 = arith.constant 5.00000000000000000e-01 : f64
    %v100 = arith.addf %v97, %v99 : f64
    %v101 = math.fma %v75, %v84, %v69 : f32
    %v102 = arith.minimumf %v69, %v76 : f32
    %v103 = arith.constant 1.00000000000000000e+00 : f64
    %v104 = arith.negf %v33 : f64
    %v105 = math.exp %v104 : f64
    %v106 = arith.addf %v105, %v103 : f64
    %v107 = arith.divf %v103, %v106 : f64
    %v108 = arith.cmpf ult, %v87, %v100 : f64
    %v109 = arith.select %v108, %v21, %v98 : i8
    %v110 = arith.mulf %v100, %v100 : f64
    %v111 = arith.mulf %v33, %v110 : f64
    %v112 = arith.addf %v90, %v45 : bf16
    %v113 = arith.constant 0.00000000000000000e+00 : f32
    %v114 = arith.addf %v113, %v102 : f32
    %v115 = arith.cmpf ueq, %v114, %v114 : f32
    %v119 = scf.if %v115 -> (bf16) {
      %v116 = arith.mulf %v26, %v22 : bf16
      scf.yield %v116 : bf16
    } else {
      %v117 = arith.constant -2.50000000000000000e-01 : bf16
      %v118 = arith.subf %v117, %v90 : bf16
      scf.yield %v118 : bf16
    }
    linalg.yield %v100, %v119 : f64, bf16
  }
  %v121 = memref.cast %v120 : memref<14x14x14xi32> to memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>
  %v123 = memref.cast %v122 : memref<14xi32> to memref<?xi32, strided<[?], offset: ?>>
  %v126 = memref.subview %v124[%v125, 0, 2] [14, 14, 14] [1, 1, 2] : memref<16x14x30xi32> to memref<14x14x14xi32, strided<[420, 30, 2], offset: ?>>
  affine.for %v129 = 0 to 1 step 1 {
    %v132 = affine.load %v121[%v129 + 1, %v129, %v129] : memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>
    %v133 = arith.addi %v132, %v128 : i32
    affine.store %v133, %v127[%v129, 0] : memref<14x14xi32>
    affine.for %v134 = 1 to 5 step 1 {
      %v139 = affine.for %v137 = 0 to 5 step 1 iter_args(%v138 = %v133) -> i32 {
        %v140 = affine.load %v123[%v129] : memref<?xi32, strided<[?], offset: ?>>
        %v141 = arith.muli %v140, %v138 : i32
        affine.yield %v141 : i32
      }
      %v142 = affine.load %v127[%v129, 0] : memref<14x14xi32>
      %v143 = arith.subi %v142, %v139 : i32
      %v146 = affine.for %v144 = 0 to 6 step 1 iter_args(%v145 = %v143) -> i32 {
        %v147 = affine.load %v121[%v129, %v134, %v144] : memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>
        %v148 = arith.subi %v147, %v143 : i32
        %v149 = affine.load %v121[%v129, %v134, %v144] : memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>
        %v150 = arith.muli %v149, %v148 : i32
        %v151 = affine.load %v127[%v129, 0] : memref<14x14xi32>
        %v152 = arith.muli %v151, %v150 : i32
        affine.store %v152, %v126[7 - %v144, %v129, %v129] : memref<14x14x14xi32, strided<[420, 30, 2], offset: ?>>
        affine.yield %v152 : i32
      }
    }
    %v153 = affine.load %v126[%v129, 0, 0] : memref<14x14x14xi32, strided<[420, 30, 2], offset: ?>>
    %v154 = arith.subi %v153, %v133 : i32
    affine.store %v154, %v126[7 - %v129, %v129, 7 - %v129] : memref<14x14x14xi32, strided<[420, 30, 2], offset: ?>>
  }
  %v155 = memref.alloc() : memref<14xf32>
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]}
  ins(%v156, %v157 : memref<14xf64>, memref<14xbf16>) outs(%v155 : memref<14xf32>) {
  ^bb0(%v158: f64, %v159: bf16, %v160: f32):
    %v161 = arith.truncf %v158 : f64 to bf16
    %v162 = arith.cmpf ole, %v159, %v161 : bf16
    %v163 = arith.fptosi %v159 : bf16 to i8
    %v164 = arith.constant 0.00000000000000000e+00 : f64
    %v165 = arith.maxnumf %v158, %v164 : f64
    %v166 = arith.constant 1.28000000000000000e+02 : f64
    %v167 = arith.minnumf %v165, %v166 : f64
    %v168 = arith.fptoui %v167 : f64 to i8
    %v169 = arith.select %v162, %v163, %v168 : i8
    %v170 = arith.extf %v159 : bf16 to f32
    %v171 = math.absf %v170 : f32
    linalg.yield %v171 : f32
  }
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]}
  ins(%v156, %v157, %v172 : memref<14xf64>, memref<14xbf16>, memref<14x?xbf16, strided<[?, ?], offset: 3>>) outs(%v155 : memref<14xf32>) {
  ^bb0(%v173: f64, %v174: bf16, %v175: bf16, %v176: f32):
    %v177 = arith.extf %v174 : bf16 to f32
    %v178 = arith.addf %v176, %v177 : f32
    linalg.yield %v178 : f32
  }
  %v188 = arith.constant 14 : index
  %v190 = arith.constant 0 : index
  %v191 = arith.constant 1 : index
  affine.for %v184 = 0 to %v188 {
    affine.for %v185 = 0 to %v189 {
      %v181 = affine.load %v155[%v184] : memref<14xf32>
      %v182 = affine.load %v180[%v185] : memref<?xbf16, strided<[1], offset: 3>>
      %v183 = affine.load %v179[%v184] : memref<14xf32>
      %v186 = arith.addf %v181, %v181 : f32
      %v187 = arith.maximumf %v186, %v183 : f32
      affine.store %v187, %v179[%v184] : memref<14xf32>
    }
  }
  return
}
