"""Where the elements of a memref lie."""

from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr


class Layout(NamedTuple):
    """What a memref's type fixes; `None` where it does not."""

    offset: int | None
    strides: tuple[int | None, ...]


def layout_of(type: MemRefType) -> Layout | None:
    """None for contiguous elements in row-major order, the only other layout of core form."""
    if isinstance(layout := type.layout, StridedLayoutAttr):
        return Layout(layout.get_offset(), tuple(layout.get_strides()))
    return None
