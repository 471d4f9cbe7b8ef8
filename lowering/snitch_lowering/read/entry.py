"""Which function of a module is compiled."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.read.diagnostics import blaming, brief
from snitch_lowering.read.source_op import require

ENTRY_ATTRIBUTE = "snitch.entry"
_LISTED = 20


def definitions(module: ModuleOp) -> dict[str, FuncOp]:
    """The functions that have a body, in nested modules too."""
    found: dict[str, FuncOp] = {}
    pending: list[Operation] = [module]
    while pending:
        op = pending.pop()
        if isinstance(op, ModuleOp):
            with blaming(op):
                require(len(op.regions) == 1 and len(op.body.blocks) == 1, "one block")
            pending += reversed(op.ops)
        elif isinstance(op, FuncOp):
            with blaming(op):
                op.get_irdl_definition().verify(op)
            name = op.sym_name.data
            if name in found:
                raise CompileError.at(op, f"@{brief(name)} is defined twice; rename one")
            if not op.is_declaration:
                found[name] = op
    return found


def functions(module: ModuleOp) -> list[str]:
    """The public functions, or all if none is. IREE's `f$async` is the same function as `f`."""
    defined = definitions(module)
    public = [name for name, op in defined.items() if op.sym_visibility != StringAttr("private")]
    twins = {f"{name}$async" for name in public}
    return [name for name in public or defined if name not in twins]


def select_entry(module: ModuleOp, name: str | None = None) -> FuncOp:
    """Mark the function to compile: `name`, else the only public one, else `main`."""
    defined, candidates = definitions(module), functions(module)
    first = module.body.block.first_op or module
    file, _ = source_position(first) or (None, None)
    if not candidates:
        raise CompileError("there is no function to compile; put the ops in a func.func", file)
    if name is None and len(candidates) == 1:
        name = candidates[0]
    if (entry := defined.get("main" if name is None else name)) is None:
        listed = ", ".join(candidates[:_LISTED]) + (", ..." if len(candidates) > _LISTED else "")
        cause = "there are several functions" if name is None else f"there is no function {name}"
        raise CompileError(f"{cause}; choose with --entry from: {listed}", file)
    module.attributes[ENTRY_ATTRIBUTE] = entry.sym_name
    return entry


def entry_of(module: ModuleOp) -> FuncOp:
    marked = module.attributes.get(ENTRY_ATTRIBUTE)
    return select_entry(module, marked.data if isinstance(marked, StringAttr) else None)
