"""`snitchc opt`: runs chosen passes, ours or xDSL's, on a file."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from io import StringIO
from pkgutil import iter_modules
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

import snitch_lowering
from snitch_backend.commands.console import UsageError
from snitch_backend.errors import InputError
from snitch_backend.files import write_file
from snitch_lowering.pipeline import STAGES, passes_of
from snitch_lowering.printing import module_text
from snitch_lowering.read import make_context, parse
from snitch_lowering.target import stage_of


def _descendants(base: type[ModulePass]) -> Iterator[type[ModulePass]]:
    for child in base.__subclasses__():
        yield child
        yield from _descendants(child)


class Opt(xDSLOptMain):
    """In `-p`, `graph-stage` stands for the passes that `compile` runs in that stage."""

    def register_all_dialects(self) -> None:
        self.ctx = make_context()

    def register_all_passes(self) -> None:
        super().register_all_passes()
        for module in iter_modules(snitch_lowering.__path__, "snitch_lowering."):
            if module.ispkg:
                import_module(module.name)
        for found in _descendants(ModulePass):
            if found.__module__.startswith("snitch_lowering.") and "name" in vars(found):
                self.register_pass(found.name, lambda found=found: found)

    def setup_pipeline(self) -> None:
        def expanded(word: str) -> str:
            stage = word.removesuffix("-stage")
            if stage == word or stage not in STAGES:
                return word
            return ",".join(str(step.spec()) for step in passes_of(stage))

        self.args.passes = ",".join(map(expanded, self.args.passes.split(",")))
        super().setup_pipeline()

    def output_resulting_program(self, prog: ModuleOp) -> str:
        """The IR of a stage keeps its locations, as with `compile --emit`."""
        args = self.args
        styled = args.print_op_generic or args.print_no_properties or args.syntax_highlight
        if stage_of(prog) is None or args.target != "mlir" or styled:
            args.print_debuginfo |= stage_of(prog) is not None
            return super().output_resulting_program(prog)
        return module_text(prog)

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        return parse("\n" * start_offset + chunk.read().decode("utf-8-sig"), self.get_input_name())


def run(arguments: Sequence[str]) -> int:
    try:
        tool = Opt("xDSL's opt tool with this compiler's dialects and passes", arguments)
    except (ValueError, ArgSpecParseError) as error:
        raise UsageError(str(error)) from error
    # xDSL would open the file first, and leave it cut short after a failure.
    path, tool.args.output_file = tool.args.output_file, None
    output = StringIO()
    try:
        with redirect_stdout(sys.stdout if path is None else output):
            tool.run()
    except (OSError, ValueError, DiagnosticException, ParseError) as error:
        raise InputError("\n".join([str(error), *getattr(error, "__notes__", ())])) from error
    if path is not None:
        write_file(path, output.getvalue())
    return 0
