"""Files of several parts between `// -----` lines, as MLIR's own tests are written."""

import re
from bisect import bisect
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from snitch_lowering.errors import source_position

SPLIT = re.compile(r"// -----")


def _is_declaration(op: Operation) -> bool:
    return op.name == "func.func" and not any(region.blocks for region in op.regions)


def rename_repeated_symbols(module: ModuleOp, text: str) -> None:
    """A part may use a name that an earlier one has: part 3's `@f` then becomes `@f_3`."""
    if not SPLIT.search(text):
        return
    splits = [number for number, line in enumerate(text.split("\n"), 1) if SPLIT.search(line)]

    def part_of(op: Operation) -> int:
        return 1 + bisect(splits, (source_position(op) or ("", 0))[1])

    taken: set[str] = set()
    for part, group in groupby(module.ops, part_of):
        # A declaration stands for a definition in another part.
        ops = [op for top in group for op in top.walk() if not _is_declaration(op)]
        tables = [t for op in ops for t in (op.properties, op.attributes)]
        own = {name.data for t in tables if isinstance(name := t.get("sym_name"), StringAttr)}
        renamed = {name: f"{name}_{part}" for name in own & taken}
        taken |= own
        for table in tables if renamed else ():
            for key, value in table.items():
                if isinstance(value, SymbolRefAttr) and value.string_value() in renamed:
                    table[key] = SymbolRefAttr(renamed[value.string_value()])
                elif key == "sym_name" and isinstance(value, StringAttr) and value.data in renamed:
                    table[key] = StringAttr(renamed[value.data])
