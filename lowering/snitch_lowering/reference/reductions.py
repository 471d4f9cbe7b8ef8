"""Payloads that fold a term into each output, which NumPy can do for many iterations at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.arithmetic import neutral_element
from snitch_lowering.analysis.arrays import Array, round_to
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.reference.scalars import SCALAR_OPS


@dataclass(frozen=True)
class Fold:
    """An output's new value is `op` of its old one and `term`, which depends on no output."""

    op: Operation
    term: SSAValue

    def apply(self, old: Array, terms: Array, axes: Sequence[int]) -> Array:
        """Fold `terms` along `axes` by pairs. Floats are kept in f64 until the end."""
        combine, is_float = SCALAR_OPS[self.op.name], old.dtype.kind not in "ib"
        kept = [1 if axis in axes else size for axis, size in enumerate(terms.shape)]
        terms = np.moveaxis(terms, axes, range(len(axes))).reshape(-1, *kept)
        total = old
        if is_float:
            total, terms = old.astype(np.float64), terms.astype(np.float64)
        while len(terms):
            half = len(terms) // 2
            if len(terms) % 2:
                total = combine(self.op, total, terms[-1, ...])
            terms = combine(self.op, terms[:half], terms[half : 2 * half])
        return round_to(np.asarray(total), old.dtype) if is_float else total

    @property
    def product(self) -> Operation | None:
        """The multiplication behind a sum of floating-point products, if nothing else uses it."""
        owner = self.term.owner
        if self.op.name != "arith.addf" or not isinstance(owner, Operation):
            return None
        alone = owner.parent is self.op.parent and self.term.has_one_use()
        return owner if owner.name == "arith.mulf" and alone else None


def find_folds(payload: Block, outputs: int) -> list[Fold] | None:
    folds: list[Fold] = []
    olds = payload.args[len(payload.args) - outputs :]
    for old, new in zip(olds, terminator(payload).operands, strict=True):
        op = old.get_user_of_unique_use()
        if op is None or op is not new.owner or not new.has_one_use():
            return None
        if neutral_element(op.name.removeprefix("arith."), old.type) is None:
            return None
        folds.append(Fold(op, op.operands[op.operands[0] is old]))
    return folds


def contract(old: Array, x: Array, y: Array, bounds: Sequence[int]) -> Array:
    """`old` plus the products, summed over the loops along which it does not vary."""
    loops = range(len(bounds))
    x, y = (
        np.asarray(factor, np.float64).reshape(factor.shape or [1] * len(bounds))
        for factor in (x, y)
    )
    kept = [loop for loop in loops if old.shape[loop] > 1]
    # A loop along which neither factor varies still counts each of its iterations.
    x = np.broadcast_to(x, [n if y.shape[d] == 1 else x.shape[d] for d, n in enumerate(bounds)])
    varying = [[loop for loop in loops if factor.shape[loop] > 1] for factor in (x, y)]
    sums = np.einsum(x.squeeze(), varying[0], y.squeeze(), varying[1], kept, optimize=True)
    return round_to(old.astype(np.float64) + np.reshape(sums, old.shape), old.dtype)
