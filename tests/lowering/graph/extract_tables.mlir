// RUN: snitchc opt %s -p extract-tables,fold-constants --split-input-file | filecheck %s

// CHECK-LABEL: @running_mean
// CHECK:       %[[TABLE:.*]] = arith.constant dense<[1.000000e+00, 2.000000e+00, 3.000000e+00]>
// CHECK:       ins(%x, %[[TABLE]] :
// CHECK-NEXT:  ^bb
// CHECK-NEXT:  arith.divf
// CHECK-NEXT:  linalg.yield
func.func @running_mean(%x: tensor<20x3xf32>) -> tensor<20x3xf32> {
  %one = arith.constant 1 : i64
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%x : tensor<20x3xf32>) {
  ^bb0(%a: f32):
    %j = linalg.index 1 : index
    %wide = arith.index_cast %j : index to i64
    %count = arith.addi %wide, %one : i64
    %divisor = arith.sitofp %count : i64 to f32
    %mean = arith.divf %a, %divisor : f32
    linalg.yield %mean : f32
  } -> tensor<20x3xf32>
  return %r : tensor<20x3xf32>
}

// -----

// CHECK-LABEL: @dynamic_loop
// CHECK:       linalg.index
// CHECK:       math.sin
func.func @dynamic_loop(%x: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<?xf32>) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    %narrow = arith.index_cast %i : index to i32
    %angle = arith.sitofp %narrow : i32 to f32
    %sine = math.sin %angle : f32
    %sum = arith.addf %a, %sine : f32
    linalg.yield %sum : f32
  } -> tensor<?xf32>
  return %r : tensor<?xf32>
}
