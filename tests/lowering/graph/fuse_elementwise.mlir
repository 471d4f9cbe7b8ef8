// RUN: snitchc opt %s -p fuse-elementwise --split-input-file | filecheck %s

// The consumer's loop is split to see through the reshape, and the index follows the slice.
// CHECK-LABEL: @through_views
// CHECK:       %[[PART:.*]] = tensor.extract_slice %x[1, 0] [3, 5] [2, 1]
// CHECK:       linalg.generic {{.*}} ins(%[[PART]] : tensor<3x5xindex>) outs({{.*}} : tensor<3x5xindex>)
// CHECK:       %[[I:.*]] = linalg.index 0
// CHECK-NEXT:  %[[TWICE:.*]] = arith.muli %[[I]]
// CHECK-NEXT:  arith.addi %[[TWICE]]
// CHECK-NOT:   linalg.generic
// CHECK:       tensor.collapse_shape
#all = affine_map<(i, j) -> (i, j)>
#flat = affine_map<(i) -> (i)>
func.func @through_views(%x: tensor<6x5xindex>) -> tensor<15xindex> {
  %e = tensor.empty() : tensor<6x5xindex>
  %y = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<6x5xindex>) outs(%e : tensor<6x5xindex>) {
  ^bb0(%a: index, %b: index):
    %i = linalg.index 0 : index
    %s = arith.xori %a, %i : index
    linalg.yield %s : index
  } -> tensor<6x5xindex>
  %odd = tensor.extract_slice %y[1, 0] [3, 5] [2, 1] : tensor<6x5xindex> to tensor<3x5xindex>
  %flat = tensor.collapse_shape %odd [[0, 1]] : tensor<3x5xindex> into tensor<15xindex>
  %f = tensor.empty() : tensor<15xindex>
  %r = linalg.generic {indexing_maps = [#flat, #flat], iterator_types = ["parallel"]}
      ins(%flat : tensor<15xindex>) outs(%f : tensor<15xindex>) {
  ^bb0(%a: index, %b: index):
    %p = arith.muli %a, %a : index
    linalg.yield %p : index
  } -> tensor<15xindex>
  return %r : tensor<15xindex>
}

// -----

// An exponential is not redone for each column.
// CHECK-LABEL: @costly
// CHECK:       math.exp
// CHECK:       linalg.generic
// CHECK:       arith.addf
#flat = affine_map<(i) -> (i)>
func.func @costly(%x: tensor<20xf32>, %m: tensor<20x2xf32>) -> tensor<20x2xf32> {
  %e = tensor.empty() : tensor<20xf32>
  %y = linalg.generic {indexing_maps = [#flat, #flat], iterator_types = ["parallel"]} ins(%x : tensor<20xf32>) outs(%e : tensor<20xf32>) {
  ^bb0(%a: f32, %b: f32):
    %p = math.exp %a : f32
    linalg.yield %p : f32
  } -> tensor<20xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%y : tensor<20xf32>) outs(%m : tensor<20x2xf32>) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> tensor<20x2xf32>
  return %r : tensor<20x2xf32>
}

// -----

// A contraction stays a bare multiply-add.
// CHECK-LABEL: @contraction
// CHECK:       arith.negf
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb
// CHECK-NEXT:  arith.mulf
#flat = affine_map<(i) -> (i)>
func.func @contraction(%x: tensor<8xf32>, %w: tensor<4x8xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<8xf32>
  %n = linalg.generic {indexing_maps = [#flat, #flat], iterator_types = ["parallel"]} ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %p = arith.negf %a : f32
    linalg.yield %p : f32
  } -> tensor<8xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> (n)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%n, %w : tensor<8xf32>, tensor<4x8xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %c, %p : f32
    linalg.yield %s : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}
