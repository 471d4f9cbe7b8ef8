"""How many registers one chain of a routine holds."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import BlockArgument, Operation, SSAValue

from snitch_lowering.dialects.fpu import in_fp_register

Sources = Mapping[Operation, Sequence[SSAValue]]


def _registers_of(value: SSAValue) -> tuple[str, ...]:
    return ("fp",) if in_fp_register(value) else ("integer",) * (1 + (value.type == i64))


def registers_held(
    ops: Sequence[Operation],
    sources: Sources,
    results: Collection[SSAValue],
    counted: Collection[SSAValue],
) -> tuple[int, int]:
    """The most FP and integer registers that the `counted` values take at once.

    An operand is fetched just before its first user.
    """
    first_user = {value: op for op in reversed(ops) for value in sources[op]}
    live = {value for value in results if value in counted}
    held = Counter(kind for value in live for kind in _registers_of(value))
    most = held.copy()

    def release(values: Collection[SSAValue]) -> None:
        for value in live.intersection(values):
            live.remove(value)
            held.subtract(_registers_of(value))

    for op in reversed(ops):
        release(op.results)
        for value in sources[op]:
            if value in counted and value not in live:
                live.add(value)
                held.update(_registers_of(value))
        most |= held
        release([v for v in sources[op] if isinstance(v, BlockArgument) and first_user[v] is op])
    return most["fp"], most["integer"]
