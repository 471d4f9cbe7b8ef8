// Solves a x = b for a symmetric positive definite matrix, until |a x - b|^2 is at most %limit.
#csr = #sparse_tensor.encoding<{ map = (i, j) -> (i : dense, j : compressed) }>
!matrix = tensor<576x576xf64, #csr>
!vector = tensor<576xf64>

func.func private @dot(%x: !vector, %y: !vector) -> f64 {
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.dot ins(%x, %y : !vector, !vector) outs(%zero : tensor<f64>) -> tensor<f64>
  %value = tensor.extract %sum[] : tensor<f64>
  return %value : f64
}

// factor * x + y
func.func private @axpy(%factor: f64, %x: !vector, %y: !vector) -> !vector {
  %factors = tensor.splat %factor : !vector
  %scaled = arith.mulf %factors, %x : !vector
  %sum = arith.addf %scaled, %y : !vector
  return %sum : !vector
}

func.func @solve(%a: !matrix, %b: !vector, %limit: f64) -> (!vector, i32) {
  %zeros = arith.constant dense<0.0> : !vector
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %start = func.call @dot(%b, %b) : (!vector, !vector) -> f64
  %end:5 = scf.while (%x = %zeros, %r = %b, %p = %b, %error = %start, %steps = %none)
      : (!vector, !vector, !vector, f64, i32) -> (!vector, !vector, !vector, f64, i32) {
    %more = arith.cmpf ogt, %error, %limit : f64
    scf.condition(%more) %x, %r, %p, %error, %steps : !vector, !vector, !vector, f64, i32
  } do {
  ^bb0(%x: !vector, %r: !vector, %p: !vector, %error: f64, %steps: i32):
    %ap = linalg.matvec ins(%a, %p : !matrix, !vector) outs(%zeros : !vector) -> !vector
    %curvature = func.call @dot(%p, %ap) : (!vector, !vector) -> f64
    %alpha = arith.divf %error, %curvature : f64
    %minus_alpha = arith.negf %alpha : f64
    %next_x = func.call @axpy(%alpha, %p, %x) : (f64, !vector, !vector) -> !vector
    %next_r = func.call @axpy(%minus_alpha, %ap, %r) : (f64, !vector, !vector) -> !vector
    %next_error = func.call @dot(%next_r, %next_r) : (!vector, !vector) -> f64
    %beta = arith.divf %next_error, %error : f64
    %next_p = func.call @axpy(%beta, %p, %next_r) : (f64, !vector, !vector) -> !vector
    %next_steps = arith.addi %steps, %one : i32
    scf.yield %next_x, %next_r, %next_p, %next_error, %next_steps
        : !vector, !vector, !vector, f64, i32
  }
  return %end#0, %end#4 : !vector, i32
}
