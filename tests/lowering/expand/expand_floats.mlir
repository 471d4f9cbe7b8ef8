// RUN: snitchc opt %s -p expand-floats | filecheck %s

// CHECK-LABEL: @fused
// CHECK-NEXT: %[[R:.*]] = fpu.instruction "fnmsub.d"(%a, %b, %c)
// CHECK-NEXT: return %[[R]]
func.func @fused(%a: f64, %b: f64, %c: f64) -> f64 {
  %p = arith.mulf %a, %b : f64
  %r = arith.subf %c, %p : f64
  return %r : f64
}

// Arithmetic that ends in a rounding to an integer keeps its own roundings.
// CHECK-LABEL: @quantized
// CHECK-NEXT: "fmul.s"
// CHECK-NEXT: "fadd.s"
// CHECK-NEXT: "fcvt.w.s"{{.*}} rounding 1
// CHECK-NEXT: arith.trunci
func.func @quantized(%x: f32, %scale: f32, %zero_point: f32) -> i8 {
  %p = arith.mulf %x, %scale : f32
  %s = arith.addf %p, %zero_point : f32
  %r = arith.fptosi %s : f32 to i8
  return %r : i8
}

// An i64 that was widened from a byte takes one conversion.
// CHECK-LABEL: @dequantized
// CHECK: arith.trunci
// CHECK-NEXT: %[[F:.*]] = fpu.instruction "fcvt.s.w"
// CHECK-NEXT: return %[[F]]
func.func @dequantized(%q: i8) -> f32 {
  %zero_point = arith.constant -5 : i64
  %wide = arith.extsi %q : i8 to i64
  %centred = arith.subi %wide, %zero_point : i64
  %r = arith.sitofp %centred : i64 to f32
  return %r : f32
}

// Scalar code compares in an integer register, and its select is left alone.
// CHECK-LABEL: @chosen
// CHECK-NEXT: %[[C:.*]] = fpu.instruction "fle.d"(%b, %a)
// CHECK-NEXT: arith.select %[[C]], %c, %a
func.func @chosen(%a: f64, %b: f64, %c: f64) -> f64 {
  %p = arith.cmpf oge, %a, %b : f64
  %r = arith.select %p, %c, %a : f64
  return %r : f64
}

// CHECK-LABEL: @packed
// CHECK-NEXT: "vfadd.h"(%a, %b)
func.func @packed(%a: vector<4xf16>, %b: vector<4xf16>) -> vector<4xf16> {
  %r = arith.addf %a, %b : vector<4xf16>
  return %r : vector<4xf16>
}
