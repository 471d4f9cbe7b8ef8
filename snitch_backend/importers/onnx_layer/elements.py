"""Element types, as NumPy names them and as IREE is given them."""

import ml_dtypes
import numpy as np

BOOL, INT8, INT32, INT64 = map(np.dtype, ("bool", "int8", "int32", "int64"))
UINT8, FLOAT32, FLOAT64 = map(np.dtype, ("uint8", "float32", "float64"))

_FLOATS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_PACKED = ("int4", "uint4", "int2", "uint2")
"""Quantized values may have these types inside a model, where each takes a byte."""


class Unsupported(Exception):
    """Says what about the current node is refused, and what to do about it."""


def is_float(dtype: np.dtype) -> bool:
    return dtype.name in _FLOATS


def is_unsigned(dtype: np.dtype) -> bool:
    return dtype.name.startswith("uint")


def is_packed(dtype: np.dtype) -> bool:
    return dtype.name in _PACKED


def limits(dtype: np.dtype) -> tuple[float, float]:
    """The least and the greatest value."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def widened(dtype: np.dtype) -> np.dtype:
    """The float type in which to compute on values of `dtype`."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def storage(dtype: np.dtype) -> np.dtype:
    """IREE loses the sign of unsigned types, so it only ever sees the same bits as signed."""
    if dtype == BOOL or is_float(dtype):
        return dtype
    if dtype.kind not in "iu" and not is_packed(dtype):
        name = "string" if dtype.kind in "OUST" else dtype.name
        raise Unsupported(f"the element type {name} is not supported; cast it to one that is")
    return np.dtype(f"int{8 * dtype.itemsize}")


def mlir_type(dtype: np.dtype, signed: str = "i") -> str:
    """The torch dialect spells its integers with `signed` = "si"."""
    if dtype == BOOL:
        return "i1"
    return _FLOATS.get(dtype.name) or f"{signed}{8 * storage(dtype).itemsize}"
