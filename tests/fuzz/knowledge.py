"""What the generator knows of each value, so that every program has one right answer.

The device may fuse a multiply with an add and reorder a reduction. Neither changes a result if
nothing is rounded, so sums and fusable products are built only from small multiples of a power of
two. Any other value goes only through ops that are correctly rounded, and the result of a function
is only moved, and then compared within that function's bound in ULP.
"""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from snitch_lowering.analysis.arrays import round_to

PRECISION = {"f64": 53, "f32": 24, "f16": 11, "bf16": 8}
WIDTH = {"i32": 32, "i64": 64, "i8": 8, "i16": 16, "index": 32, "i1": 1}
DTYPE = {"f64": np.float64, "f32": np.float32, "f16": np.float16} | {
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32,
    "i64": np.int64, "index": np.int64,
}  # fmt: skip
BYTES = {name: np.dtype(dtype).itemsize for name, dtype in DTYPE.items()} | {"index": 4}


@dataclass(frozen=True)
class Known:
    bound: float | None = None
    """With a bound, the value is a multiple of `grain` and at most this large."""
    grain: float = 1.0
    ulps: int = 0
    """How far it may be from the reference's value."""
    product: bool = False
    """It is a rounded product, which must not be added to anything."""
    signed_zero: bool = True
    """The sign of a zero is settled."""

    @property
    def exact(self):
        return self.bound is not None

    def fits(self, element):
        """Whether every such value is a normal number of the type."""
        if not self.exact:
            return False
        in_range = (
            self.grain >= 2.0**-14 and self.bound <= 2.0**15
            if element == "f16"
            else self.grain >= 2.0**-60 and self.bound <= 2.0**60
        )
        return in_range and self.bound / self.grain <= 2 ** PRECISION[element]

    def __or__(self, other):
        """A value that is either."""
        return Known(
            max(self.bound, other.bound) if self.exact and other.exact else None,
            min(self.grain, other.grain),
            max(self.ulps, other.ulps),
            self.product or other.product,
            self.signed_zero and other.signed_zero,
        )

    def __add__(self, other):
        either = self | other
        return replace(either, bound=self.bound + other.bound) if either.exact else either

    def __mul__(self, other):
        either = self | other
        if not either.exact:
            return either
        return replace(either, bound=self.bound * other.bound, grain=self.grain * other.grain)

    def summed(self, count):
        """The sum of `count` such values, in any order."""
        return replace(self, bound=self.bound * max(count, 1), signed_zero=False)

    def rounded(self, element):
        return self if self.fits(element) else replace(self, bound=None)


ANY = Known()
SMALL = {"f64": Known(16, 0.25), "f32": Known(4, 0.5), "f16": Known(2), "bf16": Known(1)}


def random_array(rng, element, shape, known):
    """Without a bound: ordinary values mixed with special ones and with arbitrary bits."""
    dtype = np.dtype(np.int32 if element == "index" else DTYPE[element])
    if element == "i1":
        return np.asarray(rng.random(shape) < 0.5)
    if known.exact:
        steps = int(known.bound / known.grain)
        return np.asarray(rng.integers(-steps, steps + 1, shape) * known.grain).astype(dtype)
    size = int(np.prod(shape))
    arbitrary = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape)
    if element in WIDTH:
        most = np.iinfo(dtype).max
        ordinary = rng.integers(-9, 10, shape).astype(dtype)
        special = np.array([0, 1, -1, most, -most, -most - 1], dtype)
    else:
        with np.errstate(all="ignore"):
            arbitrary = np.where(np.isnan(arbitrary), dtype.type(np.nan), arbitrary)
        ordinary = round_to(np.asarray(rng.normal(0, 3, shape)), dtype)
        special = round_to(
            np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan, 6e-8, 1e-39, 5e-324]),
            dtype,
        )
    kind = rng.integers(0, 5, shape)
    mixed = np.where(
        kind == 0, arbitrary, np.where(kind == 1, rng.choice(special, shape), ordinary)
    )
    return mixed.astype(DTYPE[element])


def mismatch(got, want, known):
    """How two arrays differ by more than `known` allows, or None."""
    got, want = np.asarray(got), np.asarray(want)
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    got, want = got.reshape(-1), want.reshape(-1)
    if got.dtype.kind in "iub":
        wrong = got != want
    else:
        magnitudes = [np.abs(x).view(f"i{x.itemsize}").astype(np.int64) for x in (got, want)]
        apart = np.abs(magnitudes[0] - magnitudes[1]) > known.ulps
        zeros = (magnitudes[0] == 0) & (magnitudes[1] == 0)
        flipped = (np.signbit(got) != np.signbit(want)) & (~zeros | known.signed_zero)
        with np.errstate(all="ignore"):
            wrong = np.where(
                np.isnan(got) | np.isnan(want), np.isnan(got) != np.isnan(want), apart | flipped
            )
    if not wrong.any():
        return None
    first = int(np.argmax(wrong))
    return (
        f"has {wrong.sum()} of {got.size} wrong; element {first} is"
        f" {got[first]!r}, not {want[first]!r}"
    )
