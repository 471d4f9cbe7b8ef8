// RUN: snitchc opt %s -p expand-selects --split-input-file | filecheck %s

// CHECK-LABEL: @optional_step
// CHECK:       arith.select %skip, {{.*}} : f32
func.func @optional_step(%x: tensor<40xf32>, %skip: i1) -> tensor<40xf32> {
  %e = tensor.empty() : tensor<40xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<40xf32>) outs(%e : tensor<40xf32>) {
  ^bb0(%a: f32, %b: f32):
    %n = arith.negf %a : f32
    linalg.yield %n : f32
  } -> tensor<40xf32>
  %r = arith.select %skip, %x, %y : tensor<40xf32>
  return %r : tensor<40xf32>
}

// -----

// CHECK-LABEL: @picks_a_buffer
// CHECK-NEXT:  arith.select %flag, %x, %y : tensor<40xf32>
func.func @picks_a_buffer(%x: tensor<40xf32>, %y: tensor<40xf32>, %flag: i1) -> tensor<40xf32> {
  %r = arith.select %flag, %x, %y : tensor<40xf32>
  return %r : tensor<40xf32>
}
