// RUN: snitchc opt %s -p simplify-generics --split-input-file | filecheck %s

// The transposition and the reshape go into the maps, and the loop of one iteration goes.
// CHECK-LABEL: @matvec
// CHECK-NEXT:  linalg.generic
// CHECK-SAME:  [affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (0, d0)>]
// CHECK-SAME:  ins(%x, %w :
func.func @matvec(%x: tensor<8xf32>, %w: tensor<4x8xf32>, %y: tensor<1x4xf32>) -> tensor<1x4xf32> {
  %row = tensor.expand_shape %x [[0, 1]] output_shape [1, 8] : tensor<8xf32> into tensor<1x8xf32>
  %e = tensor.empty() : tensor<8x4xf32>
  %t = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%w : tensor<4x8xf32>) outs(%e : tensor<8x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<8x4xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%row, %t : tensor<1x8xf32>, tensor<8x4xf32>) outs(%y : tensor<1x4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %c, %p : f32
    linalg.yield %s : f32
  } -> tensor<1x4xf32>
  return %r : tensor<1x4xf32>
}

// -----

// Of an argmax whose position is unused, only the maximum is left.
// CHECK-LABEL: @dead_result
// CHECK-NEXT:  outs(%best : tensor<f32>)
// CHECK-NEXT:  ^bb
// CHECK-NEXT:  arith.maximumf
// CHECK-NEXT:  linalg.yield
func.func @dead_result(%x: tensor<40xf32>, %best: tensor<f32>, %where: tensor<index>) -> tensor<f32> {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%x : tensor<40xf32>) outs(%best, %where : tensor<f32>, tensor<index>) {
  ^bb0(%a: f32, %m: f32, %at: index):
    %i = linalg.index 0 : index
    %max = arith.maximumf %a, %m : f32
    %better = arith.cmpf ogt, %a, %m : f32
    %new = arith.select %better, %i, %at : index
    linalg.yield %max, %new : f32, index
  } -> (tensor<f32>, tensor<index>)
  return %r#0 : tensor<f32>
}

// -----

// A gather that stays in range is a slice. One that reads past the end stays a gather.
// CHECK-LABEL: @gathers
// CHECK:       %[[PART:.*]] = tensor.extract_slice %x[3] [20] [1]
// CHECK:       ins(%[[PART]] :
// CHECK:       tensor.extract %y
// CHECK-NOT:   tensor.extract
func.func @gathers(%x: tensor<23xf32>, %y: tensor<22xf32>) -> tensor<20xf32> {
  %c3 = arith.constant 3 : index
  %e = tensor.empty() : tensor<20xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<20xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = arith.addi %i, %c3 : index
    %a = tensor.extract %x[%j] : tensor<23xf32>
    %b = tensor.extract %y[%j] : tensor<22xf32>
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> tensor<20xf32>
  return %r : tensor<20xf32>
}
