// RUN: snitchc opt %s -p clone-initializers | filecheck %s

// CHECK:       %[[FIRST:.*]] = linalg.generic
// CHECK:       %a = tensor.insert %one into %[[FIRST]]
// CHECK:       %[[SECOND:.*]] = linalg.generic
// CHECK:       %b = tensor.insert %one into %[[SECOND]]
func.func @shared_fill(%zero: f32, %one: f32, %i: index, %j: index) -> (tensor<40xf32>, tensor<40xf32>) {
  %e = tensor.empty() : tensor<40xf32>
  %zeros = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<40xf32>) {
  ^bb0(%old: f32):
    linalg.yield %zero : f32
  } -> tensor<40xf32>
  %a = tensor.insert %one into %zeros[%i] : tensor<40xf32>
  %b = tensor.insert %one into %zeros[%j] : tensor<40xf32>
  return %a, %b : tensor<40xf32>, tensor<40xf32>
}
