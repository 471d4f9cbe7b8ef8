"""Counts that the call decides, such as a loop's trips, as expressions that a manifest can hold.

An amount is a number, None where only the data can tell, or a list that starts with its operator.
The products of `for i in range(n): matmul(x[:i], w)`, with n as argument 1 and w of 8 x 4, are

    ["sum", 0, 0, ["value", 1], 1, ["*", ["index", 0], 32]]
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, IntegerType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, OpResult, SSAValue

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, ancestors, blocks_of, carried_values
from snitch_lowering.analysis.indexing import plain_loops
from snitch_lowering.analysis.layouts import box_of, groups_of, kept_dimensions, mixed, static_list
from snitch_lowering.analysis.operations import shape_of
from snitch_lowering.dialects.nest import NestOp, Size

Amount = int | list[Any] | None
Given = Mapping[tuple[Any, ...], int]
"""The values of atoms: `("size", argument, dimension)`, `("value", argument)`, `("runs",)`."""

RUNS: Amount = ["runs"]
"""How often the dispatch ran, which stands in for loops and branches that the data decide."""

_MOST_ATOMS = 100
_LIMIT = 1 << 62


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_OPERATORS: dict[str, Callable[..., int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge},
    "/": _divide,
    "%": lambda a, b: a - _divide(a, b) * b,
    "floor": lambda a, b: a // (b or 1),
    "ceil": lambda a, b: -(-a // (b or 1)),
    "<<": lambda a, b: a << (b & 63),
    ">>": lambda a, b: a >> (b & 63),
    "if": lambda condition, a, b: a if condition else b,
}
_BY_NAME = {
    f"arith.{name}": symbol
    for symbol, names in {
        **{"+": "addi", "-": "subi", "*": "muli", "/": "divsi divui", "%": "remsi remui"},
        **{"min": "minsi minui", "max": "maxsi maxui", "&": "andi", "|": "ori", "^": "xori"},
        **{"floor": "floordivsi", "ceil": "ceildivsi ceildivui", "if": "select"},
        **{"<<": "shli", ">>": "shrsi shrui"},
    }.items()
    for name in names.split()
}
_PREDICATES = ("==", "!=", *("<", "<=", ">", ">=") * 2)
_SAME_VALUE = ("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui")
_SAME_VALUE += ("arith.trunci", "cluster.assume")


def apply(symbol: str, *operands: Amount) -> Amount:
    if symbol == "*" and 0 in operands:
        return 0
    if None in operands:
        return None
    if all(isinstance(each, int) for each in operands):
        result = int(_OPERATORS[symbol](*operands))
        return result if abs(result) < _LIMIT else None
    neutral = {"*": 1, "+": 0}.get(symbol)
    if neutral in operands:
        return operands[operands[0] == neutral]
    return operands[0] if symbol == "min" and operands[0] == operands[1] else [symbol, *operands]


def _combined(symbol: str, amounts: list[Amount]) -> Amount:
    """As a balanced tree, since printing and parsing recurse."""
    if len(amounts) <= 2:
        return reduce(lambda a, b: apply(symbol, a, b), amounts)
    half = len(amounts) // 2
    return apply(symbol, _combined(symbol, amounts[:half]), _combined(symbol, amounts[half:]))


def product(amounts: Iterable[Amount]) -> Amount:
    return _combined("*", [1, *amounts])


def total(amounts: Iterable[Amount]) -> Amount:
    return _combined("+", [0, *amounts])


def _atoms(amount: Amount) -> list[Any]:
    if not isinstance(amount, list):
        return []
    is_atom = amount[0] != "sum" and amount[0] not in _OPERATORS
    return [amount] if is_atom else [atom for each in amount[1:] for atom in _atoms(each)]


def varies(amount: Amount) -> bool:
    """Whether it depends on the index of a loop."""
    return any(atom[0] == "index" for atom in _atoms(amount))


def evaluate(amount: Amount, given: Given) -> int | None:
    """None if it needs data, or an atom that is not given."""
    if not isinstance(amount, list):
        return amount
    symbol, *operands = amount
    if symbol == "sum":
        start, stop, step = (evaluate(each, given) for each in operands[1:4])
        if start is None or stop is None or step is None:
            return None
        atom, indices = ("index", operands[0]), range(start, stop, max(step, 1))
        result = total(evaluate(operands[4], {**given, atom: index}) for index in indices)
    elif symbol in _OPERATORS:
        result = apply(symbol, *(evaluate(each, given) for each in operands))
    else:
        result = given.get(tuple(amount))
    return result if isinstance(result, int) else None


def _depth(op: Operation) -> int:
    return sum(1 for _ in ancestors(op))


class Amounts:
    """The integers and the sizes of one function, on tensors, on memrefs or in flat form.

    `argument` names the atom for an integer argument, since flat form numbers them anew.
    """

    def __init__(self, function: func.FuncOp, argument: str = "value") -> None:
        self._known: dict[SSAValue, Any] = {}
        """An integer's amount, or a tuple of them for a value of dynamic shape."""
        for n, value in enumerate(function.args):
            sizes = (["size", n, d] for d in range(len(shape_of(value))))
            is_integer = isinstance(value.type, IntegerType | IndexType)
            self._known[value] = [argument, n] if is_integer else tuple(sizes)
        self._visit(function)

    def of(self, value: Size) -> Amount:
        found = value if isinstance(value, int) else self._known.get(value)
        return None if isinstance(found, tuple) else found

    def sizes(self, value: SSAValue) -> tuple[Amount, ...]:
        shape = shape_of(value)
        found = self._known.get(value) or (None,) * len(shape)
        return tuple(found[d] if n == DYNAMIC_INDEX else n for d, n in enumerate(shape))

    def _facts(self, value: SSAValue) -> Any:
        return self.sizes(value) if shape_of(value) else self.of(value)

    def _visit(self, outer: Operation) -> None:
        for op in (op for block in blocks_of(outer) for op in block.ops):
            if isinstance(op, CONTROL_FLOW):
                self._visit_control(op)
                continue
            for result in op.results:
                if DYNAMIC_INDEX in shape_of(result):
                    self._known[result] = self._derive_sizes(result)
                elif isinstance(result.type, IntegerType | IndexType):
                    found = self._derive_integer(op)
                    self._known[result] = found if len(_atoms(found)) <= _MOST_ATOMS else None
            self._visit(op)

    def _visit_control(self, op: Operation) -> None:
        """A carried size is taken to stay as it came in, until the body says otherwise."""
        carried = carried_values([op])
        if isinstance(op, scf.IfOp):
            self._visit(op)
            for result, sent in carried.items():
                a, b = map(self._facts, sent)
                either = [a, b] if isinstance(a, tuple) else [(a,), (b,)]
                chosen = tuple(
                    x if x == y else apply("if", self.of(op.cond), x, y)
                    for x, y in zip(*either, strict=True)
                )
                small = tuple(n if len(_atoms(n)) <= _MOST_ATOMS else None for n in chosen)
                self._known[result] = small if isinstance(a, tuple) else small[0]
            return
        if isinstance(op, scf.ForOp):
            bounded = None not in map(self.of, (op.lb, op.ub, op.step))
            self._known[op.body.block.args[0]] = ["index", _depth(op)] if bounded else None
        for value, sent in carried.items():
            self._known[value] = self.sizes(sent[0]) or None
        changed = True
        while changed:
            self._visit(op)
            changed = False
            for value, sent in carried.items():
                before = self.sizes(value)
                columns = zip(before, *map(self.sizes, sent), strict=True)
                self._known[value] = tuple(
                    n if all(m == n for m in ms) else None for n, *ms in columns
                )
                changed |= self.sizes(value) != before

    def _derive_integer(self, op: Operation) -> Amount:
        if isinstance(op, arith.ConstantOp):
            if not isinstance(op.value, IntegerAttr):
                return None
            number = op.value.value.data
            return apply("&", number, 1 if op.result.type == IntegerType(1) else -1)
        if op.name in _SAME_VALUE:
            return self.of(op.operands[0])
        if op.name in ("tensor.dim", "memref.dim"):
            sizes, d = self.sizes(op.operands[0]), self.of(op.operands[1])
            return sizes[d] if isinstance(d, int) and 0 <= d < len(sizes) else None
        if isinstance(op, arith.CmpiOp):
            return apply(_PREDICATES[op.predicate.value.data], *map(self.of, op.operands))
        symbol = _BY_NAME.get(op.name)
        return None if symbol is None else apply(symbol, *map(self.of, op.operands))

    def _derive_sizes(self, value: OpResult) -> tuple[Amount, ...] | None:
        op = value.op
        indices = [self.of(each) for each in op.operands if isinstance(each.type, IndexType)]
        match op.name.partition(".")[2]:
            case "empty" | "alloc":
                return mixed(shape_of(value), indices)
            case "view":
                return mixed(shape_of(value), indices[1:])
            case "generic" if isinstance(op, GenericOp):
                return self.sizes(op.outputs[value.index])
            case "insert" | "insert_slice":
                return self.sizes(op.operands[1])
            case "cast":
                return self.sizes(op.operands[0])
            case "expand_shape":
                return mixed(static_list(op, "static_output_shape"), indices)
            case "collapse_shape":
                source = self.sizes(op.operands[0])
                return tuple(product(source[d] for d in group) for group in groups_of(op))
            case "extract_slice" | "subview" | "reinterpret_cast":
                sizes = box_of(op, indices)[1]
                return tuple(sizes[d] for d in kept_dimensions(op))
            case "select" if self.sizes(op.operands[1]) == self.sizes(op.operands[2]):
                return self.sizes(op.operands[1])
            case _:
                return None

    def iterations(self, op: GenericOp | NestOp) -> Amount:
        if isinstance(op, NestOp):
            return product(map(self.of, op.bounds))
        bounds: dict[int, Amount] = {}
        for loop, operand, d in plain_loops(op):
            if bounds.get(loop) is None:
                bounds[loop] = self.sizes(operand)[d]
        return product(bounds.get(loop) for loop in range(len(op.iterator_types)))

    def repeated(
        self, op: Operation, each: Amount, within: Operation | None = None, at_least: bool = False
    ) -> Amount:
        """The sum of `each` over the runs of `op`, in a call or in one run of `within`.

        With `at_least`, a loop that the data decide runs once, and such a branch is not taken.
        """
        for outer in ancestors(op):
            if isinstance(outer, GenericOp | NestOp):
                more = apply("*", self.iterations(outer), each)
            elif isinstance(outer, scf.ForOp):
                more = self._summed(outer, each)
            elif isinstance(outer, scf.IfOp):
                sides = (each, 0) if op.parent_region() is outer.true_region else (0, each)
                more = apply("if", self.of(outer.cond), *sides)
            else:
                more = None if isinstance(outer, scf.WhileOp) else each
            if more is None and at_least:
                more = 0 if isinstance(outer, scf.IfOp) else each
            op, each = outer, more
            if outer is within:
                break
        return each

    def _summed(self, loop: scf.ForOp, each: Amount) -> Amount:
        start, stop, step = bounds = [self.of(n) for n in (loop.lb, loop.ub, loop.step)]
        if None not in bounds and ["index", _depth(loop)] in _atoms(each):
            return ["sum", _depth(loop), start, stop, step, each]
        return apply("*", apply("max", apply("ceil", apply("-", stop, start), step), 0), each)
