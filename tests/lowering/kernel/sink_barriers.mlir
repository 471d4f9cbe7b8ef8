// RUN: snitchc opt %s -p sink-barriers | filecheck %s

// CHECK-LABEL: func.func @below_settings
// CHECK-NEXT:  arith.addi
// CHECK-NEXT:  ssr.configure
// CHECK-NEXT:  cluster.barrier
// CHECK-NEXT:  cluster.mark "begin"
// CHECK-NEXT:  ssr.section
func.func @below_settings(%n: index) {
  cluster.barrier
  cluster.mark "begin"
  %twice = arith.addi %n, %n : index
  "ssr.configure"(%twice) <{mover = 0, register = 2}> : (index) -> ()
  ssr.section {
    "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
  }
  func.return
}

// Each side of a branch passes the barrier once.
// CHECK-LABEL: func.func @into_a_branch
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  ssr.configure
// CHECK-NEXT:  cluster.barrier
// CHECK:       } else {
// CHECK-NEXT:  cluster.barrier
func.func @into_a_branch(%n: index, %c: i1) {
  cluster.barrier
  scf.if %c {
    "ssr.configure"(%n) <{mover = 0, register = 2}> : (index) -> ()
    ssr.section {
      "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
    }
  }
  func.return
}

// CHECK-LABEL: func.func @not_past_a_load
// CHECK-NEXT:  cluster.barrier
func.func @not_past_a_load(%sizes: memref<?xindex>, %i: index) {
  cluster.barrier
  %n = memref.load %sizes[%i] : memref<?xindex>
  ssr.section {
    "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
  }
  func.return
}
