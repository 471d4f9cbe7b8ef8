"""Arguments and answers as the command line gives them: `.npz` and `.npy` files, and literals."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from snitch_backend.arrays import (
    DTYPES,
    conform_all,
    from_python,
    in_order,
    is_float,
    random_arguments,
)
from snitch_backend.errors import InputError
from snitch_backend.files import StrPath, read_bytes, write_file

if TYPE_CHECKING:  # `snitchc sim` uses this module, and should not wait for the compiler to load.
    from snitch_lowering.analysis.signature import Signature

MOST_BYTES = 1 << 31
"""Of a file, and of the arrays in it together: the largest DRAM."""

_LITERAL = re.compile(r"((?:[0-9]{1,10}x){0,32})(?:[su](?=i[0-9]))?(\w+)=(.*)", re.DOTALL)
_TRUTH = {"true": 1, "false": 0}


@dataclass(frozen=True)
class Call:
    arguments: list[np.ndarray]
    answers: dict[str, np.ndarray] = field(default_factory=dict)
    """By `outK` and `memK`."""


Inputs = Callable[["Signature", Iterable[Mapping[str, Any]]], Call]
"""Makes a call, once the model's signature and the compiler's records are known."""


def given_or_random(arguments: Sequence[ArrayLike] | None, seed: int = 0) -> Inputs:
    if arguments is None:
        return lambda signature, notes: Call(random_arguments(signature, seed, notes))
    if not isinstance(arguments, list | tuple):
        raise InputError(f"arguments must be a list of arrays, not {type(arguments).__name__}")
    return lambda signature, _: Call(conform_all(arguments, signature))


@contextmanager
def _numpy_file(path: StrPath, content: bytes | None = None) -> Iterator[io.BytesIO]:
    data = read_bytes(path, MOST_BYTES) if content is None else content
    if not data.startswith((b"PK", b"\x93NUMPY")):
        raise InputError(f"{path}: not a NumPy file; write it with numpy.savez or numpy.save")
    try:
        yield io.BytesIO(data)
    except MemoryError:
        raise InputError(f"{path}: holds an array that is too large for memory") from None
    except (
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if "allow_pickle" in str(error):
            cause = "holds pickled objects, which are never loaded; save arrays of numbers"
        elif "'<f1'" in str(error):
            cause = 'NumPy cannot read the float8_e5m2 that it wrote; save `array.view("V1")`'
        else:
            cause = f"truncated or damaged ({error}); write it again"
        raise InputError(f"{path}: {cause}") from None


def _arrays_of(path: StrPath, content: bytes | None) -> dict[str, np.ndarray]:
    with _numpy_file(path, content) as file:
        archive = np.load(file, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise InputError(f"{path}: holds a single array; give it with --input")
        if sum(member.file_size for member in archive.zip.infolist()) > MOST_BYTES:
            raise InputError(f"{path}: its arrays are larger than the limit of {MOST_BYTES:,} B")
        return {name: np.asarray(archive[name]) for name in archive.files}


def read_call(path: StrPath, signature: Signature, content: bytes | None = None) -> Call:
    """Arrays go by `inK`, `outK` and `memK`, or by the model's own names.

    `content` stands in for the file, which a worker may not see.
    """
    arrays = _arrays_of(path, content)
    inputs = {f"in{n}" for n in range(len(signature.arguments))}
    inputs |= {parameter.name for parameter in signature.arguments}
    outputs = {f"out{n}": f"out{n}" for n in range(len(signature.results))}
    outputs |= {p.name: f"out{n}" for n, p in enumerate(signature.results) if p.name}
    memrefs = (f"mem{n}" for n, p in enumerate(signature.arguments) if p.kind == "memref")
    outputs |= {name: name for name in memrefs}
    answers = {outputs[k]: v for k, v in arrays.items() if k in outputs and k not in inputs}
    given = {k: v for k, v in arrays.items() if k in inputs or k not in outputs}
    try:
        return Call(conform_all(in_order((), given, signature), signature), answers)
    except InputError as error:
        raise InputError(
            f"{path}: {error}; the file has {', '.join(arrays) or 'nothing'}"
        ) from None


def _raw_file(path: str, shape: list[int], dtype: np.dtype) -> np.ndarray:
    data, needed = read_bytes(path, MOST_BYTES), prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise ValueError(f"{path} has {len(data):,} B, but the elements take {needed:,} B")
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).astype(dtype).reshape(shape)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _literal(text: str) -> np.ndarray:
    """IREE's spelling: `2x2xf32=[1 2][3 4]`, `4xi64=7` for four sevens, `f64=0.5`, `2xf32=@F`."""
    match = _LITERAL.fullmatch(text.strip())
    if match is None or match[2] not in DTYPES:
        raise ValueError(
            f'expected a .npy file, or a value like "2x2xf32=1 2 3 4" of {", ".join(DTYPES)}'
        )
    shape, dtype = [int(size) for size in match[1].split("x")[:-1]], DTYPES[match[2]]
    if prod(max(size, 1) for size in shape) * dtype.itemsize > MOST_BYTES:
        raise ValueError(f"it is larger than the limit of {MOST_BYTES:,} B")
    if match[3].startswith("@"):
        return _raw_file(match[3][1:], shape, dtype)
    numbers: list[int | float] = []
    for word in re.sub(r"[][,]", " ", match[3]).split():
        try:
            if is_float(dtype):
                numbers.append(float(word))
            else:
                numbers.append(
                    _TRUTH[word] if word in _TRUTH else int(word, 16 if "x" in word else 10)
                )
        except ValueError:
            raise ValueError(f"{word!r} is no value of {match[2]}") from None
    if len(numbers) not in (1, prod(shape)):
        raise ValueError(f"it has {len(numbers)} values, but its shape needs {prod(shape)}, or 1")
    values = from_python(numbers, dtype)
    return np.full(shape, values[0], dtype) if len(numbers) == 1 else values.reshape(shape)


def parse_input(text: str) -> np.ndarray:
    if text.startswith("@") or text.lower().endswith(".npy"):
        with _numpy_file(path := text.removeprefix("@")) as file:
            array = np.load(file, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            raise InputError(f"{path}: holds several arrays; give it with --data")
        return array
    try:
        return _literal(text)
    except ValueError as error:
        shown = text if len(text) <= 60 else f"{text[:57]}..."
        raise InputError(f"--input {shown!r}: {error}") from None


def parse_inputs(texts: Sequence[str], signature: Signature) -> Call:
    """Each is a value, or `NAME:VALUE` for the argument of that name."""
    names = [f"in{n}" for n in range(len(signature.arguments))]
    names += (parameter.name for parameter in signature.arguments if parameter.name)
    positional: list[np.ndarray] = []
    named: dict[str, np.ndarray] = {}
    for text in texts:
        name = max((n for n in names if text.startswith(f"{n}:")), key=len, default=None)
        if name is None:
            positional.append(parse_input(text))
        elif name in named:
            raise InputError(f"--input gives `{name}` twice")
        else:
            named[name] = parse_input(text.removeprefix(f"{name}:"))
    return Call(
        conform_all(in_order(positional, named, signature) if named else positional, signature)
    )


def save_arrays(path: StrPath, arrays: Mapping[str, np.ndarray]) -> None:
    """As `numpy.savez` does, whose own keywords would be taken from a model's names."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                # NumPy would name this type in a way that it cannot read.
                untyped = array.view("V1") if array.dtype == DTYPES["f8E5M2"] else array
                np.save(member, untyped, allow_pickle=False)
    write_file(path, file.getvalue())
