import numpy as np

from tests.support.reading import check, ramp


def test_generate_splat_rank_and_bitcast():
    text = """func.func @f(%n: index, %x: f32) -> (tensor<?x3xindex>, tensor<?xi32>) {
      %s = tensor.splat %x[%n] : tensor<?xf32>
      %rank = tensor.rank %s : tensor<?xf32>
      %g = tensor.generate %n {
      ^bb0(%i: index, %j: index):
        %p = arith.muli %i, %j : index
        %q = arith.addi %p, %rank : index
        tensor.yield %q : index
      } : tensor<?x3xindex>
      %bits = tensor.bitcast %s : tensor<?xf32> to tensor<?xi32>
      return %g, %bits : tensor<?x3xindex>, tensor<?xi32>
    }"""
    calls = [
        ([n, np.float32(1)], [np.outer(range(n), range(3)) + 1, [0x3F800000] * n]) for n in (7, 0)
    ]
    check(text, *calls)


def test_padding_that_depends_on_the_position():
    text = """func.func @f(%x: tensor<?xi32>, %low: index) -> tensor<?xi32> {
      %p = tensor.pad %x low[%low] high[1] {
      ^bb0(%i: index):
        %v = arith.index_cast %i : index to i32
        tensor.yield %v : i32
      } : tensor<?xi32> to tensor<?xi32>
      return %p : tensor<?xi32>
    }"""
    check(text, ([np.int32([9, 8]), 3], [[0, 1, 2, 9, 8, 5]]))


def test_gather_and_scatter():
    text = """func.func @f(%x: tensor<4x5x3xf32>, %at: tensor<2x2xi32>) -> (tensor<2x5xf32>,
        tensor<4x5x3xf32>) {
      %g = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<4x5x3xf32>, tensor<2x2xi32>)
          -> tensor<2x5xf32>
      %k = tensor.gather %x[%at] gather_dims([0, 2]) unique : (tensor<4x5x3xf32>, tensor<2x2xi32>)
          -> tensor<2x1x5x1xf32>
      %n = arith.negf %k : tensor<2x1x5x1xf32>
      %s = tensor.scatter %n into %x[%at] scatter_dims([0, 2]) unique
        : (tensor<2x1x5x1xf32>, tensor<4x5x3xf32>, tensor<2x2xi32>) -> tensor<4x5x3xf32>
      return %g, %s : tensor<2x5xf32>, tensor<4x5x3xf32>
    }"""
    x = ramp(4, 5, 3)
    negated = x.copy()
    negated[[3, 1], :, [0, 2]] *= -1
    check(text, ([x, np.int32([[3, 0], [1, 2]])], [x[[3, 1], :, [0, 2]], negated]))


def test_pack_and_unpack():
    text = """func.func @f(%x: tensor<5x6xf32>, %pad: f32) -> (tensor<2x3x3x2xf32>,
        tensor<5x6xf32>) {
      %e = tensor.empty() : tensor<2x3x3x2xf32>
      %p = linalg.pack %x padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
        inner_tiles = [3, 2] into %e : tensor<5x6xf32> -> tensor<2x3x3x2xf32>
      %o = tensor.empty() : tensor<5x6xf32>
      %u = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]
        into %o : tensor<2x3x3x2xf32> -> tensor<5x6xf32>
      return %p, %u : tensor<2x3x3x2xf32>, tensor<5x6xf32>
    }"""
    x = ramp(5, 6)
    packed = (
        np.pad(x, [(0, 1), (0, 0)], constant_values=99).reshape(3, 2, 2, 3).transpose(2, 0, 3, 1)
    )
    check(text, ([x, np.float32(99)], [packed, x]))


def test_pack_with_dynamic_sizes():
    text = """func.func @f(%x: tensor<?xf32>, %n: index, %t: index, %pad: f32) -> tensor<?x?xf32> {
      %e = tensor.empty(%n, %t) : tensor<?x?xf32>
      %p = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [%t] into %e
        : tensor<?xf32> -> tensor<?x?xf32>
      return %p : tensor<?x?xf32>
    }"""
    check(text, ([ramp(7), 2, 4, np.float32(9)], [np.append(ramp(7), 9).reshape(2, 4)]))


def test_older_spellings():
    text = """func @f(%x: tensor<?xf32>, %n: index) -> tensor<?x2xf32> {
      %one = constant 1.0 : f32
      %e = linalg.init_tensor [%n, 2] : tensor<?x2xf32>
      %ones = linalg.fill(%one, %e) : f32, tensor<?x2xf32> -> tensor<?x2xf32>
      %m = tensor.expand_shape %x [[0, 1]] : tensor<?xf32> into tensor<?x2xf32>
      %less = cmpf "olt", %m, %ones : tensor<?x2xf32>
      %most = arith.maxf %m, %ones : tensor<?x2xf32>
      %r = select %less, %most, %m : tensor<?x2xi1>, tensor<?x2xf32>
      return %r : tensor<?x2xf32>
    }"""
    check(text, ([ramp(6), 3], [np.maximum(ramp(6), 1).reshape(3, 2)]), current=False)


def test_pack_and_unpack_of_memrefs():
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [4]"
    pack = f"""func.func @f(%a: memref<7x3xf32>, %b: memref<3x2x4xf32>) {{
      %pad = arith.constant 99.0 : f32
      linalg.pack %a padding_value(%pad : f32) {tiling} into %b
        : memref<7x3xf32> -> memref<3x2x4xf32>
      return
    }}"""
    unpack = f"""func.func @f(%b: memref<3x2x4xf32>, %a: memref<7x3xf32>) {{
      linalg.unpack %b {tiling} into %a : memref<3x2x4xf32> -> memref<7x3xf32>
      return
    }}"""
    plain = ramp(7, 3)
    packed = np.pad(plain, ((0, 1), (0, 0)), constant_values=99).T.reshape(3, 2, 4).copy()
    check(pack, ([plain, packed * 0], [packed]))
    check(unpack, ([packed, plain * 0], [plain]))
