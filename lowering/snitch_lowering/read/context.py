"""The dialects that the compiler knows."""

from xdsl.context import Context
from xdsl.dialects import get_all_dialects

from snitch_lowering.dialects import DIALECTS
from snitch_lowering.dialects.core import EXTENDED
from snitch_lowering.target import Snitchc


def make_context() -> Context:
    """xDSL's dialects with ours laid over them. Each is imported when it is first used."""
    extended = {dialect.name: lambda dialect=dialect: dialect for dialect in (*EXTENDED, Snitchc)}
    context = Context()
    for name, factory in (get_all_dialects() | extended | DIALECTS).items():
        context.register_dialect(name, factory)
    return context
