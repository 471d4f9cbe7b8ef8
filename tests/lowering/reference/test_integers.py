"""Against Python's integers, which never wrap."""

from itertools import product

import numpy as np
import pytest

from snitch_lowering.reference.integers import INTEGER_OPS, compare


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def meanings(x, y, width):
    """Of every op that is defined for these signed operands."""
    u, v = x % (1 << width), y % (1 << width)
    found = {
        "addi": x + y, "subi": x - y, "muli": x * y, "andi": x & y, "ori": x | y, "xori": x ^ y,
        "maxsi": max(x, y), "minsi": min(x, y), "maxui": max(u, v), "minui": min(u, v),
        "addui_extended": (u + v, (u + v) >> width),
        "mulsi_extended": (x * y, x * y >> width), "mului_extended": (u * v, u * v >> width),
        "absi": abs(x), "ctpop": u.bit_count(), "ctlz": width - u.bit_length(),
        "cttz": (u & -u).bit_length() - 1 if u else width,
    }  # fmt: skip
    if y:
        found |= {"divsi": truncated(x, y), "remsi": x - y * truncated(x, y), "floordivsi": x // y}
        found |= {"ceildivsi": -(-x // y), "divui": u // v, "remui": u % v, "ceildivui": -(-u // v)}
    if v < width:
        found |= {"shli": x << v, "shrsi": x >> v, "shrui": u >> v}
    if y >= 0 or x:
        found["ipowi"] = pow(x, y, 1 << width) if y >= 0 else x ** (y & 1) * (abs(x) == 1)
    return found


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int16, np.int32, np.int64])
def test_every_op(dtype):
    width = 1 if dtype is np.bool_ else np.iinfo(dtype).bits
    top = 1 << (width - 1)
    numbers = [n for n in (0, 1, -1, 2, 7, -6, top - 1, -top, top // 3) if -top <= n < top]
    by_name = {name.partition(".")[2]: function for name, function in INTEGER_OPS.items()}
    seen = set()
    for x, y in product(numbers, repeat=2):
        arrays = [np.array(x).astype(dtype), np.array(y).astype(dtype)]
        for name, want in meanings(x, y, width).items():
            seen.add(name)
            with np.errstate(all="ignore"):
                got = by_name[name](
                    *arrays[: 1 if name in ("absi", "ctpop", "ctlz", "cttz") else 2]
                )
            pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
            assert all((int(g) - w) % (1 << width) == 0 for g, w in pairs), (name, x, y)
        u, v = x % (1 << width), y % (1 << width)
        want = [x == y, x != y, x < y, x <= y, x > y, x >= y, u < v, u <= v, u > v, u >= v]
        assert [compare(predicate, *arrays) for predicate in range(10)] == want
    assert seen == set(by_name)
