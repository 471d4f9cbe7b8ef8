func.func @pad(%x: tensor<64x25x5xf32>) -> tensor<64x27x7xf32> {
  %zero = arith.constant 0.0 : f32
  %negated = arith.negf %x : tensor<64x25x5xf32>
  %y = tensor.pad %negated low[0, 1, 1] high[0, 1, 1] {
  ^bb0(%c: index, %h: index, %w: index):
    tensor.yield %zero : f32
  } : tensor<64x25x5xf32> to tensor<64x27x7xf32>
  return %y : tensor<64x27x7xf32>
}
