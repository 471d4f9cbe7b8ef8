"""Random networks on other memories. `make fuzz` is the long run."""

import os

import pytest

from tests.fuzz import campaign
from tests.fuzz.cases import Case
from tests.fuzz.choices import Choices
from tests.fuzz.narrow_types import random_narrow_nest
from tests.fuzz.networks import UNUSUAL_MACHINES, random_network
from tests.fuzz.tilings import random_tiling


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed):
    random_network(Choices.seeded(seed)).check()


@pytest.mark.parametrize("seed", range(4))
def test_random_tiles_on_random_machines(seed):
    random_tiling(Choices.seeded(seed)).check()


@pytest.mark.parametrize("seed", range(16))
def test_random_nests_on_narrow_types(seed):
    random_narrow_nest(Choices.seeded(seed)).check()


@pytest.mark.parametrize("machine", UNUSUAL_MACHINES, ids=lambda keys: next(iter(keys)))
def test_a_network_on_each_unusual_machine(machine):
    case = random_network(Choices.seeded(3))
    case.options["machine"] = machine
    case.check()


def spin():
    while True:
        pass


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_campaign_outlives_a_crash_a_hang_and_an_error(monkeypatch, tmp_path):
    right = Case("func.func @main() { return }", [])
    makers = [lambda: os._exit(1), spin, lambda: Case("not MLIR {", [])]
    monkeypatch.setattr(Choices, "seeded", lambda seed: seed)
    monkeypatch.setattr(right, "check", lambda: None)
    monkeypatch.setitem(campaign.GENERATORS, "trial", lambda n: makers[n]() if n < 3 else right)
    crash, hang, error, last = campaign.failures("trial", range(4), tmp_path, seconds=1)
    assert "--trials --seed 0 --count 1: the process crashed" in crash
    assert "--seed 1 " in hang and "over 1 CPU seconds" in hang
    assert "CompileError" in error and (tmp_path / "trial_2.mlir").exists()
    assert last is None
