import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_every_installed_name_begins_with_snitch():
    names = distribution("snitch-backend").read_text("top_level.txt").split()
    assert sorted(names) == ["snitch_backend", "snitch_isa", "snitch_lowering", "snitch_sim"]


def test_a_script_beside_modules_named_like_our_folders(tmp_path):
    for name in "isa", "lowering", "sim":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('not ours')")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy, snitch_backend\n"
        "print(snitch_backend.compile(sys.argv[1])(numpy.zeros((1, 4), 'f4'))[0, 0])"
    )
    printed = subprocess.check_output([sys.executable, script, EXAMPLES / "softmax.mlir"])
    assert float(printed) == 0.25
