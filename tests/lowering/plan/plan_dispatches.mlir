// RUN: snitchc opt %s -p read-stage,flatten-stage,dispatch-stage,plan-dispatches --split-input-file | filecheck %s

// A matrix that is read once goes through a ring. Nothing but attributes is added.
// CHECK:       cluster.run
// CHECK:       #cluster.plan<{harts = [8, 1], interleaved = 0, interleave = [[CHAINS:\d+]], {{.*}}buffers = 3, tiles = [
// CHECK:       #nest.schedule<{interleaved_loop = 0, chains = [[CHAINS]], keep_order = true}>
// CHECK-NOT:   cluster.dma_start
func.func @matvec(%a: memref<400x320xf64>, %x: memref<320xf64>, %y: memref<400xf64>) {
  linalg.matvec ins(%a, %x : memref<400x320xf64>, memref<320xf64>) outs(%y : memref<400xf64>)
  return
}

// -----

// The user's tiles are taken as they are, and f32 is packed.
// CHECK:       #cluster.plan<{harts = [8], packed = 0, lanes = 2, tiles = [512]
// CHECK:       #nest.schedule<{packed_loop = 0, keep_order = true}>
module attributes {snitch.target = #snitchc.target<{tiles = {dispatch_0_map_4096 = [512]}}>} {
  func.func @negate(%x: memref<4096xf32>) {
    linalg.negf ins(%x : memref<4096xf32>) outs(%x : memref<4096xf32>)
    return
  }
}
