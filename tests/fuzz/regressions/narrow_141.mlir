// {"options": {"machine": {"clusters": 4, "first_hart_id": 0, "dram_ports": 2}}, "slack": {"out0": [0, false]}, "rounds": false, "dividing": 141, "types": ["float8_e4m3"]}
func.func @main(%a0: tensor<23x1xf8E4M3>) -> tensor<23x24xf16> {
  %a1 = arith.constant dense<"0xc8403844b800c83840c4c0c040c0b84000c0c84838c4c040"> : tensor<24x1xf8E4M3>
  %zeros = arith.constant dense<0.0> : tensor<23x24xf16>
  %y = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a0, %a1 : tensor<23x1xf8E4M3>, tensor<24x1xf8E4M3>) outs(%zeros : tensor<23x24xf16>) {
  ^bb0(%x0: f8E4M3, %x1: f8E4M3, %sum: f16):
    %f0 = arith.extf %x0 : f8E4M3 to f16
    %f1 = arith.extf %x1 : f8E4M3 to f16
    %p = arith.mulf %f0, %f1 : f16
    %r = arith.addf %sum, %p : f16
    linalg.yield %r : f16
  } -> tensor<23x24xf16>
  return %y : tensor<23x24xf16>
}
