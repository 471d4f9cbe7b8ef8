// RUN: snitchc opt %s -p bufferize,elide-copies --split-input-file | filecheck %s

// The argument is copied once, into the result, and the loop updates that.
// CHECK-LABEL: @updates_in_a_loop
// CHECK-NEXT:  %[[RESULT:.*]] = memref.alloc()
// CHECK-NEXT:  "memref.copy"({{.*}}, %[[RESULT]])
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  memref.store %i, %[[RESULT]][%i]
// CHECK-NOT:   memref.copy
// CHECK:       return %[[RESULT]]
func.func @updates_in_a_loop(%x: tensor<40xindex>, %n: index, %step: index, %flag: i1) -> tensor<40xindex> {
  %r = scf.for %i = %step to %n step %step iter_args(%t = %x) -> tensor<40xindex> {
    %new = scf.if %flag -> tensor<40xindex> {
      %u = tensor.insert %i into %t[%i] : tensor<40xindex>
      scf.yield %u : tensor<40xindex>
    } else {
      scf.yield %t : tensor<40xindex>
    }
    scf.yield %new : tensor<40xindex>
  }
  return %r : tensor<40xindex>
}

// -----

// The old value is read after the update, so it needs a buffer of its own.
// CHECK-LABEL: @old_value_is_read
// CHECK:       memref.store %i, %[[OLD:.*]][%i]
// CHECK:       "memref.copy"(%[[OLD]], %[[NEW:[0-9]+]])
// CHECK-NEXT:  memref.store %j, %[[NEW]][%j]
// CHECK-NEXT:  memref.load %[[OLD]][%j]
func.func @old_value_is_read(%x: tensor<40xindex>, %i: index, %j: index) -> (tensor<40xindex>, index) {
  %old = tensor.insert %i into %x[%i] : tensor<40xindex>
  %new = tensor.insert %j into %old[%j] : tensor<40xindex>
  %r = tensor.extract %old[%j] : tensor<40xindex>
  return %new, %r : tensor<40xindex>, index
}

// -----

// Both producers write into their columns of the result.
// CHECK-LABEL: @concatenation
// CHECK-NOT:   memref.copy
// CHECK:       outs({{.*}} : memref<8x3xf32, strided<[6, 1]>>)
// CHECK:       outs({{.*}} : memref<8x3xf32, strided<[6, 1], offset: 3>>)
// CHECK-NOT:   memref.copy
#all = affine_map<(i, j) -> (i, j)>
func.func @concatenation(%u: f32, %v: f32) -> tensor<8x6xf32> {
  %e = tensor.empty() : tensor<8x3xf32>
  %a = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%e : tensor<8x3xf32>) {
  ^bb0(%old: f32):
    linalg.yield %u : f32
  } -> tensor<8x3xf32>
  %b = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%e : tensor<8x3xf32>) {
  ^bb0(%old: f32):
    linalg.yield %v : f32
  } -> tensor<8x3xf32>
  %whole = tensor.empty() : tensor<8x6xf32>
  %left = tensor.insert_slice %a into %whole[0, 0] [8, 3] [1, 1] : tensor<8x3xf32> into tensor<8x6xf32>
  %r = tensor.insert_slice %b into %left[0, 3] [8, 3] [1, 1] : tensor<8x3xf32> into tensor<8x6xf32>
  return %r : tensor<8x6xf32>
}

// -----

// State is updated where it lies, unless the update moves its elements.
// CHECK-LABEL: @state
// CHECK-NOT:   memref.copy
// CHECK:       linalg.generic {{.*}} ins(%[[STATE:[0-9]+]] : memref<2x2xf32>) outs(%[[STATE]] :
// CHECK:       memref.copy
#all = affine_map<(i, j) -> (i, j)>
ml_program.global private mutable @a(dense<1.0> : tensor<2x2xf32>) : tensor<2x2xf32>
ml_program.global private mutable @b(dense<1.0> : tensor<2x2xf32>) : tensor<2x2xf32>
func.func @state() {
  %e = tensor.empty() : tensor<2x2xf32>
  %a = ml_program.global_load @a : tensor<2x2xf32>
  %negated = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]} ins(%a : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) {
  ^bb0(%x: f32, %old: f32):
    %n = arith.negf %x : f32
    linalg.yield %n : f32
  } -> tensor<2x2xf32>
  ml_program.global_store @a = %negated : tensor<2x2xf32>
  %b = ml_program.global_load @b : tensor<2x2xf32>
  %transposed = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, #all], iterator_types = ["parallel", "parallel"]} ins(%b : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) {
  ^bb0(%x: f32, %old: f32):
    linalg.yield %x : f32
  } -> tensor<2x2xf32>
  ml_program.global_store @b = %transposed : tensor<2x2xf32>
  return
}
