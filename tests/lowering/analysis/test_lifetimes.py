from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from snitch_lowering.analysis.lifetimes import Lifetime, assign_offsets, lifetimes
from snitch_lowering.read import parse

BUFFERS = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(1, 300)), max_size=12
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(BUFFERS, st.integers(100, 4000))
def test_buffers_that_live_together_never_overlap(entries, limit):
    buffers = {n: (Lifetime(at, at + length), size) for n, (at, length, size) in enumerate(entries)}
    offsets, top = assign_offsets(buffers, 64, limit)
    used = {
        n: {
            (time, byte)
            for time in range(life.first, life.last + 1)
            for byte in range(offsets[n], offsets[n] + size)
        }
        for n, (life, size) in buffers.items()
        if n in offsets
    }
    assert all(a.isdisjoint(b) for a, b in combinations(used.values(), 2))
    assert all(offset % 64 == 0 for offset in offsets.values())
    assert top == max((offsets[n] + buffers[n][1] for n in offsets), default=0) <= limit
    assert len(offsets) == len(buffers) or limit < 320 * len(buffers)


def test_a_use_through_a_select_counts_for_the_whole_loop():
    module = parse(
        """
        func.func @f(%other: memref<4xf32>, %flag: i1, %n: index, %v: f32) {
          %outer = memref.alloc() : memref<4xf32>
          %chosen = arith.select %flag, %outer, %other : memref<4xf32>
          scf.for %i = %n to %n step %n {
            memref.store %v, %chosen[%i] : memref<4xf32>
            %inner = memref.alloc() : memref<4xf32>
            memref.store %v, %inner[%i] : memref<4xf32>
          }
          return
        }
        """,
        "<text>",
    )
    outer, inner = lifetimes(module.ops.first).values()
    assert outer.first < inner.first <= inner.last <= outer.last
    assert not inner.outlives_iteration
