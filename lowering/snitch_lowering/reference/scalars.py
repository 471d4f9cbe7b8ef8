"""The ops of `arith` and `math`, on arrays that hold one element for each of many iterations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from snitch_lowering.analysis.arrays import Array, DType, dtype_of, to_array
from snitch_lowering.analysis.ranges import INDEX_MAX, INDEX_MIN
from snitch_lowering.reference import floats, integers
from snitch_lowering.reference.integers import signed, unsigned, wrap


def number(op: Operation, name: str) -> int:
    value = op.get_attr_or_prop(name)
    return value.value.data if isinstance(value, IntegerAttr) else 0


def _index_cast(x: Array, to: DType) -> Array:
    """An i64 saturates on its way to an index, which has 64 bits where models come from."""
    return wrap(x.clip(INDEX_MIN, INDEX_MAX) if x.itemsize == 8 else signed(x), to)


_CASTS: dict[str, Callable[[Array, DType], Array]] = {
    "arith.bitcast": lambda x, to: x.view(to),
    "arith.extf": lambda x, to: x.astype(to),
    "arith.extsi": lambda x, to: wrap(signed(x), to),
    "arith.extui": lambda x, to: wrap(unsigned(x), to),
    "arith.fptosi": lambda x, to: wrap(x.astype(np.float64).astype(np.int64), to),
    "arith.fptoui": lambda x, to: wrap(x.astype(np.float64).astype(np.uint64), to),
    "arith.index_cast": _index_cast,
    "arith.sitofp": lambda x, to: floats.from_integer(signed(x), to),
    "arith.trunci": wrap,
    "arith.uitofp": lambda x, to: floats.from_integer(unsigned(x), to),
}


def _select(op: Operation, condition: Array, x: Any, y: Any) -> Any:
    """One flag may also pick between tensors or buffers."""
    return np.where(condition, x, y) if condition.ndim else x if condition else y


SCALAR_OPS: dict[str, Callable[..., Any]] = (
    {
        name: lambda op, *xs, function=function: function(*xs)
        for name, function in (integers.INTEGER_OPS | floats.FLOAT_OPS).items()
    }
    | {
        name: lambda op, x, cast=cast: cast(x, dtype_of(op.results[0].type))
        for name, cast in _CASTS.items()
    }
    | {
        "arith.cmpf": lambda op, x, y: floats.compare(number(op, "predicate"), x, y),
        "arith.cmpi": lambda op, x, y: integers.compare(number(op, "predicate"), x, y),
        "arith.constant": lambda op: to_array(op.value),
        "arith.select": _select,
        "arith.truncf": lambda op, x: floats.narrow(
            x, dtype_of(op.results[0].type), number(op, "roundingmode")
        ),
    }
)
"""Each takes the op and its operands, and gives its result or a tuple of them."""
