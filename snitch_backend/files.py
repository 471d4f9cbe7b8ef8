"""Reading files with a message for each way that can fail, and writing them whole or not at all."""

import os
import secrets
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from snitch_backend.errors import InputError

StrPath = str | PathLike[str]

MOST_ELF_BYTES = 1 << 31


def file_name(path: StrPath) -> str:
    """As text for messages and reports, in which a byte that is not UTF-8 is escaped."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"expected a path, not {type(path).__name__}")
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is no path, as it holds a NUL character")
    return os.fsencode(path).decode(errors="backslashreplace")


def read_bytes(path: StrPath, limit_bytes: int) -> bytes:
    too_large = InputError(f"{file_name(path)}: larger than the limit of {limit_bytes:,} B")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit_bytes:
                raise too_large
            # A pipe or a device has no size, and may never end.
            data = file.read(size or limit_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > limit_bytes:
        raise too_large
    return data


def read_toml(path: StrPath, limit_bytes: int) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(path, limit_bytes).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8: {error}") from None


def write_file(path: StrPath, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part. Devices and pipes are written to."""
    name = file_name(path)
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)
            return
        target = Path(path).resolve()
        partial = target.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from None


def starts_with(path: StrPath, magic: bytes) -> bool:
    """False for what is no readable file: a pipe would lose the bytes."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic
