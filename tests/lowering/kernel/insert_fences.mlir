// RUN: snitchc opt %s -p insert-fences | filecheck %s

// A read job waits for the caller's stores, and for an earlier write job.
// CHECK-LABEL: func.func @write_then_read
// CHECK-NEXT:  cluster.fence
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  register = 28
// CHECK-NEXT:  snitch_stream.fpu_fence
// CHECK-NEXT:  "snitch_stream.wait"() <{mover = 2 : i64}>
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  snitch_stream.fpu_fence
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  func.return
func.func @write_then_read(%p: index) {
  snitch_stream.section {
    "snitch_stream.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
    "snitch_stream.configure"(%p) <{mover = 2, register = 28}> : (index) -> ()
  }
  snitch_stream.section {
    "snitch_stream.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  }
  snitch_stream.section {
    "snitch_stream.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  }
  cluster.barrier
  cluster.barrier
  func.return
}

// Only the repeat count waits for the FPU, even within a section.
// CHECK-LABEL: func.func @repeat
// CHECK:       register = 24
// CHECK-NEXT:  register = 2 :
// CHECK-NEXT:  snitch_stream.fpu_fence
// CHECK-NEXT:  register = 1 :
func.func @repeat(%p: index) {
  snitch_stream.section {
    "snitch_stream.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
    "snitch_stream.configure"(%p) <{mover = 0, register = 2}> : (index) -> ()
    "snitch_stream.configure"(%p) <{mover = 0, register = 1}> : (index) -> ()
  }
  func.return
}

// DRAM cannot be what a stream writes. A loop of loads from the TCDM waits once, outside.
// CHECK-LABEL: func.func @scalar_code
// CHECK:       register = 28
// CHECK-NEXT:  memref.load %dram
// CHECK-NEXT:  snitch_stream.fpu_fence
// CHECK-NEXT:  snitch_stream.wait
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  memref.load %tcdm
func.func @scalar_code(%p: index, %dram: memref<?xf64>, %tcdm: memref<?xf64, "tcdm">) {
  snitch_stream.section {
    "snitch_stream.configure"(%p) <{mover = 2, register = 28}> : (index) -> ()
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
// CHECK-COUNT-3: <{mover = 31 : i64, register = 10 : i64}>
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  <{mover = 1 : i64, register = 24 : i64}>
// CHECK-NEXT:  snitch_stream.fpu_fence
// CHECK-NEXT:  cluster.barrier
func.func @handovers(%p: index) {
  "cluster.handover"() : () -> ()
  "snitch_stream.configure"(%p) <{mover = 0, register = 24}> : (index) -> ()
  "cluster.handover"() <{release}> : () -> ()
  "cluster.handover"() : () -> ()
  "snitch_stream.configure"(%p) <{mover = 1, register = 24}> : (index) -> ()
  "cluster.handover"() <{release}> : () -> ()
  func.return
}
