"""Every model of the corpus, in each of its forms: compiled once, and run with all its data.

`tests/bench/test_cycles.py` runs the cases of `generate.py`, and `make memories` the large ones.
"""

from pathlib import Path

import pytest

from tests.corpus import awkward, generate, networks, onnx_net, science
from tests.support.corpus import CORPUS, cases, model_files, run_case
from tests.support.memories import OTHER_DRAMS

CASES = cases(CORPUS)
SLOW_DRAM = Path(__file__).parents[2] / "examples/machines/slow-dram.toml"
FORMS = [(name, model) for name in CASES for model in model_files(CORPUS, name, CASES[name])]

pytestmark = pytest.mark.filterwarnings("ignore:.*compiled as a reduction")


def test_every_folder_with_data_is_a_case():
    folders = {path.parent.relative_to(CORPUS).as_posix() for path in CORPUS.rglob("data.npz")}
    assert folders == CASES.keys() == {name for name, _ in FORMS}


@pytest.mark.parametrize(("name", "model"), FORMS)
def test_a_model_gives_its_answers(name, model):
    case = CASES[name]
    drams = OTHER_DRAMS if name.startswith("timing/") else OTHER_DRAMS[:1]
    _, runs = run_case(CORPUS, name, case, model, drams)
    limits = {
        kind: case[kind]["dispatches"] for kind in ("floor", "peer", "target") if kind in case
    }
    assert len(runs[0].dispatches) >= limits.pop("floor", 0)
    if model == "model.mlir":  # The limits were counted on this form.
        assert all(len(runs[0].dispatches) <= most for most in limits.values())


@pytest.mark.parametrize("name", cases(CORPUS, "timing/*"))
def test_a_model_that_is_compiled_for_slow_dram(name):
    run_case(CORPUS, name, CASES[name], machine=SLOW_DRAM)


@pytest.mark.parametrize(
    ("write", "written", "name"),
    [
        (onnx_net.write, networks.CASES, "layers/depthwise_stride_2"),
        (generate.write, science.CASES, "science/column_sums"),
        (generate.write, awkward.CASES, "awkward/any_strides"),
    ],
    ids=["networks", "science", "awkward"],
)
def test_a_generated_case_on_other_memories(write, written, name, tmp_path):
    write({name: written[name]}, tmp_path)
    run_case(tmp_path, name, cases(tmp_path)[name], drams=OTHER_DRAMS[:2])
