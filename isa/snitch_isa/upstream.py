"""Upstream's cluster configuration as a machine description (docs/machine.md has every key).

Each key has one of three fates. It is modelled, it has no effect on us, or it must have the one
value that we model and is refused otherwise. A key that is left out has the default of upstream's
schema.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from snitch_isa.errors import MachineError

SUFFIXES = (".json", ".json5", ".hjson")


class Only(NamedTuple):
    """The one value that we model, and upstream's default if that is another."""

    value: Any
    default: Any = None
    timing: bool = True
    """Other values change cycles, but not the instructions or the addresses."""


class Fates(NamedTuple):
    modelled: dict[str, str]
    """With the key of ours that each sets."""
    only: dict[str, Only]
    without_effect: tuple[str, ...]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_PRESENT = Only(True, False, timing=False)
_FORMATS = _names("xf16 xf16alt xf8 xf8alt xfdotp xfvec")
_FMA_STAGES = {
    "lat_comp_fp64": 3,
    "lat_comp_fp32": 3,
    "lat_comp_fp16": 1,
    "lat_comp_fp16_alt": 2,
    "lat_comp_fp8": 1,
    "lat_comp_fp8alt": 1,
    "lat_comp_fp8_alt": 1,
}
_OTHER_STAGES = {"fcmp": ("lat_noncomp", 1), "fconv": ("lat_conv", 1), "fdot": ("lat_sdotp", 2)}
_ANY_CORE = {
    "isa": Only("rv32imafd", timing=False),
    "private_ipu": Only(False),
    "num_int_outstanding_loads": Only(4, 1),
    "num_int_outstanding_mem": Only(4, 1),
    "num_fp_outstanding_loads": Only(4),
    "num_fp_outstanding_mem": Only(4, 1),
}
_UNUSED_BY_ANY_CORE = _names(
    """num_itlb_entries num_dtlb_entries ssr_nr_credits ssr_intersection ssr_intersection_triple
    xpulppostmod xpulpabs xpulpbitop xpulpbr xpulpclip xpulpmacsi xpulpminmax xpulpslet xpulpvect
    xpulpvectshufflepack"""
)

FATES = {
    "cluster": Fates(
        {
            "cluster_base_addr": "tcdm_base",
            "cluster_base_offset": "cluster_stride_bytes",
            "cluster_base_hartid": "first_hart_id",
            "hart_base_id": "first_hart_id",
            "dma_data_width": "dma_beat_bytes, dram_bytes_per_cycle",
        },
        {
            "data_width": Only(64, timing=False),
            "cluster_periph_size": Only(60, timing=False),
            "zero_mem_size": Only(64, timing=False),
            "int_bootrom_enable": Only(True, timing=False),
            "alias_region_base": Only(0x1800_0000, timing=False),
            "dma_nr_channels": Only(1, timing=False),
            "dma_axi_req_fifo_depth": Only(24, 3),
            "dma_req_fifo_depth": Only(8, 3),
            "narrow_trans": Only(4),
            "wide_trans": Only(32, 4),
            "caq_depth": Only(8),
            "caq_tag_width": Only(16),
            "enable_dca": Only(False),
            "enable_xif": Only(False, timing=False),
        },
        _names(
            """name boot_addr addr_width id_width_in dma_id_width_in atomic_id_width user_width
            dma_user_width collective_width enable_multicast enable_narrow_collectives
            enable_wide_collectives dca_data_width xif_id_width mode vm_support enable_debug
            enable_external_interrupts alias_region_enable ext_mem_size cluster_base_expose
            sram_cfg_expose sram_cfg_fields num_exposed_wide_tcdm_ports narrow_axi_port_expose"""
        ),
    ),
    "cluster.tcdm": Fates(
        {"size": "tcdm_bytes", "banks": "tcdm_banks", "hyperbanks": "tcdm_hyperbanks"},
        {"topology": Only("LogarithmicInterconnect")},
        _names("radix num_switch_nets switch_lfsr_arbiter"),
    ),
    "cluster.timing": Fates(
        dict.fromkeys(_FMA_STAGES, "latency_cycles.fma")
        | {key: f"latency_cycles.{unit}" for unit, (key, _) in _OTHER_STAGES.items()},
        {f"{bus}_xbar_latency": Only("CUT_ALL_PORTS") for bus in ("narrow", "wide")}
        | {
            f"register_{path}": Only(True, False)
            for path in _names("core_req core_rsp offload_req offload_rsp fpu_req")
        }
        | {
            f"register_{path}": Only(False)
            for path in _names("fpu_in fpu_out tcdm_cuts ext_wide ext_narrow sequencer")
        }
        | {"iso_crossings": Only(False)},
        _names("fpu_pipe_config register_dca_req register_dca_rsp register_exp_narrow"),
    ),
    "icache": Fates(
        {
            "size": "icache_bytes",
            "ways": "icache_ways",
            "sets": "icache_ways",
            "cacheline": "icache_line_bytes",
        },
        {},
        ("tag_scm", "data_scm"),
    ),
    "compute core": Fates(
        {
            "Xdiv_sqrt": "has_divider",
            "xcopift": "has_copift",
            "num_sequencer_instructions": "frep_depth",
            "num_sequencer_loops": "frep_loops",
        },
        _ANY_CORE
        | dict.fromkeys(_FORMATS, _PRESENT)
        | dict.fromkeys(("xssr", "xfrep"), Only(True, timing=False))
        | {"xdma": Only(False, timing=False), "ssr_mux_resp_depth": Only(4)},
        _UNUSED_BY_ANY_CORE,
    ),
    "DMA core": Fates(
        {},
        _ANY_CORE | {"xdma": _PRESENT, "xssr": Only(False, True), "xfrep": Only(False, True)},
        _UNUSED_BY_ANY_CORE
        + _FORMATS
        + _names(
            """Xdiv_sqrt xcopift num_sequencer_instructions num_sequencer_loops ssrs
            ssr_mux_resp_depth"""
        ),
    ),
    "stream": Fates(
        {"indirection": "has_indirect_streams"},
        {
            "num_loops": Only(4, timing=False),
            "rpt_width": Only(4, timing=False),
            "shift_width": Only(3, timing=False),
            "index_width": Only(None, timing=False),
            "pointer_width": Only(None, timing=False),
            "reg_idx": Only(None, timing=False),
            "indir_out_spill": Only(True),
            "index_credits": Only(3),
            "data_credits": Only(4),
            "mux_resp_depth": Only(3),
        },
        ("isect_slave_spill", "isect_slave_credits"),
    ),
}


