"""`compile`, `run`, `opt` and the API on the IR that `--emit STAGE` prints."""

from pathlib import Path

import numpy as np
import pytest

import snitch_backend
from snitch_lowering.pipeline import STAGES
from snitch_lowering.target import record, records
from tests.support.command import fail, snitchc, succeed
from tests.support.corpus import CORPUS, cases
from tests.support.resuming import stages_that_differ, stages_that_differ_in
from tests.support.running import compiled, lowered

DOT = Path(__file__).parents[2] / "examples/dot.mlir"

AWKWARD = """
func.func @"é f"(%x: tensor<?xf32>, %m: memref<4xui8>, %s: f32) -> (tensor<?xf32>, tensor<4xf32>) {
  %zeros = arith.constant dense<[0.0, -0.0, 0.0, 0.0]> : tensor<4xf32>
  %bits = arith.constant dense<[0x7FA00001, 0xFFC00000, 1.0, 0x7F800000]> : tensor<4xf32>
  %one = arith.constant 0.0 : f32
  %positive = arith.cmpf ogt, %s, %one : f32
  cf.assert %positive, "\\22größer\\22 als null"
  %chosen = arith.select %positive, %zeros, %bits : tensor<4xf32>
  %y = linalg.add ins(%x, %x : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
    -> tensor<?xf32> loc("Schicht \\22ä\\22")
  return %y, %chosen : tensor<?xf32>, tensor<4xf32>
}"""

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def emitted(stage, model=DOT, *flags):
    succeed("compile", model, "--emit", stage, "-o", f"{stage}.mlir", *flags)
    return Path(f"{stage}.mlir")


@pytest.mark.parametrize("name", ["models/while_loop", "graphs/requantize_slice"])
def test_each_stage_of_a_corpus_case_reaches_the_same_elf(name):
    assert stages_that_differ_in(CORPUS, name, cases(CORPUS)[name]) == []


def test_names_messages_options_and_the_bits_of_constants_survive():
    Path("m.toml").write_text("compute_harts = 4\n[latency_cycles]\nfma = 3\n")
    options = {"harts": 2, "machine": "m.toml", "arena_bytes": 4096, "fast_math": True}
    assert stages_that_differ(lambda see: compiled(AWKWARD, observer=see, **options)) == []


def test_an_onnx_model_keeps_its_names_through_the_last_stage():
    model = CORPUS / "models/qdq_slice/model.onnx"
    succeed("compile", model, "-o", "direct.elf")
    for stage in "graph", "riscv":
        succeed("compile", emitted(stage, model), "-o", "resumed.elf")
        assert Path("resumed.elf").read_bytes() == Path("direct.elf").read_bytes()


def test_each_stage_of_opt_is_that_of_compile():
    before = DOT
    for stage in STAGES:
        assert succeed("opt", before, "-p", f"{stage}-stage").output == emitted(stage).read_text()
        before = f"{stage}.mlir"
    assert "has been through the riscv stage" in snitchc("opt", before, "-p", "read-stage").errors


@pytest.mark.parametrize("stage", STAGES[: STAGES.index("cluster")])
def test_the_reference_checks_the_early_stages(stage):
    Path("m.mlir").write_text(AWKWARD)
    inputs = ("--input", "3xf32=1 2 3", "--input", "4xui8=7", "--input", "f32=1")
    outcome = succeed("run", emitted(stage, "m.mlir"), *inputs, "--check")
    assert "agree with the reference evaluator" in outcome.output


def test_a_late_stage_is_checked_only_against_answers():
    ir = emitted("kernel")
    assert "reference evaluator cannot follow" in fail("run", ir, "--check")
    assert "cannot be traced" in fail("run", ir, "--trace-dispatches")
    np.savez("d.npz", in0=np.ones(128), in1=np.ones(128), in2=np.float64(0), mem2=np.float64(128))
    succeed("run", ir, "--data", "d.npz", "--check")
    succeed("run", emitted("memory"), "--trace-dispatches", "--check")


def test_the_api_takes_a_stage():
    total = np.zeros(())
    snitch_backend.compile(emitted("cluster").read_text())(np.ones(128), np.ones(128), total)
    assert total == 128
    with pytest.raises(snitch_backend.InputError, match="harts = 8"):
        snitch_backend.compile("cluster.mlir", harts=2)


def test_flags_must_agree_with_the_target_of_the_ir():
    Path("default.toml").write_text("")
    Path("m.toml").write_text("[latency_cycles]\nfma = 3\n")
    ir = emitted("graph", DOT, "--harts", 2, "--machine", "m.toml")
    succeed("compile", ir, "--harts", 2, "--machine", "m.toml", "--entry", "dot", "-o", "x.elf")
    for flag, *value in ("--harts", 8), ("--resident",), ("--machine", "default.toml"):
        assert f"which {flag} contradicts" in fail("compile", ir, flag, *value, "-o", "x.elf")
    assert "entry = dot" in fail("run", ir, "--entry", "other")
    assert "comes after read" in fail("compile", ir, "--emit", "read", "-o", "x.mlir")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('stage = "flatten"', 'stage = "tiling"', "there is no stage `tiling`"),
        ('stage = "flatten"', 'stage = "riscv", rv.level = "allocated"', "cannot go on"),
        ("target<{}>", "target<{harts = 99}>", "the target's harts"),
        ("target<{}>", "target<{machine = {bank = 1}}>", "unknown key `bank`"),
        ("static_sizes = array<i64: ", "static_sizes = array<i64: 1, ", "error: flatten.mlir:"),
    ],
)
def test_edited_ir_gets_a_message(old, new, cause):
    ir = emitted("flatten")
    ir.write_text(ir.read_text().replace(old, new))
    assert cause in "error: " + fail("compile", ir, "-o", "x.elf")


def test_a_clone_keeps_its_own_records():
    module = lowered(DOT, "read")
    record(module, "a")
    clone = module.clone()
    record(module, "b")
    record(clone, "c")
    topics = [[note["topic"] for note in records(each)[-2:]] for each in (module, clone)]
    assert topics == [["a", "b"], ["a", "c"]]
