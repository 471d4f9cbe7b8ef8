import numpy as np
import pytest

from tests.support.reading import evaluated, refusal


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
        ("dense<4294967296>", "2xindex", "32 bits"),
        ("dense_resource<__elided__>", "2xi8", "were elided"),
        ('opaque<"elided_large_const", "0xDEADBEEF">', "2xi8", "were elided"),
        ('dense_resource<"a b">', "3xi16", "holds 4 bytes, but its type needs 6"),
    ],
)
def test_wrong_constants(value, of, cause):
    message = refusal(returning(value, f"tensor<{of}>", resources("01000200")))
    assert message.startswith("m.mlir:2: ") and cause in message
