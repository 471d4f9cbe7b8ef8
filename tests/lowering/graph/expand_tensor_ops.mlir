// RUN: snitchc opt %s -p expand-tensor-ops --split-input-file | filecheck %s

// CHECK-LABEL: @concat
// CHECK:       %[[EMPTY:.*]] = tensor.empty() : tensor<2x5xf32>
// CHECK-NEXT:  %[[FIRST:.*]] = tensor.insert_slice %a into %[[EMPTY]][0, 0] [2, 2] [1, 1]
// CHECK-NEXT:  tensor.insert_slice %b into %[[FIRST]][0, 2] [2, 3] [1, 1]
func.func @concat(%a: tensor<2x2xf32>, %b: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %r = tensor.concat dim(1) %a, %b : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x5xf32>
  return %r : tensor<2x5xf32>
}

// -----

// CHECK-LABEL: @static_pad
// CHECK:       %[[FILL:.*]] = linalg.generic
// CHECK:       linalg.yield %value
// CHECK:       tensor.insert_slice %a into %[[FILL]][1, 2] [30, 30] [1, 1]
func.func @static_pad(%a: tensor<30x30xf32>, %value: f32) -> tensor<32x32xf32> {
  %r = tensor.pad %a low[1, 2] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %value : f32
  } : tensor<30x30xf32> to tensor<32x32xf32>
  return %r : tensor<32x32xf32>
}

// -----

// The padding may be negative, so each index is tested.
// CHECK-LABEL: @dynamic_pad
// CHECK:       linalg.generic
// CHECK:       %[[INSIDE:.*]] = arith.cmpi ult
// CHECK-NEXT:  %[[ELEMENT:.*]] = tensor.extract %a
// CHECK-NEXT:  arith.select %[[INSIDE]], %[[ELEMENT]], %value
// CHECK-NOT:   tensor.insert_slice
func.func @dynamic_pad(%a: tensor<30xf32>, %n: index, %value: f32) -> tensor<?xf32> {
  %r = tensor.pad %a low[%n] high[1] {
  ^bb0(%i: index):
    tensor.yield %value : f32
  } : tensor<30xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// CHECK-LABEL: @splat
// CHECK:       %[[TWO:.*]] = arith.constant 2.000000e+00 : f32
// CHECK-NOT:   dense
// CHECK:       linalg.yield %[[TWO]]
func.func @splat() -> tensor<100xf32> {
  %r = arith.constant dense<2.0> : tensor<100xf32>
  return %r : tensor<100xf32>
}
