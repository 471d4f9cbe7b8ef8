// RUN: snitchc opt %s -p lower-nests | filecheck %s

// The init starts the accumulators, x is repeated, and the last step writes the stream.
// CHECK-LABEL: func.func @matvec
// CHECK:       ssr.enable
// CHECK:       ssr.section
// CHECK-NOT:   memref.
// CHECK:       scf.for
// CHECK:       } {frep}
// CHECK:       [[LAST:%\w+]] = fpu.instruction "fmadd.d"
// CHECK:       "ssr.push"([[LAST]])
// CHECK-NOT:   ssr.section
// CHECK:       func.return
func.func @matvec(%x: memref<?xf64, "tcdm">, %w: memref<?xf64, "tcdm">, %y: memref<?xf64, "tcdm">) {
  %zero = arith.constant 0.0 : f64
  "nest.loops"(%x, %w, %y) <{static_sizes = array<i64: 4, 20, 0, 0, 1, 0, 20, 1, 0, 1, 0>, parallel_loops = array<i64: 1, 0>, operandSegmentSizes = array<i32: 2, 1, 0>}> ({
  ^bb0(%n: index, %k: index, %a: f64, %b: f64, %old: f64):
    "nest.yield"(%zero) : (f64) -> ()
  }, {
  ^bb0(%n: index, %k: index, %a: f64, %b: f64, %old: f64):
    %p = arith.mulf %a, %b : f64
    %s = arith.addf %old, %p : f64
    "nest.yield"(%s) : (f64) -> ()
  }, {}) : (memref<?xf64, "tcdm">, memref<?xf64, "tcdm">, memref<?xf64, "tcdm">) -> ()
  func.return
}

// DRAM is never streamed.
// CHECK-LABEL: func.func @far
// CHECK-NOT:   ssr.configure
// CHECK:       ssr.section
// CHECK-NOT:   ssr.pop
// CHECK:       memref.store
// CHECK:       func.return
func.func @far(%w: memref<?xf64>, %y: memref<?xf64>) {
  "nest.loops"(%w, %y) <{static_sizes = array<i64: 4, 20, 0, 20, 1, 0, 1, 0>, parallel_loops = array<i64: 1, 0>, operandSegmentSizes = array<i32: 1, 1, 0>}> ({}, {
  ^bb0(%n: index, %k: index, %a: f64, %old: f64):
    %s = arith.addf %old, %a : f64
    "nest.yield"(%s) : (f64) -> ()
  }, {}) : (memref<?xf64>, memref<?xf64>) -> ()
  func.return
}

// The finish works on the accumulators, and its instruction writes the stream.
// CHECK-LABEL: func.func @finished
// CHECK:       } {frep}
// CHECK-NOT:   memref.
// CHECK:       [[NEGATED:%\w+]] = fpu.instruction "fsgnjn.d"
// CHECK:       "ssr.push"([[NEGATED]])
// CHECK-NOT:   ssr.section
// CHECK:       func.return
func.func @finished(%w: memref<?xf64, "tcdm">, %y: memref<?xf64, "tcdm">) {
  "nest.loops"(%w, %y) <{static_sizes = array<i64: 4, 20, 0, 20, 1, 0, 1, 0>, parallel_loops = array<i64: 1, 0>, operandSegmentSizes = array<i32: 1, 1, 0>}> ({}, {
  ^bb0(%n: index, %k: index, %a: f64, %old: f64):
    %s = arith.addf %old, %a : f64
    "nest.yield"(%s) : (f64) -> ()
  }, {
  ^bb0(%n: index, %k: index, %a: f64, %sum: f64):
    %r = arith.negf %sum : f64
    "nest.yield"(%r) : (f64) -> ()
  }) : (memref<?xf64, "tcdm">, memref<?xf64, "tcdm">) -> ()
  func.return
}

// Over the tiles of a ring, the accumulators stay in registers. That frees a mover, which
// takes every other chain of the weights.
// CHECK-LABEL: func.func @carried
// CHECK-NOT:   memref.
// CHECK:       scf.for {{.*}} iter_args
// CHECK:       "cluster.ring_barrier"()
// CHECK:       "ssr.pop"() <{mover = 0 : i64}>
// CHECK:       "ssr.pop"() <{mover = 2 : i64}>
// CHECK-NEXT:  "ssr.pop"() <{mover = 1 : i64}>
// CHECK:       } {frep}
// CHECK-NOT:   memref.
// CHECK:       "cluster.ring_barrier"() <{release}>
// CHECK-NEXT:  scf.yield
// CHECK:       memref.store
func.func @carried(%x: memref<?xf64, "tcdm">, %w: memref<?xf64, "tcdm">, %y: memref<?xf64, "tcdm">, %n: index) {
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1 : index
  scf.for %tile = %one to %n step %one {
    "cluster.ring_barrier"() : () -> ()
    "nest.loops"(%x, %w, %y) <{carried, static_sizes = array<i64: 4, 20, 0, 0, 1, 0, 20, 1, 0, 1, 0>, parallel_loops = array<i64: 1, 0>, operandSegmentSizes = array<i32: 2, 1, 0>}> ({
    ^bb0(%row: index, %k: index, %a: f64, %b: f64, %old: f64):
      "nest.yield"(%zero) : (f64) -> ()
    }, {
    ^bb0(%row: index, %k: index, %a: f64, %b: f64, %old: f64):
      %p = arith.mulf %a, %b : f64
      %s = arith.addf %old, %p : f64
      "nest.yield"(%s) : (f64) -> ()
    }, {}) : (memref<?xf64, "tcdm">, memref<?xf64, "tcdm">, memref<?xf64, "tcdm">) -> ()
    "cluster.ring_barrier"() <{release}> : () -> ()
  }
  func.return
}
