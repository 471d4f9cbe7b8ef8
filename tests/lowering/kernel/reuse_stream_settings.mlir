// RUN: snitchc opt %s -p reuse-stream-settings | filecheck %s

// Constant settings leave the loop, and the repeat count is restored after it.
// CHECK-LABEL: func.func @in_a_loop
// CHECK:       <{mover = 0 : i64, register = 1 : i64}>
// CHECK-NEXT:  ssr.enable
// CHECK-NEXT:  scf.for [[I:%\w+]]
// CHECK-NEXT:  "ssr.configure"([[I]]) <{mover = 0 : i64, register = 2 : i64}>
// CHECK-NEXT:  register = 24
// CHECK-NEXT:  }
// CHECK-NEXT:  [[ZERO:%\w+]] = arith.constant 0
// CHECK-NEXT:  "ssr.configure"([[ZERO]]) <{mover = 0 : i64, register = 1 : i64}>
// CHECK-NEXT:  ssr.disable
func.func @in_a_loop(%n: index) {
  %seven = arith.constant 7 : index
  scf.for %i = %seven to %n step %seven {
    "ssr.configure"(%i) <{mover = 0, register = 2}> : (index) -> ()
    "ssr.configure"(%seven) <{mover = 0, register = 1}> : (index) -> ()
    ssr.enable
    "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
  }
  func.return
}

// What only one side of a branch changes must be written again; the rest is not.
// CHECK-LABEL: func.func @after_a_branch
// CHECK:       scf.if
// CHECK-NEXT:  "ssr.configure"(%m)
// CHECK-NEXT:  }
// CHECK-NEXT:  "ssr.configure"(%n) <{mover = 0 : i64, register = 2 : i64}>
// CHECK-NEXT:  ssr.disable
func.func @after_a_branch(%n: index, %m: index, %c: i1) {
  "ssr.configure"(%n) <{mover = 0, register = 2}> : (index) -> ()
  "ssr.configure"(%n) <{mover = 0, register = 6}> : (index) -> ()
  scf.if %c {
    "ssr.configure"(%m) <{mover = 0, register = 2}> : (index) -> ()
  }
  "ssr.configure"(%n) <{mover = 0, register = 2}> : (index) -> ()
  "ssr.configure"(%n) <{mover = 0, register = 6}> : (index) -> ()
  func.return
}

// The DMA hart has no streams to close. Movers that agree are written at once.
// CHECK-LABEL: func.func @on_compute_harts
// CHECK:       scf.if
// CHECK-NEXT:  "ssr.configure"(%n) <{mover = 31 : i64, register = 2 : i64}>
// CHECK-NEXT:  ssr.disable
// CHECK-NEXT:  }
// CHECK-NEXT:  func.return
func.func @on_compute_harts(%n: index) {
  %hart = cluster.hart_id
  %eight = arith.constant 8 : index
  %computes = arith.cmpi slt, %hart, %eight : index
  scf.if %computes {
    "ssr.configure"(%n) <{mover = 0, register = 2}> : (index) -> ()
    "ssr.configure"(%n) <{mover = 2, register = 2}> : (index) -> ()
  }
  func.return
}

// CHECK-LABEL: func.func @failed_check
// CHECK:       } else {
// CHECK-NEXT:  ssr.disable
// CHECK-NEXT:  }
// CHECK-NEXT:  cluster.check
func.func @failed_check(%n: index, %c: i1) {
  "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
  "cluster.check"(%c) <{number = 1, message = "no"}> : (i1) -> ()
  "ssr.configure"(%n) <{mover = 0, register = 24}> : (index) -> ()
  func.return
}
