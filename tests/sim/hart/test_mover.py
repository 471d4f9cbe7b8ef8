import numpy as np
import pytest

from snitch_isa.machine import Machine
from snitch_sim.errors import Deadlock, Misuse, Unsupported
from tests.support.assembly import TCDM, configure, frep, read, run, stream, streaming

VALUES = np.arange(1.0, 2049.0)
OUT = TCDM + 16384


@pytest.mark.parametrize("seed", range(12))
def test_random_patterns_on_all_harts_at_once(seed):
    random = np.random.default_rng(seed)
    machine = Machine(compute_harts=int(random.choice([3, 8, 16])), tcdm_banks=8 << seed % 4)
    code, expected = {}, []
    for hart in range(machine.compute_harts):
        trips = random.integers(1, 5, random.integers(1, 5))
        steps = random.integers(-40, 41, len(trips))
        repeat = int(random.integers(1, 3))
        indices = 1024 + np.indices(trips[::-1]).reshape(len(trips), -1).T @ steps[::-1]
        expected.append(VALUES[indices].repeat(repeat))
        reader, writer = random.permutation(3)[:2]
        count = len(expected[-1])
        code[hart] = (
            stream(reader, TCDM + 8192, trips, 8 * steps, repeat=repeat)
            + stream(writer, OUT + 4096 * hart, [count], write=True)
            + streaming(frep(count, f"fmv.d ft{writer}, ft{reader}"))
        )
    emulator = run(code, machine=machine, memory={TCDM: VALUES})
    for hart, values in enumerate(expected):
        stored = read(emulator, OUT + 4096 * hart, "<f8", len(values) + 1)
        assert stored.tolist() == [*values, 0]


@pytest.mark.parametrize("index_bytes", [1, 2, 4])
def test_indices_may_start_anywhere_in_a_word(index_bytes):
    indices = np.random.default_rng(0).integers(0, 256, 37).astype(f"<u{index_bytes}")
    start = OUT + 4096 + 8 - index_bytes
    code = (
        configure(1, 2, 36)
        + configure(1, 10, index_bytes.bit_length() - 1 | 1 << 8)
        + configure(1, 11, TCDM)
        + configure(1, 16, start)
        + stream(2, OUT, [37], write=True)
        + streaming(frep(37, "fmv.d ft2, ft1"))
    )
    emulator = run({0: code}, memory={TCDM: VALUES, start: indices})
    assert (read(emulator, OUT, "<f8", 37) == VALUES[::2][indices]).all()


def test_a_larger_tcdm_is_within_reach():
    top = TCDM + 2**20 - 8
    code = stream(2, top, [1], write=True) + stream(0, TCDM, [1]) + streaming("fmv.d ft2, ft0")
    emulator = run({0: code}, machine=Machine(tcdm_bytes=2**20), memory={TCDM: [7.0]})
    assert read(emulator, top, "<f8") == 7


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        (stream(0, TCDM, [2**17 + 1], [0]), Misuse, "131073 trips in dimension 0 is truncated"),
        (stream(0, TCDM, [2, 0], [8, 8]), Misuse, "0 trips in dimension 1 is truncated"),
        (stream(0, TCDM, [2], [4]), Misuse, "stride of 4 B is truncated"),
        (stream(0, TCDM + 4, [2]), Misuse, "misaligned"),
        (stream(0, 0x8000_0000, [2]), Misuse, "leaves the TCDM"),
        (stream(0, TCDM + 8, [2, 2], [8, -16]), Misuse, "ranges from 0xffffff8 to 0x10000010"),
        (stream(0, TCDM, [1], write=True) + streaming("fmv.d fa0, ft0"), Misuse, "a write stream"),
        (stream(0, TCDM, [1]) + streaming("fmv.d ft0, fa0"), Misuse, "a read stream"),
        (stream(1, TCDM, [9]), Misuse, "ft1 is left unfinished .* never read"),
        (stream(1, TCDM, [1], write=True), Misuse, "still expects results"),
        (
            stream(2, TCDM, [1], write=True) + streaming(frep(2, "fmv.d ft2, fa0")),
            Misuse,
            "results that no job stores",
        ),
        (
            stream(2, TCDM, [1], write=True) + streaming(frep(9, "fmv.d ft2, fa0")),
            Deadlock,
            "ft2 is written more often",
        ),
        (stream(0, TCDM, [9]) * 3, Deadlock, "a job of stream ft0 is left unfinished"),
        (configure(0, 18, TCDM), Unsupported, "sparse intersection"),
    ],
)
def test_misuse(code, error, message):
    with pytest.raises(error, match=message):
        run({0: code})
