import numpy as np
import pytest

from snitch_lowering.read import read
from snitch_lowering.reference import Evaluator
from tests.support.reading import refusal
from tests.support.running import compiled


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("memref<2x3xsi8, 1>", "memref<2x3xi8>"),
        ("memref<2x3xf32, affine_map<(i, j) -> (i, j)>>", "memref<2x3xf32>"),
        (
            "memref<2x3xf32, affine_map<(i, j)[o, s] -> (i * s + o + j * 2)>>",
            "memref<2x3xf32, strided<[?, 2], offset: ?>>",
        ),
        ("memref<f32, #hal.descriptor_type<storage_buffer>>", "memref<f32>"),
    ],
)
def test_types(written, normal):
    function = Evaluator(read(f"func.func @f(%x: {written}) {{ return }}")).function
    assert [str(of) for of in function.function_type.inputs] == [normal]


def test_an_unsigned_result_stays_unsigned_for_the_caller():
    program = compiled("""func.func @f(%x: tensor<2xui8>) -> tensor<2xui8> {
      %k = arith.constant dense<[200, 1]> : tensor<2xui8>
      %a, %b = builtin.unrealized_conversion_cast %x, %k : tensor<2xui8>, tensor<2xui8> to
          tensor<2xi8>, tensor<2xi8>
      %s = arith.addi %a, %b : tensor<2xi8>
      %r = tensor.bitcast %s : tensor<2xi8> to tensor<2xui8>
      return %r : tensor<2xui8>
    }""")
    assert program(np.uint8([50, 254])).tolist() == [250, 255]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("tensor<4xi4>", "type i4 is not supported; use one of f64"),
        ("complex<f32>", "type complex<f32> is not supported"),
        ("vector<4xf32>", "type vector<4xf32> is not supported"),
        ("!quant.uniform<i8:f32, 0.5>", "is not supported"),
        ("tensor<*xf32>", "has no rank"),
        ("memref<8xf32, affine_map<(i) -> (i floordiv 4, i mod 4)>>", "use a strided<...> layout"),
        ("memref<8xf32, strided<[1, 1]>>", "one stride for each dimension"),
        ("memref<8xf32, strided<[4294967296]>>", "overflows the device's 32-bit"),
    ],
)
def test_unsupported_types(written, cause):
    message = refusal(f"\nfunc.func @f(%x: {written}) {{ return }}")
    assert message.startswith("m.mlir:2: ") and cause in message
