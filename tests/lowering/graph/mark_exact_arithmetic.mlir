// RUN: snitchc opt %s -p mark-exact-arithmetic | filecheck %s

// CHECK:  %sum = arith.addf %product, %b {snitch.exact} : f32
// CHECK:  %other = arith.addf %product, %a : f32
#flat = affine_map<(i) -> (i)>
func.func @rounded_elsewhere(%x: tensor<40xf32>, %b: f32) -> (tensor<40xf32>, tensor<40xf32>) {
  %y:2 = linalg.generic {indexing_maps = [#flat, #flat], iterator_types = ["parallel"]} outs(%x, %x : tensor<40xf32>, tensor<40xf32>) {
  ^bb0(%a: f32, %unused: f32):
    %product = arith.mulf %a, %a : f32
    %sum = arith.addf %product, %b : f32
    %other = arith.addf %product, %a : f32
    linalg.yield %sum, %other : f32, f32
  } -> (tensor<40xf32>, tensor<40xf32>)
  %r = linalg.generic {indexing_maps = [#flat], iterator_types = ["parallel"]} outs(%y#0 : tensor<40xf32>) {
  ^bb0(%a: f32):
    %rounded = math.roundeven %a : f32
    linalg.yield %rounded : f32
  } -> tensor<40xf32>
  return %r, %y#1 : tensor<40xf32>, tensor<40xf32>
}
