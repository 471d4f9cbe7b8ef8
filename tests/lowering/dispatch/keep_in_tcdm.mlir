// RUN: snitchc opt %s -p read-stage,flatten-stage,form-dispatches,keep-in-tcdm | filecheck %s

// %within exists only as tiles, %between gets a place in the scratch space, %large stays in DRAM.
// CHECK:       func.func @main({{.*}}: memref<?xi8, "tcdm">)
// CHECK:       cluster.place 800 bytes at 0 in {{.*}} -> memref<?xf64, "tcdm">
// CHECK:       memref.alloc() : memref<40000xf64>
// CHECK:       cluster.dispatch
// CHECK-NEXT:  memref.alloc() : memref<20000xf64>
func.func @main(%x: memref<100x200xf64>, %v: memref<200xf64>, %w: memref<200x200xf64>, %y: memref<200xf64>) {
  %within = memref.alloc() : memref<100x200xf64>
  %between = memref.alloc() : memref<100xf64>
  %large = memref.alloc() : memref<200x200xf64>
  linalg.exp ins(%x : memref<100x200xf64>) outs(%within : memref<100x200xf64>)
  linalg.exp ins(%within : memref<100x200xf64>) outs(%x : memref<100x200xf64>)
  linalg.matmul ins(%w, %w : memref<200x200xf64>, memref<200x200xf64>) outs(%large : memref<200x200xf64>)
  linalg.matvec ins(%x, %v : memref<100x200xf64>, memref<200xf64>) outs(%between : memref<100xf64>)
  linalg.vecmat ins(%between, %x : memref<100xf64>, memref<100x200xf64>) outs(%v : memref<200xf64>)
  linalg.matvec ins(%large, %v : memref<200x200xf64>, memref<200xf64>) outs(%y : memref<200xf64>)
  return
}
