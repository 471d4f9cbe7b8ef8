// RUN: snitchc opt %s -p check-sizes --split-input-file | filecheck %s

// CHECK-LABEL: @size_from_data
// CHECK:       %[[FITS:.*]] = arith.cmpi ule, %n
// CHECK-NEXT:  cf.assert %[[FITS]], "a size of tensor.empty is negative or does not fit in 31 bits"
func.func @size_from_data(%n: i64) -> tensor<?xf32> {
  %size = arith.index_cast %n : i64 to index
  %r = tensor.empty(%size) : tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// CHECK-LABEL: @slices
// CHECK-NOT:   cf.assert
// CHECK:       tensor.extract_slice %x[4]
// CHECK:       cf.assert {{.*}}, "tensor.extract_slice reaches outside its tensor"
// CHECK-NEXT:  tensor.extract_slice %x[%at]
func.func @slices(%x: tensor<8xf32>, %at: index) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = tensor.extract_slice %x[4] [4] [1] : tensor<8xf32> to tensor<4xf32>
  %b = tensor.extract_slice %x[%at] [4] [1] : tensor<8xf32> to tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}
