import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from snitch_isa.elf_reader import read_elf
from snitch_isa.elf_writer import write_executable
from snitch_lowering.link import MANIFEST_SECTION
from tests.support.command import fail, snitchc, succeed

ROOT = Path(__file__).parents[2]
DOT = ROOT / "examples/dot.mlir"
SOFTMAX = ROOT / "examples/softmax.mlir"
ONES = ("--input", "128xf64=1", "--input", "128xf64=2", "--input", "f64=0.5")


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_help_loads_no_library():
    code = (
        "import sys, snitch_backend.cli as cli\n"
        "try: cli.main(['--help'])\n"
        "finally: assert not {'numpy', 'xdsl', 'unicorn'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "support" in done.stdout, done.stderr


def test_run_prints_results_and_figures():
    output = succeed("run", DOT, *ONES, "--check").output
    for part in "mem2: f64=256.5", "cycles:", "roofline:", "agree with the reference":
        assert part in output


@pytest.mark.parametrize("flags", [(), ("--resident", "--harts", 1)])
def test_a_kept_image_gives_the_same_cycles_and_results_in_the_bare_emulator(flags):
    report = succeed(
        "run", DOT, *ONES, *flags, "--keep", "k.elf", "--save", "o.npz", "--json"
    ).report
    bare = succeed("sim", "k.elf", "--dump", "cycles=c", "--dump", "mem2=m", "--json").report
    assert bare["exit_code"] == 0
    assert np.fromfile("c", "<u4")[0] == report["calls"][0]["cycles"] < bare["cycles"]
    assert np.fromfile("m")[0] == np.load("o.npz")["mem2"] == 256.5


def test_the_timeline_has_each_dispatch_beside_the_transfers():
    (dispatch,) = succeed("run", DOT, "--timeline", "t.json", "--json").report["dispatches"]
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [s["dur"] for s in spans if s["name"] == dispatch["name"]] == [dispatch["cycles"]]
    assert len({span["tid"] for span in spans}) > 2


def test_compiling_gives_the_same_bytes_in_any_process_and_folder():
    Path("softmax.mlir").write_bytes(SOFTMAX.read_bytes())
    succeed("compile", "softmax.mlir", "-o", "a.elf")
    command = [
        sys.executable,
        "-m",
        "snitch_backend",
        "compile",
        SOFTMAX,
        "-o",
        Path("b.elf").resolve(),
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    assert Path("a.elf").read_bytes() == Path("b.elf").read_bytes()
    source, elf = (succeed("run", model, "--json").report for model in (SOFTMAX, "a.elf"))
    assert source == elf


def test_an_elf_of_format_1_still_runs():
    """The file was written once, from format_1.mlir beside it. Never write it again."""
    x = np.arange(60, dtype=np.float32).reshape(20, 3)
    for call in 1, 2:
        answers = {"out0": x * 2, "out1": np.int32(call), "mem1": np.full(4, 2.0)}
        np.savez(f"{call}.npz", in0=x, in1=np.zeros(4), in2=np.float32(2), **answers)
    elf = Path(__file__).with_name("format_1.elf")
    report = succeed("run", elf, "--data", "1.npz", "--data", "2.npz", "--check", "--json").report
    assert len(report["calls"]) == 2 and report["dispatches"][0]["cycles"] > 0
    inputs = ("--input", "1x3xf32=0", "--input", "4xf64=0", "--input", "f32=-1")
    assert "the scale must be positive" in fail("run", elf, *inputs)


def test_opt_takes_up_where_a_stage_left_off():
    succeed("compile", SOFTMAX, "--emit", "graph", "-o", "ir.mlir")
    assert "nest.loops" in succeed("opt", "ir.mlir", "-p", "memory-stage,flatten-stage").output
    assert snitchc("opt", "ir.mlir", "-p", "no-such-pass").status == 2
    assert "absent.mlir" in snitchc("opt", "absent.mlir").errors


def test_wrong_answers_are_named():
    np.savez("d.npz", in0=np.ones(128), in1=np.ones(128), in2=np.float64(0), mem2=np.float64(127))
    assert "mem2 has 1 of 1 values wrong" in fail("run", DOT, "--data", "d.npz", "--check")
    succeed("run", DOT, "--data", "d.npz", "--check", "--atol", 1.5)


def test_a_warning_goes_to_standard_error():
    Path("m.mlir").write_text("""func.func @f(%a: memref<4xi32>, %s: memref<i32>) {
      linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
          iterator_types = ["parallel"]} ins(%a : memref<4xi32>) outs(%s : memref<i32>) {
      ^bb0(%x: i32, %y: i32):
        %z = arith.addi %x, %y : i32
        linalg.yield %z : i32
      }
      return
    }""")
    outcome = succeed("run", "m.mlir", "--check", "--json")
    assert outcome.errors.startswith("snitchc: warning: m.mlir:2:") and outcome.report["calls"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("frobnicate",), "invalid choice"),
        (("run",), "MODEL"),
        (("run", DOT, "--harts", "0"), "positive integer"),
        (("run", DOT, "--data", "a", "--input", "b"), "not both"),
        (("run", DOT, "--save", "a", "--save", "b"), "one --save for each"),
        (("run", DOT, "--keep", DOT), "would overwrite"),
        (("run", DOT, "--rtol", "1"), "need --check"),
        (("run", DOT, "--save", "a", "--keep", "./a"), "would overwrite"),
        (("support", DOT, "--json", "-o", "a"), "--format json"),
        (("compile", DOT), "-o FILE"),
        (("compile", DOT, "--emit", "object", "-o", "x.h"), "overwrite"),
        (("compile", DOT, "--emit", "asm", "--symbol", "a b", "-o", "x"), "C identifier"),
    ],
)
def test_wrong_calls(arguments, cause):
    assert cause in fail(*arguments, status=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "m.mlir: .*No such file"),
        (b"module {}", "no function"),
        (b"func.func @f() {\n  return %\n", "m.mlir:2"),
        (b'func.func @f() {\n  "gpu.barrier"() : () -> ()\n  return\n}', "m.mlir:2: .*gpu.barrier"),
        ("func.func @f() { return }".encode("utf-16"), "UTF-8"),
        (b"func.func @f(%a: memref<65536x65536xf64>) { return }", "m.mlir:1: .*32-bit"),
        (b"func.func @f() { return }\nfunc.func @g() { return }", "--entry.* f, g"),
    ],
)
def test_bad_models_leave_no_output(text, cause):
    if text is not None:
        Path("m.mlir").write_bytes(text)
    Path("out.elf").write_text("old")
    assert re.search(cause, fail("compile", "m.mlir", "-o", "out.elf"))
    assert Path("out.elf").read_text() == "old" and not list(Path().glob(".*"))


