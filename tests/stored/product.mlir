func.func @product(%a: tensor<24x16xf64>, %b: tensor<16x20xf64>) -> tensor<24x20xf64> {
  %zero = arith.constant 0.0 : f64
  %empty = tensor.empty() : tensor<24x20xf64>
  %zeros = linalg.fill ins(%zero : f64) outs(%empty : tensor<24x20xf64>) -> tensor<24x20xf64>
  %c = linalg.matmul ins(%a, %b : tensor<24x16xf64>, tensor<16x20xf64>)
      outs(%zeros : tensor<24x20xf64>) -> tensor<24x20xf64>
  return %c : tensor<24x20xf64>
}
