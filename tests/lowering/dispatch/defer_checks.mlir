// RUN: snitchc opt %s -p read-stage,flatten-stage,form-dispatches,defer-checks | filecheck %s

// CHECK:       cluster.dispatch
// CHECK-NOT:   cluster.check
// CHECK:       } else {
// CHECK-NEXT:  memref.store
// CHECK:       nest.yield
// CHECK:       memref.load
// CHECK:       cluster.check{{.*}}"not set"
func.func @main(%x: memref<100xi1>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : memref<100xi1>) {
  ^bb0(%v: i1):
    cf.assert %v, "not set"
    linalg.yield %v : i1
  }
  return
}
