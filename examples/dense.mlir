// y = max(W x + b, 0): a dense layer as a kernel on memrefs in DRAM.
#each = affine_map<(n) -> (n)>

func.func @dense(%w: memref<256x192xf64>, %x: memref<192xf64>, %b: memref<256xf64>,
                 %y: memref<256xf64>) {
  %zero = arith.constant 0.0 : f64
  linalg.fill ins(%zero : f64) outs(%y : memref<256xf64>)
  linalg.matvec ins(%w, %x : memref<256x192xf64>, memref<192xf64>) outs(%y : memref<256xf64>)
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%b : memref<256xf64>) outs(%y : memref<256xf64>) {
  ^bb0(%bias: f64, %sum: f64):
    %biased = arith.addf %sum, %bias : f64
    %relu = arith.maximumf %biased, %zero : f64
    linalg.yield %relu : f64
  }
  return
}
