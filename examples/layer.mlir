// y = max(W x + b, 0): a dense layer on tensors, as a front end writes it.
func.func @layer(%w: tensor<64x32xf64>, %x: tensor<32xf64>, %b: tensor<64xf64>) -> tensor<64xf64> {
  %zeros = arith.constant dense<0.0> : tensor<64xf64>
  %product = linalg.matvec ins(%w, %x : tensor<64x32xf64>, tensor<32xf64>)
                           outs(%zeros : tensor<64xf64>) -> tensor<64xf64>
  %biased = arith.addf %product, %b : tensor<64xf64>
  %y = arith.maximumf %biased, %zeros : tensor<64xf64>
  return %y : tensor<64xf64>
}
