import random
from pathlib import Path

import pytest

from snitch_isa.errors import MachineError
from snitch_isa.instructions import INSTRUCTIONS
from snitch_isa.machine import Latencies, Machine

EXAMPLES = Path(__file__).parents[2] / "examples" / "machines"


def test_the_default_is_upstreams_cluster():
    machine = Machine.from_toml("")
    assert machine == Machine() == Machine.load(EXAMPLES / "default.toml")
    assert (machine.scratch_bytes, machine.dma_hart) == (118 * 1024, 8)
    assert (machine.peripheral_base, machine.zero_memory_base) == (0x1002_1000, 0x1003_0000)
    assert all(machine.latency(row.unit) >= 1 for row in INSTRUCTIONS)


def test_every_example_is_a_different_machine():
    paths = list(EXAMPLES.glob("*.toml"))
    assert len({Machine.load(path) for path in paths}) == len(paths) > 1


def test_the_memory_map_follows_the_tcdm():
    machine = Machine(tcdm_bytes=64 * 1024)
    assert (machine.scratch_bytes, machine.peripheral_base) == (54 * 1024, 0x1001_1000)


def test_round_trip_as_windows_saves_it(tmp_path):
    machine = Machine(compute_harts=3, has_divider=True, latency_cycles=Latencies(fma=6))
    path = tmp_path / "machine.toml"
    path.write_text("# café\n" + machine.to_toml(), encoding="utf-8-sig", newline="\r\n")
    assert Machine.load(path) == machine
    assert Machine.load(path).latency("fma") == 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"compute_hart = 4", "did you mean `compute_harts`"),
        (b"compute_harts = 0", "from 1 to 16, not 0"),
        (b"compute_harts = true", "must be an integer"),
        (b"frep_depth = 24", "a power of two"),
        (b"tcdm_bytes = 100000", "a multiple of 1024"),
        (b"tcdm_banks = 24\ntcdm_hyperbanks = 2", "a multiple of 16"),
        (b"dram_bytes_per_cycle = 128", "raise `dma_beat_bytes`"),
        (b"has_divider = 1", "true or false"),
        (b"format_version = 2", "reads version 1"),
        (b"latency_cycles = 4", "must be a table"),
        (b"[latency_cycles]\nfma = 1", "`latency_cycles.fma` must be"),
        (b"[latency_cycles]\nzzz = 1", "the keys are fma"),
        (b"\ncompute_harts 4", "not valid TOML.*line 2"),
        (b"x = " + b"[" * 5000, "not valid TOML"),
        ("compute_harts = 4".encode("utf-16"), "save it as UTF-8"),
        (b"#" * 100_000, "not a machine description"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(MachineError, match=f"bad.toml: .*{message}"):
        Machine.load(tmp_path / "bad.toml")


def test_damaged_descriptions_are_read_or_refused():
    rng, refused = random.Random(0), 0
    pieces = ["", "[", "]", "=", '"', "-", ".", "{}", "\n", "1e9", "0x", "9" * 30, "1979-05-27"]
    for _ in range(1000):
        text = Machine().to_toml()
        at = rng.randrange(len(text))
        try:
            Machine.from_toml(text[:at] + rng.choice(pieces) + text[at + rng.randrange(4) :])
        except MachineError:
            refused += 1
    assert 500 < refused < 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tcdm_base = 0x1000_8000", "multiple of `tcdm_bytes`"),
        ("tcdm_base = 0x7FFE_0000", "overlap the DRAM"),
        ("tcdm_base = 0x1802_0000", "their own alias"),
        ("clusters = 2\ntcdm_bytes = 262144", "`cluster_stride_bytes` must be"),
        ("clusters = 9\ncluster_stride_bytes = 0x100_0000", "their own alias"),
        ("first_hart_id = -1", "from 0 to 1023"),
    ],
)
def test_a_cluster_needs_a_place_of_its_own(text, message):
    with pytest.raises(MachineError, match=message):
        Machine.from_toml(text)
