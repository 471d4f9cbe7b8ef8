"""Files as users name and save them, and output that cannot be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import snitch_backend
from tests.support.command import fail, succeed

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

NEGATE = """func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = arith.negf %x : tensor<2xf32>
  return %r : tensor<2xf32>
}"""


def test_onnx_under_any_suffix_and_results_named_like_positions():
    text = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[2] x) => (float[2] out1, float[2] y) { out1 = Neg(x) y = Abs(x) }"""
    Path(name := os.fsdecode(b"m\xff.pb")).write_bytes(
        onnx.parser.parse_model(text).SerializeToString()
    )
    succeed("run", name, "--input=2xf32=1 -2", "--save=out.npz")
    saved = np.load("out.npz")
    assert (saved["out1"].tolist(), saved["y"].tolist()) == ([-1, 2], [1, 2])


def test_suffixes_in_capitals_and_raw_inputs():
    Path("MODEL.MLIR").write_text(NEGATE)
    assert "MODEL.MLIR" in succeed("support", ".").output
    x = np.array([1, -2], np.float32)
    x.tofile("x.bin")
    with open("X.NPY", "wb") as file:
        np.save(file, x)
    for given in "X.NPY", "2xf32=@x.bin":
        assert "2xf32=-1 2" in succeed("run", "MODEL.MLIR", "--input", given).output
    assert "has 8 B, but the elements take 12" in fail("run", "MODEL.MLIR", "--input=3xf32=@x.bin")


def test_a_name_that_is_not_utf_8():
    name = shutil.copy(Path(__file__).with_name("format_1.mlir"), os.fsdecode(b"caf\xe9.mlir"))
    inputs = [f"--input={value}" for value in ("2x3xf32=1", "4xf64=0", "f32=2")]
    succeed("run", name, *inputs, "--report=r.html")
    assert r"caf\xe9.mlir" in Path("r.html").read_text()
    succeed("compile", name, "--emit=object", "-o", os.fsdecode(b"\xe9.o"))
    assert "loc(" in succeed("compile", name, "--emit=graph").output
    succeed("support", ".", "--format=html", "-os.html")


def test_operands_that_outgrow_the_dram_are_refused_from_the_signature():
    Path("m.mlir").write_text(NEGATE.replace("2x", "536870911x"))
    assert "arguments and results take 4,294,967,288 B" in fail("run", "m.mlir")


def test_a_machine_as_a_mapping():
    settings = {"compute_harts": 2, "latency_cycles": {"fma": 3}}
    assert (
        len(snitch_backend.compile(NEGATE, machine=settings).run([1, 2]).profile.cycles_by_cause)
        == 3
    )
    assert settings == {"compute_harts": 2, "latency_cycles": {"fma": 3}}
    for machine, message in ({"harts": 2}, "unknown key"), (7, "a path"), ("a\0b", "NUL"):
        with pytest.raises(snitch_backend.InputError, match=message):
            snitch_backend.compile(NEGATE, machine=machine)


@pytest.mark.parametrize("function", [snitch_backend.compile, snitch_backend.load])
def test_a_path_with_a_nul(function):
    with pytest.raises(snitch_backend.InputError, match="NUL"):
        function("a\0b")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--version >/dev/full", "No space left on device"),
        ("sim missing.elf --json >/dev/full", "No space left on device"),
        ("--version >&-", "it is closed"),
    ],
)
def test_standard_output_that_cannot_be_written(arguments, cause):
    command = ["sh", "-c", f'"$0" -m snitch_backend {arguments}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith(f"snitchc: error: cannot write to standard output: {cause}\n")


def test_f8e5m2_which_numpy_writes_but_cannot_read():
    Path("m.mlir").write_text(NEGATE.replace("f32", "f8E5M2"))
    x = np.array([1.5, -2], ml_dtypes.float8_e5m2)
    np.savez("typed.npz", in0=x)
    assert 'array.view("V1")' in fail("run", "m.mlir", "--data=typed.npz")
    np.savez("bytes.npz", in0=x.view("V1"))
    succeed("run", "m.mlir", "--data=bytes.npz", "--save=out.npz")
    assert np.load("out.npz")["out0"].view(x.dtype).tolist() == [-1.5, 2]
