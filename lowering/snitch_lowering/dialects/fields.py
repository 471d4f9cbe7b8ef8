"""Attributes that hold plain Python data, written in MLIR's syntax."""

from dataclasses import fields
from typing import Any, ClassVar, TypeVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    f64,
    i1,
)
from xdsl.ir import Attribute, Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_T = TypeVar("_T")


def print_plain(printer: Printer, value: Any) -> None:
    """Python's numbers, strings, lists and dictionaries in MLIR's syntax. None is `unit`."""

    def entry(item: tuple[str, Any]) -> None:
        printer.print_identifier_or_string_literal(item[0])
        printer.print_string(" = ")
        print_plain(printer, item[1])

    match value:
        case dict():
            with printer.in_braces():
                printer.print_list(value.items(), entry)
        case frozenset():
            print_plain(printer, sorted(value))
        case list() | tuple():
            with printer.in_square_brackets():
                printer.print_list(value, lambda item: print_plain(printer, item))
        case str():
            printer.print_string_literal(value)
        case float():
            printer.print_attribute(FloatAttr(value, f64))
        case _:
            printer.print_string("unit" if value is None else str(value).lower())


def plain(attribute: Attribute) -> Any:
    match attribute:
        case DictionaryAttr():
            return {key: plain(value) for key, value in attribute.data.items()}
        case ArrayAttr():
            return list(map(plain, attribute.data))
        case IntegerAttr() | FloatAttr():
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        case _:
            return None if attribute == UnitAttr() else cast(StringAttr, attribute).data


def differences(fields: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {
        key: differences(value, defaults.get(key, {})) if isinstance(value, dict) else value
        for key, value in fields.items()
        if value != defaults.get(key) and key != "given"
    }


class FieldsAttr(Data[_T]):
    """A frozen dataclass of integers and lists of them: `<{tiles = [16, 4], buffers = 3}>`.

    A field that is left out has its default.
    """

    default: ClassVar[Any]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _T:
        position, defaults = parser.pos, vars(cls.default)
        with parser.in_angle_brackets():
            given = plain(parser.parse_attribute())
        if not isinstance(given, dict) or not given.keys() <= defaults.keys():
            parser.raise_error(f"the fields of {cls.name} are {', '.join(defaults)}", position)
        for key, value in given.items():
            is_list = isinstance(defaults[key], tuple | frozenset)
            numbers = value if isinstance(value, list) else [value]
            natural = all(isinstance(n, int) and n >= 0 for n in numbers)
            if is_list != isinstance(value, list) or not natural:
                wanted = "a list of natural numbers" if is_list else "a natural number"
                parser.raise_error(f"`{key}` must be {wanted}", position)
            given[key] = type(defaults[key])(value) if is_list else value
        return type(cls.default)(**given)

    def print_parameter(self, printer: Printer) -> None:
        values = {field.name: getattr(self.data, field.name) for field in fields(self.default)}
        with printer.in_angle_brackets():
            print_plain(printer, differences(values, vars(self.default)))