class _Section:
    """One object of the configuration, whose keys have met their fates."""

    def __init__(
        self, table: Any, path: str, kind: str | None, assumed: list[str], *parts: str
    ) -> None:
        """`parts` are the keys that hold further sections. Without a `kind`, any key is allowed."""
        if not isinstance(table, Mapping):
            raise MachineError(f"`{path}` must be an object")
        self.table, self.path, self.assumed = table, path, assumed
        if kind is None:
            return
        fates = FATES[kind]
        for key in table:
            if key not in (*fates.modelled, *fates.only, *fates.without_effect, *parts):
                self.refuse(key, "is not a key that we know, so it may change the timing")
        for key, only in fates.only.items():
            if key in table and (self.number if type(only.value) is int else table.get)(key) != (
                only.value
            ):
                wanted = "its default" if only.value is None else _spelled(only.value)
                self.refuse(key, f"is {_spelled(table[key])}, but only {wanted} is modelled")
            elif key not in table and only.default is not None:
                if not only.timing:
                    self.refuse(key, f"is left out, but must be {_spelled(only.value)}")
                assumed.append(f"{key} = {_spelled(only.value)}")

    def name(self, key: str) -> str:
        return f"{self.path}.{key}".lstrip(".")

    def refuse(self, key: str, cause: str) -> NoReturn:
        raise MachineError(f"`{self.name(key)}` {cause}; docs/machine.md lists the keys")

    def number(self, key: str, default: int | None = None) -> int:
        """Hjson has no hexadecimal numbers, and reads one as text up to the end of its line."""
        value = self.table.get(key, default)
        try:
            value = int(value.partition(",")[0], 0) if isinstance(value, str) else value
        except ValueError:
            self.refuse(key, f"must be an integer, not {value!r}")
        if type(value) is not int:
            self.refuse(key, "is missing" if value is None else "must be an integer")
        return value

    def flag(self, key: str) -> bool:
        if type(value := self.table.get(key, False)) is not bool:
            self.refuse(key, "must be true or false")
        return value

    def bytes_of_bits(self, key: str, default: int | None = None) -> int:
        if (bits := self.number(key, default)) % 8:
            self.refuse(key, "must be whole bytes")
        return bits // 8

    def part(self, key: str, kind: str, *parts: str) -> "_Section":
        return _Section(self.table.get(key, {}), self.name(key), kind, self.assumed, *parts)

    def items(self, key: str, default: list[Any]) -> list[tuple[Any, str]]:
        if not isinstance(found := self.table.get(key, default), list):
            self.refuse(key, "must be a list")
        return [(item, f"{self.name(key)}[{n}]") for n, item in enumerate(found)]


def _spelled(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)[:40]


def _compute_core(core: _Section) -> dict[str, Any]:
    streams = [_Section(*item, "stream", core.assumed) for item in core.items("ssrs", [{}] * 3)]
    if len(streams) != 3:
        core.refuse("ssrs", f"has {len(streams)} streams, but only 3 are modelled")
    return {
        "has_divider": core.flag("Xdiv_sqrt"),
        "has_copift": core.flag("xcopift"),
        "has_indirect_streams": all(stream.flag("indirection") for stream in streams[:2]),
        "frep_depth": core.number("num_sequencer_instructions", 16),
        "frep_loops": core.number("num_sequencer_loops", 1),
    }


