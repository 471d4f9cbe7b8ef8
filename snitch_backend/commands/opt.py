"""`snitchc opt`: xDSL's `opt` tool with our dialects and passes."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from xdsl.dialects import get_all_dialects
from xdsl.passes import ModulePass
from xdsl.xdsl_opt_main import xDSLOptMain

import lowering
from lowering.dialects import DIALECTS


def _descendants(base: type[ModulePass]) -> Iterator[type[ModulePass]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


class Opt(xDSLOptMain):
    def register_all_dialects(self) -> None:
        for name, factory in (get_all_dialects() | DIALECTS).items():
            self.ctx.register_dialect(name, factory)

    def register_all_passes(self) -> None:
        super().register_all_passes()
        for module in iter_modules(lowering.__path__, "lowering."):
            if module.ispkg:
                import_module(module.name)
        for found in _descendants(ModulePass):
            if found.__module__.startswith("lowering.") and "name" in vars(found):
                self.register_pass(found.name, lambda found=found: found)
