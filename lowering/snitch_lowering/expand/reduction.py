"""The range reduction of the exponential: an argument becomes a small rest and a power of two."""

from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import convert
from snitch_lowering.expand.floats import Float, fma, fmin, multiply_add
from snitch_lowering.expand.formats import F16, F32, F64
from snitch_lowering.expand.words import EXPONENT_UNIT, MAGIC, from_high_word, low_word

_LN2 = {F64: coefficients.LN2_F64, F32: coefficients.LN2_F32, F16: coefficients.LN2_F16}

_PACKED_MAGIC = {F32: (1.5 * 2.0**-16, 2.0**-39), F16: (1.5, 2.0**-10)}
"""A number whose low bits are clear, and the spacing of its format there: the *unit*."""


def _packed_powers(t: Float) -> Float:
    """The word whose exponent fields are n0, n1, ..., from the magic number plus that many units.

    That is a shift of every lane by the width of a fraction. f64 arithmetic on the whole register
    can do it for the upper half: scaling down to a subnormal drops the lower half, and leaves the
    upper in the low word. The lower half is read as an integer.

    In f32 that integer is m + n0, where m is the bits of the magic number. It has 30 bits, so as
    an f64 it has n0 << 23 in its low word. The register as an f64 is 2^52 + n1 * 2^32 + m + n0
    times 2^-183, which needs to go down by 9 bits.

    In f16 the lanes are first made plain integers, which are subnormals. So is then the register
    as an f64, and each half is multiplied into place.
    """
    magic, unit = _PACKED_MAGIC[t.format]
    if t.format is F16:
        t = (t - magic) * (F16.smallest / unit)
    words = []
    for register in t.registers:
        whole = Float(t.builder, F64, 1, (register,))
        if t.format is F16:
            lower, upper = low_word(whole) * (2**10 * F64.smallest), whole * 2.0**-22
        else:
            upper = fma(whole, 2.0**-900, -(F32.encode(magic) >> 9) * F64.smallest)
            lower = low_word(whole)
        sources = (*lower.registers, *upper.registers)
        words.append(t.builder.instruction("vfcpka.s.s", sources, register.type))
    return t.holding(*words)


class Reduction:
    """x = k * step * ln 2 + r, for the nearest integer k and a `step` of plus or minus 2^n.

    k stops at `most`, beyond which r grows instead. The caller bounds it from below. If `most` is
    0, the caller bounds it from above too, except in upper lanes whose results nobody uses.
    """

    def __init__(self, x: Float, step: float, most: int = 0, offset: int = 0) -> None:
        self._step, self._most, self._offset = step, most, offset
        # k is kept in multiples of a unit. In f64 that makes `most` the constant 1, and lets one
        # magic number serve twice: constants compete with interleaved elements for registers.
        if x.packed:
            magic, self._unit = _PACKED_MAGIC[x.format]
            self._magic = magic + (x.format.bias + offset) * self._unit
        else:
            self._unit = 1 / (most or 1)
            self._magic = self._word_magic if x.format is F64 else 1.5 * 2.0**23 * self._unit
        factor = self._unit / (step * sum(_LN2[x.format]))
        self._biased = multiply_add(x, factor, self._magic)
        self._k = self._biased - self._magic

    @property
    def _word_magic(self) -> float:
        return (MAGIC + (F64.bias + self._offset) * EXPONENT_UNIT) * self._unit

    def split(self, x: Float, precise: bool = True) -> tuple[Float, Float]:
        """r and 2^(k + offset). Unless `precise`, r is off by k times the rounding of ln 2."""
        biased, k = self._biased, self._k
        if x.packed and (self._most or "nnan" not in x.builder.flags):
            # Even with nothing else to stop, a NaN lane must not spoil its neighbour's power.
            biased = fmin(biased, self._magic + self._most * self._unit)
            k = biased - self._magic
        elif self._most:
            k = fmin(k, 1)
        r = x
        for term in _LN2[x.format][: 1 + precise]:
            r = fma(k, -self._step * term / self._unit, r)
        if x.packed:
            return r, _packed_powers(biased)
        word = fma(convert(k, F64), EXPONENT_UNIT, self._word_magic)
        return r, convert(from_high_word(word), x.format)
