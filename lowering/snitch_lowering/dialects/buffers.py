"""Flat buffers: memrefs of rank 1 and unit stride, which at run time are bare pointers."""

from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FixedBitwidthType,
    IndexType,
    MemRefType,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, SSAValue

WORD_BYTES = 8
"""The unit of a stream, of a TCDM bank and of an FP register."""

TCDM = StringAttr("tcdm")
"""The memory space that streams can reach. Element 0 of such a buffer starts a word."""


def buffer_type(element: Attribute, length: int | None = None, tcdm: bool = False) -> MemRefType:
    shape = [DYNAMIC_INDEX if length is None else length]
    return MemRefType(element, shape, memory_space=TCDM if tcdm else NoneAttr())


def _type_of(buffer: SSAValue) -> MemRefType:
    assert isinstance(buffer.type, MemRefType)
    return cast(MemRefType, buffer.type)


def element_type(buffer: SSAValue) -> Attribute:
    return _type_of(buffer).element_type


def static_length(buffer: SSAValue) -> int | None:
    (length,) = _type_of(buffer).get_shape()
    return None if length == DYNAMIC_INDEX else length


def in_tcdm(buffer: SSAValue) -> bool:
    return _type_of(buffer).memory_space == TCDM


def size_bytes(element: Attribute) -> int:
    """Bytes of one element in the device's memory. An i1 takes a byte that holds 0 or 1."""
    if isinstance(element, IndexType):
        return 4
    assert isinstance(element, FixedBitwidthType)
    return (element.bitwidth + 7) // 8


def static_bytes(buffer: SSAValue) -> int:
    """0 if only the run will tell."""
    return (static_length(buffer) or 0) * size_bytes(element_type(buffer))
