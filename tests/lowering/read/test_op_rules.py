import pytest

from tests.support.reading import refusal

GENERIC = """linalg.generic {indexing_maps = [affine_map<(i, j) -> (%s)>], iterator_types =
    ["parallel", "parallel"]} outs(%%m : memref<4x6xf32>) { ^bb0(%%e: f32): linalg.yield %s }"""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (GENERIC % ("i, j", "%n : index"), "linalg.yield of (f32), not (index)"),
        (GENERIC % ("i, i + j", "%e : f32"), "d1 alone"),
        ("%r = tensor.extract %t[%n] : tensor<4x6xf32>", "2 indices"),
        ("%r = memref.load %m[%n] : memref<4x6xf32>", "2 indices"),
        (
            "%r = memref.subview %m[1, 0] [1, 2] [1, 1] : memref<4x6xf32> to memref<2xf32>",
            "offset 6",
        ),
        (
            "%r = memref.subview %m[0, 0] [2, 1] [1, 1] : memref<4x6xf32> to memref<2xf32>",
            "stride 6",
        ),
        (") garbage", "expected an op, not `)`"),
        ("%r = tensor.empty() : tensor<?xf32>", "1 sizes"),
        (
            "%r = tensor.extract_slice %t[2, 0] [3, 6] [1, 1] : tensor<4x6xf32> to tensor<3x6xf32>",
            "from 2 to 4",
        ),
        (
            "%r = tensor.extract_slice %t[0, 0] [3, 6] [1, 1] : tensor<4x6xf32> to tensor<2x6xf32>",
            "the slice's sizes",
        ),
        (
            "%r = tensor.collapse_shape %t [[0, 1]] : tensor<4x6xf32> into tensor<25xf32>",
            "multiply to 25",
        ),
        ("%r = tensor.from_elements %n, %n : tensor<3xindex>", "each element once"),
        ("%r = memref.cast %m : memref<4x6xf32> to memref<4x5xf32>", "memref.cast is invalid"),
        ("%r = arith.addf %n, %n : index", "arith.addf is invalid"),
        ("%r = arith.addi %r, %n : index", "%r is used before it is defined"),
        (
            "%r = scf.for %i = %n to %n step %n iter_args(%a = %n) -> index { }",
            "scf.for is invalid",
        ),
        ('%r = "tensor.dim"() : () -> index', "tensor.dim is invalid"),
        (
            '"linalg.matmul"(%m) : (memref<4x6xf32>) -> ()',
            "linalg.matmul is invalid: expected 3 operands",
        ),
        ("%r = memref.get_global @f : memref<f32>", "to be a memref.global"),
        ("vector.print %n : index", "unsupported op vector.print"),
        (
            "%r = bufferization.to_tensor %m : memref<4x6xf32> to tensor<4x6xf32>",
            "all tensors or all memrefs",
        ),
    ],
)
def test_an_invalid_op_is_refused_at_its_line(line, cause):
    message = refusal(
        f"func.func @f(%t: tensor<4x6xf32>, %m: memref<4x6xf32>, %n: index) {{\n{line}\nreturn }}"
    )
    assert message.startswith("m.mlir:2: ") and cause in message
