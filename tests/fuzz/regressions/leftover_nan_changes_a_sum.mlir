// {"options": {"machine": {"tcdm_bytes": 65536}, "harts": null}, "slack": {}, "rounds": true, "dividing": null}
func.func @main(%a0: tensor<2x2x12x10xf32>, %a1: tensor<32x120xf32>, %a2: tensor<32xf32>, %a3: tensor<81x32xf32>, %a4: tensor<81xf32>, %a5: tensor<81x56xf32>) -> (tensor<4x81xf32>, tensor<4x56xf32>) {
%zero = arith.constant 0.0 : f32
%half = arith.constant 0.5 : f32
%low = arith.constant -9.0 : f32
%v1 = tensor.collapse_shape %a0 [[0, 1, 2, 3]]  : tensor<2x2x12x10xf32> into tensor<480xf32>
%v2 = tensor.expand_shape %v1 [[0, 1]] output_shape [4, 120] : tensor<480xf32> into tensor<4x120xf32>
%v3 = tensor.empty() : tensor<4x32xf32>
%v4 = linalg.fill ins(%zero : f32) outs(%v3 : tensor<4x32xf32>) -> tensor<4x32xf32>
%v5 = linalg.matmul_transpose_b ins(%v2, %a1 : tensor<4x120xf32>, tensor<32x120xf32>) outs(%v4 : tensor<4x32xf32>) -> tensor<4x32xf32>
%v6 = tensor.empty() : tensor<4x32xf32>
%v7 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%v5, %a2 : tensor<4x32xf32>, tensor<32xf32>) outs(%v6 : tensor<4x32xf32>) {
^bb0(%x0: f32, %x1: f32, %x2: f32):
%s = arith.addf %x0, %x1 : f32
 %h = arith.mulf %s, %half : f32
 %r = arith.maximumf %s, %h : f32
 linalg.yield %r : f32
} -> tensor<4x32xf32>
%v8 = tensor.empty() : tensor<4x81xf32>
%v9 = linalg.fill ins(%zero : f32) outs(%v8 : tensor<4x81xf32>) -> tensor<4x81xf32>
%v10 = linalg.matmul_transpose_b ins(%v7, %a3 : tensor<4x32xf32>, tensor<81x32xf32>) outs(%v9 : tensor<4x81xf32>) -> tensor<4x81xf32>
%v11 = tensor.empty() : tensor<4x81xf32>
%v12 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%v10, %a4 : tensor<4x81xf32>, tensor<81xf32>) outs(%v11 : tensor<4x81xf32>) {
^bb0(%x0: f32, %x1: f32, %x2: f32):
%s = arith.addf %x0, %x1 : f32
 %r = arith.maximumf %s, %zero : f32
 linalg.yield %r : f32
} -> tensor<4x81xf32>
%v13 = tensor.empty() : tensor<4x56xf32>
%v14 = linalg.fill ins(%zero : f32) outs(%v13 : tensor<4x56xf32>) -> tensor<4x56xf32>
%v15 = linalg.matmul ins(%v12, %a5 : tensor<4x81xf32>, tensor<81x56xf32>) outs(%v14 : tensor<4x56xf32>) -> tensor<4x56xf32>
return %v12, %v15 : tensor<4x81xf32>, tensor<4x56xf32>
}
