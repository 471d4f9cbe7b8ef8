// RUN: snitchc opt %s -p detensorize,fold-scalars --split-input-file | filecheck %s

// CHECK-LABEL: @all_true
// CHECK-NOT:   linalg.generic
// CHECK:       %[[A:.*]] = tensor.extract %flags
// CHECK:       %[[B:.*]] = tensor.extract %flags
// CHECK:       %[[BOTH:.*]] = arith.andi %[[B]], %[[A]]
// CHECK-NEXT:  return %[[BOTH]]
func.func @all_true(%flags: tensor<2xi1>) -> i1 {
  %yes = arith.constant dense<true> : tensor<i1>
  %all = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%flags : tensor<2xi1>) outs(%yes : tensor<i1>) {
  ^bb0(%a: i1, %old: i1):
    %r = arith.andi %a, %old : i1
    linalg.yield %r : i1
  } -> tensor<i1>
  %flag = tensor.extract %all[] : tensor<i1>
  return %flag : i1
}

// -----

// CHECK-LABEL: @counter
// CHECK:       scf.for {{.*}} -> (i64) {
// CHECK-NEXT:  %[[TWICE:.*]] = arith.addi
// CHECK-NEXT:  scf.yield %[[TWICE]] : i64
// CHECK:       tensor.from_elements
func.func @counter(%start: tensor<i64>, %n: index) -> tensor<i64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %start) -> tensor<i64> {
    %twice = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%t : tensor<i64>) {
    ^bb0(%old: i64):
      %sum = arith.addi %old, %old : i64
      linalg.yield %sum : i64
    } -> tensor<i64>
    scf.yield %twice : tensor<i64>
  }
  return %r : tensor<i64>
}

// -----

// Small, but nothing wants its elements one by one.
// CHECK-LABEL: @stays_a_tensor
// CHECK-NEXT:  linalg.generic
func.func @stays_a_tensor(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<8xf32>) {
  ^bb0(%a: f32):
    %e = math.exp %a : f32
    linalg.yield %e : f32
  } -> tensor<8xf32>
  return %r : tensor<8xf32>
}
