// RUN: snitchc opt %s -p fold-constants --split-input-file | filecheck %s

// CHECK-LABEL: @root_of_slice
// CHECK-NEXT:  %[[R:.*]] = arith.constant dense<[2.000000e+00, 3.000000e+00]>
// CHECK-NEXT:  return %[[R]]
func.func @root_of_slice() -> tensor<2xf32> {
  %c = arith.constant dense<[1.0, 4.0, 9.0]> : tensor<3xf32>
  %part = tensor.extract_slice %c[1] [2] [1] : tensor<3xf32> to tensor<2xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%part : tensor<2xf32>) {
  ^bb0(%a: f32):
    %root = math.sqrt %a : f32
    linalg.yield %root : f32
  } -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// CHECK-LABEL: @broadcast_stays
// CHECK:       linalg.generic
func.func @broadcast_stays() -> tensor<50x2xf32> {
  %c = arith.constant dense<[1.0, 4.0]> : tensor<2xf32>
  %e = tensor.empty() : tensor<50x2xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%c : tensor<2xf32>) outs(%e : tensor<50x2xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<50x2xf32>
  return %r : tensor<50x2xf32>
}

// -----

// CHECK-LABEL: @failing_check_stays
// CHECK:       cf.assert
func.func @failing_check_stays() -> tensor<2xi1> {
  %c = arith.constant dense<[true, false]> : tensor<2xi1>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%c : tensor<2xi1>) {
  ^bb0(%a: i1):
    cf.assert %a, "false"
    linalg.yield %a : i1
  } -> tensor<2xi1>
  return %r : tensor<2xi1>
}

// -----

// Storing the half-filled tensor would only make a larger copy of it.
// CHECK-LABEL: @concatenations
// CHECK:       %first = tensor.insert_slice
// CHECK:       %mixed = tensor.insert_slice %x into %first
// CHECK:       arith.constant dense<[1, 2, 1, 2]>
func.func @concatenations(%x: tensor<2xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %c = arith.constant dense<[1, 2]> : tensor<2xi32>
  %e = tensor.empty() : tensor<4xi32>
  %first = tensor.insert_slice %c into %e[0] [2] [1] : tensor<2xi32> into tensor<4xi32>
  %mixed = tensor.insert_slice %x into %first[2] [2] [1] : tensor<2xi32> into tensor<4xi32>
  %both = tensor.insert_slice %c into %first[2] [2] [1] : tensor<2xi32> into tensor<4xi32>
  return %mixed, %both : tensor<4xi32>, tensor<4xi32>
}
