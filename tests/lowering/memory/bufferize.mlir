// RUN: snitchc opt %s -p bufferize --split-input-file | filecheck %s

// Slices and reshapes are views, and a result is a new buffer.
// CHECK-LABEL: func.func @views(%{{.*}}: memref<4x6xf32>) -> memref<2x2x3xf32>
// CHECK-DAG:   %[[RESULT:.*]] = memref.alloc() : memref<2x2x3xf32>
// CHECK-DAG:   %[[VIEW:.*]] = memref.reinterpret_cast {{.*}} offset: [6], sizes: [2, 2, 3], strides: [12, 3, 1]
// CHECK:       "memref.copy"(%[[VIEW]], %[[RESULT]])
// CHECK-NEXT:  return %[[RESULT]]
func.func @views(%x: tensor<4x6xf32>) -> tensor<2x2x3xf32> {
  %odd = tensor.extract_slice %x[1, 0] [2, 6] [2, 1] : tensor<4x6xf32> to tensor<2x6xf32>
  %r = tensor.expand_shape %odd [[0], [1, 2]] output_shape [2, 2, 3] : tensor<2x6xf32> into tensor<2x2x3xf32>
  return %r : tensor<2x2x3xf32>
}

// -----

// CHECK-LABEL: @select
// CHECK:       %[[CHOSEN:.*]] = arith.select %flag, {{.*}} : memref<4xf32>
// CHECK-NEXT:  memref.load %[[CHOSEN]][%i]
func.func @select(%a: tensor<4xf32>, %flag: i1, %i: index) -> f32 {
  %b = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %chosen = arith.select %flag, %a, %b : tensor<4xf32>
  %r = tensor.extract %chosen[%i] : tensor<4xf32>
  return %r : f32
}

// -----

// A tensor whose size changes is carried as a pointer.
// CHECK-LABEL: @shrinking
// CHECK:       scf.for {{.*}} -> (memref<?xf32>)
func.func @shrinking(%x: tensor<?xf32>, %n: index, %step: index) -> tensor<?xf32> {
  %r = scf.for %i = %step to %n step %step iter_args(%t = %x) -> tensor<?xf32> {
    %size = arith.subi %n, %i : index
    %u = tensor.extract_slice %t[1] [%size] [1] : tensor<?xf32> to tensor<?xf32>
    scf.yield %u : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
