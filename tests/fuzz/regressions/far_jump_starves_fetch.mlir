// {"options": {}, "slack": {}}
func.func @f(%x: tensor<?xf32>, %n: i32) -> tensor<?xf32> {
      %one = arith.constant 1 : i32
      cf.br ^loop(%x, %one : tensor<?xf32>, i32)
    ^end:
      %r = arith.subf %doubled, %t : tensor<?xf32>
      return %r : tensor<?xf32>
    ^loop(%t: tensor<?xf32>, %i: i32):
      %doubled = arith.addf %t, %t : tensor<?xf32>
      %j = arith.addi %i, %one : i32
      %more = arith.cmpi slt, %i, %n : i32
      cf.cond_br %more, ^loop(%doubled, %j : tensor<?xf32>, i32), ^end
    }