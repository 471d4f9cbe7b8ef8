"""A `scipy.sparse` matrix as the arguments that stand for a CSR tensor (docs/sparse.md)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from snitch_backend.arrays import DTYPES
from snitch_backend.errors import InputError
from snitch_lowering.analysis.signature import Parameter


def _indices(indices: np.ndarray, parameter: Parameter, label: str) -> np.ndarray:
    dtype = DTYPES[parameter.element]
    if indices.size and indices.max() >> min(8 * dtype.itemsize, 31):
        raise InputError(
            f"{label} has the index {indices.max():,}, which does not fit {parameter.element}; "
            "raise posWidth or crdWidth in its encoding"
        )
    return indices.astype(dtype)


def expanded(
    values: Sequence[Any], parameters: Sequence[Parameter], notes: Sequence[Mapping[str, Any]]
) -> list[Any]:
    """Each sparse matrix as its arrays. `notes` say where the function takes those."""
    shapes, found = {note["position"]: note["shape"] for note in notes}, list[Any]()
    for number, value in enumerate(values):
        if not hasattr(value, "tocsr"):
            found.append(value)
            continue
        label, position = f"argument {number}", len(found)
        if (shape := shapes.get(position)) is None:
            raise InputError(
                f"{label} is a sparse matrix, but its type has no CSR encoding; give it one, or "
                "pass `toarray()`"
            )
        if len(value.shape) != 2 or any(
            n not in (None, m) for n, m in zip(shape, value.shape, strict=True)
        ):
            wanted = " x ".join("?" if n is None else str(n) for n in shape)
            raise InputError(
                f"{label} must be a matrix of {wanted}, but has the shape {value.shape}"
            )
        matrix = value.tocsr()
        found.append(_indices(matrix.indptr, parameters[position], label))
        found.append(_indices(matrix.indices, parameters[position + 1], label))
        found += [matrix.data, matrix.shape[1]] if shape[1] is None else [matrix.data]
    return found
