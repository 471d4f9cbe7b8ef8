// {"options": {"machine": {"tcdm_bytes": 32768}, "harts": null}, "slack": {}, "rounds": true, "dividing": null}
func.func @main(%a0: tensor<1x16x9x4xf32>) -> (tensor<1x16x9x4xf32>, tensor<1x16x2x5xf32>, tensor<1x16x2x5xf32>) {
%zero = arith.constant 0.0 : f32
%half = arith.constant 0.5 : f32
%low = arith.constant -9.0 : f32
%v1 = arith.constant dense<"0xd16ccf3fe1bf9fbf11cb11bed5bcb3bf35e09fbf264c5dbf891db9bf9ffe523dec2700bf6778a8bf5fb1a83f2ec7d9bfc59b993fcfa9a6beb463ab3f1160413f"> : tensor<16x1x1xf32>
%v2 = tensor.empty() : tensor<1x16x9x4xf32>
%v3 = linalg.fill ins(%zero : f32) outs(%v2 : tensor<1x16x9x4xf32>) -> tensor<1x16x9x4xf32>
%v4 = linalg.depthwise_conv_2d_nchw_chw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%a0, %v1 : tensor<1x16x9x4xf32>, tensor<16x1x1xf32>) outs(%v3 : tensor<1x16x9x4xf32>) -> tensor<1x16x9x4xf32>
%v5 = arith.constant dense<"0xe198bebf4ce1d73fcce823bff54eb7bd0067e7be7d543abf535c833fa5098dbf928a823f24100a3f1de2783d536194be184f933f2e08a4bfabde26bf0a22823f"> : tensor<16x1x1xf32>
%v6 = tensor.empty() : tensor<1x16x9x4xf32>
%v7 = linalg.fill ins(%zero : f32) outs(%v6 : tensor<1x16x9x4xf32>) -> tensor<1x16x9x4xf32>
%v8 = linalg.depthwise_conv_2d_nchw_chw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%v4, %v5 : tensor<1x16x9x4xf32>, tensor<16x1x1xf32>) outs(%v7 : tensor<1x16x9x4xf32>) -> tensor<1x16x9x4xf32>
%v9 = tensor.empty() : tensor<1x16x4x9xf32>
%v10 = linalg.transpose ins(%v8 : tensor<1x16x9x4xf32>) outs(%v9 : tensor<1x16x4x9xf32>) permutation = [0, 1, 3, 2]
%v11 = tensor.pad %v10 low[0, 0, 0, 0] high[0, 0, 1, 1] {
^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
tensor.yield %zero : f32
} : tensor<1x16x4x9xf32> to tensor<1x16x5x10xf32>
%v12 = arith.constant dense<"0x2ff2a7be6660c13e61ee263f4180e9be72eec5bec9d1f7be1cf63b3eb6a8943e4f5b0a3f17a91bbd196522be2220ea3cd44c293e0d84433b6e2042bf082a1d3f9c030a3ff0534f3fda94bc3dd451cabe3e27d73d37fb55be9c3c873e5a2955bfd676e43e9c6517bec764ad3e4533cc3ce40a54bfd20090be764f2dbe96aecbbecde04f3f43f7543ff8ce1a3fa6bccd3e3ab8fa3dbf0c35be8fb24a3f71af043fcc1f0bbe45caa13ed1664f3ceedc9e3e5a65083fa43f513fc5e14dbd277e45bfdc6a0bbf20c21a3f623938be78cc32bff275703ea001a9bcd2140ebeebd147bd1aad09bff61b14bf3ce24cbe663436bfd7f9313c7198adbee8955dbf9953333e"> : tensor<16x2x2xf32>
%v13 = tensor.empty() : tensor<1x16x2x5xf32>
%v14 = linalg.fill ins(%zero : f32) outs(%v13 : tensor<1x16x2x5xf32>) -> tensor<1x16x2x5xf32>
%v15 = linalg.depthwise_conv_2d_nchw_chw {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%v11, %v12 : tensor<1x16x5x10xf32>, tensor<16x2x2xf32>) outs(%v14 : tensor<1x16x2x5xf32>) -> tensor<1x16x2x5xf32>
%v16 = arith.constant dense<"0xd56aed3d12aa393d1f4b733e077df5bd73c4fc3e1c169b3da4a178bcef76993ede820b3efc1c043f4e7984beb720803d1dc6a7be13408d3e4d9bebbe66ef05bf"> : tensor<16xf32>
%v17 = tensor.empty() : tensor<1x16x2x5xf32>
%v18 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%v15, %v16 : tensor<1x16x2x5xf32>, tensor<16xf32>) outs(%v17 : tensor<1x16x2x5xf32>) {
^bb0(%x0: f32, %x1: f32, %x2: f32):
%s = arith.addf %x0, %x1 : f32
 %r = arith.maximumf %s, %zero : f32
 linalg.yield %r : f32
} -> tensor<1x16x2x5xf32>
%v19 = arith.constant dense<"0x6121723f896785bf9a5d133f71e0253e41352e3fe7a81c3e7b9d9dbe7cfc853d5a44f03ebc9b90be4083fbbeff70cdbf27b19ebf44ed2e3fb9b3b6bf9586433e74c88cbf6a77acbf1f16c7bf88901a3f89cecdbf36b01f3f787efe3e2376b93f3cf5b63fccdce23ed8786ebf85d1473fab1f8fbe9a30d2bff4baa1bed121173f6fa49b3fb95c4e3f5fd2c5be7257053eea998ebf71a1eabe721100bf31ae913fe0ac603fdac2d33fa6a56f3e68601c3f99c401bf217f82bf55a8cebe0b3ecfbfe9d2cf3ea11e0ebea25e8b3b90f3a23f3b3869bf7d00a3bfbb8a843f263b9f3f727171bf84239b3f168bd43f7f1c943e28724fbe0658873ebdd4b13fdc1343bd08da3e3f93562e3f2e236c3f275d86bf96121abff57a413f73e5073fcbb2a9bf756d11bf3184933f8b8cd93ece95a93f65efe8bc9a15023c72f66abf0a19b73fa2027d3ffe4bc6bede092d3f2a202b3f9063afbfdd88613f9311ab3f172fd4bf6cb77a3f6955ebbe8661a13fbb0ea73f76d27e3ee4387e3fae71403e125e99bf6180fbbe2c97373fad68083e9244023fcbaca8bfee1bf43d2d7392bf99c3ab3da0509d3f85e120bfb6d1b03ff909bc3d2b469a3f560029bf6d8ba0bf023c833fd72e0b3f463a9bbf3250853c507f93bf8338793f2fa618be7e68893fd432833f6278d93f2efabe3e13ed70bf066d063efb2a65bf926a42bedd8252bf5970cdbc7a9efebd80a5cbbdb839153e4ad19a3ff604c6bf1ebdeabeff61a1bf0a3260bff3bdb2bf553aeabbeb16623f325cb6bf7bb8e43e61a2a6be8da39c3fb74c813e09cf963f6eed5d3fed7d9d3f50306b3fa9ba153f8defa83f27bf3f3f006dcf3f35789abf2305dcbfd48f56bebb22a93f697a603fc8c45c3fb64bd8bfa0c68f3e"> : tensor<1x16x2x5xf32>
%v20 = tensor.empty() : tensor<1x16x2x5xf32>
%v21 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%v18, %v19 : tensor<1x16x2x5xf32>, tensor<1x16x2x5xf32>) outs(%v20 : tensor<1x16x2x5xf32>) {
^bb0(%x0: f32, %x1: f32, %x2: f32):
%s = arith.mulf %x0, %x1 : f32
 %h = arith.mulf %s, %half : f32
 %r = arith.maximumf %s, %h : f32
 linalg.yield %r : f32
} -> tensor<1x16x2x5xf32>
return %v4, %v18, %v21 : tensor<1x16x9x4xf32>, tensor<1x16x2x5xf32>, tensor<1x16x2x5xf32>
}
