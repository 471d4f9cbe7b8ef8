// RUN: snitchc opt %s -p unify-sizes,fold-scalars --split-input-file | filecheck %s

// CHECK-LABEL: @operands
// CHECK:       %[[A:.*]] = tensor.dim %a
// CHECK:       %[[B:.*]] = tensor.dim %b
// CHECK-NEXT:  %[[SAME:.*]] = arith.cmpi eq, %[[B]], %[[A]]
// CHECK-NEXT:  cf.assert %[[SAME]], "the operands of a linalg op differ in the size of loop 0"
// CHECK:       return {{.*}}, %[[A]] :
func.func @operands(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %b, %c0 : tensor<?xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) {
  ^bb0(%x: f32, %y: f32):
    %s = arith.addf %x, %y : f32
    linalg.yield %s : f32
  } -> tensor<?xf32>
  return %r, %n : tensor<?xf32>, index
}

// -----

// A cast that may not run is checked where it stands, and says nothing of the size outside.
// CHECK-LABEL: @conditional_cast
// CHECK:       %[[N:.*]] = tensor.dim %a
// CHECK-NOT:   cf.assert
// CHECK:       scf.if
// CHECK:       cf.assert {{.*}}, "tensor.cast to a wrong size: dimension 0 is not 4"
// CHECK:       return %[[N]]
func.func @conditional_cast(%a: tensor<?xf32>, %flag: i1) -> index {
  %c0 = arith.constant 0 : index
  scf.if %flag {
    %four = tensor.cast %a : tensor<?xf32> to tensor<4xf32>
  }
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  return %n : index
}

// -----

// CHECK-LABEL: @loop_keeps_its_size
// CHECK:       %[[N:.*]] = tensor.dim %a
// CHECK-NEXT:  return %[[N]]
func.func @loop_keeps_its_size(%a: tensor<?xindex>, %trips: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %trips step %c1 iter_args(%t = %a) -> tensor<?xindex> {
    %u = tensor.insert %i into %t[%i] : tensor<?xindex>
    scf.yield %u : tensor<?xindex>
  }
  %n = tensor.dim %r, %c0 : tensor<?xindex>
  return %n : index
}
