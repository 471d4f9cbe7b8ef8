// RUN: snitchc opt %s -p place-buffers --split-input-file | filecheck %s

// The third buffer takes the place of the first, and the second starts on the next 64 bytes.
// CHECK:       temporary_bytes", bytes = 168
// CHECK:       memref<168xi8>
// CHECK:       %a = cluster.place 100 bytes at 0 in
// CHECK:       %b = cluster.place 40 bytes at 128 in
// CHECK:       %c = cluster.place 80 bytes at 0 in
func.func @reuse(%v: f32, %i: index) {
  %a = memref.alloc() : memref<25xf32>
  %b = memref.alloc() : memref<10xf32>
  %c = memref.alloc() : memref<20xf32>
  memref.store %v, %a[%i] : memref<25xf32>
  memref.store %v, %b[%i] : memref<10xf32>
  memref.store %v, %a[%i] : memref<25xf32>
  memref.store %v, %c[%i] : memref<20xf32>
  memref.store %v, %b[%i] : memref<10xf32>
  return
}

// -----

// Each iteration starts from the same top.
// CHECK-LABEL: @reclaimed
// CHECK:       scf.for %i = %n to %n step %n {
// CHECK:       cluster.check{{.*}}the arena for buffers of run-time size is full
// CHECK:       cluster.buffer_at
func.func @reclaimed(%v: f32, %n: index) {
  scf.for %i = %n to %n step %n {
    %a = memref.alloc(%i) : memref<?xf32>
    memref.store %v, %a[%i] : memref<?xf32>
  }
  return
}

// -----

// A buffer that the next iteration can reach is stepped over, so its range is carried along.
// CHECK-LABEL: @carried
// CHECK:       scf.for {{.*}} -> (memref<4xf32>, index, index)
// CHECK:       cluster.check
func.func @carried(%start: memref<4xf32>, %n: index) {
  %r = scf.for %i = %n to %n step %n iter_args(%old = %start) -> memref<4xf32> {
    %new = memref.alloc() : memref<4xf32>
    %v = memref.load %old[%i] : memref<4xf32>
    memref.store %v, %new[%n] : memref<4xf32>
    scf.yield %new : memref<4xf32>
  }
  return
}
