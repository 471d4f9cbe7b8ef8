"""The machine description, which drives both the compiler and the emulator (docs/machine.md)."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from snitch_isa import upstream
from snitch_isa.errors import MachineError

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 16
KIB = 1024


def _setting(default: int, low: int, high: int, *, power_of_two: bool = False) -> int:
    return field(default=default, metadata={"range": (low, high), "power_of_two": power_of_two})


def _check_settings(settings: Any, prefix: str) -> None:
    for setting in fields(settings):
        name, value = prefix + setting.name, getattr(settings, setting.name)
        if setting.type is bool and type(value) is not bool:
            raise MachineError(f"`{name}` must be true or false, not {value!r}")
        if "range" not in setting.metadata:
            continue
        low, high = setting.metadata["range"]
        power_of_two = setting.metadata["power_of_two"]
        in_range = type(value) is int and low <= value <= high
        if not in_range or (power_of_two and value.bit_count() != 1):
            kind = "a power of two" if power_of_two else "an integer"
            raise MachineError(f"`{name}` must be {kind} from {low} to {high}, not {value!r}")


def _check_keys(table: Collection[str], settings: Any, prefix: str) -> None:
    known = [setting.name for setting in fields(settings)]
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, 1)
            hint = f"did you mean `{close[0]}`?" if close else "the keys are " + ", ".join(known)
            raise MachineError(f"unknown key `{prefix}{key}`; {hint}")


@dataclass(frozen=True)
class Latencies:
    """For each FPU unit, cycles from an issue to the earliest issue that uses its result.

    That is one more than the unit's pipeline stages.
    """

    fma: int = _setting(4, 2, 16)
    fcmp: int = _setting(2, 2, 16)
    fconv: int = _setting(3, 2, 16)
    fdot: int = _setting(4, 2, 16)
    fdiv_f64: int = _setting(21, 2, 64)
    """The divider takes the next instruction two cycles sooner, in any format."""
    fdiv_f32: int = _setting(14, 2, 64)
    fdiv_f16: int = _setting(11, 2, 64)

    def __post_init__(self) -> None:
        _check_settings(self, "latency_cycles.")

    @property
    def fdiv(self) -> int:
        return self.fdiv_f64

    @classmethod
    def from_table(cls, description: Mapping[str, Any]) -> "Latencies":
        """`fdiv` stands for each format that has no key of its own."""
        table: dict[str, Any] = {}
        if "fdiv" in description:
            table |= dict.fromkeys(("fdiv_f64", "fdiv_f32", "fdiv_f16"), description["fdiv"])
        table |= {key: value for key, value in description.items() if key != "fdiv"}
        _check_keys(table, cls, "latency_cycles.")
        return cls(**table)


# What the cluster's structure gives without conflicts (docs/hardware.md#timing); a serial division
# at its slowest. Units that are not listed take one cycle.
_FIXED_LATENCY_CYCLES = {
    "load": 4,
    "atomic": 6,
    "fload": 3,
    "mul": 4,
    "div": 37,
    "ssr": 4,
    "dma": 4,
}


@dataclass(frozen=True)
class Machine:
    """Equal Snitch clusters and their DRAM. The fields can be set; the class constants cannot."""

    compute_harts: int = _setting(8, 1, 16)
    tcdm_bytes: int = _setting(128 * KIB, 32 * KIB, 1024 * KIB)
    tcdm_banks: int = _setting(32, 8, 64)
    tcdm_hyperbanks: int = _setting(1, 1, 2)
    """With 2, each half of the TCDM's addresses has half of the banks."""
    frep_depth: int = _setting(32, 8, 128, power_of_two=True)
    """Entries of the sequencer's buffer, which is the longest FREP body."""
    frep_loops: int = _setting(2, 1, 4)
    """How many `frep` a nest can have."""
    has_divider: bool = False
    """The FPUs have `fdiv` and `fsqrt`."""
    has_copift: bool = True
    has_indirect_streams: bool = True
    """The first two streams can gather by a list of indices."""
    icache_bytes: int = _setting(16 * KIB, KIB, 256 * KIB, power_of_two=True)
    icache_ways: int = _setting(2, 1, 8, power_of_two=True)
    icache_line_bytes: int = _setting(64, 16, 64, power_of_two=True)
    dma_beat_bytes: int = _setting(64, 64, 128, power_of_two=True)
    """The width of the wide bus."""
    dram_bytes: int = _setting(1 << 31, 1 << 20, 1 << 31)
    dram_latency_cycles: int = _setting(4, 4, 1000)
    """From a read's address to its first beat, and from a write's last beat to its answer."""
    dram_bytes_per_cycle: int = _setting(64, 1, 128)
    """Bandwidth of the wide port, which the DMA and instruction fetch use."""
    latency_cycles: Latencies = Latencies()
    first_hart_id: int = _setting(0, 0, 1023)
    """`mhartid` of the first cluster's first hart."""
    tcdm_base: int = _setting(0x1000_0000, 32 * KIB, 0x7FFF_FFFF)
    """Of the first cluster."""
    clusters: int = _setting(1, 1, 32)
    cluster_stride_bytes: int = _setting(0x4_0000, 32 * KIB, 1 << 30)
    """From one cluster's addresses to the next one's."""
    dram_ports: int = _setting(1, 1, 32)
    """Wide ports, each of `dram_bytes_per_cycle`. Cluster i uses port i modulo their number."""

    alias_base: ClassVar[int] = 0x1800_0000
    dram_base: ClassVar[int] = 0x8000_0000
    zero_memory_bytes: ClassVar[int] = 64 * KIB
    word_bytes: ClassVar[int] = 8
    stack_bytes: ClassVar[int] = 1024
    stack_stride_bytes: ClassVar[int] = 1032
    streams: ClassVar[int] = 3
    stream_dimensions: ClassVar[int] = 4
    stream_max_repeat: ClassVar[int] = 16
    frep_max_trips: ClassVar[int] = 1 << 16

    def __post_init__(self) -> None:
        _check_settings(self, "")
        self._check_banks()
        self._check_addresses()
        if self.dram_bytes_per_cycle > self.dma_beat_bytes:
            raise MachineError(
                f"`dram_bytes_per_cycle` is {self.dram_bytes_per_cycle}, but the bus moves"
                f" {self.dma_beat_bytes}; raise `dma_beat_bytes`, or give several clusters more"
                " `dram_ports`"
            )

    def _check_banks(self) -> None:
        group = self.dma_beat_bytes // self.word_bytes * self.tcdm_hyperbanks
        if self.tcdm_banks % group:
            raise MachineError(
                f"`tcdm_banks` must be a multiple of {group}, for whole beats of the DMA in each"
                f" hyperbank, not {self.tcdm_banks}"
            )
        if self.tcdm_bytes % KIB:
            raise MachineError(f"`tcdm_bytes` must be a multiple of {KIB}, not {self.tcdm_bytes}")

    def _check_addresses(self) -> None:
        window = self.tcdm_window_bytes
        if self.tcdm_base % window:
            raise MachineError(
                "`tcdm_base` must be a multiple of `tcdm_bytes` rounded up to a power of two,"
                f" {window:#x}, not {self.tcdm_base:#x}"
            )
        size, stride = self.cluster_bytes, self.cluster_stride_bytes
        if self.clusters > 1 and (stride < size or stride % window):
            raise MachineError(
                f"`cluster_stride_bytes` must be a multiple of {window:#x} and at least a"
                f" cluster's {size:#x} B, not {stride:#x}"
            )
        end = self.tcdm_base_of(self.clusters - 1) + size
        is_own_alias = self.clusters == 1 and self.tcdm_base == self.alias_base
        on_alias = self.tcdm_base - size < self.alias_base < end and not is_own_alias
        if end > self.dram_base or on_alias:
            raise MachineError(
                f"with `tcdm_base` = {self.tcdm_base:#x}, the clusters' addresses up to {end:#x}"
                f" overlap the DRAM at {self.dram_base:#x} or their own alias at"
                f" {self.alias_base:#x}"
            )

    @property
    def harts(self) -> int:
        """Of one cluster."""
        return self.compute_harts + 1

    @property
    def dma_hart(self) -> int:
        return self.compute_harts

    @property
    def dma_row_cycles(self) -> float:
        """The least that a row from DRAM takes, with two bursts in flight."""
        return (self.dram_latency_cycles - 1) / 2

    @property
    def bank_period_bytes(self) -> int:
        """Addresses this far apart are in the same bank."""
        return self.tcdm_banks // self.tcdm_hyperbanks * self.word_bytes

    @property
    def tcdm_window_bytes(self) -> int:
        """The TCDM's share of the address space, which is a power of two."""
        return 1 << (self.tcdm_bytes - 1).bit_length()

    @property
    def stream_max_trips(self) -> int:
        """A bound has as many bits as an address in the TCDM."""
        return self.tcdm_window_bytes

    @property
    def scratch_bytes(self) -> int:
        """The whole KiB of TCDM that are free under the stacks (docs/hardware.md#calls-from-c)."""
        runtime_bytes = self.harts * self.stack_stride_bytes + 56
        return (self.tcdm_bytes - runtime_bytes) // KIB * KIB

    @property
    def boot_rom_base(self) -> int:
        return self.tcdm_base + self.tcdm_window_bytes

    @property
    def peripheral_base(self) -> int:
        return self.boot_rom_base + 4 * KIB

    @property
    def zero_memory_base(self) -> int:
        return self.boot_rom_base + 64 * KIB

    @property
    def cluster_bytes(self) -> int:
        """Of a cluster's address range, from its TCDM to the end of its zero memory."""
        return self.zero_memory_base + self.zero_memory_bytes - self.tcdm_base

    def tcdm_base_of(self, cluster: int) -> int:
        return self.tcdm_base + cluster * self.cluster_stride_bytes

    def dram_bandwidth(self, clusters: int) -> int:
        """Bytes per cycle that the first `clusters` clusters can move together."""
        return min(clusters, self.dram_ports) * self.dram_bytes_per_cycle

    def latency(self, unit: str) -> int:
        """Cycles from the issue of an instruction of `unit` to that of one using its result."""
        return getattr(self.latency_cycles, unit, None) or _FIXED_LATENCY_CYCLES.get(unit, 1)

    @classmethod
    def from_toml(cls, text: str, name: str = "machine description") -> "Machine":
        """Keys that `text` omits have their defaults. Messages start with `name`."""
        try:
            table = tomllib.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise MachineError(f"{name}: not valid TOML: {error}") from None
        try:
            return cls.from_table(table)
        except MachineError as error:
            raise MachineError(f"{name}: {error}") from None

    @classmethod
    def from_table(cls, description: Mapping[str, Any]) -> "Machine":
        """Our own keys, or with a `cluster` among them, one of upstream's configurations."""
        if "cluster" in description:
            table = upstream.machine_table(upstream.resolved(description))
            try:
                return cls.from_table(table)
            except MachineError as error:
                raise MachineError(upstream.with_upstream_keys(str(error))) from None
        table = dict(description)
        version = table.pop("format_version", FORMAT_VERSION)
        if type(version) is not int or version != FORMAT_VERSION:
            raise MachineError(
                f"`format_version` is {version!r}, but this release reads version {FORMAT_VERSION}"
            )
        _check_keys(table, cls, "")
        latencies = table.pop("latency_cycles", {})
        if not isinstance(latencies, Mapping):
            raise MachineError("`latency_cycles` must be a table with one entry for each unit")
        return cls(**table, latency_cycles=Latencies.from_table(latencies))

    @classmethod
    def _from_json(cls, text: str, suffix: str, name: str) -> "Machine":
        try:
            if not isinstance(table := upstream.parse(text, suffix), Mapping):
                raise MachineError("expected an object with the key `cluster`")
            return cls.from_table(table)
        except MachineError as error:
            raise MachineError(f"{name}: {error}") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Machine":
        try:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise MachineError(f"{path}: over {MAX_FILE_BYTES} B; not a machine description")
            if (suffix := Path(path).suffix.lower()) in upstream.SUFFIXES:
                return cls._from_json(data.decode("utf-8-sig"), suffix, str(path))
            return cls.from_toml(data.decode(), str(path))
        except OSError as error:
            raise MachineError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise MachineError(f"{path}: not UTF-8 text; save it as UTF-8") from None

    def to_toml(self) -> str:
        settings = dict(vars(self))
        latencies = vars(settings.pop("latency_cycles"))
        for key in "tcdm_base", "cluster_stride_bytes":
            settings[key] = f"{settings[key]:#_x}"
        lines = [f"format_version = {FORMAT_VERSION}"]
        lines += [f"{key} = {str(value).lower()}" for key, value in settings.items()]
        lines += ["", "[latency_cycles]", *(f"{key} = {value}" for key, value in latencies.items())]
        return "\n".join(lines) + "\n"
