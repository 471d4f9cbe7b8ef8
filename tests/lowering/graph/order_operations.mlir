// RUN: snitchc opt %s -p order-operations | filecheck %s

// The check goes first, the fill down to its reduction, and the epilogue up to its own.
// CHECK:  cf.assert
// CHECK:  %first = linalg.generic
// CHECK:  %epilogue = linalg.generic
// CHECK:  %zeros = linalg.generic
// CHECK:  %second = linalg.generic
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#flat = affine_map<(i) -> (i)>
func.func @two_sums(%x: tensor<20x8xf32>, %start: tensor<20xf32>, %zero: f32, %flag: i1) -> (tensor<20xf32>, tensor<20xf32>) {
  %e = tensor.empty() : tensor<20xf32>
  %zeros = linalg.generic {indexing_maps = [#flat], iterator_types = ["parallel"]} outs(%e : tensor<20xf32>) {
  ^bb0(%old: f32):
    linalg.yield %zero : f32
  } -> tensor<20xf32>
  %first = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]} ins(%x : tensor<20x8xf32>) outs(%start : tensor<20xf32>) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> tensor<20xf32>
  %second = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]} ins(%x : tensor<20x8xf32>) outs(%zeros : tensor<20xf32>) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> tensor<20xf32>
  %epilogue = linalg.generic {indexing_maps = [#flat], iterator_types = ["parallel"]} outs(%first : tensor<20xf32>) {
  ^bb0(%a: f32):
    %n = arith.negf %a : f32
    linalg.yield %n : f32
  } -> tensor<20xf32>
  cf.assert %flag, "no"
  return %epilogue, %second : tensor<20xf32>, tensor<20xf32>
}
