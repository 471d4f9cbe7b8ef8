"""New globals, under names that nothing in the module has."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, StringAttr, UnitAttr
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter


class Globals:
    """Adds globals before a function."""

    def __init__(self, function: Operation) -> None:
        assert function.parent is not None
        self._point = InsertPoint.before(function)
        names = (op.get_attr_or_prop("sym_name") for op in function.parent.ops)
        self._taken = {name.data for name in names if isinstance(name, StringAttr)}

    def add(
        self,
        stem: str,
        of: MemRefType,
        data: DenseIntOrFPElementsAttr | None = None,
        constant: bool = False,
        alignment: int | None = None,
    ) -> memref.GetGlobalOp:
        """Without `data` it starts as zeros. The op that is given back is yet to be inserted."""
        name, number = stem, len(self._taken)
        while name in self._taken:
            name, number = f"{stem}_{number}", number + 1
        self._taken.add(name)
        declaration = memref.GlobalOp.get(
            StringAttr(name),
            of,
            UnitAttr() if data is None else data,
            constant=UnitAttr() if constant else None,
            alignment=alignment,
        )
        Rewriter.insert_op(declaration, self._point)
        return memref.GetGlobalOp(name, of)
