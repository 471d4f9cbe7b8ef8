"""NumPy arrays for a signature's parameters: their types, and checks of what a caller gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from snitch_backend.errors import InputError

if TYPE_CHECKING:  # `snitchc sim` uses this module, and should not wait for the compiler to load.
    from snitch_lowering.analysis.signature import Parameter, Signature

DTYPES: dict[str, np.dtype] = {
    "i1": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "index": np.dtype(np.int64),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E4M3": np.dtype(ml_dtypes.float8_e4m3),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
}

RANDOM_SIZE = 4
"""Of each dynamic dimension of a random input."""
MOST_RANDOM_BYTES = 1 << 31

_NOT_NUMPYS = [DTYPES[name] for name in ("bf16", "f8E5M2", "f8E4M3")]
_MOST_RANDOM_DIVISOR = 100
_SHOWN_VALUES = 6
_ELEMENTS = {dtype: name for name, dtype in DTYPES.items() if name != "index"}
_ELEMENTS |= {np.dtype(f"u{size}"): f"ui{8 * size}" for size in (1, 2, 4, 8)}


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype in _NOT_NUMPYS


def dtype_of(parameter: Parameter) -> np.dtype:
    dtype = DTYPES[parameter.element]
    return np.dtype(f"u{dtype.itemsize}") if parameter.unsigned and dtype.kind == "i" else dtype


def device_dtype(parameter: Parameter) -> np.dtype:
    return DTYPES["i32" if parameter.element == "index" else parameter.element]


def describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"


def summary(array: np.ndarray) -> str:
    """In the spelling of `--input`, with the middle of a long array left out."""
    flat, half = array.reshape(-1), _SHOWN_VALUES // 2

    def words(values: np.ndarray) -> list[str]:
        return [str(int(v)) if array.dtype.kind in "biu" else f"{float(v):.6g}" for v in values]

    if flat.size > _SHOWN_VALUES:
        shown = [*words(flat[:half]), "...", *words(flat[-half:])]
    else:
        shown = words(flat)
    return f"{''.join(f'{n}x' for n in array.shape)}{_ELEMENTS[array.dtype]}={' '.join(shown)}"


def reinterpreted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array` as `dtype` if that changes no bits and no meaning; otherwise as it is.

    MLIR's integers have no sign, and NumPy's files hold bf16 and f8 as bytes without a type.
    """
    if array.dtype == dtype:
        return array
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    integers = array.dtype.kind in "iu" and dtype.kind in "iu"
    untyped = array.dtype.type is np.void and dtype in _NOT_NUMPYS
    return (
        array.view(dtype) if (integers or untyped) and array.itemsize == dtype.itemsize else array
    )


def from_python(value: object, dtype: np.dtype) -> np.ndarray:
    """Python numbers have no width, so they take the parameter's. Raises ValueError."""
    numbers = np.asarray(value, dtype=object)
    allowed = (int, float, np.integer, np.floating) if is_float(dtype) else (int, np.integer)
    if not all(isinstance(number, (*allowed, np.bool_)) for number in numbers.flat):
        raise ValueError(f"not every element is {'a number' if is_float(dtype) else 'an integer'}")
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return numbers.astype(np.float64).astype(dtype)
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    for number in numbers.flat:
        if not -(1 << bits - 1) <= int(number) < 1 << bits:
            raise ValueError(f"{number} does not fit in {bits} bits")
    wrapped = [int(number) % (1 << bits) for number in numbers.flat]
    return np.array(wrapped, f"u{dtype.itemsize}").view(dtype).reshape(numbers.shape)


def conform(value: ArrayLike, parameter: Parameter, label: str) -> np.ndarray:
    dtype = DTYPES[parameter.element]
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "__array__"):
        array = reinterpreted(np.asarray(value), dtype)
    else:
        try:
            array = from_python(value, dtype)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{label} must be {parameter}, but {error}") from None
    sizes = zip(parameter.shape, array.shape, strict=False)
    if array.ndim != len(parameter.shape) or any(n not in (None, size) for n, size in sizes):
        raise InputError(f"{label} must be {parameter}, but has the shape {array.shape}")
    if array.dtype != dtype:
        raise InputError(
            f"{label} must be {parameter}, but holds {array.dtype}; convert it to {dtype}"
        )
    if parameter.element == "index" and (array != array.astype(np.int32)).any():
        raise InputError(f"{label} has a value that does not fit the device's 32-bit index")
    return array


def conform_all(values: Sequence[ArrayLike], signature: Signature) -> list[np.ndarray]:
    parameters = signature.arguments
    if len(values) != len(parameters):
        listed = ", ".join(map(str, parameters))
        raise InputError(
            f"{signature.name} takes {len(parameters)} arguments ({listed}), not {len(values)}"
        )
    return [
        conform(value, parameter, f"in{position}" + f" ({parameter.name})" * bool(parameter.name))
        for position, (value, parameter) in enumerate(zip(values, parameters, strict=True))
    ]


def _integer_range(parameter: Parameter, small: bool, divides: bool) -> tuple[int, int]:
    """With both ends. 0 and 1 are valid as most indices, sizes and trip counts."""
    if small or parameter.element == "i1":
        return int(divides), 1
    limits = np.iinfo(device_dtype(parameter))
    return (1, _MOST_RANDOM_DIVISOR) if divides else (limits.min, limits.max)


def random_arguments(
    signature: Signature, seed: int, notes: Iterable[Mapping[str, Any]] = ()
) -> list[np.ndarray]:
    """Floats in [-1, 1), and integers by their use. All are small unless `notes` say otherwise."""
    uses = next((note for note in notes if note["topic"] == "integer_arguments"), None)
    if (total := sum(p.static_bytes or 0 for p in signature.arguments)) > MOST_RANDOM_BYTES:
        raise InputError(f"the arguments take {total:,} B, more than any Snitch cluster's DRAM")
    generator = np.random.default_rng(seed)
    arrays: list[np.ndarray] = []
    for position, parameter in enumerate(signature.arguments):
        shape = tuple(RANDOM_SIZE if size is None else size for size in parameter.shape)
        dtype = DTYPES[parameter.element]
        if is_float(dtype):
            arrays.append(generator.uniform(-1, 1, shape).astype(dtype))
        else:
            small = uses is None or position in uses["small"]
            divides = uses is not None and position in uses["divisors"]
            least, most = _integer_range(parameter, small, divides)
            arrays.append(generator.integers(least, most, shape, dtype, endpoint=True))
    return arrays


def in_order(
    positional: Sequence[ArrayLike], named: Mapping[str, ArrayLike], signature: Signature
) -> list[ArrayLike]:
    """Arguments by position. Those in `named` go by the model's own name, or as `inK`."""
    values, unused = list(positional), dict(named)
    for position, parameter in enumerate(signature.arguments[len(values) :], len(values)):
        keys = [key for key in (parameter.name, f"in{position}") if key in unused]
        if not keys:
            also = f" or `{parameter.name}`" * bool(parameter.name)
            raise InputError(
                f"{signature.name} needs the argument `in{position}`{also}: {parameter}"
            )
        values.append(unused.pop(str(keys[0])))
    if unused:
        raise InputError(f"{signature.name} has no further argument `{next(iter(unused))}`")
    return values
