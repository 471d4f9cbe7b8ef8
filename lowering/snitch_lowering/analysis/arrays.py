"""MLIR's element types and constants as NumPy's types and arrays."""

from math import isnan
from typing import Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    BFloat16Type,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    Float8E4M3Type,
    Float8E5M2Type,
    Float16Type,
    Float32Type,
    Float64Type,
    FloatAttr,
    FloatData,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
)
from xdsl.ir import Attribute

from snitch_lowering.analysis.operations import element_of

Array = NDArray[Any]
DType = np.dtype[Any]

_BY_CLASS: dict[type[Attribute], DType] = {
    Float64Type: np.dtype(np.float64),
    Float32Type: np.dtype(np.float32),
    Float16Type: np.dtype(np.float16),
    BFloat16Type: np.dtype(ml_dtypes.bfloat16),
    Float8E5M2Type: np.dtype(ml_dtypes.float8_e5m2),
    Float8E4M3Type: np.dtype(ml_dtypes.float8_e4m3),
    IndexType: np.dtype(np.int32),
}
_BY_WIDTH: dict[int, DType] = {1: np.dtype(bool)} | {
    8 * size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)
}


def is_supported(element: Attribute) -> bool:
    if isinstance(element, IntegerType):
        return element.bitwidth in _BY_WIDTH
    return type(element) in _BY_CLASS


def dtype_of(of: Attribute) -> DType:
    """How the device holds an element: integers are signed, i1 is `bool` and index `int32`."""
    element = element_of(of)
    if isinstance(element, IntegerType):
        return _BY_WIDTH[element.bitwidth]
    return _BY_CLASS[type(element)]


def stored_dtype(of: Attribute) -> DType:
    """How a dense attribute holds an element, which for an index is in 64 bits."""
    return np.dtype(np.int64) if isinstance(element_of(of), IndexType) else dtype_of(of)


def round_to_odd(rounded: Array, error: Array) -> Array:
    """Of the two neighbours of the exact `rounded + error`, the one whose last bit is set.

    Rounding that to a format at least two bits shorter equals rounding the exact value once.
    """
    even = rounded.view(f"u{rounded.itemsize}") & 1 == 0
    toward = np.where(error > 0, np.inf, -np.inf).astype(rounded.dtype)
    inexact = (error > 0) | (error < 0)
    return np.where(even & inexact & np.isfinite(rounded), np.nextafter(rounded, toward), rounded)


def round_to(values: Array, dtype: DType) -> Array:
    """Convert floats with one rounding. ml_dtypes rounds an f64 twice, through f32."""
    with np.errstate(all="ignore"):
        if dtype.type.__module__ == ml_dtypes.__name__ and values.dtype == np.float64:
            single = np.asarray(values, np.float32)
            values = round_to_odd(single, values - single)
        return values.astype(dtype, copy=False)


def _recoded_nan(nan: Array, to: DType) -> Array:
    """With its sign and the leading bits of its payload, which a conversion would change."""
    bits, old, new = int(nan.view(f"u{nan.itemsize}")), *map(ml_dtypes.finfo, (nan.dtype, to))
    payload = (bits % (1 << old.nmant) << new.nmant) >> old.nmant
    top = (bits >> old.bits - 1 << new.nexp) + (1 << new.nexp) - 1
    return np.array(top << new.nmant | payload, f"u{to.itemsize}").view(to)


def to_array(constant: Attribute) -> Array:
    """The value of an `arith.constant` or a global. A dense one is read-only, and not copied."""
    if isinstance(constant, IntegerAttr):
        bits = np.array(constant.value.data % (1 << 64), np.uint64)
        return bits.astype(dtype_of(constant.get_type()))
    if isinstance(constant, FloatAttr):
        convert = _recoded_nan if isnan(constant.value.data) else round_to
        return convert(np.array(constant.value.data), dtype_of(cast(FloatAttr, constant).type))
    dense = cast(DenseIntOrFPElementsAttr, constant)
    element = dense.get_element_type()
    # xDSL writes true as 0xFF, which is not a valid NumPy bool.
    stored = np.dtype(np.int8) if dtype_of(element) == np.bool_ else stored_dtype(element)
    values = np.frombuffer(dense.data.data, stored).reshape(dense.get_shape())
    return values.astype(dtype_of(element), copy=False)


def to_attribute(
    values: Array, of: Attribute
) -> IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr:
    """The constant of type `of`, a scalar or a tensor of static shape, that holds `values`."""
    if isinstance(of, TensorType):
        stored = np.asarray(values).astype(stored_dtype(of), copy=False)
        whole = np.broadcast_to(stored, of.get_shape())
        return DenseIntOrFPElementsAttr(cast(Any, of), BytesAttr(whole.tobytes()))
    if isinstance(of, IntegerType | IndexType):
        return IntegerAttr(int(values), cast(IntegerType, of))
    if values != values:  # xDSL's constructor would drop the payload.
        nan = _recoded_nan(np.asarray(values, dtype_of(of)), np.dtype(np.float64))
        return FloatAttr.new([FloatData(float(nan)), of])
    return FloatAttr(float(values), cast(Float64Type, of))