def _hive(cluster: _Section) -> dict[str, Any]:
    if len(hives := cluster.items("hives", [])) != 1:
        cluster.refuse("hives", f"has {len(hives)} hives, but only 1 is modelled")
    hive = _Section(*hives[0], None, cluster.assumed)
    if len(cores := hive.items("cores", [])) < 2:
        hive.refuse("cores", "must list the compute cores, and then one DMA core")
    sections = [_Section(*core, "compute core", hive.assumed, "ssrs") for core in cores[:-1]]
    _Section(*cores[-1], "DMA core", hive.assumed)
    first, *others = map(_compute_core, sections)
    if any(other != first for other in others):
        hive.refuse("cores", "has compute cores that differ, but only equal ones are modelled")
    icache = hive.part("icache", "icache")
    icache.table = icache.table or {"size": 8, "ways": 2, "cacheline": 128}
    return first | {
        "compute_harts": len(sections),
        "icache_bytes": icache.number("size") * 1024,
        "icache_ways": icache.number("sets" if "sets" in icache.table else "ways"),
        "icache_line_bytes": icache.bytes_of_bits("cacheline"),
    }


def _dram(root: _Section) -> dict[str, Any]:
    """Of the rest of the chip, only the DRAM's place concerns us."""
    regions = [_Section(*item, None, []) for item in root.items("external_addr_regions", [])]
    drams = [region for region in regions if region.table.get("name") == "dram"]
    for dram in [_Section(root.table["dram"], "dram", None, [])] if "dram" in root.table else drams:
        if dram.number("address") != 0x8000_0000:
            dram.refuse("address", "must be 0x80000000, where programs are linked")
        if dram in regions and not dram.flag("cacheable"):
            dram.refuse("cacheable", "must be true, since code is fetched from the DRAM")
        return {"dram_bytes": min(dram.number("length"), 1 << 31)}
    return {}


def machine_table(configuration: Mapping[str, Any]) -> dict[str, Any]:
    """Our keys for upstream's, whose `$ref`s have been resolved."""
    root = _Section(configuration, "", None, [])
    cluster = root.part("cluster", "cluster", "tcdm", "timing", "hives")
    tcdm, timing = cluster.part("tcdm", "cluster.tcdm"), cluster.part("timing", "cluster.timing")
    # All formats share one pipeline, which is as long as the longest that any of them asks for.
    stages = {"fma": max(timing.number(*entry) for entry in _FMA_STAGES.items())}
    stages |= {unit: timing.number(*entry) for unit, entry in _OTHER_STAGES.items()}
    beat_bytes = cluster.bytes_of_bits("dma_data_width", 512)
    table = _hive(cluster) | _dram(root)
    table |= {
        "tcdm_bytes": tcdm.number("size") * 1024,
        "tcdm_banks": tcdm.number("banks"),
        "tcdm_hyperbanks": tcdm.number("hyperbanks", 1),
        "tcdm_base": cluster.number("cluster_base_addr"),
        "first_hart_id": cluster.number("cluster_base_hartid", cluster.number("hart_base_id", 0)),
        "clusters": root.number("nr_clusters", 1),
        "dma_beat_bytes": beat_bytes,
        "dram_bytes_per_cycle": beat_bytes,
        "latency_cycles": {unit: count + 1 for unit, count in stages.items()},
    }
    if (stride := cluster.number("cluster_base_offset", 0)) or table["clusters"] > 1:
        table["cluster_stride_bytes"] = stride
    if root.assumed:
        warnings.warn(
            "the configuration leaves out keys whose defaults are not modelled, so its hardware "
            f"will take other cycles; ours are for {', '.join(dict.fromkeys(root.assumed))}",
            stacklevel=2,
        )
    return table


def with_upstream_keys(message: str) -> str:
    """A complaint about one of our keys, with the key of theirs that set it."""
    for kind, fates in FATES.items():
        for theirs, ours in fates.modelled.items():
            if message.startswith(f"`{ours.split(',')[0]}`"):
                return f"{message} (it follows from `{theirs}` of the {kind.split('.')[-1]})"
    return message


def _no_other_file(address: str) -> NoReturn:
    raise ValueError("only references within the file, such as #/core, are followed")


def resolved(configuration: Any) -> Any:
    import jsonref

    try:
        return jsonref.replace_refs(configuration, loader=_no_other_file, proxies=False)
    except jsonref.JsonRefError as error:
        raise MachineError(
            f"cannot follow the `$ref` {error.reference['$ref']!r}: {error.message}"
        ) from None
    except RecursionError:
        raise MachineError("its `$ref`s go round in a circle") from None


def parse(text: str, suffix: str) -> Any:
    """Hjson if the suffix says so, and otherwise JSON5, which includes JSON."""
    import hjson
    import json5

    loads: Callable[[str], Any] = hjson.loads if suffix == ".hjson" else json5.loads
    try:
        return loads(text)
    except (ValueError, IndexError, RecursionError) as error:
        kind = "Hjson" if suffix == ".hjson" else "JSON5"
        raise MachineError(
            f"not valid {kind}: {str(error).replace('<string>:', 'line ')}"
        ) from None
