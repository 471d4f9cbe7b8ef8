// RUN: snitchc opt %s -p clean-up --split-input-file | filecheck %s

// CHECK-LABEL: @equal_ops
// CHECK-NEXT:  %a = tensor.extract %x[]
// CHECK-NEXT:  %plus = arith.constant 0.0
// CHECK-NEXT:  %minus = arith.constant -0.0
// CHECK-NEXT:  return %a, %a, %plus, %minus
func.func @equal_ops(%x: tensor<f32>) -> (f32, f32, f32, f32) {
  %a = tensor.extract %x[] : tensor<f32>
  %b = tensor.extract %x[] : tensor<f32>
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  return %a, %b, %plus, %minus : f32, f32, f32, f32
}

// -----

// The tensor feeds only itself, and the check has to stay.
// CHECK-LABEL: @dead_slot
// CHECK-NEXT:  scf.for %i = %n to %n step %n {
// CHECK-NEXT:  cf.assert
// CHECK-NEXT:  }
func.func @dead_slot(%x: tensor<4xindex>, %n: index, %flag: i1) {
  %r = scf.for %i = %n to %n step %n iter_args(%t = %x) -> tensor<4xindex> {
    cf.assert %flag, "no"
    %u = tensor.insert %i into %t[%i] : tensor<4xindex>
    scf.yield %u : tensor<4xindex>
  }
  return
}
