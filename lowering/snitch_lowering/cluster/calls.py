"""The code of one run of a dispatch: written in place, or a call if other runs can share it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, ModuleOp
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.operations import is_arithmetic
from snitch_lowering.cluster.placement import Placement
from snitch_lowering.cluster.steps import Steps
from snitch_lowering.dialects import cluster
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.tiles.plan import Tile

_MOST_ARGUMENTS = 16
"""They travel in registers."""


@dataclass(frozen=True)
class Binding:
    """What a dispatch's function and its tiles stand for in one kind of hart's code."""

    function: func.FuncOp
    placement: Placement
    scratch: SSAValue
    arguments: Sequence[SSAValue]
    images: Mapping[Tile, SSAValue]

    def steps(self, code: IndexBuilder, floats: bool) -> Steps:
        """Copy the function's constants and arithmetic. The DMA hart has no use for floats."""
        values = dict[SSAValue, SSAValue](zip(self.function.args, self.arguments, strict=True))
        for op in self.function.body.ops:
            if is_arithmetic(op) and (floats or not isinstance(op.results[0].type, AnyFloat)):
                code.insert(op.clone(values))
        return Steps(code, self.placement, values)


class SharedCode:
    """The functions that runs of equal dispatches call."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self._functions: dict[Hashable, tuple[func.FuncOp, list[int]]] = {}

    def emit(
        self,
        code: IndexBuilder,
        binding: Binding,
        key: Hashable,
        write: Callable[[IndexBuilder, Binding], None],
    ) -> None:
        """Have `write` build the code. Under a `key` it does so once, in a function of its own."""
        given = [binding.scratch, *binding.arguments, *binding.images.values()]
        if key is None or len(given) > _MOST_ARGUMENTS:
            write(code, binding)
            return
        if key not in self._functions:
            body = Block(
                [func.ReturnOp()],
                arg_types=[binding.scratch.type, *binding.function.body.block.arg_types],
            )
            images = {
                t: body.insert_arg(image.type, len(body.args))
                for t, image in binding.images.items()
            }
            scratch, *arguments = body.args[: 1 + len(binding.arguments)]
            inner = Binding(binding.function, binding.placement, scratch, arguments, images)
            write(IndexBuilder(InsertPoint.at_start(body)), inner)
            used = [argument.index for argument in body.args if argument.first_use is not None]
            for argument in [argument for argument in body.args if argument.first_use is None]:
                body.erase_arg(argument)
            name = f"{binding.function.sym_name.data}_{len(self._functions)}"
            function = func.FuncOp(name, (body.arg_types, ()), Region(body), "private")
            function.location = binding.function.location
            self.module.body.block.add_op(function)
            self._functions[key] = function, used
        function, used = self._functions[key]
        passed = [_as(code, given[n], a.type) for n, a in zip(used, function.args, strict=True)]
        code.insert(func.CallOp(function.sym_name.data, passed, []))


def _as(code: IndexBuilder, value: SSAValue, type_: Attribute) -> SSAValue:
    """A buffer's type has its length, which the function does not care about."""
    if value.type == type_:
        return value
    return code.emit(cluster.BufferAtOp(code.emit(cluster.AddressOfOp(value)), type_))
