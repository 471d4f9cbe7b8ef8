"""The one multiplier and one serial divider that all harts share."""

from snitch_sim.handshake import NEVER, Arbiter
from snitch_sim.native import bit_length, i32, u32, u64
from snitch_sim.op import Kind, Offload
from snitch_sim.shared.conflicts import HART_MASK

PRODUCT = 1
QUOTIENT = 2
UNSIGNED_BIT = 1 << 12
REMAINDER_BIT = 1 << 13


def _alignment_bits(division: Offload) -> i32:
    """How far the divider shifts the divisor, before it yields one bit in each cycle."""
    dividend: u32 = division.a
    divisor: u32 = division.b
    if not division.site.op.word & UNSIGNED_BIT:
        dividend = ~dividend << 1 if i32(dividend) < 0 else dividend
        divisor = ~divisor if i32(divisor) < 0 else divisor
    return bit_length(dividend) - bit_length(divisor) if divisor else 32


class Multiplier:
    """Unicorn has computed each result when its core issued; here it gets its timing."""

    def __init__(self) -> None:
        self.arbiter: Arbiter = Arbiter()
        self._results: Arbiter = Arbiter()
        self._product: Offload | None = None
        self._quotient: Offload | None = None
        self._quotient_at: u64 = NEVER
        self._divider_freed_at: u64 = NEVER
        self._offered: Offload | None = None
        self.offered_to: i32 = -1

    def busy(self) -> bool:
        return self._product is not None or self._quotient is not None

    def offer(self, now: u64) -> bool:
        """Pick the result that a hart may take in this cycle, and say whether there is one."""
        ready: u32 = PRODUCT * (self._product is not None) + QUOTIENT * (self._quotient_at <= now)
        if ready:
            self._offered = self._quotient if self._results.choose(ready) else self._product
            assert self._offered is not None
            self.offered_to = self._offered.order & HART_MASK
        return ready != 0

    def take(self, now: u64) -> Offload | None:
        self._results.grant()
        self.offered_to = -1
        if self._offered is self._product:
            self._product = None
        else:
            self._quotient = None
            self._quotient_at = NEVER
            self._divider_freed_at = now
        return self._offered

    def accept(self, offload: Offload, now: u64) -> bool:
        if offload.site.op.kind == Kind.MULTIPLY:
            if self._product is not None:
                return False
            self._product = offload
        else:
            if self._quotient is not None or self._divider_freed_at == now:
                return False
            self._quotient = offload
            shift: i32 = _alignment_bits(offload)
            self._quotient_at = now + (shift + 2 if shift >= 0 else 1)
            if shift < 0:
                # The divider takes the divisor for the larger, which is wrong for -1 / 1.
                offload.result = offload.a if offload.site.op.word & REMAINDER_BIT else 0
        self.arbiter.grant()
        return True
