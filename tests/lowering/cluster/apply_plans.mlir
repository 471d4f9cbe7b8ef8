// RUN: snitchc opt %s -p apply-plans --split-input-file | filecheck %s

// Two buffers: each hart takes 32 of a tile's 256 elements behind one barrier. The DMA hart waits,
// joins that barrier, fetches the next tile and then stores the last.
// CHECK-LABEL: func.func @double_buffer
// CHECK-SAME:  snitch.scratch_bytes = 8192
// CHECK:       scf.for
// CHECK:         cluster.barrier
// CHECK-NEXT:    "nest.loops"{{.*}}array<i64: 32,
// CHECK:       } else {
// CHECK:       cluster.dma_start
// CHECK:       scf.for
// CHECK:         cluster.dma_wait
// CHECK-NEXT:    cluster.barrier
// CHECK-COUNT-2: cluster.dma_start
// CHECK:       cluster.barrier
// CHECK:       cluster.dma_start
// CHECK-NEXT:  cluster.dma_wait
// CHECK-NOT:   func.func
func.func @double_buffer(%x: memref<?xf64>, %y: memref<?xf64>) {
  cluster.run "a" @f(%x, %y) : (memref<?xf64>, memref<?xf64>)
  func.return
}
func.func private @f(%x: memref<?xf64>, %y: memref<?xf64>) attributes {cluster.facts = #cluster.facts<{shared_loops = 1}>, cluster.plan = #cluster.plan<{harts = [8], tiles = [256]}>} {
  "nest.loops"(%x, %y) <{static_sizes = array<i64: 1024, 0, 1, 0, 1>, parallel_loops = array<i64: 1>, operandSegmentSizes = array<i32: 1, 1, 0>}> ({}, {
  ^bb0(%i: index, %a: f64, %old: f64):
    %r = arith.negf %a : f64
    "nest.yield"(%r) : (f64) -> ()
  }, {}) : (memref<?xf64>, memref<?xf64>) -> ()
  func.return
}

// -----

// More buffers make a ring: the sums are carried from tile to tile, and each wait is for one id.
// CHECK-LABEL: func.func @ring
// CHECK:       scf.for
// CHECK:         "cluster.ring_barrier"()
// CHECK-NEXT:    "nest.loops"{{.*}}carried
// CHECK:         "cluster.ring_barrier"() <{release}>
// CHECK:       cluster.dma_wait
// CHECK-NEXT:  cluster.dma_completed
// CHECK-COUNT-2: cluster.dma_start
// CHECK:       cluster.barrier
// CHECK-NEXT:  cluster.barrier
// CHECK:       scf.for
// CHECK:         cluster.barrier
// CHECK:         cluster.dma_start
// CHECK:         cluster.dma_wait for
// CHECK-NEXT:    cluster.barrier
func.func @ring(%a: memref<?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) {
  cluster.run "a" @f(%a, %x, %y) : (memref<?xf64>, memref<?xf64>, memref<?xf64>)
  func.return
}
func.func private @f(%a: memref<?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) attributes {cluster.facts = #cluster.facts<{shared_loops = 1}>, cluster.plan = #cluster.plan<{harts = [8, 1], interleaved = 0, interleave = 4, buffers = 4, tiles = [32, 32]}>} {
  %zero = arith.constant 0.0 : f64
  "nest.loops"(%a, %x, %y) <{static_sizes = array<i64: 32, 256, 0, 256, 1, 0, 0, 1, 0, 1, 0>, parallel_loops = array<i64: 1, 0>, operandSegmentSizes = array<i32: 2, 1, 0>}> ({
  ^bb0(%i: index, %k: index, %w: f64, %v: f64, %old: f64):
    "nest.yield"(%zero) : (f64) -> ()
  }, {
  ^bb0(%i: index, %k: index, %w: f64, %v: f64, %old: f64):
    %p = arith.mulf %w, %v : f64
    %s = arith.addf %old, %p : f64
    "nest.yield"(%s) : (f64) -> ()
  }, {}) : (memref<?xf64>, memref<?xf64>, memref<?xf64>) -> ()
  func.return
}

// -----

// Two runs of one dispatch call the same code, on both kinds of hart.
// CHECK-LABEL: func.func @twice
// CHECK-COUNT-2: func.call @f_1(
// CHECK:       } else {
// CHECK-COUNT-2: func.call @f_0(
// CHECK:       func.func private @f_0(
// CHECK:       cluster.dma_start
// CHECK:       func.func private @f_1(%{{\w+}}: memref<?xi8, "tcdm">)
// CHECK:       nest.loops
// CHECK-NOT:   nest.loops
func.func @twice(%x: memref<?xf64>, %y: memref<?xf64>) {
  cluster.run "a" @f(%x, %y) : (memref<?xf64>, memref<?xf64>)
  cluster.run "b" @f(%y, %x) : (memref<?xf64>, memref<?xf64>)
  func.return
}
func.func private @f(%x: memref<?xf64>, %y: memref<?xf64>) attributes {cluster.facts = #cluster.facts<{shared_loops = 1}>, cluster.plan = #cluster.plan<{harts = [8], tiles = [256]}>} {
  "nest.loops"(%x, %y) <{static_sizes = array<i64: 1024, 0, 1, 0, 1>, parallel_loops = array<i64: 1>, operandSegmentSizes = array<i32: 1, 1, 0>}> ({}, {
  ^bb0(%i: index, %a: f64, %old: f64):
    %r = arith.negf %a : f64
    "nest.yield"(%r) : (f64) -> ()
  }, {}) : (memref<?xf64>, memref<?xf64>) -> ()
  func.return
}
