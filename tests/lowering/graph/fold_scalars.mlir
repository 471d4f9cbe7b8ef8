// RUN: snitchc opt %s -p fold-scalars --split-input-file | filecheck %s

// A size is never negative, survives a trip through i32, and (6 n) / 6 is n.
// CHECK-LABEL: @sizes
// CHECK:       %[[N:.*]] = tensor.dim %x
// CHECK-NEXT:  return %[[N]] : index
func.func @sizes(%x: tensor<?x6xf32>) -> index {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %six = arith.constant 6 : i64
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %count = tensor.dim %flat, %c0 : tensor<?xf32>
  %wide = arith.index_cast %count : index to i64
  %natural = arith.cmpi sge, %wide, %zero : i64
  cf.assert %natural, "negative"
  %chosen = arith.select %natural, %wide, %six : i64
  %rows = arith.divsi %chosen, %six : i64
  %narrow = arith.trunci %rows : i64 to i32
  %r = arith.index_cast %narrow : i32 to index
  return %r : index
}

// -----

// Data may wrap, so (6 n) / 6 is not n.
// CHECK-LABEL: @data
// CHECK:       arith.muli
// CHECK-NEXT:  arith.divsi
func.func @data(%x: tensor<i64>) -> i64 {
  %six = arith.constant 6 : i64
  %n = tensor.extract %x[] : tensor<i64>
  %product = arith.muli %n, %six : i64
  %r = arith.divsi %product, %six : i64
  return %r : i64
}

// -----

// CHECK-LABEL: @known_branch
// CHECK-NEXT:  return %b
func.func @known_branch(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %flags = arith.constant dense<[true, false]> : tensor<2xi1>
  %flag = tensor.extract %flags[%c1] : tensor<2xi1>
  %r = scf.if %flag -> tensor<4xf32> {
    scf.yield %a : tensor<4xf32>
  } else {
    scf.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

// A hash of a loop index wraps, so its sign is not known.
// CHECK-LABEL: @hash
// CHECK:       arith.cmpi slt, %cube
// CHECK:       arith.cmpi slt, %scrambled
func.func @hash(%x: tensor<100xi1>) -> tensor<100xi1> {
  %zero = arith.constant 0 : i64
  %c0 = arith.constant 0 : index
  %large = arith.constant 1103515245 : index
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<100xi1>) {
  ^bb0(%old: i1):
    %i = linalg.index 0 : index
    %wide = arith.index_cast %i : index to i64
    %square = arith.muli %wide, %wide : i64
    %cube = arith.muli %square, %wide : i64
    %a = arith.cmpi slt, %cube, %zero : i64
    %scrambled = arith.muli %i, %large : index
    %b = arith.cmpi slt, %scrambled, %c0 : index
    %either = arith.ori %a, %b : i1
    linalg.yield %either : i1
  } -> tensor<100xi1>
  return %r : tensor<100xi1>
}
