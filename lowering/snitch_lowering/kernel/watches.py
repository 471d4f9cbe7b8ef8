"""The registers that show at the end of a nest whether a watched value was a NaN."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1, i32
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.dialects.fpu import WatchOp
from snitch_lowering.expand import format_of, lanes_of
from snitch_lowering.rewrite.control import Variables
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.schedule import lanes
from snitch_lowering.schedule.schedule import Schedule


class Checks(Variables):
    """For each type, as many as hide the latency. See `schedule/nan_checks.py` for the method."""

    def __init__(self, build: IndexBuilder, schedule: Schedule) -> None:
        self.build, counts = build, Counter[Attribute]()
        for routine in schedule.routines:
            for op in routine.watches:
                place = schedule.places[op]
                width = schedule.width_of(routine) if place.chained else 1
                words = width * len(op.operands)
                words *= schedule.copies if place.depth == schedule.innermost.depth else 1
                counts[op.operands[0].type] += words if op.infinite else -(-words // 2)
        most = schedule.machine.latency("fma")
        starts = {of_type: lanes.constant(build, inf, of_type) for of_type in counts}
        # With a few words more than checks, one would come twice in a row as a loop repeats.
        kept = {t: count if count < 2 * most else most for t, count in counts.items()}
        super().__init__([starts[t] for t, count in kept.items() for _ in range(count)])
        self._turns = Counter[Attribute]()

    def _emit(self, name: str, result: Attribute, *used: SSAValue) -> SSAValue:
        format, packed = format_of(used[0].type), lanes_of(used[0].type) > 1
        assert format is not None
        name = {"fmadd": "vfmac", "feq": "vfeq"}[name] if packed else name
        return lanes.instruction(self.build, f"{name}.{format.suffix}", result, *used)

    def watch(self, op: WatchOp, words: Sequence[SSAValue]) -> None:
        of_type, step = words[0].type, 1 if op.infinite else 2
        own = [n for n, check in enumerate(self.values) if check.type == of_type]
        for first in range(0, len(words), step):
            pair, n = words[first : first + step], own[self._turns[of_type] % len(own)]
            self.values[n] = self._emit("fmadd", of_type, pair[0], pair[-1], self.values[n])
            self._turns[of_type] += 1

    def passed(self) -> Condition:
        """Whether every lane of every check is still infinite."""
        build, conditions = self.build, list[Condition]()
        for of_type in dict.fromkeys(check.type for check in self.values):
            own = [check for check in self.values if check.type == of_type]
            while len(own) > 2:
                own = [*own[3:], self._emit("fmadd", of_type, *own[:3])]
            count = lanes_of(of_type)
            equal = self._emit("feq", i1 if count == 1 else i32, own[0], own[-1])
            if count > 1:
                every = build.emit(arith.ConstantOp(IntegerAttr((1 << count) - 1, i32)))
                equal = build.emit(arith.CmpiOp(equal, every, "eq"))
            conditions.append(equal)
        return build.all(*conditions)
