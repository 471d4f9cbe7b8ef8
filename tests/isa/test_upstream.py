"""Upstream's cluster configurations as machines."""

import re
from pathlib import Path

import hjson
import json5
import numpy as np
import pytest

from snitch_isa import upstream
from snitch_isa.errors import MachineError
from snitch_isa.machine import Latencies, Machine
from tests.corpus import science
from tests.support.running import run_checked

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/machines/cluster.json"
TEXT = EXAMPLE.read_text()
MACHINE = Machine(
    compute_harts=4,
    tcdm_bytes=96 << 10,
    tcdm_banks=48,
    tcdm_hyperbanks=2,
    frep_depth=16,
    frep_loops=1,
    has_copift=False,
    icache_bytes=8192,
    icache_line_bytes=32,
)


def edited(tmp_path, old, new):
    assert old in TEXT
    (path := tmp_path / "c.json").write_text(TEXT.replace(old, new, 1))
    return Machine.load(path)


def test_json5_hjson_and_a_mapping_give_one_machine(tmp_path):
    table = json5.loads(TEXT)
    (tmp_path / "c.hjson").write_text(
        hjson.dumps(table).replace("268435456", "0x1000_0000, // hex")
    )
    (tmp_path / "c.json").write_text("\ufeff" + TEXT, newline="\r\n")
    loaded = [Machine.load(path) for path in (EXAMPLE, *tmp_path.iterdir())]
    assert [*loaded, Machine.from_table(table)] == [MACHINE] * 4


@pytest.mark.parametrize(
    ("old", "new", "key", "value"),
    [
        ("lat_comp_fp32: 2", "lat_comp_fp32: 5", "latency_cycles", Latencies(fma=6)),
        ("xcopift: false", "Xdiv_sqrt: true", "has_divider", True),
        ("{indirection: true}", "{}", "has_indirect_streams", False),
        ("cluster_base_hartid: 0", "cluster_base_hartid: 1", "first_hart_id", 1),
        ("cluster: {", "nr_clusters: 3, cluster: {cluster_base_offset: 0x80000,", "clusters", 3),
        ("xcopift: false", "xpulpabs: true, num_itlb_entries: 8", "tcdm_banks", 48),
    ],
)
def test_a_key_sets_ours_or_has_no_effect(tmp_path, old, new, key, value):
    assert getattr(edited(tmp_path, old, new), key) == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("banks: 48", "banks: 48, topology: 'OmegaNet'", "`cluster.tcdm.topology` is 'OmegaNet'"),
        ("xfdotp: true,", "", "`cluster.hives[0].cores[0].xfdotp` is left out, but must be true"),
        ("register_core_req: true", "register_core_req: false", "register_core_req` is false"),
        ("wide_trans: 32", "turbo: true", "`cluster.turbo` is not a key that we know"),
        ("banks: 48", "banks: 44", "it follows from `banks` of the tcdm"),
        ("size: 96", "size: 'large'", "`cluster.tcdm.size` must be an integer"),
        ("hives: [{", "hives: [{}, {", "has 2 hives"),
        ('"#/mover"', '"#/worker"', "cores[4].xdma` is left out"),
        ('"#/mover"', '"#/nothing"', "cannot follow the `$ref` '#/nothing'"),
        ('"#/mover"', '"other.json#/core"', "only references within the file"),
        ("mover: {", 'mover: {$ref: "#/mover"}, unused: {', "`$ref`"),
        ("tcdm: {", "tcdm: {{", "not valid JSON5: line 7"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(MachineError, match="c.json: .*" + re.escape(message)):
        edited(tmp_path, old, new)


def test_a_key_left_to_a_default_with_other_timing_is_named(tmp_path):
    with pytest.warns(UserWarning, match="ours are for wide_trans = 32"):
        assert edited(tmp_path, "wide_trans: 32,", "") == MACHINE


def test_the_manual_gives_the_fate_of_every_key():
    page = (ROOT / "docs/machine.md").read_text()
    keys = (key for fates in upstream.FATES.values() for group in fates for key in group)
    assert not [key for key in keys if f"`{key}`" not in page]


@pytest.mark.parametrize("function", ["exp", "log", "tanh", "sin", "sqrt", "erf"])
@pytest.mark.parametrize("element", ["f64", "f32"])
def test_functions_without_xcopift(function, element):
    tensor = f"tensor<256x{element}>"
    text = f"""func.func @f(%x: {tensor}) -> {tensor} {{
      %y = math.{function} %x : {tensor}
      return %y : {tensor}
    }}"""
    run_checked(text, machine=EXAMPLE)


def test_a_gather_without_indirect_streams():
    case = science.csr_matvec(64, 100, 20)
    random = np.random.default_rng(0)
    arguments = [*(random.uniform(-1, 1, shape) for shape in case.shapes), *case.integers]
    slow = run_checked(case.text, *arguments, machine={"has_indirect_streams": False})
    assert slow.cycles > run_checked(case.text, *arguments).cycles
