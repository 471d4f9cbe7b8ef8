"""`snitchc tune`, and the files of plans that it writes and people edit."""

import tomllib
from pathlib import Path

import pytest

import snitch_backend
from snitch_lowering.plan.search import Planner
from tests.corpus import generate
from tests.support.command import fail, snitchc, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

GEMM = generate.gemm(40, 56, 48, "f64").text
NAME = "dispatch_0_product_40x48x56"


@pytest.fixture
def model():
    Path("m.mlir").write_text(GEMM)
    return "m.mlir"


def run_with(model, text):
    Path("plans.toml").write_text(text)
    return succeed("run", model, "--plans=plans.toml", "--check", "--json").report


def test_the_file_replays_the_cycles_that_tuning_found(model):
    report = succeed("tune", model, "-o", "tuned.toml", "--candidates=5", "--json").report
    assert report["cycles_before"] == succeed("run", model, "--json").report["calls"][0]["cycles"]
    assert report["cycles_after"] <= report["cycles_before"]
    text = Path("tuned.toml").read_text()
    assert list(tomllib.loads(text)) == ["format_version", NAME]
    assert run_with(model, text)["calls"][0]["cycles"] == report["cycles_after"]
    assert run_with(model, "\ufeff" + text.replace("\n", "\r\n"))["dispatches"][0]["plan"]


def test_tuning_finds_what_a_wrong_cost_model_misses(monkeypatch):
    plans = [{"tiles": tiles} for tiles in ([1, 8, 56], [40, 48, 56], [2, 8, 56])]
    monkeypatch.setattr("snitch_backend.tuning.alternative_plans", lambda *_: [([NAME], plans)])
    monkeypatch.setattr(Planner, "best", lambda self: self.with_sizes([1, 8, 56]))
    tuning = snitch_backend.tune(GEMM)
    assert tuning.plans == {NAME: plans[1]} and tuning.cycles_after < 0.7 * tuning.cycles_before
    assert tuning.dispatches[NAME][1] < tuning.dispatches[NAME][0]


def test_fields_that_are_left_out_are_the_compilers_choice(model):
    plan = run_with(model, f"[{NAME}]\nharts = [1, 2, 1]")["dispatches"][0]["plan"]
    assert plan["harts"] == [1, 2, 1] and plan["interleave"] >= 4
    plan = run_with(model, f"[{NAME}]\ntiles = [8, 0, 0]\ninterleave = 4")["dispatches"][0]["plan"]
    assert (plan["tiles"], plan["interleave"]) == ([8, 48, 56], 4)


def test_plans_travel_with_the_ir_of_a_stage(model):
    wanted = run_with(model, f'[{NAME}]\nharts = [2, 1, 1]\npacked = "none"')["calls"][0]["cycles"]
    succeed("compile", model, "--plans=plans.toml", "--emit=memory", "-o", "memory.mlir")
    assert succeed("run", "memory.mlir", "--json").report["calls"][0]["cycles"] == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"[{NAME}]\nharts = [3, 3, 1]",
            "harts = [3, 3, 1], but with its other fields that can be",
        ),
        (f"[{NAME}]\ntiles = [8]", "has the loops [40, 48, 56]"),
        (f"[{NAME}]\nhart = 2", "unknown field `hart`"),
        (f"[{NAME}]\npacked = true", '`packed` must be the number of a loop, or "none"'),
        (f"{NAME} = [1, 2, 3]", "must be a table of fields"),
        ("format_version = 2", "this release reads 1"),
        ("[", "plans.toml: not valid TOML"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_cause(model, text, message):
    Path("plans.toml").write_text(text)
    assert message in fail("run", model, "--plans=plans.toml")


def test_a_plan_for_no_dispatch_gets_a_warning(model):
    Path("plans.toml").write_text("[dispatch_7_map_3]\nbuffers = 2")
    assert "'dispatch_7_map_3' are not used" in snitchc("run", model, "--plans=plans.toml").errors
