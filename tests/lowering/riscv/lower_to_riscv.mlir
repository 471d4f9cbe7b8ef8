// RUN: snitchc opt %s -p lower-to-riscv --split-input-file | filecheck %s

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
// CHECK-NOT:   riscv.b
// CHECK:       riscv.addi %{{.*}}, 36
// CHECK-NEXT:  riscv.label "[[TOP:.*]]"
// CHECK:       "sw"({{.*}}) [4 : i32]
// CHECK-NEXT:  riscv.addi %{{.*}}, 4
// CHECK:       riscv.bne %{{.*}}, "[[TOP]]"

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
// CHECK-NOT:   riscv.div
// CHECK-DAG:   rv32.slli %{{.*}}, 3
// CHECK-DAG:   riscv.mulhu
// CHECK-DAG:   riscv.mul %
// CHECK-NOT:   riscv.{{mul|div}}
// CHECK:       riscv_func.return

// -----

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
// CHECK:       rv32.li 8
// CHECK-NOT:   {{fclass|fmv.d}}
// CHECK:       "frep.o"({{.*}}) [1 : i32, 0 : i32, 0 : i32]
// CHECK-NEXT:  riscv.get_float_register : !riscv.freg<ft0>
// CHECK-NEXT:  riscv.fmadd.d {{.*}} : (!riscv.freg<ft0>, !riscv.freg<ft0>, !riscv.freg<[[SUM:.*]]>) -> !riscv.freg<[[SUM]]>
// CHECK-NEXT:  "fadd.d"{{.*}} -> !riscv.freg<ft2>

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
// CHECK:       riscv.fmv.d {{.*}} : (!riscv.freg<ft0>) -> !riscv.freg<[[X:.*]]>
// CHECK:       "fsub.d"{{.*}} : (!riscv.freg<[[X]]>, !riscv.freg<ft0>) -> !riscv.freg<[[SLOW:.*]]>
// CHECK:       riscv.fmv.d {{.*}} : (!riscv.freg<[[SLOW]]>) -> !riscv.freg<ft2>
// CHECK:       riscv.fmv.d {{.*}} : (!riscv.freg<ft1>) -> !riscv.freg<ft2>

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
// CHECK-NEXT:  "frep.o"
// CHECK:       "fmul.d"{{.*}} -> !riscv.freg<ft2>
// CHECK-NEXT:  %[[PROBE:.*]] = riscv_snitch.instruction "fadd.d"
// CHECK-NEXT:  riscv.fmv.d %[[PROBE]]
// CHECK-NEXT:  "frep.o"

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
// CHECK-NOT:   frep.o
// CHECK:       riscv.bge

// -----

// The next transfer is set up before the wait, and only its launch is left for after the barrier.
func.func @ahead(%from: index, %to: index, %n: index) {
  cluster.dma_wait
  cluster.barrier
  %source = arith.addi %from, %n : index
  cluster.dma_start %source to %to bytes %n
  return
}

// CHECK-LABEL: riscv_func.func @ahead
// CHECK:       riscv.add
// CHECK:       riscv_snitch.dmsrc
// CHECK:       riscv_snitch.dmdst
// CHECK:       "dmstati"
// CHECK:       "csrrs"
// CHECK-NOT:   riscv.add
// CHECK:       "dmcpyi"

// -----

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
// CHECK-NOT:   <sp>
// CHECK:       riscv.bne %{{.*}}, "[[OTHERS:.*]]" :
// CHECK:       "sw"{{.*}}<ra>
// CHECK:       "call"() ["other"]
// CHECK:       riscv.label "[[OTHERS]]"
// CHECK-NOT:   <sp>
