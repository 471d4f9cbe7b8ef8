import numpy as np
import pytest

from snitch_lowering.printing import module_text
from snitch_lowering.read import read
from tests.support.reading import check, evaluated, refusal


def returning(value, of, trailer=""):
    return (
        f"func.func @f() -> {of} {{\n %c = arith.constant {value}"
        f" : {of}\n return %c : {of} }}\n{trailer}"
    )


def resources(digits):
    return (
        f'{{-#\n dialect_resources: {{ builtin: {{ other: "0x0400000000",'
        f' "a b": "0x04000000{digits}" }} }}\n#-}}'
    )


@pytest.mark.parametrize(
    ("value", "of", "want"),
    [
        ("dense<[[1.5, 0xFF800000], [-2.0e+01, 3.]]>", "2x2xf32", [[1.5, -np.inf], [-20, 3]]),
        ("dense<[1, // a > comment\r\n -1, 255]>", "3xi8", [1, -1, -1]),
        ("dense<0x7FC0>", "2xbf16", [np.nan] * 2),
        ("dense<1.00390626>", "1xbf16", [1.0078125]),
        ("dense<[true, false]>", "2xi1", [1, 0]),
        ("dense<[-3, 4]>", "2xindex", [-3, 4]),
        ("dense<>", "0x3xf32", np.zeros((0, 3))),
        ('dense<"0x0100FEFF">', "2xi16", [1, -2]),
        ('dense<"0x0700">', "3xi16", [7] * 3),
        ('dense<"0x0501">', "9xi1", [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ('dense<"0x010001">', "3xi1", [1, 0, 1]),
        ('dense_resource<"a b">', "2xi16", [1, 2]),
    ],
)
def test_constants(value, of, want):
    (got,) = evaluated(returning(value, f"tensor<{of}>", resources("01000200")))
    np.testing.assert_array_equal(got.astype(float), want)


@pytest.mark.parametrize(
    ("value", "of", "cause"),
    [
        ("dense<[1, 2, 3]>", "2xi8", "lists 3 elements, but its type has 2"),
        ("dense<[[1, 2, 3], [4, 5, 6]]>", "3x2xi8", "not nested as its shape says"),
        ("dense<256>", "2xi8", "256 does not fit in 8 bits"),
        ("dense<[1.5, 2]>", "2xi8", "is wrong"),
        ("dense<[nan, 1_0]>", "2xf32", "is wrong"),
        ('dense<"0x010">', "2xi8", "pairs of hexadecimal digits"),
        ("dense<1>", "?xi8", "needs a static shape"),
        ("dense<1>", "2000000000xi8", "which is the limit"),
        ("dense_resource<__elided__>", "2xi8", "were elided"),
        ('opaque<"elided_large_const", "0xDEADBEEF">', "2xi8", "were elided"),
        ('dense_resource<"a b">', "3xi16", "holds 4 bytes, but its type needs 6"),
    ],
)
def test_wrong_constants(value, of, cause):
    message = refusal(returning(value, f"tensor<{of}>", resources("01000200")))
    assert message.startswith("m.mlir:2: ") and cause in message


def test_one_byte_is_a_splat_of_flags():
    assert evaluated(returning('dense<"0x01">', "tensor<4xi1>"))[0].tolist() == [True] * 4


def test_the_key_of_a_resource_may_have_escapes():
    blob = r"""{-# dialect_resources: { builtin: { "g\C3\A9\"": "0x040000000000803F" } } #-}"""
    assert evaluated(returning(r"""dense_resource<"gé\22">""", "tensor<1xf32>", blob)) == [1]


@pytest.mark.parametrize(
    ("of", "bits"), [("bf16", 0xFFFF), ("f16", 0x7C01), ("f32", 0x7F800001), ("f64", -2)]
)
def test_a_nan_keeps_its_bits(of, bits):
    width = int(of[-2:])
    number, word = f"0x{bits % (1 << width):X}", f"i{width}"
    text = f"""func.func @f(%flag: i1, %x: {of}) -> ({word}, {word}, tensor<3x{word}>) {{
      %nan = arith.constant {number} : {of}
      %splat = arith.constant dense<{number}> : tensor<3x{of}>
      %chosen = arith.select %flag, %nan, %x : {of}
      %a = arith.bitcast %nan : {of} to {word}
      %b = arith.bitcast %chosen : {of} to {word}
      %c = arith.bitcast %splat : tensor<3x{of}> to tensor<3x{word}>
      return %a, %b, %c : {word}, {word}, tensor<3x{word}>
    }}"""
    assert number.lower() in module_text(read(text)).lower()
    want = np.array(bits).astype(f"i{width // 8}")
    check(text, ([True, 0.0], [want, want, [want] * 3]), current=False)