def test_bad_data_files():
    def message(**arrays):
        np.savez("d.npz", **arrays)
        return fail("run", SOFTMAX, "--data", "d.npz")

    good = np.ones((2, 4), np.float32)
    assert "pickled" in message(in0=np.array([{}], object))
    assert "shape (2, 5)" in message(in0=np.ones((2, 5), np.float32))
    assert "`in0`" in message(x=good)
    assert "`in1`" in message(in0=good, in1=good)
    Path("cut.npz").write_bytes(Path("d.npz").read_bytes()[:200])
    assert "truncated" in fail("run", SOFTMAX, "--data", "cut.npz")
    assert "not a NumPy file" in fail("run", SOFTMAX, "--data", SOFTMAX)
    np.save("x.npy", good.astype(">f4").T.copy().T)
    assert "--input" in fail("run", SOFTMAX, "--data", "x.npy")
    assert "0.25 0.25" in succeed("run", SOFTMAX, "--input", "x.npy").output
    assert "does not exist" in fail("run", SOFTMAX, "--save", "absent/o.npz")


def test_bad_elf_files():
    succeed("compile", DOT, "-o", "good.elf")
    image = read_elf(Path("good.elf").read_bytes(), "good.elf")

    def message(**notes):
        Path("bad.elf").write_bytes(write_executable(replace(image, notes=notes)))
        return fail("run", "bad.elf")

    manifest = image.notes[MANIFEST_SECTION]
    assert "snitchc sim" in message()
    assert "damaged" in message(**{MANIFEST_SECTION: manifest[:50]})
    assert "damaged" in message(**{MANIFEST_SECTION: manifest.replace(b'"f64"', b'"f63"')})
    newer = manifest.replace(b'"format_version": 1', b'"format_version": 2')
    assert "format version 2" in message(**{MANIFEST_SECTION: newer})
    assert "without answers" in fail("run", "good.elf", "--check")
    assert "--harts" in fail("run", "good.elf", "--harts", 2, status=2)
    assert "already compiled" in fail("compile", "good.elf", "-o", "again.elf")


def test_an_internal_error_is_a_message(monkeypatch):
    monkeypatch.setattr("snitch_backend.compiler.lay_out", lambda *_, **__: 1 / 0)
    monkeypatch.delenv("SNITCHC_TRACEBACK", raising=False)
    outcome = snitchc("run", DOT, "--json")
    assert outcome.status == 1 and "Traceback" not in outcome.errors
    assert re.match("internal error: ZeroDivisionError.* link stage", outcome.report["error"])


def test_support_in_each_format():
    Path("odd.mlir").write_text('func.func @"a|b\\0A<i>"() { return }')
    (row,) = succeed("support", DOT, "--harts", 1, "--resident", "--json").report["functions"]
    assert (row["status"], row["streams"], row["frep"], row["harts"]) == ("right", True, True, 1)
    assert "2 of 2 functions are right" in succeed("support", DOT, "odd.mlir", "--jobs", 2).output
    succeed("support", "odd.mlir", "--format", "markdown", "-o", "matrix.md")
    assert r"| a\|b\\n\<i\> | right |" in Path("matrix.md").read_text()
    assert "No such file" in fail("support", "absent")
