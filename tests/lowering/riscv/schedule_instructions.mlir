// RUN: snitchc opt %s -p schedule-instructions --split-input-file | filecheck %s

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
// CHECK:       "poll"
// CHECK:       riscv.csrrs
// CHECK-NOT:   riscv.add
// CHECK:       riscv_snitch.dmcpyi

// -----

// Independent work fills the latency of a product.
builtin.module attributes {rv.level = "selected"} {
  riscv_func.func @chains(%x: !riscv.freg) attributes {places = [!riscv.freg<fa0>]} {
    %a = riscv.fmul.d %x, %x : (!riscv.freg, !riscv.freg) -> !riscv.freg
    %b = riscv.fadd.d %a, %a : (!riscv.freg, !riscv.freg) -> !riscv.freg
    %c = riscv.fsub.d %x, %x : (!riscv.freg, !riscv.freg) -> !riscv.freg
    %d = riscv.fmax.d %b, %c : (!riscv.freg, !riscv.freg) -> !riscv.freg
    rv.return {places = [!riscv.freg<fa0>]} %d : !riscv.freg
  }
}

// CHECK-LABEL: riscv_func.func @chains
// CHECK-NEXT:  riscv.fmul.d
// CHECK-NEXT:  riscv.fsub.d
// CHECK-NEXT:  riscv.fadd.d
