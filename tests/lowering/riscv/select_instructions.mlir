// RUN: snitchc opt %s -p select-instructions --split-input-file | filecheck %s

// An address that grows steadily is a pointer, which also ends the loop. Known bounds need no guard.
func.func @pointer(%a: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0 : i32
  scf.for %i = %c0 to %c9 step %c1 {
    %j = arith.addi %i, %c1 : index
    memref.store %zero, %a[%j] : memref<?xi32>
  }
  return
}

// CHECK-LABEL: riscv_func.func @pointer
// CHECK-NOT:   rv.if
// CHECK:       %[[END:.*]] = riscv.addi %[[A:.*]], 36
// CHECK-NEXT:  rv.do_while "ne"(%[[A]])
// CHECK-NEXT:  ^bb0(%[[P:.*]]: !riscv.reg):
// CHECK-NEXT:  riscv.sw %[[P]], %{{.*}}, 4
// CHECK-NEXT:  %[[NEXT:.*]] = riscv.addi %[[P]], 4
// CHECK-NEXT:  rv.yield %[[NEXT]], %[[NEXT]], %[[END]]

// -----

// Constants spare the shared multiplier and divider, and an i64 of small range takes one register.
func.func @strength(%x: i32, %y: i16) -> (i32, i32) {
  %c7 = arith.constant 7 : i32
  %c10 = arith.constant 10 : i32
  %p = arith.muli %x, %c7 : i32
  %q = arith.divui %p, %c10 : i32
  %wide = arith.extsi %y : i16 to i64
  %c16 = arith.constant 16 : i64
  %square = arith.muli %wide, %wide : i64
  %high = arith.shrsi %square, %c16 : i64
  %r = arith.trunci %high : i64 to i32
  return %q, %r : i32, i32
}

// CHECK-LABEL: riscv_func.func @strength
// CHECK-NEXT:  rv32.li -858993459 {rematerialized}
// CHECK-NEXT:  rv32.slli %{{.*}}, 3
// CHECK-NEXT:  riscv.sub
// CHECK-NEXT:  riscv.mulhu
// CHECK-NOT:   riscv.div
// CHECK:       riscv.mul %
// CHECK-NOT:   riscv.{{mul|div}}
// CHECK:       rv.return

// -----

// Two pops of one stream cannot share an instruction, and two units cannot share a write stream.
func.func @order() {
  %x = "ssr.pop"() <{mover = 0}> : () -> f64
  %y = "ssr.pop"() <{mover = 0}> : () -> f64
  %z = "ssr.pop"() <{mover = 1}> : () -> f64
  %slow = fpu.instruction "fsub.d"(%x, %y) : (f64, f64) -> f64
  "ssr.push"(%slow) <{mover = 2}> : (f64) -> ()
  "ssr.push"(%z) <{mover = 2}> : (f64) -> ()
  return
}

// CHECK-LABEL: riscv_func.func @order
// CHECK:       %[[X:.*]] = riscv.fmv.d {{.*}} : (!riscv.freg<ft0>) -> !riscv.freg
// CHECK-NEXT:  %[[SLOW:.*]] = riscv.fsub.d %[[X]], {{.*}} : (!riscv.freg, !riscv.freg<ft0>) -> !riscv.freg
// CHECK-NEXT:  riscv.fmv.d %[[SLOW]] : (!riscv.freg) -> !riscv.freg<ft2>
// CHECK-NEXT:  riscv.fmv.d {{.*}} : (!riscv.freg<ft1>) -> !riscv.freg<ft2>
