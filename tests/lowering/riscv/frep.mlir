// RUN: snitchc opt %s -p select-instructions,allocate-registers --split-input-file | filecheck %s

// Pops and pushes cost nothing, and the accumulator stays in one register.
func.func @dot() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0.0 : f64
  ssr.enable
  %sum = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %zero) -> f64 {
    %x = "ssr.pop"() <{mover = 0}> : () -> f64
    %t = fpu.instruction "fmadd.d"(%x, %x, %s) : (f64, f64, f64) -> f64
    scf.yield %t : f64
  } {frep}
  %twice = fpu.instruction "fadd.d"(%sum, %sum) : (f64, f64) -> f64
  "ssr.push"(%twice) <{mover = 2}> : (f64) -> ()
  return
}

// CHECK-LABEL: riscv_func.func @dot
// CHECK:       rv32.li 8 : !riscv.reg<[[LAST:.*]]>
// CHECK-NOT:   {{fclass|fmv.d}}
// CHECK:       riscv_snitch.frep_outer %{{.*}} : !riscv.reg<[[LAST]]>
// CHECK-NEXT:  riscv.fmadd.d {{.*}} : (!riscv.freg<ft0>, !riscv.freg<ft0>, !riscv.freg<[[SUM:.*]]>) -> !riscv.freg<[[SUM]]>
// CHECK-NEXT:  }
// CHECK-NEXT:  riscv.fadd.d {{.*}} -> !riscv.freg<ft2>

// -----

// Between loops, a stream changes unit only after the first has finished. Nothing is known of the
// sequencer on entry, so the first frep waits for it to drain.
func.func @units(%k: f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  scf.for %i = %c0 to %c9 step %c1 {
    %x = "ssr.pop"() <{mover = 0}> : () -> f64
    %y = fpu.instruction "fmul.d"(%x, %k) : (f64, f64) -> f64
    "ssr.push"(%y) <{mover = 2}> : (f64) -> ()
  } {frep}
  scf.for %i = %c0 to %c9 step %c1 {
    "ssr.push"(%k) <{mover = 2}> : (f64) -> ()
  } {frep}
  return
}

// CHECK-LABEL: riscv_func.func @units
// CHECK:       "fclass.d"
// CHECK-NEXT:  riscv_snitch.frep_outer
// CHECK-NEXT:  riscv.fmul.d {{.*}} -> !riscv.freg<ft2>
// CHECK-NEXT:  }
// CHECK-NEXT:  riscv.fadd.d {{.*}} -> !riscv.freg<[[PROBE:.*]]>
// CHECK-NEXT:  riscv.fmv.d {{.*}} : (!riscv.freg<[[PROBE]]>)
// CHECK-NEXT:  riscv_snitch.frep_outer

// -----

// A body that the sequencer cannot repeat becomes a plain loop, and the reason is recorded.
func.func @plain(%a: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  scf.for %i = %c0 to %c9 step %c1 {
    %x = "ssr.pop"() <{mover = 0}> : () -> f64
    memref.store %x, %a[%c0] : memref<?xf64>
  } {frep}
  return
}

// CHECK:       the body reaches memory
// CHECK-LABEL: riscv_func.func @plain
// CHECK-NOT:   frep_outer
// CHECK:       rv.do_while "ge"
