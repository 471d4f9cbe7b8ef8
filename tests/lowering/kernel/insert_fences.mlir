// RUN: snitchc opt %s -p insert-fences | filecheck %s

// A read job waits for the caller's stores, and for an earlier write job.
// CHECK-LABEL: func.func @write_then_read
// CHECK-NEXT:  cluster.fence
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  register = 28
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  "ssr.wait"() <{mover = 2 : i64}>
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  func.return
func.func @write_then_read(%p: index) {
  ssr.section {
    "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
    "ssr.configure"(%p) <{mover = 2, register = 28}> : (index) -> ()
  }
  ssr.section {
    "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  }
  ssr.section {
    "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  }
  cluster.barrier
  cluster.barrier
  func.return
}

// Only the repeat count waits for the FPU, even within a section.
// CHECK-LABEL: func.func @repeat
// CHECK:       register = 24
// CHECK-NEXT:  register = 2 :
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  register = 1 :
func.func @repeat(%p: index) {
  ssr.section {
    "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
    "ssr.configure"(%p) <{mover = 0, register = 2}> : (index) -> ()
    "ssr.configure"(%p) <{mover = 0, register = 1}> : (index) -> ()
  }
  func.return
}

// DRAM cannot be what a stream writes. A loop of loads from the TCDM waits once, outside.
// CHECK-LABEL: func.func @scalar_code
// CHECK:       register = 28
// CHECK-NEXT:  memref.load %dram
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  ssr.wait
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  memref.load %tcdm
func.func @scalar_code(%p: index, %dram: memref<?xf64>, %tcdm: memref<?xf64, "tcdm">) {
  ssr.section {
    "ssr.configure"(%p) <{mover = 2, register = 28}> : (index) -> ()
  }
  %a = memref.load %dram[%p] : memref<?xf64>
  scf.for %i = %p to %p step %p {
    %b = memref.load %tcdm[%i] : memref<?xf64, "tcdm">
  }
  func.return
}

// A release waits for a mover to take a setting, and for the FPU only if the latest nest did not
// launch that mover.
// CHECK-LABEL: func.func @handovers
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  register = 24
// CHECK-NOT:   fence
// CHECK-COUNT-3: <{mover = 31 : i64, register = 12 : i64}>
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  <{mover = 1 : i64, register = 24 : i64}>
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  cluster.barrier
func.func @handovers(%p: index) {
  "cluster.ring_barrier"() : () -> ()
  "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  "cluster.ring_barrier"() <{release}> : () -> ()
  "cluster.ring_barrier"() : () -> ()
  "ssr.configure"(%p) <{mover = 1, register = 24}> : (index) -> ()
  "cluster.ring_barrier"() <{release}> : () -> ()
  func.return
}

// The core does not order an FP load after an integer store, and storage is reused for other types.
// CHECK-LABEL: func.func @reuse
// CHECK-NEXT:  memref.store
// CHECK-NEXT:  cluster.fence
// CHECK-NEXT:  memref.load
func.func @reuse(%a: memref<?xi32>, %b: memref<?xf32>, %x: i32, %i: index) {
  memref.store %x, %a[%i] : memref<?xi32>
  %y = memref.load %b[%i] : memref<?xf32>
  func.return
}

// A callee's read job is still under way in its caller, and is waited for only at the barrier.
// CHECK-LABEL: func.func private @callee
// CHECK:       register = 24
// CHECK-NEXT:  func.return
// CHECK-LABEL: func.func @caller
// CHECK-NEXT:  func.call
// CHECK-NEXT:  func.call
// CHECK-NEXT:  ssr.fpu_fence
// CHECK-NEXT:  cluster.barrier
func.func private @callee(%p: index) {
  "ssr.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  func.return
}
func.func @caller(%p: index) {
  func.call @callee(%p) : (index) -> ()
  func.call @callee(%p) : (index) -> ()
  cluster.barrier
  func.return
}
