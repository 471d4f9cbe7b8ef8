// A dense layer and a squared ReLU, twice: all in linalg, and with the activation left to kernel.s.
#each = affine_map<(i, j) -> (i, j)>

func.func private @dense(%x: tensor<32x16xf64>, %w: tensor<16x64xf64>) -> tensor<32x64xf64> {
  %zero = arith.constant dense<0.0> : tensor<32x64xf64>
  %y = linalg.matmul ins(%x, %w : tensor<32x16xf64>, tensor<16x64xf64>)
      outs(%zero : tensor<32x64xf64>) -> tensor<32x64xf64>
  return %y : tensor<32x64xf64>
}

func.func @compiled(%x: tensor<32x16xf64>, %w: tensor<16x64xf64>) -> tensor<32x64xf64> {
  %y = call @dense(%x, %w) : (tensor<32x16xf64>, tensor<16x64xf64>) -> tensor<32x64xf64>
  %zero = arith.constant 0.0 : f64
  %z = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%y : tensor<32x64xf64>) {
  ^bb0(%sum: f64):
    %relu = arith.maxnumf %sum, %zero : f64
    %square = arith.mulf %relu, %relu : f64
    linalg.yield %square : f64
  } -> tensor<32x64xf64>
  return %z : tensor<32x64xf64>
}

func.func private @squared_relu(tensor<32x64xf64>) -> tensor<32x64xf64>

func.func @by_hand(%x: tensor<32x16xf64>, %w: tensor<16x64xf64>) -> tensor<32x64xf64> {
  %y = call @dense(%x, %w) : (tensor<32x16xf64>, tensor<16x64xf64>) -> tensor<32x64xf64>
  %z = call @squared_relu(%y) : (tensor<32x64xf64>) -> tensor<32x64xf64>
  return %z : tensor<32x64xf64>
}
