// RUN: snitchc opt %s -p allocate-registers --split-input-file | filecheck %s

// Only the side that calls has a frame.
func.func private @other() {
  return
}
func.func @sides() {
  %c0 = arith.constant 0 : index
  %hart = cluster.hart_id
  %first = arith.cmpi eq, %hart, %c0 : index
  scf.if %first {
    func.call @other() : () -> ()
  }
  return
}

// CHECK-LABEL: riscv_func.func @sides
// CHECK:       rv.if
// CHECK-NEXT:  riscv.addi {{.*}}<sp>
// CHECK-NEXT:  riscv.sw {{.*}}<ra>
// CHECK-NEXT:  rv.call "other"
// CHECK:       } else {
// CHECK-NOT:   <sp>

// -----

// Two values that swap in every iteration need a third register, and a constant is made where used.
builtin.module attributes {rv.level = "scheduled"} {
  riscv_func.func @swap(%a: !riscv.reg, %b: !riscv.reg) attributes {places = [!riscv.reg<a0>, !riscv.reg<a1>]} {
    %seven = rv32.li 7 {rematerialized} : !riscv.reg
    %x, %y = rv.do_while "lt"(%a, %b) : (!riscv.reg, !riscv.reg) -> (!riscv.reg, !riscv.reg) {
    ^bb0(%p: !riscv.reg, %q: !riscv.reg):
      rv.yield %q, %p, %q, %p : !riscv.reg, !riscv.reg, !riscv.reg, !riscv.reg
    }
    rv.return {places = [!riscv.reg<a0>, !riscv.reg<a1>]} %x, %seven : !riscv.reg, !riscv.reg
  }
}

// CHECK-LABEL: riscv_func.func @swap
// CHECK-NOT:   rv32.li
// CHECK:       rv.do_while
// CHECK-NEXT:  riscv.mv {{.*}} : (!riscv.reg<a1>) -> !riscv.reg<[[SPARE:.*]]>
// CHECK-NEXT:  riscv.mv {{.*}} : (!riscv.reg<a0>) -> !riscv.reg<a1>
// CHECK-NEXT:  riscv.mv {{.*}} : (!riscv.reg<[[SPARE]]>) -> !riscv.reg<a0>
// CHECK-NEXT:  rv.yield {{.*}} : !riscv.reg<a0>, !riscv.reg<a1>
// CHECK-NEXT:  }
// CHECK-NEXT:  rv32.li 7 : !riscv.reg<a1>

// -----

// A callee saves nothing. Its caller keeps a value in a register that the callee leaves alone.
func.func private @leaf(%x: index) -> index {
  %y = arith.addi %x, %x : index
  return %y : index
}
func.func @keeps(%x: index, %kept: index) -> index {
  %y = func.call @leaf(%x) : (index) -> index
  %z = arith.addi %y, %kept : index
  return %z : index
}

// CHECK-LABEL: riscv_func.func @leaf
// CHECK-NOT:   <sp>
// CHECK-LABEL: riscv_func.func @keeps
// CHECK:       riscv.sw {{.*}}<ra>
// CHECK-NEXT:  rv.call "leaf"
// CHECK-NEXT:  riscv.add {{.*}}<a1>
