// RUN: snitchc opt %s -p read-stage,flatten-stage,choose-layouts --split-input-file | filecheck %s

// Rows of 5 would leave a word half empty. So the argument is transposed on its way in (16 planes
// of 49), the sum runs over rows, columns and then channels, and the result is transposed back.
// CHECK-LABEL: func.func @narrow
// CHECK:       "nest.loops"(%x, {{.*}}array<i64: 16, 49, 0, 49, 1, 0, 1, 16>
// CHECK:       array<i64: 64, 5, 5, 3, 3, 16, 0, 0, 112, 16, 112, 16, 1,
// CHECK:       "nest.loops"({{.*}}, %y){{.*}}array<i64: 64, 25, 0, 1, 64, 0, 25, 1>
memref.global "private" constant @weights : memref<64x16x3x3xf32> = dense<1.0>
func.func @narrow(%x: memref<1x16x7x7xf32>, %y: memref<1x64x5x5xf32>) {
  %w = memref.get_global @weights : memref<64x16x3x3xf32>
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%y : memref<1x64x5x5xf32>)
  linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%x, %w : memref<1x16x7x7xf32>, memref<64x16x3x3xf32>) outs(%y : memref<1x64x5x5xf32>)
  return
}

// -----

// Long rows of even length pack as they are, and two conversions would only cost.
// CHECK-LABEL: func.func @wide
// CHECK-NOT:   memref.alloc
func.func @wide(%x: memref<1x16x34x34xf32>, %w: memref<16x16x3x3xf32>, %y: memref<1x16x32x32xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%y : memref<1x16x32x32xf32>)
  linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%x, %w : memref<1x16x34x34xf32>, memref<16x16x3x3xf32>) outs(%y : memref<1x16x32x32xf32>)
  return
}
