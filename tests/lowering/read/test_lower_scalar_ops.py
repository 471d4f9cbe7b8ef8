import numpy as np
import pytest

from tests.support.reading import check, refusal


def test_classes_of_floats():
    tests = "\n".join(
        f"%{name} = math.{name} %x : tensor<6xf32>"
        for name in ("isnan", "isinf", "isfinite", "isnormal")
    )
    flags = ", ".join(["tensor<6xi1>"] * 4)
    text = f"""func.func @f(%x: tensor<6xf32>) -> ({flags}, tensor<6xf32>) {{
      {tests}
      %flushed = arith.flush_denormals %x : tensor<6xf32>
      return %isnan, %isinf, %isfinite, %isnormal, %flushed : {flags}, tensor<6xf32>
    }}"""
    x = np.float32([np.nan, -np.inf, 0, 1e-40, 2.0**-126, -3])
    check(
        text,
        (
            [x],
            [np.isnan(x), np.isinf(x), np.isfinite(x), [0, 0, 0, 0, 1, 1], x * [1, 1, 1, 0, 1, 1]],
        ),
    )


def test_clamp_sincos_and_remainder():
    text = """func.func @f(%x: f64, %low: f64, %high: f64) -> (f64, f64, f64, f64) {
      %c = math.clampf %x to [%low, %high] fastmath<nnan> : f64
      %sin, %cos = math.sincos %x : f64
      %r = arith.remf %x, %high : f64
      return %c, %sin, %cos, %r : f64, f64, f64, f64
    }"""
    calls = (
        ([x, -1.0, 2.0], [np.clip(x, -1, 2), np.sin(x), np.cos(x), np.fmod(x, 2)])
        for x in (-3.5, 0.5, 7.0)
    )
    check(text, *calls, rtol=1e-15)


def test_directed_rounding():
    modes = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
    lines = "\n".join(f"%{mode} = arith.truncf %x {mode} : f32 to f16" for mode in modes)
    types = ", ".join(["f16"] * 5)
    text = (
        f"func.func @f(%x: f32) -> ({types}) {{ {lines}\n return %{', %'.join(modes)} : {types} }}"
    )
    check(
        text,
        ([np.float32(2049)], [2048, 2048, 2050, 2048, 2050]),
        ([np.float32(-2051.5)], [-2052, -2052, -2050, -2050, -2052]),
        ([np.float32(1e9)], [np.inf, 65504, np.inf, 65504, np.inf]),
    )


def test_index_dialect_and_unsigned_casts():
    text = """func.func @f(%byte: i8, %n: index) -> (index, i1, i64, index, i8, i1) {
      %u = index.castu %byte : i8 to index
      %three = index.constant 3
      %q = index.ceildivs %u, %three
      %less = index.cmp ult(%q, %n)
      %wide = arith.index_castui %n : index to i64
      %bits = index.sizeof
      %one = arith.constant 1 : i8
      %d, %borrow = arith.subui_extended %one, %byte : i8, i1
      return %q, %less, %wide, %bits, %d, %borrow : index, i1, i64, index, i8, i1
    }"""
    check(text, ([np.int8(-3), -1], [85, True, 2**32 - 1, 32, 4, True]), current=False)


@pytest.mark.parametrize("end", ["9223372036854775807", "4294967296"])
def test_a_large_index_means_the_end(end):
    text = """func.func @f(%n: index) -> index {
      %end = arith.constant END : index
      %least = arith.minsi %n, %end : index
      return %least : index
    }"""
    check(text.replace("END", end), ([7], [7]))
    message = refusal(text.replace("END", end).replace("minsi", "floordivsi"))
    assert (
        f"m.mlir:2: the index {end} overflows the device's 32 bits in arith.floordivsi" in message
    )


def test_an_i64_saturates_on_its_way_to_an_index():
    text = """func.func @f(%x: tensor<9xi64>, %y: tensor<?xf32>) -> (tensor<9xi64>, tensor<9xi64>,
        index, index, i1) {
      %i = arith.index_cast %x : tensor<9xi64> to tensor<9xindex>
      %signed = arith.index_cast %i : tensor<9xindex> to tensor<9xi64>
      %u = arith.index_castui %x : tensor<9xi64> to tensor<9xindex>
      %unsigned = arith.index_castui %u : tensor<9xindex> to tensor<9xi64>
      %far = arith.constant -10000000000 : i64
      %folded = arith.index_cast %far : i64 to index
      %c0 = arith.constant 0 : index
      %n = tensor.dim %y, %c0 : tensor<?xf32>
      %wide = arith.index_cast %n : index to i64
      %most = arith.constant 2147483647 : i64
      %sum = arith.addi %wide, %most : i64
      %size = arith.index_cast %sum : i64 to index
      %back = arith.index_cast %size : index to i64
      %same = arith.cmpi eq, %back, %sum : i64
      return %signed, %unsigned, %folded, %size, %same
        : tensor<9xi64>, tensor<9xi64>, index, index, i1
    }"""
    x = np.int64([0, -1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32 + 5, 2**63 - 1, -(2**63)])
    signed, unsigned = x.clip(-(2**31), 2**31 - 1), np.minimum(x.view(np.uint64), 2**32 - 1)
    check(text, ([x, np.float32([1, 2])], [signed, unsigned, -(2**31), 2**31 - 1, False]))
