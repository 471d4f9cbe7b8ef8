"""The IR as text from which the compiler can go on, and reach the same bytes."""

from io import StringIO
from math import isnan

import numpy as np
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    FloatData,
    ModuleOp,
    UnknownLoc,
)
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer

from snitch_lowering.analysis.arrays import to_array
from snitch_lowering.target import stage_of

_MOST_LISTED = 100


def _lists_exactly(constant: DenseIntOrFPElementsAttr) -> bool:
    """xDSL's lists lose the bits of a NaN, and take 0.0 and -0.0 for one repeated element."""
    values = to_array(constant)
    return values.dtype.kind in "bi" or not np.any(
        np.isnan(values) | (np.signbit(values) & (values == 0))
    )


class _Printer(Printer):
    def __init__(self, stream: StringIO, cites: bool) -> None:
        super().__init__(stream)
        self.cites = cites
        self.aliases: dict[Attribute, int] = {}

    def print_op(self, op: Operation) -> None:
        super().print_op(op)
        if self.cites and not isinstance(op.location, UnknownLoc):
            number = self.aliases.setdefault(op.location, len(self.aliases))
            self.print_string(f" loc(#loc{number})")

    def print_float(self, value: float, type: AnyFloat) -> None:
        """xDSL's own drops the payload of a NaN."""
        if not isnan(value):
            return super().print_float(value, type)
        bits = to_array(FloatAttr.new([FloatData(value), type])).tobytes()
        self.print_string(f"0x{bits[::-1].hex()}")

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr) and (
            len(attribute) > _MOST_LISTED or not _lists_exactly(attribute)
        ):
            data = attribute.data.data
            width = len(data) // len(attribute)
            is_splat = data.startswith(memoryview(data)[width:])
            self.print_string(f'dense<"0x{(data[:width] if is_splat else data).hex()}"> : ')
            attribute = attribute.type
        super().print_attribute(attribute)


def module_text(module: ModuleOp) -> str:
    """After a stage, each op cites its place in the model, and the places follow the module."""
    text = StringIO()
    printer = _Printer(text, cites=stage_of(module) is not None)
    module.attributes = dict(sorted(module.attributes.items()))
    printer.print_op(module)
    for location, number in printer.aliases.items():
        text.write(f"\n#loc{number} = {location}")
    text.write("\n")
    return text.getvalue()
